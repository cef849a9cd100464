//! The highest sum of the values that share a time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Aggregate, Timestamp};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CoincidentPeak(BTreeMap<Timestamp, f64>);

impl Aggregate for CoincidentPeak {
    const NAME: &'static str = "coincident_peak";
    const TIMED: bool = true;
    type Output = f64;

    fn add(&mut self, time: Timestamp, value: f64) {
        *self.0.entry(time).or_default() += value;
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(time, value)| self.add(*time, *value));
    }

    fn finish(&self) -> Option<f64> {
        self.0.values().copied().reduce(f64::max)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TimeOfCoincidentPeak(CoincidentPeak);

impl Aggregate for TimeOfCoincidentPeak {
    const NAME: &'static str = "time_of_coincident_peak";
    const TIMED: bool = true;
    type Output = Timestamp;

    fn add(&mut self, time: Timestamp, value: f64) {
        self.0.add(time, value);
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    /// The first that is the peak but for rounding, which depends on the order of the sums.
    fn finish(&self) -> Option<Timestamp> {
        let peak = self.0.finish()?;
        let is_peak = |sum: f64| sum >= peak - 1e-12 * peak.abs();
        self.0.0.iter().find(|(_, sum)| is_peak(**sum)).map(|(time, _)| *time)
    }
}
