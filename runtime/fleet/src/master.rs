//! The top tier: takes jobs and services, forks them to clusters, and joins the answers.

use std::sync::Arc;

use jadeflow_actors::{Accepted, Actor, Context, Handler, Inside, Reply};
use jadeflow_flow::{Error, Job, Plan, Registry, Selection};
use jadeflow_schedule::Budget;
use jadeflow_topology::Topology;
use tokio::time::Instant;

use crate::{
    Answer, Call, ClusterStatus, Deploy, Jadelet, ListClusters, ListServices, Metrics, Offer,
    Query, Refusal, Retire, Role, Seat, Setback, Undeploy,
    access::{CLUSTER, is_admin, is_client},
    fork::{self, Admission},
    home::Home,
    job::Task,
    off_thread, offer,
    registration::Register,
    roster::{self, Roster, Tier},
    service::{
        admission::{self, Candidate},
        catalogue::{Catalogue, Service},
    },
};

/// Knows each cluster's summary, and nothing of its nodes.
pub struct Master {
    pub(crate) clusters: Roster,
    pub(crate) catalogue: Catalogue,
    pub(crate) registry: Arc<Registry>,
    pub(crate) metrics: Metrics,
    admission: Admission,
}

impl Master {
    /// The name of a fleet's one Master.
    pub const NAME: &'static str = "fleet";

    pub(crate) fn open(
        topology: &Topology,
        declared: Vec<Deploy>,
        home @ Home { store, .. }: &Home,
        registry: Arc<Registry>,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        let seeds = topology.clusters.iter().map(|(name, cluster)| {
            let nodes = topology.nodes.values().filter(|node| node.cluster == *name);
            (name.clone(), cluster.host.clone(), nodes.flat_map(Offer::all_of).collect())
        });
        let clusters =
            Roster::open(store, (&Self::actor_name(Self::NAME), Seat::Cluster), &[CLUSTER], seeds)?;
        let catalogue = Catalogue::open(store, declared)?;
        Ok(Self { clusters, catalogue, registry, metrics, admission: Admission::new(home) })
    }

    /// Checks a job against the roster as it stands. Returns its selections, each with its unit, and
    /// whether any of its sensors is simulated.
    fn settle(&self, job: &Job) -> Result<(Arc<[Selection]>, bool), Refusal> {
        let offers: Vec<_> =
            self.clusters.members().values().flat_map(|m| &m.record.offers).collect();
        let (mut selections, mut simulated) = (job.selections().to_vec(), false);
        for (number, selection) in selections.iter_mut().enumerate() {
            let selected = offer::select(selection, job.reads_keys(number), &offers);
            let selected = selected.map_err(Refusal::Invalid)?;
            selection.unit = selection.unit.take().or_else(|| selected[0].unit.clone());
            let intervals = selected.iter().map(|offer| offer.interval);
            selection.longest_interval = intervals
                .clone()
                .max()
                .flatten()
                .filter(|longest| intervals.min() != Some(Some(*longest)));
            selected
                .iter()
                .try_for_each(|offer| job.accepts(number, &offer.meaning_in(selection)))?;
            simulated |= selected.iter().any(|offer| offer.simulated);
        }
        Ok((selections.into(), simulated))
    }

    fn keep(service: &Service, context: &mut Context<Self>) {
        let candidate = Candidate::of(service);
        context.spawn_inside(async |master| admission::keep(master, candidate).await);
    }
}

