//! What learners and the server send each other.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Reason, fittest::Trial};
use crate::{Model, Refused, encode, experts::AnySlot};

/// How long slow statistics, and a learner that makes no mistakes, may go unheard.
pub(super) const SLOW_TICKS: i64 = 1024;

/// A learner's statistics so far. They are cumulative, so a repeated or lost upload does no harm.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Upload {
    pub(super) stamp: Stamp,
    pub(super) reason: Reason,
    pub(super) slots: Packed,
    pub(super) feedback: Feedback,
}

/// Identifies an upload.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Drawn at random whenever a learner starts, since its disk may have been wiped or restored.
    pub(super) incarnation: u32,
    /// Counts uploads within an incarnation, from 1.
    pub(super) sequence: u64,
}

/// The scores that a policy needs, since the server has no rows to score on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Feedback {
    None,
    /// The loss that so many pushes have saved the sender since its last upload.
    Gain {
        saved: f32,
        pushes: u32,
    },
    Trial(Trial),
}

/// The merged statistics of every learner but its recipient.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Push {
    pub(crate) slots: Packed,
    /// The loss that the recipient may run up before it uploads.
    pub(super) patience: f32,
}

/// The fast slot, then either all slow ones or none.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Packed {
    pub tick: i64,
    models: Vec<ByteBuf>,
}

impl Upload {
    /// Its size as it is encoded.
    pub fn bytes(&self) -> u64 {
        encode(self).len() as u64
    }
}

impl Push {
    /// Its size as it is encoded.
    pub fn bytes(&self) -> u64 {
        encode(self).len() as u64
    }
}

impl Feedback {
    pub fn is_sound(&self) -> bool {
        match self {
            Self::None => true,
            Self::Gain { saved, .. } => saved.is_finite(),
            Self::Trial(trial) => trial.is_sound(),
        }
    }
}

impl Packed {
    /// Packs slots that stand at one time.
    pub fn new(slots: &[AnySlot]) -> Self {
        Self { tick: slots[0].tick, models: slots.iter().map(|s| s.model.pack().into()).collect() }
    }

    pub fn unpack(&self, like: &[AnySlot]) -> Result<Vec<AnySlot>, Refused> {
        if ![1, like.len()].contains(&self.models.len()) {
            return Err(Refused::Shape);
        }
        like.iter().zip(&self.models).map(|(like, bytes)| like.holding(self.tick, bytes)).collect()
    }
}

/// Rations the slow slots on one link, in one direction.
#[derive(Debug, Clone, Default)]
pub(super) struct SlowGate {
    /// The tick and the all-time weight when they last travelled.
    last: Option<(i64, f64)>,
}

impl SlowGate {
    /// Whether the slow slots go into a message sent now.
    ///
    /// They also go whenever their weight has grown fourfold. Otherwise a new fleet with hourly
    /// readings would share its first few rows for six weeks.
    pub fn opens(&mut self, tick: i64, weight: f64) -> bool {
        let is_recent = |(then, weight_then): (i64, f64)| {
            tick.saturating_sub(then) < SLOW_TICKS && weight <= 4.0 * weight_then
        };
        let opens = !self.last.is_some_and(is_recent);
        if opens {
            self.last = Some((tick, weight));
        }
        opens
    }
}
