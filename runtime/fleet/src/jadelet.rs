//! The middle tier: stands for a cluster's nodes, and hides them from the tier above.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use jadeflow_actors::{Accepted, Actor, Context, Handler, Inside, Reply};
use jadeflow_flow::{Error, Registry};
use jadeflow_schedule::Urgency;
use jadeflow_topology::Topology;
use tokio::{sync::watch, time::timeout};

use crate::{
    Import, ListNodes, ListShares, Master, Metrics, NodeStatus, Offer, Retire, Role, Setback,
    access::{MEMBER, is_admin, is_client},
    edge_node::EdgeNode,
    fork::{self, Admission},
    home::Home,
    job::{Contribution, Task},
    learning::{Deliver, Relay, Synchronise},
    off_thread,
    offer::Offers,
    registration::{HEARTBEAT, PATIENCE, Register, stay_registered},
    roster::{self, Member, Roster, Tier},
    service::allocation::{self, Allocate, Release, Share, Shortfall},
    status::ListSensors,
    tasks::{Fired, KeepTask, ListTasks, RunTask, Scheduler},
};

/// Forks a cluster's tasks to its nodes and merges their answers. Places task graphs. Relays for
/// learners.
pub struct Jadelet {
    name: String,
    master_host: String,
    pub(crate) nodes: Roster,
    summary: watch::Sender<Offers>,
    relay: Relay,
    registry: Arc<Registry>,
    pub(crate) scheduler: Arc<Scheduler>,
    admission: Admission,
    urgency: Urgency,
    shares: BTreeMap<Arc<str>, Share>,
    metrics: Metrics,
}

impl Jadelet {
    pub(crate) fn open(
        name: &str,
        topology: &Topology,
        home @ Home { store, .. }: &Home,
        scheduler: Arc<Scheduler>,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        let seeds = topology.nodes.iter().filter(|(_, node)| node.cluster == name);
        let seeds =
            seeds.map(|(name, node)| (name.clone(), node.host.clone(), Offer::all_of(node)));
        let mut jadelet = Self {
            name: name.to_owned(),
            master_host: topology.master.clone().unwrap_or_default(),
            nodes: Roster::open(
                store,
                (&Self::actor_name(name), crate::Seat::Node),
                &[MEMBER, name],
                seeds,
            )?,
            summary: watch::Sender::default(),
            relay: Relay::new(name, topology),
            registry: scheduler.site.registry.clone(),
            scheduler,
            admission: Admission::new(home),
            urgency: Urgency::default(),
            shares: BTreeMap::new(),
            metrics,
        };
        jadelet.roster_changed();
        Ok(jadelet)
    }

    /// None for a job on demand, or for the trial of a service's replacement.
    fn share_of(&mut self, task: &Task) -> Option<&mut Share> {
        let service = task.service.as_ref()?;
        self.shares.get_mut(&service.name).filter(|share| share.grant.service == *service)
    }

    fn drop_shares(&mut self, is_over: impl Fn(&str, &Share) -> bool) {
        for (service, _) in self.shares.extract_if(.., |service, share| is_over(service, share)) {
            self.metrics.of_pods(&service, &self.name, 0);
        }
    }
}

/// Runs a cluster's share of a job. Dropping this cancels it.
async fn run(jadelet: &Inside<Jadelet>, task: Task) -> Result<Contribution, Setback> {
    let (ticket, nodes, job) = jadelet.with(|jadelet, context| {
        let mut nodes = jadelet.nodes.targets::<EdgeNode>(&task.selections, context.system());
        if let Some(chosen) = jadelet.share_of(&task).and_then(|share| share.grant.chosen.as_ref())
        {
            nodes.iter_mut().for_each(|node| node.is_asked = chosen.contains(&node.name));
        }
        let budget = jadelet.urgency.boost(task.budget, fork::fanout(&nodes));
        (jadelet.admission.admit(budget), nodes, fork::build(&task.plan, &jadelet.registry))
    });
    let (ticket, fanout) = (ticket?, fork::fanout(&nodes));
    let joined = fork::fork(nodes, &ticket, |_, budget| Task { budget, ..task.clone() });
    let (joined, mut job) = tokio::try_join!(joined, async { Ok(job.await?) })?;

    let elapsed = ticket.received.elapsed();
    jadelet.with(|jadelet, _| {
        jadelet.urgency.record(&task.budget, fanout, elapsed > task.budget.latency());
        jadelet
            .share_of(&task)
            .into_iter()
            .for_each(|share| share.responses.record(fanout, elapsed));
    });
    let merge = move || {
        joined.merge_into(&mut job)?;
        Ok(Contribution { partial: job.into_partial()?, coverage: joined.coverage })
    };
    Ok(off_thread(merge).await?)
}

