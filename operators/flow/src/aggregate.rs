//! Summaries that can be added to, merged and finished.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Timestamp, codec};

/// A summary of values. The same code serves windows and the tiers of a job.
///
/// However values are split and merged, the result must be the same, beyond float rounding.
pub trait Aggregate: Default + Serialize + DeserializeOwned + Send + 'static {
    /// What graphs and queries call it.
    const NAME: &'static str;

    /// Takes one value. Nulls never get here.
    fn add(&mut self, time: Timestamp, value: f64);

    /// Takes in another summary.
    fn merge(&mut self, other: &Self);

    /// The result, or `None` for null.
    fn finish(&self) -> Option<f64>;
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Count(u64);

impl Aggregate for Count {
    const NAME: &'static str = "count";

    fn add(&mut self, _: Timestamp, _: f64) {
        self.0 += 1;
    }

    fn merge(&mut self, other: &Self) {
        self.0 = self.0.saturating_add(other.0);
    }

    fn finish(&self) -> Option<f64> {
        Some(self.0 as f64)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sum {
    total: f64,
    count: u64,
}

impl Aggregate for Sum {
    const NAME: &'static str = "sum";

    fn add(&mut self, _: Timestamp, value: f64) {
        self.total += value;
        self.count += 1;
    }

    fn merge(&mut self, other: &Self) {
        self.total += other.total;
        self.count = self.count.saturating_add(other.count);
    }

    fn finish(&self) -> Option<f64> {
        (self.count > 0).then_some(self.total)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Avg(Sum);

impl Aggregate for Avg {
    const NAME: &'static str = "avg";

    fn add(&mut self, time: Timestamp, value: f64) {
        self.0.add(time, value);
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    fn finish(&self) -> Option<f64> {
        self.0.finish().map(|total| total / self.0.count as f64)
    }
}

pub(crate) type Min = Extreme<false>;
pub(crate) type Max = Extreme<true>;

/// Infinite until it has seen a value.
#[derive(Serialize, Deserialize)]
pub(crate) struct Extreme<const HIGHEST: bool>(f64);

impl<const HIGHEST: bool> Default for Extreme<HIGHEST> {
    fn default() -> Self {
        Self(if HIGHEST { f64::NEG_INFINITY } else { f64::INFINITY })
    }
}

impl<const HIGHEST: bool> Aggregate for Extreme<HIGHEST> {
    const NAME: &'static str = if HIGHEST { "max" } else { "min" };

    fn add(&mut self, _: Timestamp, value: f64) {
        let beats = if HIGHEST { value > self.0 } else { value < self.0 };
        self.0 = if beats { value } else { self.0 };
    }

    fn merge(&mut self, other: &Self) {
        self.add(Timestamp::NULL, other.0);
    }

    fn finish(&self) -> Option<f64> {
        self.0.is_finite().then_some(self.0)
    }
}

/// One aggregate's state for every group, behind one dynamic call per batch.
pub(crate) trait States: Send {
    /// Makes room for group numbers below `groups`.
    fn grow(&mut self, groups: usize);
    /// Adds each row's value to that row's group.
    fn add(&mut self, groups: &[u32], times: &[Timestamp], values: &[f64]);
    /// The groups' results. The groups are left empty, for reuse.
    fn drain(&mut self, groups: &[u32]) -> Vec<f64>;
    fn encode(&self, groups: &[u32]) -> Result<Vec<u8>, Error>;
    /// Merges encoded states, in order, into `groups`.
    fn merge(&mut self, groups: &[u32], encoded: &[u8]) -> Result<(), Error>;
}

impl<A: Aggregate> States for Vec<A> {
    fn grow(&mut self, groups: usize) {
        self.resize_with(groups.max(self.len()), A::default);
    }

    fn add(&mut self, groups: &[u32], times: &[Timestamp], values: &[f64]) {
        let states = self.as_mut_slice();
        for ((group, time), value) in groups.iter().zip(times).zip(values) {
            if !value.is_nan() {
                states[*group as usize].add(*time, *value);
            }
        }
    }

    fn drain(&mut self, groups: &[u32]) -> Vec<f64> {
        let finish = |group: &u32| std::mem::take(&mut self[*group as usize]).finish();
        let results = groups.iter().map(finish);
        results.map(|result| result.filter(|r| r.is_finite()).unwrap_or(f64::NAN)).collect()
    }

    fn encode(&self, groups: &[u32]) -> Result<Vec<u8>, Error> {
        codec::encode(&groups.iter().map(|group| &self[*group as usize]).collect::<Vec<_>>())
    }

    fn merge(&mut self, groups: &[u32], encoded: &[u8]) -> Result<(), Error> {
        let states: Vec<A> = codec::decode(encoded)?;
        if states.len() != groups.len() {
            return Err(Error::Input(format!("a snapshot of {} has lost groups", A::NAME)));
        }
        for (group, state) in groups.iter().zip(&states) {
            self[*group as usize].merge(state);
        }
        Ok(())
    }
}
