//! Pods: the units of capacity that pull subtasks from a node's queue.

use std::{
    collections::{BTreeMap, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Instant,
};

use jadeflow_schedule::Census;
use jadeflow_topology::PodConfig;
use parking_lot::Mutex;

use crate::{
    Setback,
    backlog::{Backlog, Lane},
    subtask::Shelf,
};

/// Starts and stops one node's pods. No method may block.
pub(crate) trait Pods: Send {
    /// Brings a lane to `count` pods of this kind. One that is stopped first finishes its subtask.
    fn resize(&mut self, lane: &Lane, kind: &PodConfig, count: usize);

    /// A lane's pods.
    fn census(&self, lane: &Lane) -> Census;

    /// Says that a subtask has been queued.
    fn wake(&self);
}

/// Pods that are threads of the node's own process. They are all alike, so each serves every lane.
pub(crate) struct Threads {
    counts: BTreeMap<Lane, usize>,
    limit: usize,
    crew: Arc<Crew>,
    starter: Starter,
}

/// Finds threads for the pods of all nodes on a host. It calls for one at a time, so that a burst of
/// short subtasks shares a few threads, while each that blocks soon has its own.
#[derive(Clone, Default)]
pub(crate) struct Starter(Arc<Mutex<Waiting>>);

#[derive(Default)]
struct Waiting {
    crews: VecDeque<Arc<Crew>>,
    is_thread_coming: bool,
}

struct Crew {
    backlog: Arc<Backlog>,
    shelf: Shelf,
    shift: Mutex<Shift>,
}

/// An idle pod holds no thread.
#[derive(Default)]
struct Shift {
    pods: usize,
    busy: usize,
}

impl Threads {
    pub fn new(limit: usize, backlog: Arc<Backlog>, shelf: Shelf, starter: Starter) -> Self {
        let crew = Arc::new(Crew { backlog, shelf, shift: Mutex::default() });
        Self { counts: BTreeMap::new(), limit, crew, starter }
    }
}

impl Pods for Threads {
    fn resize(&mut self, lane: &Lane, _: &PodConfig, count: usize) {
        match count {
            0 => self.counts.remove(lane),
            _ => self.counts.insert(lane.clone(), count),
        };
        let pods = self.limit.min(self.counts.values().sum());
        let before = std::mem::replace(&mut self.crew.shift.lock().pods, pods);
        (before..pods).take(self.crew.backlog.queued()).for_each(|_| self.wake());
    }

    fn census(&self, lane: &Lane) -> Census {
        Census { running: self.counts.get(lane).copied().unwrap_or(0), starting: 0 }
    }

    fn wake(&self) {
        let mut shift = self.crew.shift.lock();
        if shift.busy < shift.pods {
            shift.busy += 1;
            drop(shift);
            self.starter.start(self.crew.clone());
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.crew.shift.lock().pods = 0;
    }
}

impl Starter {
    fn start(&self, crew: Arc<Crew>) {
        self.0.lock().crews.push_back(crew);
        self.call_thread();
    }

    fn call_thread(&self) {
        let mut waiting = self.0.lock();
        if waiting.crews.is_empty() || std::mem::replace(&mut waiting.is_thread_coming, true) {
            return;
        }
        drop(waiting);
        let starter = self.clone();
        tokio::task::spawn_blocking(move || {
            starter.0.lock().is_thread_coming = false;
            for crew in std::iter::from_fn(|| starter.0.lock().crews.pop_front()) {
                starter.call_thread();
                crew.work();
            }
        });
    }
}

impl Crew {
    fn work(&self) {
        loop {
            // The lock spans the look at the queue, so that no call to `wake` falls in between.
            let mut shift = self.shift.lock();
            let next = (shift.busy <= shift.pods).then(|| self.backlog.pull(|_| true));
            let Some(subtask) = next.flatten() else { return shift.busy -= 1 };
            drop(shift);

            let started = Instant::now();
            let outcome = catch_unwind(AssertUnwindSafe(|| subtask.run(&self.shelf)));
            self.backlog.finished(&subtask.task.service, started.elapsed());
            subtask.reply.send(outcome.unwrap_or(Err(Setback::Failed)));
        }
    }
}
