//! Pods: the units of capacity that pull subtasks from a node's queue.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use jadeflow_schedule::Census;
use jadeflow_topology::PodConfig;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    backlog::{Backlog, Lane},
    subtask::{Shelf, Subtask},
};

/// Starts and stops one node's pods. No method may block.
pub(crate) trait Pods: Send {
    /// Brings the lanes to these sizes, and any other to none. A pod that is stopped first finishes
    /// its subtask, and one that is started looks for work.
    fn resize(&mut self, sizes: BTreeMap<Lane, Size>);

    /// A lane's pods.
    fn census(&self, lane: &Lane) -> Census;

    /// Says that a subtask has been queued.
    fn wake(&self, lane: &Lane);
}

/// The pods that a lane is to have.
pub(crate) struct Size {
    #[expect(dead_code, reason = "threads are all alike")]
    pub kind: PodConfig,
    pub count: usize,
    /// How many of them no other work may hold up.
    pub reserved: usize,
}

/// Pods that are threads of the node's own process. They are all alike, so each serves every lane.
///
/// While other work fills the node, a service's reserved pods run beside it and share the processors.
pub(crate) struct Threads {
    sizes: BTreeMap<Lane, Size>,
    limit: usize,
    crew: Arc<Crew>,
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
    /// Locked before the backlog.
    shift: Mutex<Shift>,
    starter: Starter,
}

/// An idle pod holds no thread.
#[derive(Default)]
struct Shift {
    /// The pods of all lanes but that of batch work, up to the node's limit.
    shared: usize,
    reserved: BTreeMap<Lane, usize>,
    /// The lane of each subtask that is running.
    running: Vec<Lane>,
    /// Threads that were called and have yet to look at the queue.
    coming: usize,
}

impl Threads {
    pub fn new(limit: usize, backlog: Arc<Backlog>, shelf: Shelf, starter: Starter) -> Self {
        let crew = Arc::new(Crew { backlog, shelf, shift: Mutex::default(), starter });
        Self { sizes: BTreeMap::new(), limit, crew }
    }
}

impl Pods for Threads {
    fn resize(&mut self, sizes: BTreeMap<Lane, Size>) {
        let mut shift = self.crew.shift.lock();
        let sharing = sizes.iter().filter(|(lane, _)| **lane != Lane::BATCH);
        shift.shared = self.limit.min(sharing.map(|(_, size)| size.count).sum());
        shift.reserved = sizes.iter().map(|(lane, size)| (lane.clone(), size.reserved)).collect();
        for lane in sizes.keys() {
            for _ in 0..self.crew.backlog.queued(lane).min(self.limit) {
                self.crew.call(&mut shift, lane);
            }
        }
        self.sizes = sizes;
    }

    fn census(&self, lane: &Lane) -> Census {
        Census { running: self.sizes.get(lane).map_or(0, |size| size.count), starting: 0 }
    }

    fn wake(&self, lane: &Lane) {
        self.crew.call(&mut self.crew.shift.lock(), lane);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.resize(BTreeMap::new());
    }
}

impl Shift {
    /// Whether a lane's subtask can start, if so many `others` start first.
    fn has_pod(&self, lane: &Lane, others: usize) -> bool {
        let sharing = self.running.iter().filter(|running| **running != Lane::BATCH).count();
        *lane != Lane::BATCH && sharing + others < self.shared || self.has_reserved_pod(lane)
    }

    fn has_reserved_pod(&self, lane: &Lane) -> bool {
        let running = self.running.iter().filter(|running| *running == lane);
        self.reserved.get(lane).is_some_and(|reserved| running.count() < *reserved)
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
    /// Calls for a thread, if one could run a subtask of this lane.
    fn call(self: &Arc<Self>, shift: &mut Shift, lane: &Lane) {
        if shift.has_pod(lane, shift.coming) {
            shift.coming += 1;
            self.starter.start(self.clone());
        }
    }

    fn work(self: Arc<Self>) {
        // The lock spans each look at the queue, so that no call for a thread falls in between.
        let mut shift = self.shift.lock();
        shift.coming -= 1;
        let mut last_lane = None;
        while let Some(subtask) = self.backlog.pull(|lane| shift.has_pod(lane, 0)) {
            let lane = subtask.lane.clone();
            shift.running.push(lane.clone());
            // This thread may be leaving a reserved pod for which work waits.
            if let Some(left) = last_lane.replace(lane.clone())
                && left != lane
                && self.backlog.queued(&left) > 0
            {
                self.call(&mut shift, &left);
            }
            MutexGuard::unlocked(&mut shift, || self.run(subtask));
            if let Some(place) = shift.running.iter().position(|running| *running == lane) {
                shift.running.swap_remove(place);
            }
        }
    }

    fn run(&self, subtask: Subtask) {
        let lane = subtask.lane.clone();
        subtask.run(&self.shelf, |time, was_cut| self.backlog.finished(&lane, time, was_cut));
    }
}
