//! The top tier: takes jobs, forks them to clusters, and joins the answers.

use std::sync::Arc;

use jadeflow_actors::{Accepted, Actor, Context, Handler, Peer, Reply, System};
use jadeflow_flow::{Error, Job, Plan, Registry};
use jadeflow_store::Store;
use jadeflow_topology::Topology;

use crate::{
    Answer, ClusterStatus, Jadelet, ListClusters, Offer, Query, Refusal, Retire, Role,
    fork::{self, Admission, Ticket},
    job::Task,
    off_thread, offer,
    registration::Register,
    roster::{self, Roster, Tier},
};

/// Knows each cluster's summary, and nothing of its nodes.
pub struct Master {
    clusters: Roster,
    registry: Arc<Registry>,
    admission: Admission,
}

impl Master {
    /// The name of a fleet's one Master.
    pub const NAME: &'static str = "fleet";

    pub(crate) fn open(
        topology: &Topology,
        store: &Store,
        registry: Arc<Registry>,
    ) -> Result<Self, Error> {
        let seeds = topology.clusters.iter().map(|(name, cluster)| {
            let nodes = topology.nodes.values().filter(|node| node.cluster == *name);
            (name.clone(), cluster.host.clone(), nodes.flat_map(Offer::all_of).collect())
        });
        let clusters = Roster::open(store, &Self::actor_name(Self::NAME), seeds)?;
        Ok(Self { clusters, registry, admission: Admission::default() })
    }

    /// Checks a job against the roster as it stands, and returns the work of answering it.
    fn run(
        &self,
        mut job: Job,
        plan: Arc<Plan>,
        ticket: Ticket,
        system: &System,
    ) -> Result<impl Future<Output = Result<Answer, Refusal>> + use<>, Refusal> {
        let offers: Vec<_> =
            self.clusters.members().values().flat_map(|m| &m.record.offers).collect();
        let (mut units, mut simulated) = (Vec::new(), false);
        for (number, selection) in job.selections().iter().enumerate() {
            let selected = offer::select(selection, job.reads_keys(number), &offers);
            let selected = selected.map_err(Refusal::Invalid)?;
            units.push(selection.unit.clone().or_else(|| selected[0].unit.clone()));
            simulated |= selected.iter().any(|offer| offer.simulated);
        }
        let targets = self.clusters.targets::<Jadelet>(job.selections(), system);
        Ok(async move {
            let task = |cluster, budget| Task {
                cluster,
                plan: plan.clone(),
                units: units.clone(),
                budget,
            };
            let joined = fork::fork(targets, &ticket, task).await;
            let joined = joined.map_err(|setback| Refusal::Invalid(setback.to_string()))?;
            let finish = move || {
                joined.merge_into(&mut job)?;
                Ok(Answer { tables: job.finish()?, coverage: joined.coverage, units, simulated })
            };
            Ok(off_thread(finish).await?)
        })
    }
}

impl Role for Master {
    const KIND: &'static str = "master";
}

impl Tier for Master {
    type Member = Jadelet;

    fn roster(&mut self) -> &mut Roster {
        &mut self.clusters
    }
}

impl Actor for Master {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Query>().add::<Register>().add::<Retire>().add::<ListClusters>();
    }
}

impl Handler<Query> for Master {
    fn handle(&mut self, mut query: Query, reply: Reply<Query>, context: &mut Context<Self>) {
        // A node's certificate is no licence to read other owners' sensors.
        if *reply.sender() != Peer::Client {
            return reply.send(Err(Refusal::Invalid("only a client may run jobs".to_owned())));
        }
        let Ok(ticket) = self.admission.admit(query.budget) else {
            return reply.send(Err(Refusal::Failed("the Master is overloaded".to_owned())));
        };
        self.registry.pin(&mut query.plan);
        let plan = Arc::new(query.plan);
        context.then(fork::build(&plan, &self.registry), |master, job, context| {
            let job = job.map_err(Refusal::from);
            let work = job.and_then(|job| master.run(job, plan, ticket, context.system()));
            context.spawn(async { reply.send(async { work?.await }.await) });
        });
    }
}

impl Handler<Register> for Master {
    fn handle(&mut self, message: Register, reply: Reply<Register>, context: &mut Context<Self>) {
        roster::register(self, message, reply, context);
    }
}

impl Handler<Retire> for Master {
    fn handle(&mut self, message: Retire, reply: Reply<Retire>, context: &mut Context<Self>) {
        roster::retire(self, message, reply, context);
    }
}

impl Handler<ListClusters> for Master {
    fn handle(&mut self, _: ListClusters, reply: Reply<ListClusters>, _: &mut Context<Self>) {
        if *reply.sender() == Peer::Client {
            let statuses = self.clusters.members().iter().map(|(name, member)| ClusterStatus {
                name: name.clone(),
                up: member.is_up(),
                offers: member.record.offers.iter().cloned().collect(),
            });
            reply.send(statuses.collect());
        }
    }
}
