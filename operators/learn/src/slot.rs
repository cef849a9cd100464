//! A model that forgets.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Model, Refused};

/// A model in which a row's weight halves every half-life.
#[derive(Debug, Clone, PartialEq)]
pub struct Slot<M> {
    /// The statistics, as they stand at the slot's time.
    pub model: M,
    half_life: f64,
    /// The share of its weight that a row keeps for one tick.
    kept_per_tick: f64,
    pub(crate) tick: i64,
}

/// A slot as it is stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedSlot(i64, ByteBuf);

impl<M: Model> Slot<M> {
    /// `half_life` is in ticks, and infinite for a slot that never forgets.
    pub fn new(model: M, half_life: f64) -> Self {
        Self { model, half_life, kept_per_tick: (-half_life.recip()).exp2(), tick: i64::MIN }
    }

    /// Lets time pass until `tick`. Time never runs backwards.
    pub fn age_to(&mut self, tick: i64) {
        match tick.saturating_sub(self.tick) {
            ..=0 => return,
            _ if self.kept_per_tick == 1.0 => {}
            1 => self.model.fade(self.kept_per_tick),
            elapsed => self.model.fade((-(elapsed as f64) / self.half_life).exp2()),
        }
        self.tick = tick;
    }

    /// Adds `other`, aged to this slot's time. One that is ahead in time counts as it stands.
    pub fn merge(&mut self, other: &Self) {
        let mut aged = other.clone();
        aged.age_to(self.tick);
        self.model.merge(&aged.model);
    }

    /// A slot like this one, with statistics from elsewhere.
    pub(crate) fn holding(&self, tick: i64, bytes: &[u8]) -> Result<Self, Refused> {
        Ok(Self { model: self.model.load(bytes)?, tick, ..*self })
    }

    pub(crate) fn save_all(slots: &[Self]) -> Vec<SavedSlot> {
        slots.iter().map(|slot| SavedSlot(slot.tick, slot.model.save().into())).collect()
    }

    pub(crate) fn load_all(like: &[Self], saved: &[SavedSlot]) -> Result<Vec<Self>, Refused> {
        if like.len() != saved.len() {
            return Err(Refused::Shape);
        }
        like.iter().zip(saved).map(|(like, saved)| like.holding(saved.0, &saved.1)).collect()
    }
}
