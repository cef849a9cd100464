//! A node's one queue, which its actor fills and its pods empty, and what it measures on the way.

use std::{collections::BTreeMap, time::Duration};

use jadeflow_schedule::{Census, Latencies, Order, Queue, Scaler, placement::Class};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Setback, fork::MAX_JOBS, service::Revision, subtask::Subtask};

/// Whose work a subtask is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    /// Jobs on demand share one.
    Jobs,
    Service(Revision),
    /// Task graphs share one for each class.
    Tasks(Class),
}

impl Lane {
    /// Its work runs on pods of its own, and so holds up no other.
    pub const BATCH: Self = Self::Tasks(Class::Batch);
}

pub(crate) struct Backlog {
    started: Instant,
    /// The most pods that can work on it.
    pod_limit: usize,
    state: Mutex<State>,
}

struct State {
    queue: Queue<Subtask>,
    lanes: BTreeMap<Lane, Traffic>,
}

#[derive(Default)]
struct Traffic {
    queued: usize,
    running: usize,
    /// When the last subtask came, since the start.
    last_arrival: Duration,
    scaler: Scaler,
}

impl Backlog {
    /// How long the measurements of a service that has no pods set aside outlast its subtasks.
    const MEMORY: Duration = Duration::from_secs(30);

    pub fn new(order: Order, pod_limit: usize) -> Self {
        let state = State { queue: Queue::new(order, MAX_JOBS), lanes: BTreeMap::new() };
        Self { started: Instant::now(), pod_limit, state: Mutex::new(state) }
    }

    /// Queues a subtask, or refuses it if it would time out before its turn. Returns the pods that
    /// its lane needs at once.
    pub fn push(&self, subtask: Subtask, reserved_pods: usize) -> usize {
        let (now, budget) = (self.started.elapsed(), subtask.ticket.left());
        let mut state = self.state.lock();
        let shared_wait = state.work_before(&subtask) / self.pod_limit as u32;
        let State { queue, lanes } = &mut *state;
        let lane = subtask.lane.clone();
        let traffic = lanes.entry(lane.clone()).or_default();
        traffic.scaler.arrived(&budget);
        traffic.last_arrival = now;
        let own_wait = traffic.queued_work().checked_div(reserved_pods as u32);
        // A task's sub-deadlines allow for its subtasks' times already.
        let service = match lane {
            Lane::Tasks(_) => &Latencies::default(),
            _ => traffic.scaler.service_times(),
        };
        let queued = match shared_wait.min(own_wait.unwrap_or(Duration::MAX)) > budget.timeout() {
            true => Err(subtask),
            false => queue.push(now, &budget, service, subtask),
        };
        match queued {
            Ok(()) => traffic.queued += 1,
            Err(subtask) => subtask.turn_down(Setback::Overloaded),
        }
        traffic.pods_wanted(&lane, traffic.scaler.pods_to_clear(traffic.queued))
    }

    /// The most urgent subtask in a lane that the pod `may_run`. Call [`Self::finished`] after it.
    pub fn pull(&self, may_run: impl Fn(&Lane) -> bool) -> Option<Subtask> {
        let State { queue, lanes } = &mut *self.state.lock();
        loop {
            let subtask = queue.pop(self.started.elapsed(), |next| may_run(&next.lane))?;
            let traffic = lanes.get_mut(&subtask.lane)?;
            traffic.queued -= 1;
            if subtask.is_wanted() {
                traffic.running += 1;
                return Some(subtask);
            }
            subtask.turn_down(Setback::TimedOut);
        }
    }

    /// Notes that a pod has spent `time` on a subtask. One that `was_cut` short would have taken longer.
    pub fn finished(&self, lane: &Lane, time: Duration, was_cut: bool) {
        if let Some(traffic) = self.state.lock().lanes.get_mut(lane) {
            traffic.running -= 1;
            traffic.scaler.served(if was_cut { time.max(traffic.service_time()) } else { time });
        }
    }

    pub fn queued(&self, lane: &Lane) -> usize {
        self.state.lock().lanes.get(lane).map_or(0, |traffic| traffic.queued)
    }

    /// The mean time that a pod has lately spent on a lane's subtasks.
    pub fn service_time(&self, lane: &Lane) -> Option<Duration> {
        self.state.lock().lanes.get(lane)?.scaler.service_times().mean()
    }

    /// The pods that each lane wants now. Call it every second.
    pub fn tick(
        &self,
        census: impl Fn(&Lane) -> Census,
        is_reserved: impl Fn(&Lane) -> bool,
    ) -> BTreeMap<Lane, usize> {
        let now = self.started.elapsed();
        let State { queue, lanes } = &mut *self.state.lock();
        queue.retain(|subtask| {
            let is_abandoned = subtask.is_abandoned();
            if let Some(traffic) = lanes.get_mut(&subtask.lane) {
                traffic.queued -= usize::from(is_abandoned);
            }
            !is_abandoned
        });
        lanes.retain(|lane, traffic| {
            let is_recent = now.saturating_sub(traffic.last_arrival) < Self::MEMORY;
            is_recent || traffic.queued + traffic.running > 0 || is_reserved(lane)
        });
        let want = |(lane, traffic): (&Lane, &mut Traffic)| {
            let scaled = traffic.scaler.tick(now, traffic.queued, census(lane));
            (lane.clone(), traffic.pods_wanted(lane, scaled))
        };
        lanes.iter_mut().map(want).collect()
    }
}

impl Traffic {
    /// A service has its `scaled` pods, and any other subtask has one of its own.
    fn pods_wanted(&self, lane: &Lane, scaled: usize) -> usize {
        if matches!(lane, Lane::Service(_)) { scaled } else { self.queued + self.running }
    }

    fn service_time(&self) -> Duration {
        self.scaler.service_times().mean().unwrap_or_default()
    }

    fn queued_work(&self) -> Duration {
        self.service_time() * self.queued as u32
    }
}

impl State {
    /// Roughly the time that one pod would need for the queued work that is due before `subtask`.
    fn work_before(&self, subtask: &Subtask) -> Duration {
        let competes = |lane: &Lane| (*lane == Lane::BATCH) == (subtask.lane == Lane::BATCH);
        let lanes = self.lanes.iter().filter(|(lane, _)| competes(lane));
        let all = lanes.map(|(_, traffic)| traffic.queued_work()).sum();
        // Going through the queue is worth it only when the answer could matter.
        if all <= subtask.ticket.left().timeout() {
            return all;
        }
        let earlier = self.queue.iter().filter(|other| other.ticket.due() <= subtask.ticket.due());
        earlier
            .filter(|other| competes(&other.lane))
            .filter_map(|other| self.lanes.get(&other.lane))
            .map(Traffic::service_time)
            .sum()
    }
}
