//! Weighted counts that can fade and merge.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{MAX_MAGNITUDE, NEGLIGIBLE_WEIGHT};

/// A weight for each key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts<K: Ord> {
    counts: BTreeMap<K, f64>,
    /// What a count of 1 weighs. Fading changes only this, however many keys there are.
    unit: f64,
}

impl<K: Ord> Default for Counts<K> {
    fn default() -> Self {
        Self { counts: BTreeMap::new(), unit: 1.0 }
    }
}

impl<K: Ord + Copy> Counts<K> {
    pub fn get(&self, key: K) -> f64 {
        self.counts.get(&key).map_or(0.0, |count| count * self.unit)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (K, f64)> {
        self.counts.iter().map(|(key, count)| (*key, count * self.unit))
    }

    pub fn add(&mut self, key: K, weight: f64) {
        *self.counts.entry(key).or_default() += weight / self.unit;
    }

    pub fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(key, weight)| self.add(key, weight));
    }

    pub fn fade(&mut self, share: f64) {
        self.unit *= share;
        if self.unit < NEGLIGIBLE_WEIGHT {
            let kept = self.iter().filter(|(_, weight)| *weight >= NEGLIGIBLE_WEIGHT);
            *self = Self { counts: kept.collect(), unit: 1.0 };
        }
    }

    /// Whether counting could have given it, with keys that `is_known` accepts.
    pub fn is_sound(&self, is_known: impl Fn(K) -> bool) -> bool {
        (NEGLIGIBLE_WEIGHT..=1.0).contains(&self.unit)
            && self
                .iter()
                .all(|(key, weight)| is_known(key) && (0.0..MAX_MAGNITUDE).contains(&weight))
    }
}
