//! The order in which a node's pods take subtasks.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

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
#[derive(Debug)]
pub struct Queue<Work> {
    order: Order,
    capacity: usize,
    waiting: BTreeMap<(i128, u64), Waiting<Work>>,
    arrivals: u64,
}

#[derive(Debug)]
struct Waiting<Work> {
    /// When the work is late, and the key that it then takes.
    demotion: Option<(Duration, i128)>,
    work: Work,
}

impl<Work> Queue<Work> {
    /// An empty queue with room for `capacity` pieces of work.
    pub fn new(order: Order, capacity: usize) -> Self {
        Self { order, capacity, waiting: BTreeMap::new(), arrivals: 0 }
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
        if self.len() >= self.capacity {
            return Err(work);
        }
        let nanos = |time: Duration| time.as_nanos() as i128;
        let due = now.saturating_add(budget.latency());
        let lead = nanos(service.quantile(budget.probability()).unwrap_or_default())
            + nanos(budget.objective().mul_f64(budget.boost()));
        let (key, demotion) = match self.order {
            Order::Fifo => (0, None),
            Order::Deadline => {
                (nanos(due) - lead, Some((due, nanos(due) + 2 * nanos(budget.objective()))))
            }
        };
        self.arrivals += 1;
        self.waiting.insert((key, self.arrivals), Waiting { demotion, work });
        Ok(())
    }

    /// Takes the most urgent work that `may_run`.
    pub fn pop(&mut self, now: Duration, may_run: impl Fn(&Work) -> bool) -> Option<Work> {
        loop {
            let place = *self.waiting.iter().find(|(_, waiting)| may_run(&waiting.work))?.0;
            let mut first = self.waiting.remove(&place)?;
            match first.demotion.take() {
                Some((due, key)) if now > due => self.waiting.insert((key, place.1), first),
                _ => return Some(first.work),
            };
        }
    }

    /// Drops the work that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&Work) -> bool) {
        self.waiting.retain(|_, waiting| keep(&waiting.work));
    }

    /// How much work is waiting.
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Whether no work is waiting.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The waiting work, in no promised order.
    pub fn iter(&self) -> impl Iterator<Item = &Work> {
        self.waiting.values().map(|waiting| &waiting.work)
    }
}
