//! The middle tier: stands for a cluster's nodes, and hides them from the tier above.

use std::sync::Arc;

use futures_util::future::join_all;
use jadeflow_actors::{Accepted, Actor, Context, Handler, Peer, Reply};
use jadeflow_flow::{Error, Job, Registry};
use jadeflow_store::Store;
use jadeflow_topology::Topology;
use tokio::{sync::watch, time::timeout};

use crate::{
    ListNodes, Master, NodeStatus, Offer, Retire, Role, Setback,
    edge_node::EdgeNode,
    fork::{self, Admission, Ticket},
    job::{Contribution, Task},
    learning::{Deliver, Relay, Synchronise},
    off_thread,
    offer::Offers,
    registration::{HEARTBEAT, Register, stay_registered},
    roster::{self, Member, Roster, Target, Tier, is_host},
    status::ListSensors,
};

/// Forks a cluster's tasks to its nodes and merges their answers. Relays for their learners.
pub struct Jadelet {
    name: String,
    master_host: String,
    nodes: Roster,
    summary: watch::Sender<Offers>,
    relay: Relay,
    registry: Arc<Registry>,
    admission: Admission,
}

impl Jadelet {
    pub(crate) fn open(
        name: &str,
        topology: &Topology,
        store: &Store,
        registry: Arc<Registry>,
    ) -> Result<Self, Error> {
        let seeds = topology.nodes.iter().filter(|(_, node)| node.cluster == name);
        let seeds =
            seeds.map(|(name, node)| (name.clone(), node.host.clone(), Offer::all_of(node)));
        let mut jadelet = Self {
            name: name.to_owned(),
            master_host: topology.master.clone().unwrap_or_default(),
            nodes: Roster::open(store, &Self::actor_name(name), seeds)?,
            summary: watch::Sender::default(),
            relay: Relay::open(name, topology, store)?,
            registry,
            admission: Admission::default(),
        };
        jadelet.roster_changed();
        Ok(jadelet)
    }
}

async fn run(
    mut job: Job,
    targets: Vec<Target<EdgeNode>>,
    task: Task,
    ticket: Ticket,
) -> Result<Contribution, Setback> {
    let joined = fork::fork(targets, &ticket, |_, budget| Task { budget, ..task.clone() }).await?;
    let merge = move || {
        joined.merge_into(&mut job)?;
        Ok(Contribution { partial: job.into_partial()?, coverage: joined.coverage })
    };
    off_thread(merge).await.map_err(Setback::from)
}

impl Role for Jadelet {
    const KIND: &'static str = "cluster";
}

impl Tier for Jadelet {
    type Member = EdgeNode;

    fn roster(&mut self) -> &mut Roster {
        &mut self.nodes
    }

    fn roster_changed(&mut self) {
        let offers = self.nodes.members().values().flat_map(|member| &member.record.offers);
        let summary: Offers = offers.cloned().collect();
        if summary != *self.summary.borrow() {
            self.summary.send_replace(summary);
        }
    }
}

impl Actor for Jadelet {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Task>().add::<Register>().add::<Retire>().add::<ListNodes>();
        accepted.add::<Synchronise>().add::<Deliver>();
    }

    fn started(&mut self, context: &mut Context<Self>) {
        let master = Master::at(context.system(), &self.master_host, Master::NAME);
        context.spawn(stay_registered(
            master,
            Self::KIND,
            self.name.clone(),
            self.summary.subscribe(),
        ));
    }
}

impl Handler<Task> for Jadelet {
    fn handle(&mut self, task: Task, reply: Reply<Task>, context: &mut Context<Self>) {
        if !is_host(reply.sender(), &self.master_host) {
            return reply.send(Err(Setback::Refused));
        }
        let ticket = match self.admission.admit(task.budget) {
            Ok(ticket) => ticket,
            Err(setback) => return reply.send(Err(setback)),
        };
        context.then(fork::build(&task.plan, &self.registry), |jadelet, job, context| match job {
            Ok(job) => {
                let targets = jadelet.nodes.targets(job.selections(), context.system());
                context.spawn(async { reply.send(run(job, targets, task, ticket).await) });
            }
            Err(error) => reply.send(Err(Setback::from(error))),
        });
    }
}

impl Handler<Register> for Jadelet {
    fn handle(&mut self, message: Register, reply: Reply<Register>, context: &mut Context<Self>) {
        roster::register(self, message, reply, context);
    }
}

impl Handler<Retire> for Jadelet {
    fn handle(&mut self, message: Retire, reply: Reply<Retire>, context: &mut Context<Self>) {
        roster::retire(self, message, reply, context);
    }
}

impl Handler<ListNodes> for Jadelet {
    fn handle(&mut self, _: ListNodes, reply: Reply<ListNodes>, context: &mut Context<Self>) {
        if *reply.sender() != Peer::Client {
            return;
        }
        let status = |(name, member): (&String, &Member)| {
            let node =
                member.is_up().then(|| EdgeNode::at(context.system(), &member.record.host, name));
            let (name, host) = (name.clone(), member.record.host.clone());
            let area = member.record.offers.first().map(|offer| offer.area.clone());
            async move {
                let sensors =
                    async { timeout(HEARTBEAT, node?.ask(ListSensors)).await.ok()?.ok() }.await;
                NodeStatus {
                    name,
                    host,
                    area,
                    up: sensors.is_some(),
                    sensors: sensors.unwrap_or_default(),
                }
            }
        };
        let statuses = join_all(self.nodes.members().iter().map(status));
        context.spawn(async { reply.send(statuses.await) });
    }
}

impl Handler<Synchronise> for Jadelet {
    fn handle(
        &mut self,
        message: Synchronise,
        reply: Reply<Synchronise>,
        context: &mut Context<Self>,
    ) {
        let work = self.relay.upward(message, reply.sender(), &self.nodes, context.system());
        context.spawn(async { reply.send(async { work?.await }.await) });
    }
}

impl Handler<Deliver> for Jadelet {
    fn handle(&mut self, message: Deliver, reply: Reply<Deliver>, context: &mut Context<Self>) {
        let work = self.relay.downward(message, reply.sender(), &self.nodes, context.system());
        context.spawn(work);
    }
}
