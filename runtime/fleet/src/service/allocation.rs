//! How a Jadelet chooses nodes and pods for a service, by itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use jadeflow_actors::{Handler, Message};
use jadeflow_flow::Selection;
use jadeflow_schedule::{Budget, Capacity, Demand, PodOption, Responses, allocate, counter_offer};
use jadeflow_topology::{Contract, PodConfig};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::{
    CounterOffer, LEASE, RENEWAL, Revision,
    claims::{Claim, Reserve, Room, Survey},
};
use crate::{FanoutStatus, Setback, ShareStatus, edge_node::EdgeNode, roster::Target};

/// Asks a cluster to set pods aside for a service, or to keep them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Allocate {
    pub service: Revision,
    pub selections: Arc<[Selection]>,
    pub contract: Contract,
    /// The budget of each of its tasks.
    pub budget: Budget,
}

impl Message for Allocate {
    const NAME: &'static str = "service.allocate/1";
    /// The latency that the model expects of its tasks.
    type Reply = Result<Duration, Shortfall>;
}

/// Frees a service's pods in a cluster.
#[derive(Serialize, Deserialize)]
pub(crate) struct Release {
    pub service: Revision,
    pub selections: Arc<[Selection]>,
}

impl Message for Release {
    const NAME: &'static str = "service.release/1";
    type Reply = ();
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Shortfall {
    Declined(CounterOffer),
    /// No node has timed its subtasks lately, as after a restart.
    Unmeasured,
    /// Fewer nodes are up than its coverage needs.
    NodesDown,
    Setback(Setback),
}

/// What a Jadelet knows of one service.
pub(crate) struct Share {
    pub grant: Grant,
    pub responses: Responses,
    /// The probability with which its tasks must be in time.
    probability: f64,
    renewed: Instant,
}

#[derive(Clone, Default)]
pub(crate) struct Grant {
    /// The revision for which the rest was chosen.
    pub service: Revision,
    /// The nodes that its jobs ask, if that is not all.
    pub chosen: Option<BTreeSet<String>>,
    /// The pods that it had at the last renewal.
    pub pods: usize,
    claims: BTreeMap<String, Claim>,
}

impl Default for Share {
    fn default() -> Self {
        let (grant, responses, probability) = Default::default();
        Self { grant, responses, probability, renewed: Instant::now() }
    }
}

impl Share {
    pub fn renew(&mut self, budget: Budget) -> Grant {
        (self.renewed, self.probability) = (Instant::now(), budget.probability());
        self.grant.clone()
    }

    /// Takes what a renewal has granted. A new revision's response times start afresh.
    pub fn settle(&mut self, grant: Grant) {
        if grant.service != self.grant.service {
            self.responses = Responses::default();
        }
        self.grant = grant;
    }

    pub fn status(&self, service: &str) -> ShareStatus {
        let fanouts = self.responses.iter().map(|(nodes, times)| FanoutStatus {
            nodes,
            tasks: times.count(),
            mean: times.mean(),
            predicted: self.responses.predict(nodes, self.probability),
        });
        ShareStatus {
            service: service.to_owned(),
            pods: self.grant.pods,
            fanouts: fanouts.collect(),
        }
    }

