//! A small histogram of recent durations.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{forktail::Moments, maths::duration};

/// Durations, kept to within 1%. Old ones fade, so the figures follow change.
///
/// It allocates nothing while empty, and then 8 bytes for each bucket in use.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Latencies {
    /// The buckets in use, shortest first, with their weights.
    buckets: Vec<(Bucket, u32)>,
    /// The sum of those weights.
    weight: u32,
    /// The weighted mean in seconds, free of the buckets' error.
    mean: f64,
    count: u64,
}

/// A new sample's weight. It outlives several halvings, so that rare durations fade no sooner than
/// common ones.
const FRESH: u32 = 64;
/// All weights are halved when they come to this many fresh samples.
const MEMORY: u32 = 1 << 16;

impl Latencies {
    /// Adds a sample.
    pub fn record(&mut self, time: Duration) {
        self.record_among(MEMORY, time);
    }

    /// Adds a sample, first halving the others' weight if `memory` of them are remembered.
    pub(crate) fn record_among(&mut self, memory: u32, time: Duration) {
        if self.weight >= memory.saturating_mul(FRESH) {
            self.fade();
        }
        let bucket = Bucket::of(time);
        match self.buckets.binary_search_by_key(&bucket, |(bucket, _)| *bucket) {
            Ok(index) => self.buckets[index].1 = self.buckets[index].1.saturating_add(FRESH),
            Err(index) => self.buckets.insert(index, (bucket, FRESH)),
        }
        self.weight = self.weight.saturating_add(FRESH);
        self.count = self.count.saturating_add(1);
        self.mean += (time.as_secs_f64() - self.mean) / self.remembered();
    }

    /// How many samples were ever recorded, faded ones included.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The mean, if there are samples.
    pub fn mean(&self) -> Option<Duration> {
        (self.weight > 0).then(|| duration(self.mean))
    }

    /// The time within which `share` of the samples lie, if there are any.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        // From the top, since tails are what is asked for.
        let allowed = ((1.0 - share) * f64::from(self.weight)) as u64;
        let mut above = 0;
        let found = self.buckets.iter().rev().find(|(_, weight)| {
            above += u64::from(*weight);
            above > allowed
        });
        found.or(self.buckets.first()).map(|(bucket, _)| duration(bucket.seconds()))
    }

    /// How many fresh samples the remembered ones are worth.
    pub(crate) fn remembered(&self) -> f64 {
        f64::from(self.weight) / f64::from(FRESH)
    }

    /// The mean of `function` over the samples, which it takes in seconds.
    pub(crate) fn average(&self, function: impl Fn(f64) -> f64) -> f64 {
        let terms = self.buckets.iter().map(|(b, weight)| function(b.seconds()) * *weight as f64);
        terms.sum::<f64>() / f64::from(self.weight.max(1))
    }

    /// The moments, in seconds.
    pub(crate) fn moments(&self) -> Moments {
        Moments { mean: self.mean, variance: self.average(|time| (time - self.mean).powi(2)) }
    }

    /// Forgets all but the `latest` samples, which it has recorded too.
    pub(crate) fn keep_only(&mut self, latest: Self) {
        *self = Self { count: self.count, ..latest };
    }

    /// Halves the weight of every sample so far, unless they are worth no more than `floor` fresh ones.
    pub fn fade_above(&mut self, floor: f64) {
        if self.remembered() > floor {
            self.fade();
        }
    }

    fn fade(&mut self) {
        self.buckets.iter_mut().for_each(|(_, weight)| *weight /= 2);
        self.buckets.retain(|(_, weight)| *weight > 0);
        self.weight = self.buckets.iter().fold(0, |sum, (_, weight)| sum.saturating_add(*weight));
    }
}

/// The exponent and first six binary places of a duration as a float: 64 buckets to each doubling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Bucket(u16);

impl Bucket {
    const DROPPED_BITS: u32 = 17;

    fn of(time: Duration) -> Self {
        Self((time.as_secs_f32().to_bits() >> Self::DROPPED_BITS) as u16)
    }

    /// The middle of the bucket.
    fn seconds(self) -> f64 {
        f32::from_bits((2 * u32::from(self.0) + 1) << (Self::DROPPED_BITS - 1)).into()
    }
}
