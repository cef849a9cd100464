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
        let usual = || {
            median(&self.steps_around(self.readings.len() - 1)).map_or(WITH_NO_STEP, Self::max_gap)
        };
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

    /// The length of the head's interval: its `gap` if that is one step, or else the usual step, if
    /// the series has one. None while that cannot be told.
    pub fn interval(&self, gap: i64, stated: Option<Length>) -> Option<Option<i64>> {
        const COARSE: i64 = Length::seconds(3600).nanos();
        // Halfway between one step and two, so that uneven stamps lose nothing.
        let (at, least) = (self.settled, gap - gap / 3 + 1);
        let usual = match stated {
            Some(stated) => Some(stated.nanos()),
            None if self.has_slowed(at, least)? => Some(gap),
            None if gap == i64::MAX
                && self.run(at, |step| Some(step) == self.step_before(at)) > 2 =>
            {
                self.step_before(at)
            }
            None => self.shortest_usual(at).map(|usual| {
                // Chance would hardly drop three readings in four, twice running.
                let is_coarse = gap <= COARSE && gap / 4 >= usual;
                if is_coarse && self.run(at, |step| step == gap) > 1 { gap } else { usual }
            }),
        };
        Some(usual.map(|usual| if usual >= least { gap } else { usual }))
    }

    fn max_gap_at(&self, at: usize, gap: i64, stated: Option<Length>) -> Option<i64> {
        Some(match stated {
            Some(stated) => stated.nanos(),
            None if gap <= Self::SHORTEST_MAX_GAP => gap,
            None if self.has_slowed(at, (gap - 1) / Self::STEPS_IN_MAX_GAP + 1)? => gap,
            None => Self::max_gap(median(&self.steps_around(at)).unwrap_or(0)),
        })
    }

    /// Whether the step after a reading is in a long run of `least` or more. If not, all readings
    /// around it have come.
    fn has_slowed(&self, at: usize, least: i64) -> Option<bool> {
        let is_long = self.run(at, |step| step >= least) > Self::AROUND;
        (is_long || self.is_final || self.readings.len() > at + 1 + Self::AROUND).then_some(is_long)
    }

    /// How many steps in a row are `alike`, counting the one after a reading whatever it is.
    fn run(&self, at: usize, alike: impl Fn(i64) -> bool) -> usize {
        let (before, after) = self.readings.split_at(at + 1);
        let before = steps(before).rev().take(Self::AROUND).take_while(|step| alike(*step));
        before.count() + 1 + steps(after).take(Self::AROUND).take_while(|step| alike(*step)).count()
    }

    fn step_before(&self, at: usize) -> Option<i64> {
        steps(&self.readings[..=at]).next_back()
    }

    /// The median of the steps around a reading or, where most skip a reading, their lower quartile.
    fn shortest_usual(&self, at: usize) -> Option<i64> {
        let steps = self.steps_around(at);
        let (middle, short) = (median(&steps)?, steps[(steps.len() - 1) / 4]);
        Some(if middle - middle / 20 * 9 > short { short } else { middle })
    }

    /// Shortest first.
    fn steps_around(&self, at: usize) -> Vec<i64> {
        let near = at.saturating_sub(Self::AROUND)..self.readings.len().min(at + Self::AROUND + 2);
        let mut steps = Vec::from_iter(steps(&self.readings[near]));
        steps.sort_unstable();
        steps
    }

    fn max_gap(step: i64) -> i64 {
        step.saturating_mul(Self::STEPS_IN_MAX_GAP).max(Self::SHORTEST_MAX_GAP)
    }
}

fn steps(readings: &[Reading]) -> impl DoubleEndedIterator<Item = i64> {
    readings.array_windows().map(|[earlier, later]| later.0.nanos_since(earlier.0))
}

fn median(sorted: &[i64]) -> Option<i64> {
    Some(sorted[sorted.len().checked_sub(1)? / 2])
}
