//! Feedback that moves each type of job up the queues until it misses no more than it may.

use std::collections::BTreeMap;

use crate::Budget;

/// A boost for each type of job, learnt from its misses.
#[derive(Debug, Clone, Default)]
pub struct Urgency {
    boosts: BTreeMap<JobType, f64>,
}

/// The SLO's latency in nanoseconds, the bits of the task's probability, and the fan-out.
type JobType = (u128, u64, usize);

const MAX_TYPES: usize = 256;
/// What one miss adds to a boost.
const STEP: f64 = 0.003;
/// The share of the allowed misses to aim for.
const AIM: f64 = 0.7;

impl Urgency {
    /// The budget of a task that is about to be split `fanout` ways, with its type's boost.
    pub fn boost(&self, task: Budget, fanout: usize) -> Budget {
        task.with_boost(self.boosts.get(&job_type(&task, fanout)).copied().unwrap_or(0.0))
    }

    /// Learns from a task that has ended.
    pub fn record(&mut self, task: &Budget, fanout: usize, missed: bool) {
        let key = job_type(task, fanout);
        if self.boosts.len() >= MAX_TYPES && !self.boosts.contains_key(&key) {
            self.boosts.pop_last();
        }
        let boost = self.boosts.entry(key).or_default();
        *boost = (*boost + STEP * (f64::from(missed) - AIM * task.allowance())).clamp(0.0, 1.0);
    }
}

fn job_type(task: &Budget, fanout: usize) -> JobType {
    (task.objective().as_nanos(), task.probability().to_bits(), fanout)
}
