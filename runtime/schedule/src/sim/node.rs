//! A simulated node: its queue and its pods.

use std::{collections::VecDeque, time::Duration};

use super::{Scenario, autoscaler::Autoscaler, policy::Line};
use crate::{Budget, Census};

/// How long a new pod takes to start.
const START_UP: Duration = Duration::from_secs(5);
/// The most that a scaler may ask for.
pub(super) const MAX_PODS: usize = 64;

pub(super) struct Node {
    line: Line,
    autoscaler: Autoscaler,
    running: usize,
    /// It exceeds `running` while stopped pods finish their work.
    busy: usize,
    /// When each starting pod will be ready.
    starting: VecDeque<Duration>,
    metered_until: Duration,
    /// The time that running pods have worked since the last tick.
    busy_seconds: f64,
    pub pod_seconds: f64,
}

impl Node {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            line: Line::new(scenario.policy),
            autoscaler: Autoscaler::new(scenario.scaling),
            running: scenario.first_pods(),
            busy: 0,
            starting: VecDeque::new(),
            metered_until: Duration::ZERO,
            busy_seconds: 0.0,
            pod_seconds: 0.0,
        }
    }

    pub fn enqueue(&mut self, now: Duration, budget: &Budget, handicap: f64, job: usize) {
        if let Autoscaler::Demand(scaler) = &mut self.autoscaler {
            scaler.arrived(budget);
        }
        self.line.push(now, budget, handicap, job);
    }

    /// Gives a subtask to an idle pod, if there is one of each, and returns its job.
    pub fn start(&mut self, now: Duration) -> Option<usize> {
        let job = (self.busy < self.running).then(|| self.line.pop(now))??;
        self.meter(now);
        self.busy += 1;
        Some(job)
    }

    pub fn finish(&mut self, now: Duration, service: Duration) {
        self.meter(now);
        self.busy -= 1;
        self.line.served(service);
        if let Autoscaler::Demand(scaler) = &mut self.autoscaler {
            scaler.served(service);
        }
    }

    /// Ends a second: readies pods, and starts or stops some.
    pub fn tick(&mut self, now: Duration) {
        self.meter(now);
        let utilisation = std::mem::take(&mut self.busy_seconds) / self.running as f64;
        while self.starting.pop_front_if(|ready| *ready <= now).is_some() {
            self.running += 1;
        }
        let pods = Census { running: self.running, starting: self.starting.len() };
        let wanted = self.autoscaler.tick(now, self.line.len(), pods, utilisation);
        let wanted = wanted.clamp(1, MAX_PODS);
        self.running = self.running.min(wanted);
        self.starting.resize(wanted - self.running, now + START_UP);
    }

    /// Accounts for the pods until `now`.
    pub fn meter(&mut self, now: Duration) {
        let seconds = (now - std::mem::replace(&mut self.metered_until, now)).as_secs_f64();
        self.busy_seconds += seconds * self.busy.min(self.running) as f64;
        self.pod_seconds += seconds * (self.busy.max(self.running) + self.starting.len()) as f64;
    }
}
