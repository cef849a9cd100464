//! The order in which a node's pods take subtasks.

use std::{collections::VecDeque, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Budget, Latencies};

/// How a queue is ordered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// By deadlines that allow for fan-out.
    #[default]
    Deadline,
    /// By arrival, as in JADE.
    Fifo,
}

impl FromStr for Order {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "deadline" => Ok(Self::Deadline),
            "fifo" => Ok(Self::Fifo),
            _ => Err(format!("{text:?} is not a queue order: use deadline or fifo")),
        }
    }
}

/// A node's one bounded queue, from which all its pods take work.
///
/// In [`Order::Deadline`], work is served by the time at which it should start: its deadline, less
/// the service quantile that its fan-out needs (after TailGuard), less its boost. When not all of it
/// can be in time, the queue lets down the work whose jobs can best afford that:
///
/// - a long backlog moves wide jobs ahead, since one late subtask spoils the whole job;
/// - work that is unlikely to be in time gets a later deadline, and stops delaying the rest.
#[derive(Debug)]
pub struct Queue<Work> {
    order: Order,
    capacity: usize,
    /// A lane for deferred work, and then one for each doubling of fan-out. Each is sorted.
    lanes: Vec<VecDeque<Waiting<Work>>>,
    len: usize,
    /// The recent time from one departure to the next while work waits, in seconds.
    pace: f64,
    /// The last departure, if it left work waiting.
    last_departure: Option<f64>,
}

/// Work and its times, in seconds.
#[derive(Debug)]
struct Waiting<Work> {
    start_by: f64,
    /// After this, it is not worth starting ahead of other work.
    give_up_at: f64,
    /// How much later both become when it is deferred.
    deferral: f64,
    deferrals_left: u8,
    work: Work,
}

const DEFERRED: usize = 0;
/// A deferral in SLO latencies. The first aims to end within 3.5 of them, with a little to spare.
const DEFERRAL: f64 = 2.4;
/// After this many deferrals work keeps its place, so none starves.
const MAX_DEFERRALS: u8 = 2;
/// Work is deferred when fewer than this many mean service times, over its fan-out, are left.
const GIVE_UP: f64 = 1.5;
/// A backlog of up to this many subtasks favours no lane.
const SHORT_BACKLOG: usize = 4;
/// Each doubling of fan-out moves work ahead by this share of the rest of the backlog.
const HEAD_START: f64 = 0.07;
/// The number of departures over which the pace is averaged.
const PACE_MEMORY: f64 = 128.0;

impl<Work> Queue<Work> {
    /// An empty queue with room for `capacity` pieces of work.
    pub fn new(order: Order, capacity: usize) -> Self {
        Self { order, capacity, lanes: Vec::new(), len: 0, pace: 0.0, last_departure: None }
    }

    /// Adds work, or hands it back if there is no room.
    ///
    /// `budget` counts from `now`. `service` holds the service times of this kind of work.
    pub fn push(
        &mut self,
        now: Duration,
        budget: &Budget,
        service: &Latencies,
        work: Work,
    ) -> Result<(), Work> {
        if self.len >= self.capacity {
            return Err(work);
        }
        self.len += 1;
        match self.order {
            Order::Fifo => self.insert(0, Waiting::in_turn(work)),
            Order::Deadline => {
                let lane = DEFERRED + 1 + budget.fanout().log2().round() as usize;
                self.insert(lane, Waiting::by_deadline(now, budget, service, work));
            }
        }
        Ok(())
    }

    /// Takes the most urgent work that `may_run`.
    pub fn pop(&mut self, now: Duration, may_run: impl Fn(&Work) -> bool) -> Option<Work> {
        let now = now.as_secs_f64();
        loop {
            let Some((lane, place)) = self.most_urgent(&may_run) else {
                // A pod stands idle, so the time to the next departure is no measure of pace.
                self.last_departure = None;
                return None;
            };
            let waiting = self.lanes[lane].remove(place)?;
            if waiting.deferrals_left == 0 || now <= waiting.give_up_at {
                self.depart(now);
                return Some(waiting.work);
            }
            self.insert(DEFERRED, waiting.deferred());
        }
    }

    /// Drops the work that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&Work) -> bool) {
        self.lanes.iter_mut().for_each(|lane| lane.retain(|waiting| keep(&waiting.work)));
        self.len = self.lanes.iter().map(VecDeque::len).sum();
        self.last_departure.take_if(|_| self.len == 0);
    }

    /// How much work is waiting.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no work is waiting.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The waiting work, in no promised order.
    pub fn iter(&self) -> impl Iterator<Item = &Work> {
        self.lanes.iter().flatten().map(|waiting| &waiting.work)
    }

    fn insert(&mut self, lane: usize, waiting: Waiting<Work>) {
        self.lanes.resize_with(self.lanes.len().max(lane + 1), VecDeque::new);
        let lane = &mut self.lanes[lane];
        lane.insert(lane.partition_point(|other| other.start_by <= waiting.start_by), waiting);
    }

    /// The lane of the work to take next, and its place there.
    fn most_urgent(&self, may_run: impl Fn(&Work) -> bool) -> Option<(usize, usize)> {
        let backlog = self.len - self.lanes.get(DEFERRED)?.len();
        let head_start = HEAD_START * self.pace * backlog.saturating_sub(SHORT_BACKLOG) as f64;
        let firsts = self.lanes.iter().enumerate().filter_map(|(lane, waiting)| {
            let place = waiting.iter().position(|waiting| may_run(&waiting.work))?;
            let doublings = lane.saturating_sub(DEFERRED + 1) as f64;
            Some((waiting[place].start_by - head_start * doublings, (lane, place)))
        });
        firsts.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, first)| first)
    }

    fn depart(&mut self, now: f64) {
        self.len -= 1;
        if let Some(last) = self.last_departure {
            self.pace += ((now - last).max(0.0) - self.pace) / PACE_MEMORY;
        }
        self.last_departure = (self.len > 0).then_some(now);
    }
}

impl<Work> Waiting<Work> {
    /// Work that ties with all other such work, and so is served in order of arrival.
    fn in_turn(work: Work) -> Self {
        Self { start_by: 0.0, give_up_at: 0.0, deferral: 0.0, deferrals_left: 0, work }
    }

    fn by_deadline(now: Duration, budget: &Budget, service: &Latencies, work: Work) -> Self {
        let deadline = now.as_secs_f64() + budget.latency().as_secs_f64();
        let objective = budget.objective().as_secs_f64();
        let mean = service.mean().unwrap_or_default().as_secs_f64();
        let mut quantile = service.quantile(budget.probability()).unwrap_or_default().as_secs_f64();
        if service.remembered() * budget.allowance() < 1.0 {
            // The samples do not reach so far into the tail: take it to be exponential.
            quantile = quantile.max(-mean * budget.allowance().ln());
        }
        Self {
            start_by: deadline - quantile.min(objective) - budget.boost() * objective,
            give_up_at: deadline - GIVE_UP * mean / budget.fanout(),
            deferral: DEFERRAL * objective,
            deferrals_left: MAX_DEFERRALS,
            work,
        }
    }

    fn deferred(self) -> Self {
        Self {
            start_by: self.start_by + self.deferral,
            give_up_at: self.give_up_at + self.deferral,
            deferrals_left: self.deferrals_left - 1,
            ..self
        }
    }
}
