//! Means and variances that can take a row, or each other.

use serde::{Deserialize, Serialize};

use crate::model::MAX_MAGNITUDE;

/// Some rows' weight and moments. These are averages, so fading changes only the weight.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Class {
    pub weight: f64,
    pub features: Vec<Moments>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Moments {
    pub mean: f64,
    pub variance: f64,
}

impl Class {
    pub fn new(features: usize) -> Self {
        Self { weight: 0.0, features: vec![Moments::default(); features] }
    }

    pub fn learn(&mut self, row: &[f64]) {
        let shares = shares(self.weight, 1.0);
        for (moments, x) in self.features.iter_mut().zip(row) {
            *moments = moments.mixed(Moments { mean: *x, variance: 0.0 }, shares);
        }
        self.weight += 1.0;
    }

    pub fn merge(&mut self, other: &Self) {
        let shares = shares(self.weight, other.weight);
        for (ours, theirs) in self.features.iter_mut().zip(&other.features) {
            *ours = ours.mixed(*theirs, shares);
        }
        self.weight += other.weight;
    }

    /// The moments that merging would give.
    pub fn beside(&self, other: &Self) -> impl Iterator<Item = Moments> {
        let shares = shares(self.weight, other.weight);
        self.features.iter().zip(&other.features).map(move |(a, b)| a.mixed(*b, shares))
    }

    /// Whether rows of so many features could have given it.
    pub fn is_sound(&self, features: usize) -> bool {
        let is_sound = |moments: &Moments| {
            moments.mean.abs() <= 2.0 * MAX_MAGNITUDE
                && (0.0..=2.0 * MAX_MAGNITUDE * MAX_MAGNITUDE).contains(&moments.variance)
        };
        (0.0..MAX_MAGNITUDE).contains(&self.weight)
            && self.features.len() == features
            && self.features.iter().all(is_sound)
    }
}

impl Moments {
    /// Chan's parallel update. No term is negative, so no rounding can make the variance so.
    fn mixed(self, other: Self, (ours, theirs): (f64, f64)) -> Self {
        let gap = other.mean - self.mean;
        Self {
            mean: self.mean + gap * theirs,
            variance: ours * (self.variance + theirs * gap * gap) + theirs * other.variance,
        }
    }
}

fn shares(ours: f64, theirs: f64) -> (f64, f64) {
    if theirs == 0.0 { (1.0, 0.0) } else { (ours / (ours + theirs), theirs / (ours + theirs)) }
}
