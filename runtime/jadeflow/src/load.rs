//! Sends jobs at a rate, whether or not the earlier ones have been answered.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use tokio::time::{Instant, sleep_until};

use crate::{Answer, Error};

/// An open loop of jobs, with Poisson arrivals.
#[derive(Debug, Clone, Copy)]
pub struct Load {
    /// Jobs a second.
    pub rate: f64,
    /// For how long to send them.
    pub length: Duration,
    /// Fixes the arrivals.
    pub seed: u64,
}

/// What became of a load's jobs.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LoadReport {
    /// All jobs.
    pub sent: u64,
    /// Those that were not answered as promised: the late ones, and the three kinds below.
    pub misses: u64,
    /// Those that lacked a node that was asked.
    pub partial: u64,
    /// Those that an overloaded fleet refused.
    pub refused: u64,
    /// Those that met with any other error.
    pub failed: u64,
    /// The first such error.
    pub first_failure: Option<String>,
    /// Of the jobs that were answered, in ascending order.
    latencies: Vec<Duration>,
}

impl Load {
    const MAX_RATE: f64 = 100_000.0;
    const MAX_JOBS: f64 = 1e8;
    /// A job that is sent later than the timer can explain has been held up, and that counts.
    const TIMER_SLACK: Duration = Duration::from_millis(2);

    /// Sends each job that `job` makes from a random number, and waits for the last answer.
    ///
    /// It stops at the first job that is wrong as it stands.
    pub async fn run<F: IntoFuture<Output = Result<Answer, Error>>>(
        self,
        mut job: impl FnMut(u64) -> F,
    ) -> Result<LoadReport, Error> {
        let Self { rate, length, seed } = self;
        if !(rate > 0.0 && rate <= Self::MAX_RATE && rate * length.as_secs_f64() <= Self::MAX_JOBS)
        {
            let (rate, jobs) = (Self::MAX_RATE, Self::MAX_JOBS);
            return Err(Error::Invalid(format!(
                "a load has a rate above 0 and up to {rate}, and up to {jobs} jobs"
            )));
        }
        let (mut random, started, mut seconds) =
            (Pcg64Mcg::seed_from_u64(seed), Instant::now(), 0.0);
        let mut arrivals = std::iter::from_fn(|| {
            seconds -= (-random.random::<f64>()).ln_1p() / rate;
            let offset =
                Duration::try_from_secs_f64(seconds).ok().filter(|offset| *offset < length)?;
            Some((started.checked_add(offset)?, random.random()))
        });
        let (mut report, mut open, mut next) =
            (LoadReport::default(), FuturesUnordered::new(), arrivals.next());
        loop {
            let (due, number) = next.unwrap_or((started, 0));
            tokio::select! {
                biased;
                Some((outcome, held_up)) = open.next() => report.count(outcome, held_up)?,
                () = sleep_until(due), if next.is_some() => {
                    let (asked, held_up) = (job(number).into_future(), due.elapsed().saturating_sub(Self::TIMER_SLACK));
                    open.push(async move { (asked.await, held_up) });
                    next = arrivals.next();
                }
                else => break,
            }
        }
        report.latencies.sort_unstable();
        Ok(report)
    }
}

impl LoadReport {
    /// The latency within which `percentile` in 100 of the answered jobs ended.
    pub fn latency(&self, percentile: f64) -> Option<Duration> {
        let rank = (percentile / 100.0 * self.latencies.len() as f64).ceil() as usize;
        self.latencies.get(rank.saturating_sub(1)).copied()
    }

    fn count(&mut self, outcome: Result<Answer, Error>, held_up: Duration) -> Result<(), Error> {
        let is_hit = match outcome {
            Ok(mut answer) => {
                answer.latency += held_up;
                self.latencies.push(answer.latency);
                self.partial += u64::from(!answer.is_as_promised());
                answer.is_within_slo()
            }
            Err(error) if error.is_bad_input() => return Err(error),
            Err(Error::Overloaded) => {
                self.refused += 1;
                false
            }
            Err(error) => {
                self.failed += 1;
                self.first_failure.get_or_insert_with(|| error.to_string());
                false
            }
        };
        self.sent += 1;
        self.misses += u64::from(!is_hit);
        Ok(())
    }
}
