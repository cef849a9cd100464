//! Aggregates that take no notice of time.

use serde::{Deserialize, Serialize};

use crate::{Aggregate, Timestamp, reading::Summary};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Count(u64);

impl Aggregate for Count {
    const NAME: &'static str = "count";
    type Output = f64;

    fn add(&mut self, _: Timestamp, _: f64) {
        self.0 += 1;
    }

    fn of_stored(summary: &Summary) -> Option<Self> {
        Some(Self(summary.count))
    }

    fn merge(&mut self, other: &Self) {
        self.0 = self.0.saturating_add(other.0);
    }

    fn finish(&self) -> Option<f64> {
        Some(self.0 as f64)
    }
}

pub(crate) type Sum = Total<false>;
pub(crate) type Avg = Total<true>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Total<const MEAN: bool> {
    total: f64,
    count: f64,
}

impl<const MEAN: bool> Total<MEAN> {
    pub fn add_weighted(&mut self, value: f64, weight: f64) {
        self.total += value * weight;
        self.count += weight;
    }
}

impl<const MEAN: bool> Aggregate for Total<MEAN> {
    const NAME: &'static str = if MEAN { "avg" } else { "sum" };
    type Output = f64;

    fn add(&mut self, _: Timestamp, value: f64) {
        self.add_weighted(value, 1.0);
    }

    fn of_stored(summary: &Summary) -> Option<Self> {
        Some(Self { total: summary.sum, count: summary.count as f64 })
    }

    fn merge(&mut self, other: &Self) {
        self.total += other.total;
        self.count += other.count;
    }

    fn finish(&self) -> Option<f64> {
        (self.count > 0.0).then(|| if MEAN { self.total / self.count } else { self.total })
    }
}

pub(crate) type Min = Extreme<false>;
pub(crate) type Max = Extreme<true>;

/// Infinite until it has seen a value.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Extreme<const HIGHEST: bool>(f64);

impl<const HIGHEST: bool> Default for Extreme<HIGHEST> {
    fn default() -> Self {
        Self(if HIGHEST { f64::NEG_INFINITY } else { f64::INFINITY })
    }
}

impl<const HIGHEST: bool> Aggregate for Extreme<HIGHEST> {
    const NAME: &'static str = if HIGHEST { "max" } else { "min" };
    type Output = f64;

    fn add(&mut self, _: Timestamp, value: f64) {
        let beats = if HIGHEST { value > self.0 } else { value < self.0 };
        self.0 = if beats { value } else { self.0 };
    }

    fn of_stored(summary: &Summary) -> Option<Self> {
        Some(Self(if HIGHEST { summary.max } else { summary.min }))
    }

    fn merge(&mut self, other: &Self) {
        self.add(Timestamp::NULL, other.0);
    }

    fn finish(&self) -> Option<f64> {
        self.0.is_finite().then_some(self.0)
    }
}

pub(crate) type Variance = Spread<false>;
pub(crate) type Stddev = Spread<true>;

/// The sample variance. It sums deviations from the mean, since a counter's squares would cancel.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spread<const ROOT: bool> {
    count: f64,
    mean: f64,
    squares: f64,
}

impl<const ROOT: bool> Aggregate for Spread<ROOT> {
    const NAME: &'static str = if ROOT { "stddev" } else { "variance" };
    type Output = f64;

    fn add(&mut self, _: Timestamp, value: f64) {
        self.merge(&Self { count: 1.0, mean: value, squares: 0.0 });
    }

    fn merge(&mut self, other: &Self) {
        let distance = other.mean - self.mean;
        let step = distance * (other.count / (self.count + other.count).max(1.0));
        self.squares += other.squares + step * self.count * distance;
        self.mean += step;
        self.count += other.count;
    }

    fn finish(&self) -> Option<f64> {
        let variance = (self.count > 1.0).then(|| self.squares / (self.count - 1.0))?;
        Some(if ROOT { variance.sqrt() } else { variance })
    }
}
