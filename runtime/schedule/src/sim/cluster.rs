//! One run of a scenario, event by event.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use rand::{
    RngExt, SeedableRng,
    distr::{Distribution, weighted::WeightedIndex},
};
use rand_pcg::Pcg64Mcg;

use super::{Outcome, Policy, Scenario, Tally, node::Node, service::exponential};
use crate::{Budget, Urgency};

/// Runs a scenario that has been checked, and adds its jobs to `outcome`.
pub(super) fn run(scenario: &Scenario, seed: u64, outcome: &mut Outcome) {
    let mut cluster = Cluster::new(scenario, seed, &mut outcome.types);
    // Arrivals have a generator of their own, so that every policy is given the same jobs.
    let mut random = Pcg64Mcg::seed_from_u64(!seed);
    let fanouts = WeightedIndex::new(scenario.odds()).expect("fan-outs were checked");
    let mut nodes: Vec<_> = (0..scenario.nodes).collect();
    let (peak, mut time) = (scenario.traffic.peak(), 0.0);
    let mean_gap = (scenario.rate() * peak).recip();
    loop {
        time += mean_gap * exponential(&mut random);
        if time >= scenario.duration {
            break;
        }
        // Thinning turns arrivals at the peak rate into those of the varying one.
        if peak > 1.0 && random.random::<f64>() * peak >= scenario.traffic.at(time) {
            continue;
        }
        let (slo, fanout) =
            (random.random_range(..scenario.slos.len()), fanouts.sample(&mut random));
        // Fisher and Yates's shuffle, as far as is needed.
        (0..scenario.fanouts[fanout])
            .for_each(|i| nodes.swap(i, random.random_range(i..scenario.nodes)));
        cluster.advance(nanos(time));
        cluster.fork(slo * scenario.fanouts.len() + fanout, &nodes[..scenario.fanouts[fanout]]);
    }
    cluster.advance(nanos(scenario.duration));
    outcome.pod_seconds += cluster.pod_seconds();
    outcome.node_seconds += scenario.duration * scenario.nodes as f64;
    cluster.finish_until(u64::MAX);
}

/// Its times are in nanoseconds.
struct Cluster<'a> {
    scenario: &'a Scenario,
    tallies: &'a mut [Tally],
    /// What a baseline adds to the rank of each type of job.
    handicaps: Vec<f64>,
    urgency: Urgency,
    nodes: Vec<Node>,
    jobs: Vec<Job>,
    /// The numbers of jobs that have ended, for new ones to take.
    vacant: Vec<usize>,
    running: BinaryHeap<Reverse<Running>>,
    service_times: Pcg64Mcg,
    now: u64,
    next_tick: u64,
}

#[derive(Clone, Copy, Default)]
struct Job {
    kind: usize,
    arrival: u64,
    unfinished: usize,
}

/// A subtask in a pod.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Running {
    end: u64,
    start: u64,
    node: usize,
    job: usize,
}

const SECOND: u64 = 1_000_000_000;

impl<'a> Cluster<'a> {
    fn new(scenario: &'a Scenario, seed: u64, tallies: &'a mut [Tally]) -> Self {
        let handicap = |tally: &Tally| {
            let subtask = budget(tally).split(tally.fanout, Duration::ZERO);
            scenario.policy.handicap(&subtask, &scenario.service)
        };
        Self {
            scenario,
            handicaps: tallies.iter().map(handicap).collect(),
            tallies,
            urgency: Urgency::default(),
            nodes: (0..scenario.nodes).map(|_| Node::new(scenario)).collect(),
            jobs: Vec::new(),
            vacant: Vec::new(),
            running: BinaryHeap::new(),
            service_times: Pcg64Mcg::seed_from_u64(seed),
            now: 0,
            next_tick: if scenario.is_scaled() { SECOND } else { u64::MAX },
        }
    }

    fn advance(&mut self, until: u64) {
        while self.next_tick <= until {
            self.finish_until(self.next_tick);
            for node in 0..self.nodes.len() {
                self.nodes[node].tick(Duration::from_nanos(self.now));
                self.feed_pods(node);
            }
            self.next_tick += SECOND;
        }
        self.finish_until(until);
    }

    fn fork(&mut self, kind: usize, nodes: &[usize]) {
        let job = self.vacant.pop().unwrap_or_else(|| {
            self.jobs.push(Job::default());
            self.jobs.len() - 1
        });
        self.jobs[job] = Job { kind, arrival: self.now, unfinished: nodes.len() };
        let task = self.urgency.boost(budget(&self.tallies[kind]), nodes.len());
        let (subtask, now) =
            (task.split(nodes.len(), Duration::ZERO), Duration::from_nanos(self.now));
        for &node in nodes {
            self.nodes[node].enqueue(now, &subtask, self.handicaps[kind], job);
            self.feed_pods(node);
        }
    }

    fn feed_pods(&mut self, node: usize) {
        while let Some(job) = self.nodes[node].start(Duration::from_nanos(self.now)) {
            let end = self.now + nanos(self.scenario.service.sample(&mut self.service_times));
            self.running.push(Reverse(Running { end, start: self.now, node, job }));
        }
    }

    fn finish_until(&mut self, until: u64) {
        while let Some(&Reverse(Running { end, start, node, job })) = self.running.peek()
            && end <= until
        {
            self.running.pop();
            self.now = end;
            self.nodes[node].finish(Duration::from_nanos(end), Duration::from_nanos(end - start));
            self.jobs[job].unfinished -= 1;
            if self.jobs[job].unfinished == 0 {
                self.join(job);
            }
            self.feed_pods(node);
        }
        self.now = until;
    }

    fn join(&mut self, job: usize) {
        let Job { kind, arrival, .. } = self.jobs[job];
        let (tally, latency) = (&mut self.tallies[kind], Duration::from_nanos(self.now - arrival));
        if self.scenario.policy == Policy::Deadline {
            self.urgency.record(&budget(tally), tally.fanout, latency > tally.slo.latency());
        }
        if arrival >= nanos(self.scenario.duration * self.scenario.warm_up) {
            tally.record(latency);
        }
        self.vacant.push(job);
    }

    fn pod_seconds(&mut self) -> f64 {
        self.nodes.iter_mut().for_each(|node| node.meter(Duration::from_nanos(self.now)));
        self.nodes.iter().map(|node| node.pod_seconds).sum()
    }
}

fn budget(tally: &Tally) -> Budget {
    Budget::new(tally.slo, Budget::MAX_TIMEOUT)
}

fn nanos(seconds: f64) -> u64 {
    (seconds * SECOND as f64) as u64
}
