//! When each key next wants attention.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::keys::Keys;
use crate::Timestamp;

/// One alarm for each key slot.
///
/// Putting an alarm off costs nothing: it rings early, and its owner sets it again.
#[derive(Default)]
pub(super) struct Alarms {
    queue: BinaryHeap<Reverse<(Timestamp, u32)>>,
    /// By slot. A queued entry with another time is stale.
    set_for: Vec<Option<Timestamp>>,
}

impl Alarms {
    /// Alarms for each slot in turn.
    pub fn of(times: impl Iterator<Item = Option<Timestamp>>) -> Self {
        let mut alarms = Self::default();
        times.zip(0..).for_each(|(time, slot)| alarms.set(slot, time));
        alarms
    }

    /// Makes a slot's alarm ring at `time` or earlier.
    pub fn set(&mut self, slot: u32, time: Option<Timestamp>) {
        let Some(time) = time else { return };
        if self.set_for.len() <= slot as usize {
            self.set_for.resize(slot as usize + 1, None);
        }
        if self.set_for[slot as usize].is_none_or(|set| time < set) {
            self.set_for[slot as usize] = Some(time);
            self.queue.push(Reverse((time, slot)));
        }
    }

    /// The earliest time that any slot `wants`, which is never before its alarm.
    pub fn earliest(&mut self, wants: impl Fn(u32) -> Option<Timestamp>) -> Option<Timestamp> {
        loop {
            let Reverse((time, slot)) = *self.queue.peek()?;
            let (is_set, wanted) = (self.set_for[slot as usize] == Some(time), wants(slot));
            if is_set && wanted == Some(time) {
                return wanted;
            }
            self.queue.pop();
            if is_set {
                self.set_for[slot as usize] = None;
                self.set(slot, wanted);
            }
        }
    }

    /// The earliest time up to `bound` at which alarms ring, and their slots in order of key.
    pub fn ring(&mut self, bound: Timestamp, keys: &mut Keys) -> Option<(Timestamp, Vec<u32>)> {
        let time = self.queue.peek().map(|first| first.0.0).filter(|time| *time <= bound)?;
        let mut slots = Vec::new();
        while let Some(&Reverse((_, slot))) = self.queue.peek().filter(|next| next.0.0 == time) {
            self.queue.pop();
            slots.extend(self.set_for[slot as usize].take_if(|set| *set == time).map(|_| slot));
        }
        keys.sort(&mut slots, |slot| *slot);
        Some((time, slots))
    }
}