async fn allocate(jadelet: &Inside<Jadelet>, request: Allocate) -> Result<Duration, Shortfall> {
    let (nodes, mut grant) = jadelet.with(|jadelet, context| {
        let share = jadelet.shares.entry(request.service.name.clone()).or_default();
        (jadelet.nodes.targets(&request.selections, context.system()), share.renew(request.budget))
    });
    let outcome = allocation::allocate_on(nodes, &request, &mut grant).await;
    jadelet.with(|jadelet, _| {
        jadelet.metrics.of_pods(&request.service.name, &jadelet.name, grant.pods);
        jadelet.shares.entry(request.service.name).and_modify(|share| share.settle(grant));
    });
    outcome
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
        self.scheduler.enrol(&self.nodes.watch().borrow());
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
        accepted.add::<Allocate>().add::<Release>().add::<ListShares>();
        accepted.add::<Synchronise>().add::<Deliver>().add::<Import>();
        accepted.add::<RunTask>().add::<KeepTask>().add::<ListTasks>().add::<Fired>();
    }

    fn started(&mut self, context: &mut Context<Self>) {
        context.every(HEARTBEAT, |jadelet, _| jadelet.drop_shares(|_, share| share.has_lapsed()));
        context.every(PATIENCE, |jadelet, context| {
            context.spawn(jadelet.relay.call_roll(&jadelet.nodes, context.system()));
        });
        self.scheduler.start(context);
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
        let Some(reply) = reply.only_from(&self.master_host) else { return };
        context.spawn_inside(async |jadelet| reply.send_when(run(jadelet, task)).await);
    }
}

impl Handler<Allocate> for Jadelet {
    fn handle(&mut self, request: Allocate, reply: Reply<Allocate>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_from(&self.master_host) else { return };
        context.spawn_inside(async |jadelet| reply.send(allocate(jadelet, request).await));
    }
}

impl Handler<Release> for Jadelet {
    fn handle(&mut self, release: Release, reply: Reply<Release>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_from(&self.master_host) else { return };
        self.drop_shares(|service, _| *service == *release.service.name);
        let nodes = self.nodes.targets(&release.selections, context.system());
        context.then(allocation::release_on(nodes, release.service), |_, (), _| reply.send(()));
    }
}

impl Handler<ListShares> for Jadelet {
    fn handle(&mut self, _: ListShares, reply: Reply<ListShares>, _: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_client) else { return };
        reply.send(self.shares.iter().map(|(service, share)| share.status(service)).collect());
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
        let Some(reply) = reply.only_if(is_client) else { return };
        let is_admin = reply.credentials().is_none_or(is_admin);
        let status = |(name, member): (&String, &Member)| {
            let node =
                member.is_up().then(|| EdgeNode::at(context.system(), &member.record.host, name));
            let (name, host) = (name.clone(), member.record.host.clone());
            let area = member.record.offers.first().map(|offer| offer.area.clone());
            let system = context.system().clone();
            async move {
                let report = async {
                    let node = node?;
                    tokio::try_join!(node.ask(ListSensors { is_admin }), system.expiry_of(&host))
                        .ok()
                };
                let (sensors, expires) = timeout(HEARTBEAT, report).await.ok().flatten().unzip();
                NodeStatus {
                    name,
                    host,
                    area,
                    up: sensors.is_some(),
                    expires,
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
