//! Pods: the units of capacity that pull subtasks from a node's queue.

use std::{
    collections::BTreeMap,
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
    pub fn new(limit: usize, backlog: Arc<Backlog>, shelf: Shelf) -> Self {
        let crew = Arc::new(Crew { backlog, shelf, shift: Mutex::default() });
        Self { counts: BTreeMap::new(), limit, crew }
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
            let crew = self.crew.clone();
            tokio::task::spawn_blocking(move || crew.work());
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.crew.shift.lock().pods = 0;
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
