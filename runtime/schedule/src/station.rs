//! The M/M/c model of one node: Poisson arrivals, one FIFO queue, and c pods.

use crate::maths::boundary;

/// The most pods that the model gives one node. It bounds every search.
pub(crate) const MAX_PODS: usize = 4096;

/// A node with enough pods to be stable. Times are in mean service times.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Station {
    pub pods: usize,
    /// Erlang's C: the probability that work has to wait.
    pub waits: f64,
    /// Pods less load: the rate of the exponential wait of work that does wait.
    pub spare: f64,
}

impl Station {
    /// Every stable station of at most `limit` pods, smallest first. `load` is in busy pods.
    pub fn all(load: f64, limit: usize) -> impl Iterator<Item = Self> {
        // Erlang's B, by its recurrence.
        let mut blocked = 1.0;
        (1..=limit.min(MAX_PODS)).filter_map(move |pods| {
            blocked = load * blocked / (pods as f64 + load * blocked);
            let spare = pods as f64 - load;
            let waits = pods as f64 * blocked / (spare + load * blocked);
            (spare > 0.0).then_some(Self { pods, waits, spare })
        })
    }

    /// The probability that waiting and exponential service together take longer than `time`.
    pub fn late(&self, time: f64) -> f64 {
        // The convolution of two exponentials, in a form that holds as their rates meet.
        let gap = (self.spare - 1.0).abs();
        let overlap = if gap > 0.0 { -(-gap * time).exp_m1() / gap } else { time };
        (-time).exp() + self.waits * overlap * (-self.spare.min(1.0) * time).exp()
    }

    /// The least time, up to `limit`, that no more than `allowance` of the work exceeds.
    pub fn quantile(&self, allowance: f64, limit: f64) -> f64 {
        boundary(limit, 0.0, |time| self.late(time) <= allowance).unwrap_or(limit)
    }
}
