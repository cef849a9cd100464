//! Decides whether a machine's clock can be believed. It is told the time, and never asks.

use std::time::Duration;

use jadeflow_flow::Timestamp;
use serde::{Deserialize, Serialize};

/// A clock that is further behind its high-water mark than this is wrong.
const SETBACK: Duration = Duration::from_secs(2);
/// One that gains more than this at once has leapt.
const LEAP: Duration = Duration::from_mins(5);
/// A leap is believed once it has lasted so long.
const PROBATION: Duration = Duration::from_mins(10);
/// Deleting cannot be undone, so retention waits longer. A host's downtime is a leap to it too.
const RETENTION_PROBATION: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Judge {
    /// The latest time that has been believed.
    pub mark: Timestamp,
    /// The last time that was believed, plus the running time since.
    pub estimate: Timestamp,
    /// The time that retention goes by, and for how long that has lagged.
    pub aged: Timestamp,
    aged_lag: Duration,
    #[serde(skip)]
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Verdict {
    /// The host has just started, and cannot know how long it was down.
    #[default]
    Pending,
    Right,
    /// It has been behind since the start, so the estimate is no better.
    Unset,
    Behind,
    /// It has been ahead for so long.
    Leapt(Duration),
}

impl Judge {
    /// For a host that has never run.
    pub fn new(wall: Timestamp) -> Self {
        let (aged_lag, verdict) = Default::default();
        Self { mark: wall, estimate: wall, aged: wall, aged_lag, verdict }
    }

    /// Takes what the clock shows, `elapsed` after the last time.
    pub fn observe(&mut self, wall: Timestamp, elapsed: Duration) {
        (self.estimate, self.aged) = (self.estimate + elapsed, self.aged + elapsed);
        let (is_behind, has_leapt) = (wall + SETBACK < self.mark, wall > self.estimate + LEAP);
        self.verdict = match self.verdict {
            Verdict::Pending | Verdict::Unset if is_behind => Verdict::Unset,
            _ if is_behind => Verdict::Behind,
            Verdict::Right | Verdict::Behind if has_leapt => Verdict::Leapt(Duration::ZERO),
            Verdict::Leapt(lasted) if has_leapt && lasted + elapsed < PROBATION => {
                Verdict::Leapt(lasted + elapsed)
            }
            _ => Verdict::Right,
        };
        if self.verdict == Verdict::Right {
            (self.mark, self.estimate) = (self.mark.max(wall), wall);
            self.aged_lag += elapsed;
            if wall <= self.aged + LEAP || self.aged_lag >= RETENTION_PROBATION {
                (self.aged, self.aged_lag) = (wall, Duration::ZERO);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minutes: u64) -> Timestamp {
        Timestamp(0) + Duration::from_mins(minutes)
    }

    /// Each step is what the clock shows and the running time since the last, in minutes.
    fn after(steps: &[(u64, u64)]) -> Judge {
        let mut judge = Judge::new(minute(1000));
        for (wall, elapsed) in steps {
            judge.observe(minute(*wall), Duration::from_mins(*elapsed));
        }
        judge
    }

    #[test]
    fn a_clock_behind_its_mark_is_doubted_until_it_is_set() {
        let booted = after(&[(0, 0), (30, 30)]);
        assert_eq!((booted.verdict, booted.estimate), (Verdict::Unset, minute(1030)));
        assert_eq!(after(&[(0, 0), (30, 30), (9000, 1)]).verdict, Verdict::Right);
        assert_eq!(after(&[(1000, 0), (990, 0), (1000, 10)]).verdict, Verdict::Right);
    }

    #[test]
    fn a_leap_is_believed_only_if_it_lasts() {
        let leap = [(1000, 0), (9000, 1), (9009, 9)];
        assert_eq!(after(&leap).estimate, minute(1010));
        assert_eq!(after(&[(1000, 0), (900, 1), (9000, 1)]).estimate, minute(1002));
        let undone = after(&[&leap[..], &[(1011, 1)]].concat());
        assert_eq!((undone.verdict, undone.mark), (Verdict::Right, minute(1011)));
        assert_eq!(after(&[&leap[..], &[(9010, 1)]].concat()).mark, minute(9010));
    }

    #[test]
    fn retention_believes_a_clock_that_boots_far_ahead_only_after_a_day() {
        assert_eq!(after(&[(90_000, 0), (91_439, 1439)]).aged, minute(2439));
        assert_eq!(after(&[(90_000, 0), (91_440, 1440)]).aged, minute(91_440));
    }
}
