//! How long to wait before trying again.

use std::{ops::Range, time::Duration};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use tokio::time::Instant;

/// A failure this long after the last pause has ended counts as the first of its kind.
const FORGIVEN_AFTER: Duration = Duration::from_secs(10);

/// Pauses that double with each failure. Each is cut by up to half at random, so that hosts that
/// failed together do not try again together.
pub(crate) struct BackOff {
    limits: Range<Duration>,
    /// The last pause before jitter, and when it began.
    last: Option<(Duration, Instant)>,
    jitter: SmallRng,
}

impl BackOff {
    pub(crate) fn new(limits: Range<Duration>, seed: u64) -> Self {
        Self { limits, last: None, jitter: SmallRng::seed_from_u64(seed) }
    }

    pub(crate) fn after_failure(&mut self, now: Instant) -> Duration {
        let pause = match self.last {
            Some((pause, began)) if now < began + pause + FORGIVEN_AFTER => 2 * pause,
            _ => self.limits.start,
        };
        let pause = pause.min(self.limits.end);
        self.last = Some((pause, now));
        self.jitter.random_range(pause / 2..=pause)
    }

    pub(crate) fn reset(&mut self) {
        self.last = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Range<Duration> = Duration::from_millis(100)..Duration::from_millis(500);

    #[test]
    fn pauses_double_up_to_the_limit_and_start_over_after_a_calm() {
        let (mut back_off, now) = (BackOff::new(LIMITS, 1), Instant::now());
        for (seconds, longest) in [(0, 100), (1, 200), (2, 400), (3, 500), (4, 500), (60, 100)] {
            let pause = back_off.after_failure(now + Duration::from_secs(seconds)).as_millis();
            assert!((longest / 2..=longest).contains(&pause), "{pause} ms at {seconds} s");
        }
    }

    #[test]
    fn hosts_that_fail_together_pause_differently() {
        let pause = |seed| BackOff::new(LIMITS, seed).after_failure(Instant::now());
        assert_ne!(pause(1), pause(2));
    }
}
