//! A step's state for each key.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{keys::Keys, unsound_snapshot};
use crate::{BATCH_ROWS, Batch, Column, Error, Placement, Schema, StateLimit, Texts, codec};

/// States by key slot. A key that has not been seen has the default one.
pub(super) struct Keyed<S> {
    pub keys: Keys,
    pub states: Vec<S>,
    limit: StateLimit,
    /// How many keys the last sweep left.
    survivors: usize,
    tells_series_apart: bool,
}

impl<S: Default> Keyed<S> {
    pub fn new(keys: Keys, input: &Schema, limit: StateLimit) -> Self {
        let tells_series_apart = input.keys.iter().all(|key| keys.columns.contains(key));
        Self { keys, states: Vec::new(), limit, survivors: 0, tells_series_apart }
    }

    /// Each row's slot.
    pub fn slots(&mut self, batch: &Batch) -> Result<Vec<u32>, Error> {
        let slots = self.keys.slots(batch);
        self.make_room(slots)
    }

    /// Each row's slot, for key columns that come from elsewhere.
    pub fn slots_of(&mut self, parts: &[Column], rows: usize) -> Result<Vec<u32>, Error> {
        let slots = self.keys.slots_of(parts, rows);
        self.make_room(slots)
    }

    /// Where a step may run that needs all rows of each of these keys.
    pub fn placement(&self) -> Placement {
        if self.tells_series_apart { Placement::PerKey } else { Placement::Central }
    }

    /// The key columns that do more than keep series apart.
    pub fn telling_columns<'a>(&'a self, input: &'a [usize]) -> impl Iterator<Item = usize> {
        self.keys.columns.iter().copied().filter(|column| !input.contains(column))
    }

    /// Whether enough keys have come since the last sweep to pay for another.
    pub fn is_due(&self) -> bool {
        self.states.len() > 2 * self.survivors + BATCH_ROWS
    }

    /// Forgets keys, so that memory follows the live ones. The others get new slots.
    pub fn sweep(&mut self, is_live: impl Fn(&S) -> bool) {
        self.survivors = self.states.iter().filter(|state| is_live(state)).count();
        if self.survivors * 4 > self.states.len() * 3 {
            return;
        }
        let emptied = self.keys.emptied();
        let old_keys = std::mem::replace(&mut self.keys, emptied);
        for (state, slot) in std::mem::take(&mut self.states).into_iter().zip(0..) {
            if is_live(&state) {
                let slot = self.keys.adopt(&old_keys, slot);
                self.states.resize_with(self.keys.slot_count(), S::default);
                self[slot] = state;
            }
        }
    }

    /// Encodes the states together with `more`.
    pub fn save(&self, more: impl Serialize) -> Result<Vec<u8>, Error>
    where
        S: Serialize,
    {
        codec::encode(&(
            self.keys.save((0..self.states.len() as u32).collect()),
            &self.states,
            more,
        ))
    }

    /// Takes on saved states, and returns what was saved with them.
    pub fn load<'a, M: Deserialize<'a>>(&mut self, snapshot: &'a [u8]) -> Result<M, Error>
    where
        S: DeserializeOwned,
    {
        let (keys, states, more): (Texts, Vec<S>, M) = codec::decode(snapshot)?;
        if keys.ids().len() != states.len() {
            return Err(unsound_snapshot());
        }
        for (slot, state) in self.load_keys(&keys)?.into_iter().zip(states) {
            self[slot] = state;
        }
        Ok(more)
    }

    /// Each saved key's slot.
    pub fn load_keys(&mut self, keys: &Texts) -> Result<Vec<u32>, Error> {
        let slots = self.keys.load(keys);
        self.make_room(slots)
    }

    fn make_room(&mut self, slots: Vec<u32>) -> Result<Vec<u32>, Error> {
        self.limit.check(self.keys.slot_count() - 1, "keys")?;
        self.states.resize_with(self.keys.slot_count(), S::default);
        Ok(slots)
    }
}

impl<S> Index<u32> for Keyed<S> {
    type Output = S;

    fn index(&self, slot: u32) -> &S {
        &self.states[slot as usize]
    }
}

impl<S> IndexMut<u32> for Keyed<S> {
    fn index_mut(&mut self, slot: u32) -> &mut S {
        &mut self.states[slot as usize]
    }
}
