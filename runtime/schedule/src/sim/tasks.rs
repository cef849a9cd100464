//! Task graphs of three classes in one plant. Links are never contended.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    ops::Range,
};

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{Error, Placer, ServiceTime, check, plant, service::exponential};
use crate::{
    Budget, Latencies, Order, Queue,
    maths::duration,
    placement::{Class, Cluster, Placement, Task},
};

/// One comparison's settings.
#[derive(Debug, Clone, Copy)]
pub struct Workload {
    /// How subtasks are placed.
    pub placer: Placer,
    /// The order in which a machine takes those that are ready.
    pub order: Order,
    /// Tasks a second.
    pub rate: f64,
    /// How many arrive with each seed. The first tenth is not counted.
    pub tasks: usize,
}

/// How one class has fared.
#[derive(Debug, Clone, Default)]
pub struct Score {
    /// The time from each task's arrival until its result is back.
    pub latencies: Latencies,
    /// How many were late.
    pub misses: u64,
}

/// The lognormal noise on each estimate of work.
const NOISE: ServiceTime = ServiceTime { mean: 1.0, sigma: Some(0.25) };

/// A task's number and a subtask's.
type Id = (usize, usize);

/// Those of one instant happen in this order, so a pod can go straight on with the next step of a chain.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Finished(Id),
    InputArrived(Id),
    PodFreed(usize),
}

struct Run {
    task: Task,
    placement: Placement,
    /// By subtask: the work that it really takes, and the inputs that it still waits for.
    work: Vec<f64>,
    awaited: Vec<usize>,
}

struct World<'a> {
    workload: &'a Workload,
    cluster: Cluster,
    /// By machine: its queue, and how many of its pods are busy.
    machines: Vec<(Queue<Id>, usize)>,
    runs: BTreeMap<usize, Run>,
    /// Times are never negative, so they sort as their bits do.
    events: BinaryHeap<Reverse<(u64, Event)>>,
    scores: &'a mut BTreeMap<Class, Score>,
}

impl Workload {
    /// Pools the tasks of several seeds.
    pub fn run(&self, seeds: Range<u64>) -> Result<BTreeMap<Class, Score>, Error> {
        check("the rate", self.rate, 1.0, 3000.0)?;
        check("the number of tasks", self.tasks as f64, 100.0, 1e6)?;
        let mut scores = BTreeMap::new();
        for seed in seeds {
            let (cluster, mut random) = (plant::cluster(), Pcg64Mcg::seed_from_u64(seed));
            let idle = |_| (Queue::new(self.order, usize::MAX), 0);
            let (machines, runs, events) =
                (cluster.machines.iter().map(idle).collect(), BTreeMap::new(), BinaryHeap::new());
            let mut world =
                World { workload: self, cluster, machines, runs, events, scores: &mut scores };
            let mut now = 0.0;
            for number in 0..self.tasks {
                now += exponential(&mut random) / self.rate;
                world.advance_to(now);
                world.admit(number, plant::task(now, &mut random), &mut random);
            }
            world.advance_to(f64::INFINITY);
        }
        Ok(scores)
    }
}

impl Score {
    /// The share of tasks that were late.
    pub fn missed(&self) -> f64 {
        self.misses as f64 / self.latencies.count().max(1) as f64
    }
}

impl World<'_> {
    fn admit(&mut self, number: usize, task: Task, random: &mut Pcg64Mcg) {
        let now = task.arrival;
        let placement = self.cluster.place_by(now, &task, &self.workload.placer);
        let placement = placement.expect("the cloud has room for any subtask");
        let work = task.subtasks.iter().map(|it| it.work * NOISE.sample(random)).collect();
        let awaited = task.subtasks.iter().map(|it| it.inputs.len()).collect();
        self.runs.insert(number, Run { task, placement, work, awaited });
        self.finish(now, (number, 0));
    }

    fn advance_to(&mut self, time: f64) {
        while self.events.peek().is_some_and(|Reverse((at, _))| f64::from_bits(*at) <= time) {
            match self.events.pop().map(|Reverse((at, event))| (f64::from_bits(at), event)) {
                Some((now, Event::InputArrived(id))) => self.take_input(now, id),
                Some((now, Event::Finished(id))) => {
                    let machine = self.runs[&id.0].placement.subtasks[id.1].machine;
                    self.events.push(Reverse((now.to_bits(), Event::PodFreed(machine))));
                    self.finish(now, id);
                }
                Some((now, Event::PodFreed(machine))) => {
                    self.machines[machine].1 -= 1;
                    self.start_work(now, machine);
                }
                None => {}
            }
        }
    }

    fn take_input(&mut self, now: f64, id @ (number, subtask): Id) {
        let Some(run) = self.runs.get_mut(&number) else { return };
        run.awaited[subtask] -= 1;
        if run.awaited[subtask] > 0 {
            return;
        } else if run.work[subtask] == 0.0 {
            return self.finish(now, id);
        }
        let placed = &run.placement.subtasks[subtask];
        let (machine, budget) =
            (placed.machine, run.task.budget(placed.due, now, Budget::MAX_TIMEOUT));
        _ = self.machines[machine].0.push(duration(now), &budget, &Latencies::default(), id);
        self.start_work(now, machine);
    }

    fn start_work(&mut self, now: f64, machine: usize) {
        let (hardware, (queue, busy)) =
            (&self.cluster.machines[machine], &mut self.machines[machine]);
        while *busy < hardware.pods
            && let Some(id) = queue.pop(duration(now), |_| true)
        {
            let run = &self.runs[&id.0];
            let time = run.work[id.1] / hardware.speed;
            *busy += 1;
            self.events.push(Reverse(((now + time).to_bits(), Event::Finished(id))));
        }
    }

    fn finish(&mut self, now: f64, (number, subtask): Id) {
        let Some(Run { task, placement, .. }) = self.runs.get_mut(&number) else { return };
        self.cluster.finish(now, task, placement, subtask);
        for (next, (follower, placed)) in task.subtasks.iter().zip(&placement.subtasks).enumerate()
        {
            let ways = follower.inputs.iter().zip(&placed.routes);
            for (_, route) in ways.filter(|(input, _)| input.from == subtask) {
                let arrival = (now + route.time).to_bits();
                self.events.push(Reverse((arrival, Event::InputArrived((number, next)))));
            }
        }
        if subtask + 1 == task.subtasks.len() {
            if number >= self.workload.tasks / 10 {
                let score = self.scores.entry(task.class).or_default();
                score.latencies.record(duration(now - task.arrival));
                score.misses += u64::from(now - task.arrival > task.deadline);
            }
            self.runs.remove(&number);
        }
    }
}