    pub fn has_lapsed(&self) -> bool {
        self.renewed.elapsed() > LEASE
    }
}

/// Sets pods aside on `nodes`. If the contract cannot be met, the service keeps what it was granted.
pub(crate) async fn allocate_on(
    mut nodes: Vec<Target<EdgeNode>>,
    request: &Allocate,
    grant: &mut Grant,
) -> Result<Duration, Shortfall> {
    spread_over_areas(&mut nodes);
    let members = nodes.len();
    let rooms = ask_each(&mut nodes, |_| Survey { service: request.service.clone() }).await;
    let (mut nodes, rooms): (Vec<_>, Vec<_>) =
        nodes.into_iter().zip(rooms).filter_map(|(node, room)| Some((node, room?))).unzip();
    grant.pods = rooms.iter().map(|room| room.pods).sum();

    let choice = choose(request, &rooms, members);
    let (mut service, mut claims) = (&grant.service, grant.claims.clone());
    if let Ok((chosen, _)) = &choice {
        service = &request.service;
        claims = chosen.iter().map(|(node, claim)| (nodes[*node].name.clone(), *claim)).collect();
    }
    let reserve =
        |node: &str| Reserve { service: service.clone(), claim: claims.get(node).copied() };
    let agreed = ask_each(&mut nodes, reserve).await;
    let (_, latency) = choice?;
    // Another service has taken a node's room since the survey.
    if agreed.contains(&Some(false)) {
        return Err(Shortfall::Setback(Setback::Overloaded));
    }
    grant.chosen = (request.contract.coverage < 1.0).then(|| claims.keys().cloned().collect());
    (grant.service, grant.claims) = (request.service.clone(), claims);
    Ok(latency)
}

pub(crate) async fn release_on(mut nodes: Vec<Target<EdgeNode>>, service: Revision) {
    ask_each(&mut nodes, |_| Reserve { service: service.clone(), claim: None }).await;
}

/// A claim for each chosen node, by its place among `rooms`, and the latency to expect.
///
/// Of the cluster's `members`, those that are down have no room.
fn choose(
    request: &Allocate,
    rooms: &[Room],
    members: usize,
) -> Result<(Vec<(usize, Claim)>, Duration), Shortfall> {
    let Allocate { contract, budget, .. } = request;
    let needed = ((members as f64 * contract.coverage - 1e-9).ceil() as usize).max(1);
    if rooms.len() < needed {
        return Err(Shortfall::NodesDown);
    }
    let kinds = if contract.pods.is_empty() { &[PodConfig::default()] } else { &contract.pods[..] };
    // A node that has run none of its subtasks yet is taken for as slow as the slowest that has.
    let slowest = rooms.iter().filter_map(|room| room.service_time).max();
    if slowest.is_none() && !contract.gives_service_times() {
        return Err(Shortfall::Unmeasured);
    }
    let capacity = |room: &Room| {
        let measured = room.service_time.or(slowest).unwrap_or_default();
        let option = |kind: &PodConfig| PodOption {
            service_time: kind.service_time.map_or(measured, Duration::from).as_secs_f64(),
            cost: kind.cost.unwrap_or(kind.cpu),
        };
        let options = kinds.iter().map(option).collect();
        let Room { pod_limit, spare_load, other_load, .. } = *room;
        Capacity { options, pods: pod_limit, spare_load, other_load }
    };
    let capacities = Vec::from_iter(rooms.iter().map(capacity));
    let demand = Demand {
        rate: contract.rate,
        latency: budget.latency().as_secs_f64(),
        probability: budget.probability(),
        nodes: needed,
    };
    let longest = contract.timeout.map_or(Budget::MAX_TIMEOUT, Duration::from);
    let allocations = allocate(&demand, &capacities)
        .ok_or_else(|| Shortfall::Declined(offer(&demand, &capacities, members, longest)))?;
    let claims = allocations.iter().map(|chosen| {
        let load = demand.rate * capacities[chosen.node].options[chosen.option].service_time;
        let (kind, pods, tolerance) = (kinds[chosen.option], chosen.pods, chosen.tolerance);
        (chosen.node, Claim { kind, pods, load, tolerance })
    });
    let latency = allocations.iter().map(|chosen| chosen.latency).fold(0.0, f64::max);
    Ok((claims.collect(), Duration::try_from_secs_f64(latency).unwrap_or(Duration::MAX)))
}

/// The nearest contracts, in round figures on the safe side. No latency may exceed `longest`.
fn offer(
    demand: &Demand,
    capacities: &[Capacity],
    members: usize,
    longest: Duration,
) -> CounterOffer {
    let exact = counter_offer(demand, capacities);
    let rate = |rate: f64| two_digits(rate, f64::floor);
    let latency =
        |seconds: f64| Duration::from_nanos((two_digits(seconds, f64::ceil) * 1e9).round() as u64);
    let singles = [
        exact.both,
        exact.latency.map(|latency| (demand.rate, latency)),
        exact.rate.map(|rate| (rate, demand.latency)),
    ];
    let mut pairs = singles.into_iter().flatten().map(|(r, l)| (rate(r), latency(l)));
    CounterOffer {
        rate: exact.rate.map(rate),
        latency: exact.latency.map(latency).filter(|latency| *latency <= longest),
        coverage: exact.nodes.map(|n| two_digits(n as f64 / members as f64, f64::floor)),
        // Another cluster may have no single term in common with this one.
        rate_and_latency: pairs.find(|(_, latency)| *latency <= longest),
    }
}

fn two_digits(number: f64, round: fn(f64) -> f64) -> f64 {
    let exponent = number.log10().floor() as i32 - 1;
    // Going through text gives the float that prints as those digits.
    format!("{}e{exponent}", round(number / 10_f64.powi(exponent))).parse().unwrap_or(number)
}

/// Ties go to the first nodes, so a partial coverage takes one from each area in turn.
fn spread_over_areas(nodes: &mut [Target<EdgeNode>]) {
    let mut seen = BTreeMap::new();
    nodes.sort_by_cached_key(|node| {
        *seen.entry(node.areas.clone()).and_modify(|count| *count += 1).or_insert(0_usize)
    });
}

/// Each node's reply, or `None` if it is down.
async fn ask_each<M: Message>(
    nodes: &mut [Target<EdgeNode>],
    message: impl Fn(&str) -> M,
) -> Vec<Option<M::Reply>>
where
    EdgeNode: Handler<M>,
{
    let ask = async |node: &mut Target<EdgeNode>| {
        let message = message(&node.name);
        timeout(RENEWAL, node.reach().await?.ask(message)).await.ok()?.ok()
    };
    join_all(nodes.iter_mut().map(&ask)).await
}
