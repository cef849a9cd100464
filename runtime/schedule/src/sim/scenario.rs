//! A cluster and the jobs that it is given.

use std::{f64::consts::TAU, ops::Range, time::Duration};

use super::{Error, Outcome, Policy, Scaling, ServiceTime, check, check_load, cluster, node};
use crate::Slo;

/// Poisson jobs of several types, each forked to distinct random nodes of one cluster.
#[derive(Debug, Clone, PartialEq)]
pub struct Scenario {
    /// How many nodes there are.
    pub nodes: usize,
    /// Each node's pods at the start.
    pub pods: usize,
    /// How that number changes.
    pub scaling: Scaling,
    /// The order of each node's queue.
    pub policy: Policy,
    /// The fan-outs. A job has fan-out k with probability ∝ 1/k, so each brings the same work.
    pub fanouts: Vec<usize>,
    /// The SLOs, all equally likely.
    pub slos: Vec<Slo>,
    /// How long subtasks run.
    pub service: ServiceTime,
    /// Offered work, as a share of what `pods` pods on each node can do.
    pub load: f64,
    /// How the load varies.
    pub traffic: Traffic,
    /// For how long jobs arrive.
    pub duration: f64,
    /// The share of that time whose jobs are not counted.
    pub warm_up: f64,
}

/// How a load varies with time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Traffic {
    /// It does not.
    Steady,
    /// It swings by 60% each hour, and doubles for 90 s every 15 minutes, with ramps of 30 s.
    Bursty,
}

impl Scenario {
    /// Scenario Q, which compares queue orders.
    pub fn queueing() -> Self {
        Self {
            nodes: 100,
            pods: 1,
            scaling: Scaling::Fixed,
            policy: Policy::Deadline,
            fanouts: vec![1, 10, 100],
            slos: p99s([15, 30]),
            service: ServiceTime { mean: 1.0, sigma: None },
            load: 0.7,
            traffic: Traffic::Steady,
            duration: 200_000.0,
            warm_up: 0.1,
        }
    }

    /// Scenario H, which is Q with heavy-tailed service.
    pub fn heavy_tailed() -> Self {
        Self {
            pods: 2,
            slos: p99s([30, 60]),
            service: ServiceTime { mean: 1.0, sigma: Some(1.0) },
            duration: 50_000.0,
            ..Self::queueing()
        }
    }

    /// Scenario S, which compares scalers.
    pub fn scaling() -> Self {
        Self {
            nodes: 16,
            pods: 6,
            scaling: Scaling::Demand,
            policy: Policy::Deadline,
            fanouts: vec![1, 4, 16],
            slos: p99s([2, 4]),
            service: ServiceTime { mean: 0.2, sigma: None },
            load: 1.0,
            traffic: Traffic::Bursty,
            duration: 3600.0,
            warm_up: 0.0,
        }
    }

    /// Runs once with each seed, and pools the jobs.
    pub fn run(&self, seeds: Range<u64>) -> Result<Outcome, Error> {
        self.check(&seeds)?;
        let mut outcome = Outcome::new(self);
        seeds.for_each(|seed| cluster::run(self, seed, &mut outcome));
        Ok(outcome)
    }

    /// Runs at each of the `loads`, once it has found them all sound.
    pub fn at_loads(&self, loads: &[f64], seeds: Range<u64>) -> Result<Vec<Outcome>, Error> {
        loads.iter().try_for_each(|load| self.at_load(*load).check(&seeds))?;
        loads.iter().map(|load| self.at_load(*load).run(seeds.clone())).collect()
    }

    /// The highest of the ascending `loads` at which every SLO is met, found by bisection.
    pub fn highest_load(&self, loads: &[f64], seeds: Range<u64>) -> Result<Option<Outcome>, Error> {
        loads.iter().try_for_each(|load| self.at_load(*load).check(&seeds))?;
        let (mut loads, mut highest) = (loads, None);
        while let (lower, [load, higher @ ..]) = loads.split_at(loads.len() / 2) {
            let outcome = self.at_load(*load).run(seeds.clone())?;
            (loads, highest) =
                if outcome.is_met() { (higher, Some(outcome)) } else { (lower, highest) };
        }
        Ok(highest)
    }

    /// Jobs per second, before the traffic varies it.
    pub(super) fn rate(&self) -> f64 {
        let mean_fanout = self.fanouts.len() as f64 / self.odds().sum::<f64>();
        self.subtask_rate() / mean_fanout
    }

    /// How likely each fan-out is, relative to the others.
    pub(super) fn odds(&self) -> impl Iterator<Item = f64> {
        self.fanouts.iter().map(|fanout| (*fanout as f64).recip())
    }

    pub(super) fn first_pods(&self) -> usize {
        if let Scaling::Static(pods) = self.scaling { pods } else { self.pods }
    }

    pub(super) fn is_scaled(&self) -> bool {
        matches!(self.scaling, Scaling::Hpa(_) | Scaling::Demand)
    }

    fn subtask_rate(&self) -> f64 {
        self.load * (self.nodes * self.pods) as f64 / self.service.mean
    }

    fn at_load(&self, load: f64) -> Self {
        Self { load, ..self.clone() }
    }

    fn check(&self, seeds: &Range<u64>) -> Result<(), Error> {
        let (nodes, seeds) = (self.nodes as f64, seeds.end.saturating_sub(seeds.start) as f64);
        check("the number of seeds", seeds, 1.0, 100.0)?;
        check("the number of nodes", nodes, 1.0, 10_000.0)?;
        check("the number of pods", self.pods as f64, 1.0, 1000.0)?;
        check("the number of SLOs", self.slos.len() as f64, 1.0, 16.0)?;
        check("the number of fan-outs", self.fanouts.len() as f64, 1.0, 16.0)?;
        self.fanouts.iter().try_for_each(|k| {
            check("each fan-out, which cannot exceed the nodes,", *k as f64, 1.0, nodes)
        })?;
        let check_slo = |slo: &Slo| check("an SLO", slo.latency().as_secs_f64(), 1e-6, 3600.0);
        self.slos.iter().try_for_each(check_slo)?;
        self.service.check()?;
        self.scaling.check()?;
        check("the duration", self.duration, 0.001, 1e7)?;
        check("the warm-up", self.warm_up, 0.0, 0.9)?;
        let most_pods = if self.is_scaled() { node::MAX_PODS } else { self.first_pods() };
        check_load(self.load, most_pods as f64 / self.pods as f64)?;
        if self.is_scaled() {
            check("nodes × duration × seeds", nodes * self.duration * seeds, 0.0, 1e8)?;
        }
        let subtasks = self.subtask_rate() * self.duration * seeds;
        check("the number of subtasks, which grows with the duration,", subtasks.round(), 1.0, 2e8)
    }
}

impl Traffic {
    /// The load at `time`, as a multiple of the scenario's.
    pub(super) fn at(self, time: f64) -> f64 {
        match self {
            Self::Steady => 1.0,
            Self::Bursty => {
                let phase = time % 900.0;
                let burst = ((phase - 400.0).min(550.0 - phase) / 30.0).clamp(0.0, 1.0);
                (1.0 - 0.6 * (TAU * time / 3600.0).cos()) * (1.0 + burst)
            }
        }
    }

    /// A multiple that it never exceeds.
    pub(super) fn peak(self) -> f64 {
        if self == Self::Steady { 1.0 } else { 3.2 }
    }
}

fn p99s(seconds: [u64; 2]) -> Vec<Slo> {
    seconds.map(|seconds| Slo::p99(Duration::from_secs(seconds))).into()
}
