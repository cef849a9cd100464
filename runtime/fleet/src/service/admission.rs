//! How the Master takes a service on, keeps it in its clusters, and lets it go.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use jadeflow_actors::Inside;
use jadeflow_flow::{Scope, Selection};
use jadeflow_schedule::Budget;
use tokio::time::{sleep, timeout};

use super::{
    CounterOffer, Deploy, LEASE, RENEWAL,
    allocation::{Allocate, Release, Shortfall},
    catalogue::Service,
};
use crate::{
    Jadelet, Master, Refusal, ServiceState, Setback, fork, master::run, off_thread, roster::Target,
};

/// The jobs that are run to measure a service's subtasks.
const TRIALS: usize = 8;
const TRIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// Where a service has been placed.
struct Placed {
    clusters: usize,
    modelled: Duration,
}

/// Admits a service. If any cluster cannot take it, all is left as it was.
pub(crate) async fn deploy(master: &Inside<Master>, definition: Deploy) -> Result<(), Refusal> {
    if let Some((key, fault)) = definition.contract.faults().next() {
        return Err(Refusal::Invalid(format!("{key}: {fault}")));
    }
    master.with(|master, _| master.catalogue.check_name(&definition.name))?;
    let mut service = Service::new(definition);
    let definition = service.definition.clone();
    service.selections = measure(master, &definition).await?;

    let _turn = master.with(|master, _| master.catalogue.turn.clone()).lock_owned().await;
    let admitted = async {
        let placed = place(master, &definition, &service.selections).await?;
        let save =
            master.with(|m, _| m.catalogue.write(&definition.name, Some(definition.clone())));
        Ok(off_thread(save).await.map(|()| placed)?)
    };
    let admitted: Result<_, Refusal> = admitted.await;
    let name = definition.name.as_str();
    let replaced = master.with(|m, _| {
        m.catalogue.services.get(name).map(|old| (old.definition.clone(), old.selections.clone()))
    });
    match admitted {
        Ok(Placed { clusters, modelled }) => {
            (service.clusters, service.modelled) = (clusters, Some(modelled));
            service.state = ServiceState::Running;
            master.with(|master, _| master.catalogue.services.insert(name.into(), service));
            Ok(())
        }
        Err(refusal) => {
            release(master, name, &service.selections).await;
            if let Some((definition, selections)) = replaced {
                _ = place(master, &definition, &selections).await;
            }
            Err(refusal)
        }
    }
}

pub(crate) async fn undeploy(master: &Inside<Master>, name: &str) -> Result<(), Refusal> {
    let _turn = master.with(|master, _| master.catalogue.turn.clone()).lock_owned().await;
    let (selections, remove) = master.with(|master, _| {
        let selections = master.catalogue.find(name)?.1.selections.clone();
        master.catalogue.check_name(name).map(|()| (selections, master.catalogue.write(name, None)))
    })?;
    off_thread(remove).await?;
    master.with(|master, _| master.catalogue.services.remove(name));
    release(master, name, &selections).await;
    Ok(())
}

/// Admits a service that the Master started with, and keeps renewing any service. Ends when it is gone.
pub(crate) async fn keep(master: &Inside<Master>, definition: Arc<Deploy>) {
    let current = |action: &mut dyn FnMut(&mut Service)| {
        master.with(|master, _| {
            let service = master.catalogue.services.get_mut(definition.name.as_str());
            let service =
                service.filter(|service| Arc::ptr_eq(&service.definition, &definition))?;
            action(service);
            master.metrics.of_service(&service.status());
            Some((service.state.is_admitted(), service.selections.clone()))
        })
    };
    while let Some((is_admitted, mut selections)) = current(&mut |_| {}) {
        let mut turn = None;
        let renewal = async {
            if selections.is_empty() {
                selections = measure(master, &definition).await?;
            }
            turn = Some(master.with(|master, _| master.catalogue.turn.clone()).lock_owned().await);
            current(&mut |_| {}).ok_or(Refusal::Failed("it has been replaced".to_owned()))?;
            let placed = place(master, &definition, &selections).await;
            if placed.is_err() && !is_admitted {
                release(master, &definition.name, &selections).await;
            }
            placed
        };
        let outcome = renewal.await;
        drop(turn);
        current(&mut |service| note(service, &selections, &outcome));
        sleep(RENEWAL).await;
    }
}

/// An admitted service goes on whatever happens: a late answer is better than none.
fn note(service: &mut Service, selections: &Arc<[Selection]>, outcome: &Result<Placed, Refusal>) {
    service.selections = selections.clone();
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
    definition: &Deploy,
) -> Result<Arc<[Selection]>, Refusal> {
    let pods = &definition.contract.pods;
    let is_timed = !pods.is_empty() && pods.iter().all(|pod| pod.service_time.is_some());
    let (plan, _) = definition.job(Scope::default());
    let budget = Budget::new(definition.contract.slo, TRIAL_TIMEOUT);
    // The first run fills caches, so it is not counted.
    for trial in 0..=if is_timed { 0 } else { TRIALS } {
        let lane = (trial > 0).then(|| definition.name.as_str().into());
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
    definition: &Deploy,
    selections: &Arc<[Selection]>,
) -> Result<Placed, Refusal> {
    let mut clusters = clusters(master, selections);
    let contract = definition.contract.clone();
    let budget = Budget::new(contract.slo, Duration::ZERO).split(clusters.len(), Duration::ZERO);
    let request = Allocate {
        service: definition.name.as_str().into(),
        selections: selections.clone(),
        contract,
        budget,
    };
    let ask = async |cluster: &mut Target<Jadelet>| {
        let ask = async { cluster.reach().await?.ask(request.clone()).await.ok() };
        let reply = timeout(LEASE / 2, ask).await.ok().flatten();
        reply.unwrap_or(Err(Shortfall::Setback(Setback::Unreachable)))
    };
    let replies = join_all(clusters.iter_mut().map(&ask)).await;

    let (mut modelled, mut offer) = (Duration::ZERO, None::<CounterOffer>);
    for (cluster, reply) in clusters.iter().zip(replies) {
        match reply {
            Ok(latency) => modelled = modelled.max(latency),
            Err(Shortfall::Declined(theirs)) => {
                offer = Some(offer.map_or(theirs, |ours| ours.meet(theirs)))
            }
            Err(Shortfall::Setback(setback)) => {
                return Err(Refusal::Failed(format!(
                    "cluster {} cannot take it: {setback}",
                    cluster.name
                )));
            }
        }
    }
    offer.map_or(Ok(Placed { clusters: clusters.len(), modelled }), |offer| {
        Err(Refusal::Declined(offer))
    })
}

/// A cluster that does not hear this lets the service lapse.
async fn release(master: &Inside<Master>, name: &str, selections: &Arc<[Selection]>) {
    let ask = async |mut cluster: Target<Jadelet>| {
        let release = Release { service: name.into(), selections: selections.clone() };
        timeout(RENEWAL, cluster.reach().await?.ask(release)).await.ok()
    };
    join_all(clusters(master, selections).into_iter().map(&ask)).await;
}

fn clusters(master: &Inside<Master>, selections: &[Selection]) -> Vec<Target<Jadelet>> {
    master.with(|master, context| master.clusters.targets(selections, context.system()))
}
