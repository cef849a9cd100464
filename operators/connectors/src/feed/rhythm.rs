//! When to poll, and when to try again.

use std::time::{Duration, Instant};

use jadeflow_flow::{Length, Settings, Timestamp};

use super::Moment;

/// Ticks at each multiple of a period since 1970, so that all sites poll at the same times.
#[derive(Debug, Clone)]
pub struct Metronome {
    period: i64,
    /// The number of the period that has had its tick.
    last: Option<i64>,
}

/// Pauses that double with each failure in a row. The first failure costs none.
#[derive(Debug, Clone, Default)]
pub struct Backoff {
    failures: u32,
    until: Option<Instant>,
}

impl Metronome {
    const SHORTEST: Duration = Duration::from_millis(1);
    /// Rather than keep a new user waiting for longer, it adds a tick at the start.
    const LONGEST_FIRST_WAIT: Duration = Duration::from_secs(10);

    /// Reads `every`, which is required.
    pub fn read(settings: &mut Settings<'_>) -> Option<Self> {
        settings.require("every");
        Self::read_optional(settings)
    }

    pub(crate) fn read_optional(settings: &mut Settings<'_>) -> Option<Self> {
        let every = Some(settings.optional::<Length>("every")?);
        let every = every.filter(|every| Duration::from(*every) >= Self::SHORTEST);
        let period = settings.check("every", every.ok_or("must be 1ms or longer"))?.nanos();
        Some(Self { period, last: None })
    }

    /// The time of a tick that is due, or else how long it is until the next. Missed ones are skipped.
    pub fn tick(&mut self, now: Moment) -> Result<Moment, Duration> {
        let number = now.time.0.div_euclid(self.period);
        let wait = Duration::from_nanos((self.period - now.time.0.rem_euclid(self.period)) as u64);
        match self.last.replace(number) {
            None if wait > Self::LONGEST_FIRST_WAIT => Ok(now),
            Some(last) if last < number => {
                Ok(Moment { time: Timestamp(number * self.period), ..now })
            }
            _ => Err(wait),
        }
    }
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(16);

    /// Notes a failure, and returns the pause that follows it.
    pub fn fail(&mut self) -> Duration {
        let pause = Self::LONGEST.min(Duration::from_secs((1 << self.failures.min(8)) / 2));
        (self.failures, self.until) =
            (self.failures.saturating_add(1), Some(Instant::now() + pause));
        pause
    }

    /// Notes a success.
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// Whether the last attempt failed.
    pub fn has_failed(&self) -> bool {
        self.failures > 0
    }

    pub(crate) fn until(&self) -> Option<Instant> {
        self.until
    }

    /// Whether a pause is still running.
    pub fn is_resting(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000_000;

    fn ticks(period: i64, seconds: &[i64]) -> Vec<Result<i64, u64>> {
        let mut metronome = Metronome { period: period * SECOND, last: None };
        let tick =
            |now: &i64| metronome.tick(Moment { time: Timestamp(now * SECOND), doubt: None });
        let in_seconds = |tick: Result<Moment, Duration>| {
            tick.map(|moment| moment.time.0 / SECOND).map_err(|wait| wait.as_secs())
        };
        seconds.iter().map(tick).map(in_seconds).collect()
    }

    #[test]
    fn polls_align_to_the_clock_and_skip_what_they_missed() {
        assert_eq!(ticks(10, &[3, 10, 11, 47, 12]), [Err(7), Ok(10), Err(9), Ok(40), Err(8)]);
        assert_eq!(ticks(900, &[3, 4, 901]), [Ok(3), Err(896), Ok(900)]);
    }

    #[test]
    fn pauses_double_up_to_a_limit() {
        let mut backoff = Backoff::default();
        let pauses = Vec::from_iter((0..100).map(|_| backoff.fail().as_secs()));
        assert_eq!((&pauses[..7], pauses[99]), (&[0, 1, 2, 4, 8, 16, 16][..], 16));
    }
}
