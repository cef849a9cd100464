//! Predictions of p99, judged on the jobs that come after them.

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{Error, ServiceTime, check, check_load, service::exponential};
use crate::{Prediction, Responses, maths::duration};

/// Poisson jobs, each forked to every node's FIFO queue, and watched by a [`Responses`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trial {
    /// How many nodes there are.
    pub fanout: usize,
    /// The share of time that a node is busy.
    pub load: f64,
    /// How long subtasks run.
    pub service: ServiceTime,
    /// How many later jobs judge each prediction.
    pub jobs: usize,
}

/// A prediction, and what came of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Forecast {
    /// How many jobs had been seen.
    pub seen: usize,
    /// The p99 predicted then.
    pub predicted: Prediction,
    /// The exact p99 of the later jobs.
    pub actual: f64,
}

/// Predictions are made after this many jobs.
const CHECKPOINTS: [usize; 4] = [1000, 10_000, 100_000, 1_000_000];

impl Trial {
    /// Runs it, predicting at several points from a thousand jobs to a million.
    pub fn run(&self, seed: u64) -> Result<Vec<Forecast>, Error> {
        self.check()?;
        let latencies: Vec<_> = self.latencies(seed).take(CHECKPOINTS[3] + self.jobs).collect();
        let (mut responses, mut recorded) = (Responses::default(), 0);
        let forecast = |seen: usize| {
            for latency in &latencies[std::mem::replace(&mut recorded, seen)..seen] {
                responses.record(self.fanout, duration(*latency));
            }
            let mut later = latencies[seen..][..self.jobs].to_vec();
            let actual = *later.select_nth_unstable_by(self.jobs * 99 / 100, f64::total_cmp).1;
            Some(Forecast { seen, predicted: responses.predict(self.fanout, 0.99)?, actual })
        };
        Ok(CHECKPOINTS.into_iter().filter_map(forecast).collect())
    }

    /// Each job's latency, by Lindley's recursion.
    fn latencies(&self, seed: u64) -> impl Iterator<Item = f64> {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut responses = vec![0.0_f64; self.fanout];
        std::iter::repeat_with(move || {
            let gap = exponential(&mut random) * self.service.mean / self.load;
            responses.iter_mut().fold(0.0, |longest, response| {
                *response = (*response - gap).max(0.0) + self.service.sample(&mut random);
                response.max(longest)
            })
        })
    }

    fn check(&self) -> Result<(), Error> {
        check_load(self.load, 1.0)?;
        self.service.check()?;
        check("the fan-out", self.fanout as f64, 1.0, 1000.0)?;
        check("the number of jobs", self.jobs as f64, 100.0, 2e6)
    }
}
