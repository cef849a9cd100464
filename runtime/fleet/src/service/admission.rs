//! How the Master takes a service on, keeps it in its clusters, and lets it go.

use std::{fmt::Display, sync::Arc, time::Duration};

use futures_util::future::join_all;
use jadeflow_actors::Inside;
use jadeflow_flow::{Scope, Selection};
use jadeflow_schedule::Budget;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    CounterOffer, Deploy, LEASE, RENEWAL, Revision,
    allocation::{Allocate, Release, Shortfall},
    catalogue::Service,
};
use crate::{
    Jadelet, Master, Refusal, ServiceState, Setback, fork, master::run, off_thread, roster::Target,
};

/// The jobs that are run to measure a service's subtasks.
const TRIALS: usize = 8;
const TRIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// A revision of a service, as it is offered to the clusters.
#[derive(Clone)]
pub(crate) struct Candidate {
    revision: Revision,
    definition: Arc<Deploy>,
    /// Empty until its plan has been built.
    selections: Arc<[Selection]>,
}

/// Where a service has been placed.
struct Placed {
    clusters: usize,
    modelled: Duration,
}

/// Why it has not.
enum Unplaced {
    Unmeasured,
    Refused(Refusal),
}

impl Candidate {
    pub fn of(service: &Service) -> Self {
        let Service { revision, definition, selections, .. } = service;
        Self {
            revision: revision.clone(),
            definition: definition.clone(),
            selections: selections.clone(),
        }
    }
}

impl From<Unplaced> for Refusal {
    fn from(unplaced: Unplaced) -> Self {
        match unplaced {
            Unplaced::Unmeasured => Self::Failed("a cluster has not timed its subtasks".to_owned()),
            Unplaced::Refused(refusal) => refusal,
        }
    }
}

/// Admits a service. If any cluster cannot take it, the one that it would replace stays.
pub(crate) async fn deploy(master: &Inside<Master>, definition: Deploy) -> Result<(), Refusal> {
    if let Some((key, fault)) = definition.contract.faults().next() {
        return Err(Refusal::Invalid(format!("{key}: {fault}")));
    }
    master.with(|master, _| master.catalogue.check_name(&definition.name))?;
    let mut service = Service::new(definition);
    service.selections = measure(master, &Candidate::of(&service)).await?;
    let (candidate, name) = (Candidate::of(&service), service.revision.name.clone());

    let _turn = master.with(|master, _| master.catalogue.turn.clone()).write_owned().await;
    let admitted = async {
        let placed = place(master, &candidate).await?;
        let save = master.with(|m, _| m.catalogue.write(&name, Some(service.definition.clone())));
        Ok(off_thread(save).await.map(|()| placed)?)
    };
    match admitted.await {
        Ok(Placed { clusters, modelled }) => {
            (service.clusters, service.modelled) = (clusters, Some(modelled));
            service.state = ServiceState::Running;
            master.with(|master, _| master.catalogue.services.insert(name, service));
            Ok(())
        }
        Err(refusal) => {
            // A release would also free what an old revision holds, which it might not get back.
            match master.with(|m, _| m.catalogue.services.get(&name).map(Candidate::of)) {
                Some(old) => _ = place(master, &old).await,
                None => release(master, &candidate).await,
            }
            Err(refusal)
        }
    }
}

pub(crate) async fn undeploy(master: &Inside<Master>, name: &str) -> Result<(), Refusal> {
    let _turn = master.with(|master, _| master.catalogue.turn.clone()).write_owned().await;
    let (ended, remove) = master.with(|master, _| {
        let ended = Candidate::of(master.catalogue.find(name)?);
        master.catalogue.check_name(name).map(|()| (ended, master.catalogue.write(name, None)))
    })?;
    off_thread(remove).await?;
    master.with(|master, _| master.catalogue.services.remove(name));
    release(master, &ended).await;
    Ok(())
}

/// Admits a service that the Master started with, and keeps renewing any service. Ends when it is gone.
pub(crate) async fn keep(master: &Inside<Master>, candidate: Candidate) {
    let (unmeasured, mut renewed) = (Notify::new(), candidate.clone());
    let renewals = async {
        while renew(master, &mut renewed, &unmeasured).await.is_some() {
            sleep(RENEWAL).await;
        }
    };
    // Trials run beside the renewals, since they may outlast a lease.
    let trials = async {
        loop {
            unmeasured.notified().await;
            _ = measure(master, &candidate).await;
        }
    };
    tokio::select! { biased; () = trials => {} () = renewals => {} }
}

