//! What a scenario's jobs experienced, and what that cost.

use std::time::Duration;

use super::Scenario;
use crate::{Latencies, Slo};

/// The pooled result of a scenario's runs.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    /// The scenario's load.
    pub load: f64,
    /// A tally for each SLO and, within it, each fan-out.
    pub types: Vec<Tally>,
    pub(super) pod_seconds: f64,
    pub(super) node_seconds: f64,
}

/// The jobs of one type.
#[derive(Debug, Clone, PartialEq)]
pub struct Tally {
    /// Their SLO.
    pub slo: Slo,
    /// Their fan-out.
    pub fanout: usize,
    /// Their latencies. None fades until there are 67 million.
    pub latencies: Latencies,
    /// How many took longer than the SLO's latency, counted exactly.
    pub misses: u64,
}

impl Outcome {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let tally = |slo, fanout| Tally { slo, fanout, latencies: Latencies::default(), misses: 0 };
        let of_slo = |slo| scenario.fanouts.iter().map(move |fanout| tally(slo, *fanout));
        let types = scenario.slos.iter().copied().flat_map(of_slo).collect();
        Self { load: scenario.load, types, pod_seconds: 0.0, node_seconds: 0.0 }
    }

    /// Whether every type of job met its SLO.
    pub fn is_met(&self) -> bool {
        self.types.iter().all(Tally::is_met)
    }

    /// The mean pods on a node, with those that are starting or finishing their last work.
    pub fn pods(&self) -> f64 {
        self.pod_seconds / self.node_seconds
    }
}

impl Tally {
    /// The largest `figure` of any of these types.
    pub fn worst(types: &[Self], figure: impl Fn(&Self) -> f64) -> f64 {
        types.iter().map(figure).fold(0.0, f64::max)
    }

    /// Whether there were jobs, and no more of them were late than the SLO allows.
    pub fn is_met(&self) -> bool {
        self.latencies.count() > 0 && self.missed() <= 1.0 - self.slo.probability()
    }

    /// The share of jobs that were late.
    pub fn missed(&self) -> f64 {
        self.misses as f64 / self.latencies.count().max(1) as f64
    }

    /// A quantile of latency, as a multiple of the SLO's.
    pub fn relative_quantile(&self, share: f64) -> f64 {
        self.latencies.quantile(share).unwrap_or_default().div_duration_f64(self.slo.latency())
    }

    pub(super) fn record(&mut self, latency: Duration) {
        self.latencies.record_among(u32::MAX, latency);
        self.misses += u64::from(latency > self.slo.latency());
    }
}
