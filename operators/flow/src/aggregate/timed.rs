//! Aggregates that depend on when values came. Ties are broken by value, never by arrival.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Avg;
use crate::{Aggregate, Timestamp};

pub(crate) type First = Edge<false>;
pub(crate) type Last = Edge<true>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Edge<const LATEST: bool>(Option<(Timestamp, f64)>);

impl<const LATEST: bool> Aggregate for Edge<LATEST> {
    const NAME: &'static str = if LATEST { "last" } else { "first" };
    const TIMED: bool = true;
    type Output = f64;

    fn add(&mut self, time: Timestamp, value: f64) {
        if self.0.is_none_or(|held| ((time, value) > held) == LATEST) {
            self.0 = Some((time, value));
        }
    }

    fn merge(&mut self, other: &Self) {
        other.0.inspect(|(time, value)| self.add(*time, *value));
    }

    fn finish(&self) -> Option<f64> {
        self.0.map(|(_, value)| value)
    }
}

pub(crate) type Earliest = Moment<false>;
pub(crate) type Latest = Moment<true>;

/// What `min` and `max` are of the event time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Moment<const LATEST: bool>(Edge<LATEST>);

impl<const LATEST: bool> Aggregate for Moment<LATEST> {
    const NAME: &'static str = if LATEST { "max" } else { "min" };
    type Output = Timestamp;

    fn add(&mut self, time: Timestamp, value: f64) {
        self.0.add(time, value);
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    fn finish(&self) -> Option<Timestamp> {
        self.0.0.map(|(time, _)| time)
    }
}

pub(crate) type TimeOfMin = TimeOf<false>;
pub(crate) type TimeOfMax = TimeOf<true>;

/// When the extreme was first reached.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TimeOf<const HIGHEST: bool>(Option<(Timestamp, f64)>);

impl<const HIGHEST: bool> Aggregate for TimeOf<HIGHEST> {
    const NAME: &'static str = if HIGHEST { "time_of_max" } else { "time_of_min" };
    const TIMED: bool = true;
    type Output = Timestamp;

    fn add(&mut self, time: Timestamp, value: f64) {
        let rank = |(time, value): (Timestamp, f64)| (if HIGHEST { -value } else { value }, time);
        if self.0.is_none_or(|held| rank((time, value)) < rank(held)) {
            self.0 = Some((time, value));
        }
    }

    fn merge(&mut self, other: &Self) {
        other.0.inspect(|(time, value)| self.add(*time, *value));
    }

    fn finish(&self) -> Option<Timestamp> {
        self.0.map(|(time, _)| time)
    }
}

/// The mean of values, each weighted by how long it held.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TimeWeightedAvg {
    weighted: Avg,
    /// For values that held for no time at all, as a stream's only row does.
    plain: Avg,
}

impl Aggregate for TimeWeightedAvg {
    const NAME: &'static str = "time_weighted_avg";
    const HOLDS: bool = true;
    type Output = f64;

    fn add(&mut self, time: Timestamp, value: f64) {
        self.plain.add(time, value);
    }

    fn hold(&mut self, span: Range<Timestamp>, value: f64) {
        self.weighted.add_weighted(value, span.end.0.abs_diff(span.start.0) as f64 / 1e9);
    }

    fn merge(&mut self, other: &Self) {
        self.weighted.merge(&other.weighted);
        self.plain.merge(&other.plain);
    }

    fn finish(&self) -> Option<f64> {
        self.weighted.finish().or_else(|| self.plain.finish())
    }
}
