//! Feedback that shares a cluster's misses fairly among its types of job.

use std::{collections::BTreeMap, time::Duration};

use crate::Budget;

/// A boost for each type of job, learnt from its misses.
///
/// A type moves up the queues while it uses more of its allowed misses than the cluster's tasks do
/// on the whole, and down while it uses less. All types then have the same margin, and none breaks
/// its SLO while another has room.
#[derive(Debug, Clone, Default)]
pub struct Urgency {
    types: BTreeMap<JobType, Standing>,
    tasks: u64,
    /// The recent misses of all types, and how many their SLOs allowed.
    missed: f64,
    allowed: f64,
}

/// The SLO's latency, the bits of the task's probability, and the fan-out.
type JobType = (Duration, u64, usize);

#[derive(Debug, Clone, Default)]
struct Standing {
    /// A share of the SLO's latency.
    boost: f64,
    last_task: u64,
}

const MAX_TYPES: usize = 256;
/// What a miss adds to the boost, for each subtask: wide jobs are rare, so each must teach more.
const STEP: f64 = 1e-4;
/// Beyond this, the boost would jump about.
const MAX_STEP: f64 = 0.01;
/// The cluster's record reaches back over this many allowed misses.
const MEMORY: f64 = 5000.0;

impl Urgency {
    /// The budget of a task that is about to be split `fanout` ways, with its type's boost.
    pub fn boost(&self, task: Budget, fanout: usize) -> Budget {
        task.with_boost(self.types.get(&job_type(&task, fanout)).map_or(0.0, |known| known.boost))
    }

    /// Learns from a task that has ended.
    pub fn record(&mut self, task: &Budget, fanout: usize, missed: bool) {
        let (missed, allowance) = (f64::from(missed), task.allowance());
        let kept = 1.0 - allowance / MEMORY;
        self.missed = self.missed * kept + missed;
        self.allowed = self.allowed * kept + allowance;
        // However badly others fare, no type is made to miss more than it may.
        let fair_share = allowance * (self.missed / self.allowed).min(1.0);
        let change = (STEP * task.fanout() * fanout as f64).min(MAX_STEP) * (missed - fair_share);
        let standing = self.standing(job_type(task, fanout));
        standing.boost = (standing.boost + change).clamp(Budget::MIN_BOOST, Budget::MAX_BOOST);
    }

    /// A new type may displace the one that has been absent longest.
    fn standing(&mut self, job_type: JobType) -> &mut Standing {
        if self.types.len() >= MAX_TYPES
            && !self.types.contains_key(&job_type)
            && let Some((&oldest, _)) = self.types.iter().min_by_key(|(_, known)| known.last_task)
        {
            self.types.remove(&oldest);
        }
        self.tasks += 1;
        let standing = self.types.entry(job_type).or_default();
        standing.last_task = self.tasks;
        standing
    }
}

fn job_type(task: &Budget, fanout: usize) -> JobType {
    (task.objective(), task.probability().to_bits(), fanout)
}