/// Runs one job. Dropping this cancels it, all the way down.
pub(crate) async fn run(
    master: &Inside<Master>,
    mut plan: Plan,
    budget: Budget,
    service: Option<crate::service::Revision>,
) -> Result<Answer, Refusal> {
    let (ticket, registry) = master.with(|m, _| (m.admission.admit(budget), m.registry.clone()));
    let ticket = ticket.map_err(|_| Refusal::Overloaded)?;
    registry.pin(&mut plan);
    let plan = Arc::new(plan);
    let mut job = fork::build(&plan, &registry).await?;
    let (selections, simulated) = master.with(|master, _| master.settle(&job))?;
    let clusters =
        master.with(|m, context| m.clusters.targets::<Jadelet>(&selections, context.system()));

    let (fanout, units) = (clusters.len(), selections.iter().map(|s| s.unit.clone()).collect());
    let task = |cluster: &str, budget| Task {
        cluster: cluster.into(),
        service: service.clone(),
        plan: plan.clone(),
        selections: selections.clone(),
        budget,
    };
    let joined = fork::fork(clusters, &ticket, task).await;
    let joined = joined.map_err(|setback| Refusal::Invalid(setback.to_string()))?;
    if joined.coverage.total_setback() == Some(Setback::Overloaded) {
        return Err(Refusal::Overloaded);
    }
    if joined.coverage.share() == 0.0 && joined.coverage.is_as_promised() {
        return Err(Refusal::Invalid(
            "the service's coverage leaves out this whole area".to_owned(),
        ));
    }
    let finish = move || {
        joined.merge_into(&mut job)?;
        let (tables, coverage) = (job.finish()?, joined.coverage);
        Ok(Answer { tables, coverage, units, simulated, fanout, slo: None })
    };
    Ok(off_thread(finish).await?)
}

async fn call(master: &Inside<Master>, call: Call) -> Result<Answer, Refusal> {
    let started = Instant::now();
    let (revision, slo, job) = master.with(|master, _| {
        let service = master.catalogue.find(&call.service)?;
        let slo = service.definition.contract.slo;
        Ok::<_, Refusal>((service.revision.clone(), slo, service.job(call.scope)))
    })?;
    let outcome = match job {
        Ok((plan, budget)) => run(master, plan, budget, Some(revision.clone())).await,
        Err(refusal) => Err(refusal),
    };
    master.with(|Master { catalogue, metrics, .. }, _| {
        if let Some(service) = catalogue.current(&revision) {
            service.record(&outcome, started.elapsed(), metrics);
        }
    });
    outcome.map(|answer| Answer { slo: Some(slo), ..answer })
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
        accepted.add::<Deploy>().add::<Undeploy>().add::<Call>().add::<ListServices>();
    }

    fn started(&mut self, context: &mut Context<Self>) {
        self.catalogue.services.values().for_each(|service| Self::keep(service, context));
    }
}

impl Handler<Query> for Master {
    fn handle(&mut self, query: Query, reply: Reply<Query>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_client) else { return };
        context.spawn_inside(async move |master| {
            reply.send_when(run(master, query.plan, query.budget, None)).await;
        });
    }
}

impl Handler<Call> for Master {
    fn handle(&mut self, message: Call, reply: Reply<Call>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_client) else { return };
        context.spawn_inside(async |master| reply.send_when(call(master, message)).await);
    }
}

impl Handler<Deploy> for Master {
    fn handle(&mut self, definition: Deploy, reply: Reply<Deploy>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_admin) else { return };
        context.spawn_inside(async |master| {
            let name = definition.name.clone();
            let outcome = admission::deploy(master, definition).await;
            if outcome.is_ok() {
                master.with(|master, context| {
                    Self::keep(&master.catalogue.services[&*name], context)
                });
            }
            reply.send(outcome);
        });
    }
}

impl Handler<Undeploy> for Master {
    fn handle(&mut self, message: Undeploy, reply: Reply<Undeploy>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_admin) else { return };
        context.spawn_inside(async move |master| {
            reply.send(admission::undeploy(master, &message.name).await)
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
        let Some(reply) = reply.only_if(is_client) else { return };
        let statuses = self.clusters.members().iter().map(|(name, member)| ClusterStatus {
            name: name.clone(),
            up: member.is_up(),
            offers: member.record.offers.iter().cloned().collect(),
        });
        reply.send(statuses.collect());
    }
}

impl Handler<ListServices> for Master {
    fn handle(&mut self, _: ListServices, reply: Reply<ListServices>, _: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_client) else { return };
        reply.send(self.catalogue.services.values().map(Service::status).collect());
    }
}
