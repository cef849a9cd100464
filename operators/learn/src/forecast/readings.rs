//! One series as it was read, and how that becomes a value for each slot.

use std::time::Duration;

use jadeflow_flow::{Length, Timestamp, Zone, reading::Kind};

use super::{
    Series, Unfit,
    grid::{DAY, Grid},
};
use crate::model::MAX_MAGNITUDE;

/// So many stamps settle an interval that is not stated.
const SAMPLED_STAMPS: usize = 101;
/// The intervals that devices are set to, in minutes.
const USUAL_MINUTES: [u32; 16] =
    [1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440];

/// The readings of one series, in order of time.
#[derive(Debug, Clone, Default)]
pub struct Readings {
    times: Vec<Timestamp>,
    /// NaN where missing.
    values: Vec<f64>,
}

/// A value, or a counter's growth between two readings.
struct Sample {
    /// Half an interval before the middle of the time that it covers.
    start: Timestamp,
    amount: f64,
    /// How long that time is. Only a counter's may differ from one interval.
    intervals: f64,
}

impl Readings {
    /// Adds a reading, unless it is no later than the last. A value of 1e100 or more is missing.
    pub fn push(&mut self, time: Timestamp, value: f64) {
        if self.times.last().is_none_or(|last| *last < time) {
            self.times.push(time);
            self.values.push(if value.abs() < MAX_MAGNITUDE { value } else { f64::NAN });
        }
    }

    /// The series to forecast, on the clock of `zone`. For a counter, that is its growth in each step.
    ///
    /// With no `interval`, the first readings settle it.
    pub fn series(
        &self,
        kind: Kind,
        interval: Option<Length>,
        zone: &Zone,
    ) -> Result<Series, Unfit> {
        let early = &self.times[..self.times.len().min(SAMPLED_STAMPS)];
        let interval = interval.or_else(|| usual_gap(early));
        let (interval, first) = interval.zip(early.first()).ok_or(Unfit::TooFewReadings)?;
        if interval > DAY {
            return Err(Unfit::TooSparse(interval));
        }
        let grid = Grid::through(*first, interval, zone);
        Ok(Series::new(grid, zone.clone(), self.slots(kind, interval, grid)))
    }

    /// Whether its values rise and hardly ever fall, as those of a counter.
    pub fn looks_like_a_counter(&self) -> bool {
        let pairs = || self.values.array_windows();
        let falls = pairs().filter(|[before, after]| after < before).count();
        pairs().filter(|[before, after]| after > before).count() > 20 * (falls + 1)
    }

    /// Keeps only what [`Self::recent_interval`] and [`Self::latest`] need.
    pub(super) fn forget_old(&mut self) {
        let latest = self.values.iter().rposition(|value| !value.is_nan());
        let old = latest.unwrap_or(self.values.len()).saturating_sub(SAMPLED_STAMPS);
        self.times.drain(..old);
        self.values.drain(..old);
    }

    /// The interval that the latest readings show.
    pub(super) fn recent_interval(&self) -> Option<Length> {
        usual_gap(&self.times[self.times.len().saturating_sub(SAMPLED_STAMPS)..])
    }

    /// The start of the last interval that has a value.
    pub(super) fn latest(&self, kind: Kind, interval: Length) -> Option<Timestamp> {
        (0..self.times.len()).rev().find_map(|at| Some(self.sample(at, kind, interval)?.start))
    }

    /// Each slot that has a value, in order. Levels are averaged over it, and amounts are per step.
    pub(super) fn slots(
        &self,
        kind: Kind,
        interval: Length,
        grid: Grid,
    ) -> impl Iterator<Item = (i64, f64)> {
        let factor = match kind {
            Kind::Gauge | Kind::MeanPower => 1.0,
            Kind::Counter | Kind::IntervalEnergy => {
                grid.step().nanos() as f64 / interval.nanos() as f64
            }
        };
        // Placed by its middle, a reading that is stamped a little early still finds its slot.
        let to_middle = interval.min(grid.step()).nanos() / 2;
        let covered = grid.steps_in(interval.min(DAY));
        let samples = (0..self.times.len()).filter_map(move |at| self.sample(at, kind, interval));
        let mut placed =
            samples.map(move |one| (grid.slot(one.start.shifted(to_middle)), one)).peekable();
        let means = std::iter::from_fn(move || {
            let (slot, Sample { mut amount, mut intervals, .. }) = placed.next()?;
            while let Some((_, more)) = placed.next_if(|next| next.0 == slot) {
                (amount, intervals) = (amount + more.amount, intervals + more.intervals);
            }
            let end = placed.peek().map_or(i64::MAX, |next| next.0).min(slot + covered);
            Some((slot..end).map(move |slot| (slot, amount / intervals * factor)))
        });
        means.flatten()
    }

    /// What reading number `at` says, unless it is missing.
    fn sample(&self, at: usize, kind: Kind, interval: Length) -> Option<Sample> {
        let Self { times, values } = self;
        if kind != Kind::Counter {
            let sample = Sample { start: times[at], amount: values[at], intervals: 1.0 };
            return (!sample.amount.is_nan()).then_some(sample);
        }
        let before = at.checked_sub(1)?;
        let intervals = times[at].0.abs_diff(times[before].0) as f64 / interval.nanos() as f64;
        let start = Timestamp(times[at].0.midpoint(times[before].0)).shifted(-interval.nanos() / 2);
        let growth = values[at] - values[before];
        // The rise after a fall may be a return from a false zero, so neither counts.
        let follows_fall = values[..before].iter().rev().take(3).any(|old| *old > values[before]);
        let is_sound = growth >= 0.0 && !follows_fall && intervals < 1.5;
        is_sound.then_some(Sample { start, amount: growth, intervals })
    }
}

/// The usual time between two of `stamps`, whatever their gaps and jitter.
fn usual_gap(stamps: &[Timestamp]) -> Option<Length> {
    let mut gaps = Vec::from_iter(stamps.array_windows().map(|[a, b]| b.0.abs_diff(a.0) as f64));
    gaps.sort_by(f64::total_cmp);
    let median = *gaps.get(gaps.len().checked_sub(1)? / 2)?;
    gaps.retain(|gap| (gap / median - 1.0).abs() < 0.5);
    let mean = gaps.iter().sum::<f64>() / gaps.len() as f64;
    let usual = USUAL_MINUTES.map(|minutes| Length::seconds(minutes * 60));
    let near = usual.into_iter().find(|usual| (mean / usual.nanos() as f64 - 1.0).abs() < 0.05);
    Some(near.unwrap_or(Duration::from_nanos(mean as u64).into()))
}
