//! The cheapest pods that meet a service's SLO, or else the nearest SLO that can be met.
//!
//! This is JADE's section III-B, with M/M/c in place of M/M/1. Times are in seconds.

use std::iter::repeat_n;

use serde::{Deserialize, Serialize};

use crate::{
    maths::{allowance, boundary},
    station::Station,
};

/// What a service asks of one cluster.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Demand {
    /// Jobs per second. Each node sees them all.
    pub rate: f64,
    /// The time within which the cluster's part must end.
    pub latency: f64,
    /// The probability with which it must: p^(1/N), for one of N clusters.
    pub probability: f64,
    /// How many nodes each job needs.
    pub nodes: usize,
}

/// One configuration of a pod.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PodOption {
    /// The mean time that it spends on a subtask.
    pub service_time: f64,
    /// The cost of one such pod, in any one unit.
    pub cost: f64,
}

/// What one node can give.
#[derive(Debug, Clone, PartialEq)]
pub struct Capacity {
    /// The configurations that it accepts.
    pub options: Vec<PodOption>,
    /// The most pods that it will run.
    pub pods: usize,
    /// The most that rate × service time may be.
    pub spare_load: f64,
    /// The mean number of its pods that other services keep busy, below `pods`.
    pub other_load: f64,
}

impl Capacity {
    /// Services share a node's processors, so each runs at the speed that the others leave.
    fn slowed(&self, service_time: f64, other_load: f64) -> f64 {
        service_time / (1.0 - other_load / self.pods as f64).max(0.0)
    }
}

/// The pods chosen for one node.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Allocation {
    /// The node's index among the capacities.
    pub node: usize,
    /// The index among that node's options.
    pub option: usize,
    /// How many pods to run.
    pub pods: usize,
    /// The modelled time within which a subtask ends, at its share of the probability.
    pub latency: f64,
    /// The most `other_load` beside which the node could still meet the demand.
    pub tolerance: f64,
}

/// Demands that could be met. Each changes one term and keeps the others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterOffer {
    /// The highest rate.
    pub rate: Option<f64>,
    /// The lowest latency.
    pub latency: Option<f64>,
    /// The most nodes.
    pub nodes: Option<usize>,
    /// If no one term will do: a rate and a latency, both eased by the same least factor.
    pub both: Option<(f64, f64)>,
}

/// No offer eases a term by more than this factor.
const MAX_EASING: f64 = 1e12;

/// The cheapest nodes and pods that meet `demand`, in the order of the nodes.
///
/// Ties go to the lowest index.
pub fn allocate(demand: &Demand, capacities: &[Capacity]) -> Option<Vec<Allocation>> {
    let mut choices: Vec<_> = demand.choices(capacities).collect();
    choices.sort_by(|(_, a), (_, b)| a.cost.total_cmp(&b.cost));
    let chosen = choices.get_mut(..demand.nodes).filter(|_| demand.is_valid())?;
    chosen.sort_by_key(|(node, _)| *node);
    let allocations = chosen.iter().map(|&(node, Choice { option, station, .. })| {
        let capacity = &capacities[node];
        let service_time = capacity.options[option].service_time;
        let unit = capacity.slowed(service_time, capacity.other_load);
        let latency = unit * station.quantile(demand.allowance(), demand.latency_in(unit));
        let bears = |other_load| demand.fewest_pods(service_time, capacity, other_load).is_some();
        let tolerance = boundary(capacity.other_load, capacity.pods as f64, bears).unwrap_or(0.0);
        Allocation { node, option, pods: station.pods, latency, tolerance }
    });
    Some(allocations.collect())
}

/// The nearest demands that [`allocate`] would meet.
pub fn counter_offer(demand: &Demand, capacities: &[Capacity]) -> CounterOffer {
    if !demand.is_valid() {
        return CounterOffer::default();
    }
    let fits = |eased: Demand| eased.choices(capacities).take(eased.nodes).count() == eased.nodes;
    let Demand { rate, latency, nodes, .. } = *demand;
    let counts: Vec<_> = (1..=nodes.min(capacities.len())).collect();
    let most_nodes = counts.partition_point(|&nodes| fits(Demand { nodes, ..*demand }));
    let offer = CounterOffer {
        rate: boundary(rate / MAX_EASING, rate, |rate| fits(Demand { rate, ..*demand })),
        latency: boundary(latency * MAX_EASING, latency, |latency| {
            fits(Demand { latency, ..*demand })
        }),
        nodes: (most_nodes > 0).then_some(most_nodes),
        both: None,
    };
    if offer != CounterOffer::default() {
        return offer;
    }
    let eased = |factor: f64| Demand { rate: rate / factor, latency: latency * factor, ..*demand };
    let both = boundary(MAX_EASING, 1.0, |factor| fits(eased(factor))).map(eased);
    CounterOffer { both: both.map(|eased| (eased.rate, eased.latency)), ..offer }
}

/// A way for one node to meet a demand.
#[derive(Clone, Copy)]
struct Choice {
    option: usize,
    station: Station,
    cost: f64,
}

impl Demand {
    fn is_valid(&self) -> bool {
        let is_probability = 0.0 < self.probability && self.probability < 1.0;
        is_probability && self.rate >= 0.0 && self.latency > 0.0
    }

    /// How often one node may be late.
    fn allowance(&self) -> f64 {
        allowance(self.probability, self.nodes as f64)
    }

    /// The latency in service times, kept finite for pods that take no time.
    fn latency_in(&self, service_time: f64) -> f64 {
        (self.latency / service_time).min(f64::MAX)
    }

    /// The cheapest choice of each node that has one.
    fn choices(&self, capacities: &[Capacity]) -> impl Iterator<Item = (usize, Choice)> {
        // Neighbours are often alike, and then share one search.
        let runs = capacities.chunk_by(PartialEq::eq);
        let choices = runs.flat_map(|alike| repeat_n(self.cheapest(&alike[0]), alike.len()));
        choices.enumerate().filter_map(|(node, choice)| Some((node, choice?)))
    }

    fn cheapest(&self, capacity: &Capacity) -> Option<Choice> {
        let choices = capacity.options.iter().enumerate().filter_map(|(option, pod)| {
            let station = self.fewest_pods(pod.service_time, capacity, capacity.other_load)?;
            Some(Choice { option, station, cost: station.pods as f64 * pod.cost })
        });
        choices.min_by(|a, b| a.cost.total_cmp(&b.cost))
    }

    fn fewest_pods(
        &self,
        service_time: f64,
        capacity: &Capacity,
        other_load: f64,
    ) -> Option<Station> {
        let slowed = capacity.slowed(service_time, other_load);
        let (time, allowance) = (self.latency_in(slowed), self.allowance());
        // No number of pods helps if service alone is too often late.
        if !(self.rate * service_time <= capacity.spare_load && (-time).exp() <= allowance) {
            return None;
        }
        Station::all(self.rate * slowed, capacity.pods)
            .find(|station| station.late(time) <= allowance)
    }
}
