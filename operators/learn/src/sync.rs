//! What learners and the server send each other.

use serde::{Deserialize, Serialize};

use crate::{Refused, Slot};

/// The half-lives, in ticks, of the slots that are shared. The first is the fast one.
pub(crate) const SHARED_HALF_LIVES: [f64; 3] = [8.0, 512.0, f64::INFINITY];
/// How long slow statistics, and a learner that makes no mistakes, may go unheard.
pub(crate) const SLOW_TICKS: i64 = 1024;

/// A learner's statistics so far. They are cumulative, so a repeated or lost upload does no harm.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Upload {
    /// Orders it among its sender's uploads.
    pub stamp: Stamp,
    pub(crate) slots: Slots,
    /// The Brier loss that pushes have saved the sender since its last upload.
    pub(crate) gain: f64,
}

/// Identifies an upload.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Drawn at random whenever a learner starts, since its disk may have been wiped or restored.
    pub incarnation: u64,
    /// Counts uploads within an incarnation, from 1.
    pub sequence: u64,
}

/// The merged statistics of every learner but its recipient.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Push {
    pub(crate) slots: Slots,
    /// How many mistakes the recipient may make before it uploads.
    pub(crate) patience: u32,
}

/// The fast slot, then either all slow ones or none.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Slots(pub Vec<Slot>);

impl Slots {
    pub fn empty(features: usize) -> Self {
        Self(SHARED_HALF_LIVES.map(|half_life| Slot::new(half_life, 2, features)).into())
    }

    pub fn has_slow(&self) -> bool {
        self.0.len() == SHARED_HALF_LIVES.len()
    }

    /// Refuses slots from elsewhere that do not match these.
    pub fn check_like(&self, other: &Self) -> Result<(), Refused> {
        if other.0.len() != 1 && !other.has_slow() {
            return Err(Refused::Shape);
        }
        self.0.iter().zip(&other.0).try_for_each(|(ours, theirs)| ours.check_like(theirs))
    }
}

/// Rations the slow slots on one link, in one direction.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct SlowGate {
    /// The tick and the all-time weight when they last travelled.
    last: Option<(i64, f64)>,
}

impl SlowGate {
    /// How many slots go into a message sent now.
    ///
    /// Slow ones also go whenever their weight has grown fourfold. Otherwise a new fleet with hourly
    /// readings would share its first few rows for six weeks.
    pub fn slot_count(&mut self, tick: i64, weight: f64) -> usize {
        let is_recent = |(then, weight_then): (i64, f64)| {
            tick.saturating_sub(then) < SLOW_TICKS && weight <= 4.0 * weight_then
        };
        if self.last.is_some_and(is_recent) {
            return 1;
        }
        self.last = Some((tick, weight));
        SHARED_HALF_LIVES.len()
    }
}
