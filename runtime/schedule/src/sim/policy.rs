//! The live queue, and the orders that it is compared with.

use std::{cmp::Reverse, collections::BinaryHeap, str::FromStr, time::Duration};

use super::ServiceTime;
use crate::{Budget, Latencies, Order, Queue};

/// The order in which simulated nodes serve subtasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    /// The live [`Order::Fifo`].
    Fifo,
    /// The tightest SLO first.
    Priority,
    /// The earliest job deadline first.
    Edf,
    /// The earliest deadline less the exact service quantile that the fan-out needs, after TailGuard.
    TailGuard,
    /// The live [`Order::Deadline`], with its feedback.
    Deadline,
}

/// A node's waiting subtasks, each known by its job's number.
pub(super) enum Line {
    /// Only the deadline order reads service times, so only it pays for keeping them.
    Live {
        queue: Queue<usize>,
        service: Latencies,
        order: Order,
    },
    Baseline(BinaryHeap<Reverse<(u64, usize)>>),
}

impl Policy {
    /// Every policy, from the paper's to ours.
    pub const ALL: [Self; 5] =
        [Self::Fifo, Self::Priority, Self::Edf, Self::TailGuard, Self::Deadline];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Priority => "priority",
            Self::Edf => "edf",
            Self::TailGuard => "tailguard",
            Self::Deadline => "deadline",
        }
    }

    /// The seconds that a baseline adds to a subtask's arrival to rank it.
    pub(super) fn handicap(self, subtask: &Budget, service: &ServiceTime) -> f64 {
        /// Makes a tighter SLO outweigh any wait.
        const STRICT: f64 = 1e6;
        let latency = subtask.latency().as_secs_f64();
        match self {
            Self::Fifo | Self::Deadline => 0.0,
            Self::Priority => latency * STRICT,
            Self::Edf => latency,
            Self::TailGuard => latency - service.quantile(subtask.probability()),
        }
    }
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let policy = Self::ALL.into_iter().find(|policy| policy.name() == text);
        policy.ok_or_else(|| format!("use one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl Line {
    pub fn new(policy: Policy) -> Self {
        let live = |order| Self::Live {
            queue: Queue::new(order, usize::MAX),
            service: Latencies::default(),
            order,
        };
        match policy {
            Policy::Fifo => live(Order::Fifo),
            Policy::Deadline => live(Order::Deadline),
            _ => Self::Baseline(BinaryHeap::new()),
        }
    }

    pub fn push(&mut self, now: Duration, budget: &Budget, handicap: f64, job: usize) {
        /// Keeps ranks positive, so that they sort as their bits do.
        const ORIGIN: f64 = 1e6;
        match self {
            Self::Live { queue, service, .. } => _ = queue.push(now, budget, service, job),
            Self::Baseline(heap) => {
                heap.push(Reverse(((ORIGIN + now.as_secs_f64() + handicap).to_bits(), job)));
            }
        }
    }

    pub fn pop(&mut self, now: Duration) -> Option<usize> {
        match self {
            Self::Live { queue, .. } => queue.pop(now, |_| true),
            Self::Baseline(heap) => heap.pop().map(|Reverse((_, job))| job),
        }
    }

    pub fn served(&mut self, time: Duration) {
        if let Self::Live { service, order: Order::Deadline, .. } = self {
            service.record(time);
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Live { queue, .. } => queue.len(),
            Self::Baseline(heap) => heap.len(),
        }
    }
}
