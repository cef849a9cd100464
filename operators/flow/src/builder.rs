//! Readings on their way into a batch.

use std::mem::take;

use crate::{Batch, Interner, Timestamp, reading};

/// Gathers readings into batches that share one dictionary of keys.
#[derive(Default)]
pub struct Builder {
    /// Gives keys the ids by which readings are added.
    pub keys: Interner,
    ids: Vec<u32>,
    times: Vec<Timestamp>,
    values: Vec<f64>,
}

impl Builder {
    /// How many it holds.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Makes room for so many more.
    pub fn reserve(&mut self, readings: usize) {
        self.ids.reserve(readings);
        self.times.reserve(readings);
        self.values.reserve(readings);
    }

    /// Adds one.
    #[inline]
    pub fn push(&mut self, key_id: u32, time: Timestamp, value: f64) {
        self.ids.push(key_id);
        self.times.push(time);
        self.values.push(value);
    }

    /// Adds some of one series.
    pub fn extend(&mut self, key_id: u32, times: &[Timestamp], values: &[f64]) {
        self.ids.resize(self.ids.len() + times.len(), key_id);
        self.times.extend(times);
        self.values.extend(values);
    }

    /// Adds a batch of them.
    pub fn append(&mut self, readings: &Batch) {
        let (keys, times, values) = reading::columns(readings);
        for run in keys.ids().chunk_by(u32::eq) {
            let key_id = self.keys.intern(keys.dictionary().get(run[0]));
            self.ids.resize(self.ids.len() + run.len(), key_id);
        }
        self.times.extend(times);
        self.values.extend(values);
    }

    /// All that it holds. Keys keep their ids.
    pub fn take(&mut self) -> Batch {
        let keys = self.keys.column(take(&mut self.ids));
        reading::batch(keys, take(&mut self.times), take(&mut self.values))
    }
}
