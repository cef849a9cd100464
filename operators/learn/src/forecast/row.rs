//! What is known of a slot some steps before it.

use std::f64::consts::TAU;

use super::{
    Series,
    grid::{DAY, HOUR, WEEK, round_up},
};

const LAGS: usize = 20;
const CALENDAR: usize = 12;
pub(super) const FEATURES: usize = LAGS + CALENDAR;
/// In scales. One wild reading must not throw later forecasts further than this.
const MAX_CONTRAST: f64 = 2.0;

/// The baseline of one forecast, and what a model may correct it by.
pub(super) struct Row {
    /// The value at the same time on the latest day that has one, or else the latest value.
    pub baseline: f64,
    /// The usual size of values now. Models work in this unit, so series of any size can share them.
    /// Unlike the baseline by itself, it is seldom near zero, and never negative.
    pub scale: f64,
    /// Absent until a day is known, and after a gap of over a day.
    pub features: Option<[f64; FEATURES]>,
}

/// A series as it was at `origin`. Rows are made from this alone, so they cannot see the future.
struct Past<'a> {
    series: &'a Series,
    origin: i64,
    /// In steps.
    day: i64,
}

impl Row {
    /// The row for slot `target`, from the slots up to `origin`, if any has a value.
    pub fn new(series: &Series, origin: i64, target: i64) -> Option<Self> {
        let (latest, day) = (series.latest_by(origin)?, series.grid.steps_in(DAY));
        let past = Past { series, origin, day };
        let nearest_day = target - round_up(target - latest, day);
        let base = (0..7).map(|days| nearest_day - days * day).find(|at| !past.at(*at).is_nan());
        let baseline = past.at(base.unwrap_or(latest));
        let Some(base) = base.filter(|_| origin - latest <= day) else {
            return Some(Self { baseline, scale: baseline.abs(), features: None });
        };

        let recent = mean(past.day_until(origin).map(f64::abs));
        let scale = mean([baseline.abs(), recent, past.daily_mean(base).abs()]);
        let mut features = [0.0; FEATURES];
        for (feature, contrast) in features.iter_mut().zip(past.contrasts(base, target)) {
            // What is missing shows no contrast.
            let contrast = (contrast / scale).clamp(-MAX_CONTRAST, MAX_CONTRAST);
            *feature = if contrast.is_nan() { 0.0 } else { contrast };
        }
        features[LAGS..].copy_from_slice(&calendar(series, base, target));
        Some(Self { baseline, scale, features: Some(features) })
    }
}

impl Past<'_> {
    fn at(&self, slot: i64) -> f64 {
        if slot <= self.origin { self.series.get(slot) } else { f64::NAN }
    }

    /// `count` values, `stride` slots apart, back from `slot`.
    fn back(&self, slot: i64, stride: i64, count: i64) -> impl Iterator<Item = f64> {
        (0..count).map(move |number| self.at(slot - number * stride))
    }

    /// Samples of the day that ends with `slot`.
    fn day_until(&self, slot: i64) -> impl Iterator<Item = f64> {
        let count = self.day.min(8);
        self.back(slot, self.day / count, count)
    }

    /// The mean at this time of day, over a week.
    fn daily_mean(&self, slot: i64) -> f64 {
        mean(self.back(slot, self.day, 7))
    }

    /// Differences between past values that hint at how `target` will differ from `base`.
    fn contrasts(&self, base: i64, target: i64) -> [f64; LAGS] {
        let (&Self { origin, day, .. }, grid) = (self, self.series.grid);
        let (hour, week) = (grid.steps_in(HOUR), grid.steps_in(WEEK));
        let weeks_back = round_up(target - origin, week);
        let weekly_mean = |slot| mean(self.back(slot - weeks_back, week, 4));
        let hour_mean = |slot| mean(self.back(slot, (hour / 4).max(1), hour.clamp(2, 4)));
        let (baseline, now) = (self.at(base), self.at(origin));
        let (daily, weekly) = (self.daily_mean(base), weekly_mean(target));
        let (this_hour, today) = (hour_mean(origin), mean(self.day_until(origin)));
        [
            // Was the baseline unusual?
            self.at(base - day) - baseline,
            self.at(base - 2 * day) - baseline,
            self.at(base - 1) - baseline,
            self.at(base + 1) - baseline,
            daily - baseline,
            weekly - baseline,
            // What happened between these two times in other weeks?
            weekly - weekly_mean(base),
            self.at(target - weeks_back) - self.at(base - weeks_back),
            // Where is the series now?
            now - baseline,
            self.at(origin - 1) - baseline,
            self.at(origin - 2 * hour) - baseline,
            self.at(origin - day / 4) - baseline,
            self.at(origin - day / 2) - baseline,
            self.at(origin - day + hour) - baseline,
            today - baseline,
            // How does that compare with the days before?
            now - self.at(origin - day),
            now - self.daily_mean(origin - day),
            this_hour - hour_mean(origin - day),
            today - mean(self.day_until(origin - day)),
            daily - self.daily_mean(base - 1),
        ]
    }
}

/// The local weekday and time of day. Weekends have another shape than working days, so a forecast
/// that crosses from one to the other gets a curve of its own.
fn calendar(series: &Series, base: i64, target: i64) -> [f64; CALENDAR] {
    let [then, time] = [base, target].map(|slot| series.zone.local(series.grid.middle(slot)));
    let [base_weekday, weekday] = [then, time].map(|time| time.weekday().to_monday_zero_offset());
    let crossing = f64::from(weekday >= 5) - f64::from(base_weekday >= 5);
    let hours = f64::from(time.hour()) + f64::from(time.minute()) / 60.0;
    let (sin, cos) = (TAU * hours / 24.0).sin_cos();
    let waves = [sin, cos, 2.0 * sin * cos, cos * cos - sin * sin];

    let mut features = [0.0; CALENDAR];
    features[..2].copy_from_slice(&waves[..2]);
    features[2..6].copy_from_slice(&waves.map(|wave| wave * crossing));
    // Sunday is what the intercept stands for.
    if let Some(flag) = features[6..].get_mut(weekday as usize) {
        *flag = 1.0;
    }
    features
}

/// The mean of the values that are not NaN, or NaN.
fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let known = values.into_iter().filter(|value| !value.is_nan());
    let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}
