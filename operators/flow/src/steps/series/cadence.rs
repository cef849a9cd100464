//! Tells a series' usual step from a gap, by the readings nearby.
//!
//! So the answer is the same for any range that is asked, and follows a meter that changes its step.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Length, Timestamp};

type Reading = (Timestamp, f64);

/// A series' latest readings: some that are settled, and then those that wait. Lengths are in
/// nanoseconds.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Cadence {
    readings: Vec<Reading>,
    settled: usize,
    /// Set while no more readings are waited for.
    is_final: bool,
}

impl Cadence {
    /// How many steps it looks at on each side.
    pub const AROUND: usize = 5;
    const SHORTEST_MAX_GAP: i64 = Length::seconds(15 * 60).nanos();
    const STEPS_IN_MAX_GAP: i64 = 3;

    pub fn push(&mut self, reading: Reading) {
        self.readings.push(reading);
        self.is_final = false;
    }

    /// From now until the next reading, every question gets an answer.
    pub fn stop_waiting(&mut self) {
        self.is_final = true;
    }

    pub fn is_waiting(&self) -> bool {
        !self.is_final
    }

    /// The default `max_gap` of a series with this step.
    pub fn max_gap_for(step: Length) -> Length {
        Duration::from_nanos(Self::max_gap(step.nanos()) as u64).into()
    }

    /// The first reading that waits.
    pub fn head(&self) -> Option<Reading> {
        self.readings.get(self.settled).copied()
    }

    /// The readings after the head, once there are `count` of them or no more are waited for.
    pub fn ahead(&self, count: usize) -> Option<&[Reading]> {
        let ahead = self.readings.get(self.settled + 1..)?;
        ahead.get(..count).or(self.is_final.then_some(ahead))
    }

    /// Is done with the head.
    pub fn settle(&mut self) {
        self.settled += 1;
        if self.settled > 2 * Self::AROUND + 1 {
            self.readings.drain(..Self::AROUND);
            self.settled -= Self::AROUND;
        }
    }

    /// How long a silence lasts before it is an outage, unless that is `stated`, and the time from
    /// which it counts. None once it has stopped waiting.
    pub fn patience(&self, stated: Option<Length>) -> Option<(Timestamp, i64)> {
        const WITH_NO_STEP: i64 = Length::seconds(86_400).nanos();
        let last = self.readings.last().filter(|_| !self.is_final)?;
        let usual = || self.median(self.readings.len() - 1).map_or(WITH_NO_STEP, Self::max_gap);
        Some((last.0, stated.map_or_else(usual, Length::nanos)))
    }

    /// The longest that the `gap` after the head may be and not be an outage. None while that cannot
    /// be told.
    pub fn max_gap_after(&self, gap: i64, stated: Option<Length>) -> Option<i64> {
        self.max_gap_at(self.settled, gap, stated)
    }

    /// Likewise, before the head.
    pub fn max_gap_before(&self, gap: i64, stated: Option<Length>) -> Option<i64> {
        self.max_gap_at(self.settled.saturating_sub(1), gap, stated)
    }

    /// The usual step after the head, if the series has one. Where a whole side has steps of `least`
    /// or more, it may give just that.
    pub fn step(&self, least: i64) -> Option<Option<i64>> {
        self.step_at(self.settled, least)
    }

    fn max_gap_at(&self, at: usize, gap: i64, stated: Option<Length>) -> Option<i64> {
        match stated {
            Some(stated) => Some(stated.nanos()),
            None if gap <= Self::SHORTEST_MAX_GAP => Some(gap),
            None => {
                let least = (gap - 1) / Self::STEPS_IN_MAX_GAP + 1;
                Some(Self::max_gap(self.step_at(at, least)?.unwrap_or(0)))
            }
        }
    }

    fn step_at(&self, at: usize, least: i64) -> Option<Option<i64>> {
        let is_slow = |from: usize| {
            let side = self.readings.get(from..=from + Self::AROUND);
            side.is_some_and(|side| steps(side).all(|step| step >= least))
        };
        if at.checked_sub(Self::AROUND).is_some_and(is_slow) || is_slow(at + 1) {
            return Some(Some(least));
        }
        (self.is_final || self.readings.len() > at + 1 + Self::AROUND).then(|| self.median(at))
    }

    /// The lower median of the steps around a reading.
    fn median(&self, at: usize) -> Option<i64> {
        let near = at.saturating_sub(Self::AROUND)..self.readings.len().min(at + Self::AROUND + 2);
        let mut steps = Vec::from_iter(steps(self.readings.get(near)?));
        let middle = steps.len().checked_sub(1)? / 2;
        Some(*steps.select_nth_unstable(middle).1)
    }

    fn max_gap(step: i64) -> i64 {
        step.saturating_mul(Self::STEPS_IN_MAX_GAP).max(Self::SHORTEST_MAX_GAP)
    }
}

fn steps(readings: &[Reading]) -> impl Iterator<Item = i64> {
    readings.array_windows().map(|[earlier, later]| later.0.nanos_since(earlier.0))
}