/// Places a service once more, and notes the outcome. None if it is gone.
async fn renew(
    master: &Inside<Master>,
    candidate: &mut Candidate,
    unmeasured: &Notify,
) -> Option<()> {
    let revision = candidate.revision.clone();
    let is_admitted =
        || master.with(|m, _| Some(m.catalogue.current(&revision)?.state.is_admitted()));
    let was_admitted = is_admitted()?;
    let outcome = async {
        if candidate.selections.is_empty() {
            candidate.selections = measure(master, candidate).await.map_err(Unplaced::Refused)?;
        }
        let turn = master.with(|master, _| master.catalogue.turn.clone());
        let _turn = match was_admitted {
            true => (Some(turn.read().await), None),
            false => (None, Some(turn.write().await)),
        };
        is_admitted().ok_or(Unplaced::Refused(Refusal::Failed("it has ended".to_owned())))?;
        let placed = place(master, candidate).await;
        if placed.is_err() && !was_admitted {
            release(master, candidate).await;
        }
        placed
    };
    let outcome = outcome.await;
    master.with(|Master { catalogue, metrics, .. }, _| {
        let service = catalogue.current(&revision)?;
        service.selections = candidate.selections.clone();
        match outcome {
            Err(Unplaced::Unmeasured) => unmeasured.notify_waiters(),
            outcome => note(service, &outcome.map_err(Refusal::from)),
        }
        metrics.of_service(&service.status());
        Some(())
    })
}

/// An admitted service goes on whatever happens: a late answer is better than none.
fn note(service: &mut Service, outcome: &Result<Placed, Refusal>) {
    let state = match outcome {
        Ok(Placed { clusters, modelled }) => {
            (service.clusters, service.modelled) = (*clusters, Some(*modelled));
            ServiceState::Running
        }
        Err(refusal) if service.state.is_admitted() => ServiceState::AtRisk(refusal.to_string()),
        Err(Refusal::Declined(offer)) => ServiceState::Declined(*offer),
        Err(refusal) => ServiceState::Waiting(refusal.to_string()),
    };
    if std::mem::discriminant(&state) != std::mem::discriminant(&service.state) {
        tracing::info!("service {} is {state}", service.definition.name);
    }
    service.state = state;
}

/// Checks a service by running it and, unless the tenant gave service times, has the nodes time it.
async fn measure(
    master: &Inside<Master>,
    Candidate { revision, definition, .. }: &Candidate,
) -> Result<Arc<[Selection]>, Refusal> {
    let (plan, _) = definition.job(Scope::default());
    let budget = Budget::new(definition.contract.slo, TRIAL_TIMEOUT);
    // The first run fills caches, so it is not counted.
    for trial in 0..=if definition.contract.gives_service_times() { 0 } else { TRIALS } {
        let lane = (trial > 0).then(|| revision.clone());
        let answer = run(master, plan.clone(), budget, lane).await?;
        if let Some(setback) = answer.coverage.total_setback() {
            return Err(Refusal::Failed(format!("no node answered a trial job: {setback}")));
        }
    }
    let registry = master.with(|master, _| master.registry.clone());
    Ok(fork::build(&Arc::new(plan), &registry).await?.selections().into())
}

/// Sends each cluster its budget.
async fn place(
    master: &Inside<Master>,
    Candidate { revision, definition, selections }: &Candidate,
) -> Result<Placed, Unplaced> {
    let mut clusters = clusters(master, selections);
    let contract = definition.contract.clone();
    let budget = Budget::new(contract.slo, Duration::ZERO).split(clusters.len(), Duration::ZERO);
    let request =
        Allocate { service: revision.clone(), selections: selections.clone(), contract, budget };
    let ask = async |cluster: &mut Target<Jadelet>| {
        let ask = async { cluster.reach().await?.ask(request.clone()).await.ok() };
        let reply = timeout(LEASE / 2, ask).await.ok().flatten();
        reply.unwrap_or(Err(Shortfall::Setback(Setback::Unreachable)))
    };
    let replies = join_all(clusters.iter_mut().map(&ask)).await;

    let failed = |cluster: &Target<_>, cause: &dyn Display| {
        let cause = format!("cluster {} cannot take it: {cause}", cluster.name);
        Unplaced::Refused(Refusal::Failed(cause))
    };
    let (mut modelled, mut offer) = (Duration::ZERO, None::<CounterOffer>);
    for (cluster, reply) in clusters.iter().zip(replies) {
        match reply {
            Ok(latency) => modelled = modelled.max(latency),
            Err(Shortfall::Declined(theirs)) => {
                offer = Some(offer.map_or(theirs, |ours| ours.meet(theirs)))
            }
            Err(Shortfall::Unmeasured) => return Err(Unplaced::Unmeasured),
            Err(Shortfall::NodesDown) => {
                return Err(failed(
                    cluster,
                    &"more of its nodes are down than the coverage allows",
                ));
            }
            Err(Shortfall::Setback(setback)) => {
                return Err(failed(cluster, &setback));
            }
        }
    }
    offer.map_or(Ok(Placed { clusters: clusters.len(), modelled }), |offer| {
        Err(Unplaced::Refused(Refusal::Declined(offer)))
    })
}

/// A cluster that does not hear this lets the service lapse.
async fn release(master: &Inside<Master>, Candidate { revision, selections, .. }: &Candidate) {
    let ask = async |mut cluster: Target<Jadelet>| {
        let release = Release { service: revision.clone(), selections: selections.clone() };
        timeout(RENEWAL, cluster.reach().await?.ask(release)).await.ok()
    };
    join_all(clusters(master, selections).into_iter().map(&ask)).await;
}

fn clusters(master: &Inside<Master>, selections: &[Selection]) -> Vec<Target<Jadelet>> {
    master.with(|master, context| master.clusters.targets(selections, context.system()))
}
