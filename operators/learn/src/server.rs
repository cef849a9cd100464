//! Keeps each learner's newest statistics, and decides when to push them.

use std::collections::BTreeMap;

use crate::{
    Push, Refused, Slot, Stamp, Upload,
    sync::{Slots, SlowGate},
};

/// An upload that spent longer than this in transit is kept, but is no reason to push.
const FRESH_TICKS: f64 = 4.0;

/// The parameter server of one model, under the mistake-driven `adaptive` policy.
///
/// Its own time, `now`, is in ticks from any origin. Learners may stand at other event times, as when
/// one loads history, so each is served in its own time and none ages the rest.
pub struct Server<Id> {
    members: BTreeMap<Id, Member>,
    empty: Slots,
    uploads: u64,
    controller: Controller,
}

struct Member {
    slots: Slots,
    fast_stamp: Stamp,
    slow_stamp: Stamp,
    /// The incarnation before this one, whose uploads may still be on their way.
    former_incarnation: Option<u64>,
    /// Its event time minus the server's time, in ticks.
    clock_offset: f64,
    /// How many of the server's uploads it has made itself or been told of.
    uploads_known: u64,
    slow_gate: SlowGate,
}

/// Lets learners wait for more mistakes while pushes gain them little, and fewer while they pay.
struct Controller {
    patience: f64,
    /// The smoothed Brier loss that one broadcast saves one learner.
    gain: f64,
    gain_reported: f64,
}

impl<Id: Ord + Clone> Server<Id> {
    /// A server for a model with this many features.
    pub fn new(features: usize) -> Self {
        let controller = Controller { patience: 1.0, gain: 0.01, gain_reported: 0.0 };
        Self { members: BTreeMap::new(), empty: Slots::empty(features), uploads: 0, controller }
    }

    /// Stores an upload that was `transit` ticks on its way. Returns whether to broadcast.
    pub fn receive(
        &mut self,
        now: f64,
        id: Id,
        upload: Upload,
        transit: f64,
    ) -> Result<bool, Refused> {
        self.empty.check_like(&upload.slots)?;
        if !upload.gain.is_finite() {
            return Err(Refused::Shape);
        }
        let Upload { stamp, mut slots, gain } = upload;
        let member =
            self.members.entry(id).or_insert_with(|| Member::new(&self.empty, stamp, None));
        if member.former_incarnation == Some(stamp.incarnation) {
            return Ok(false);
        }
        if member.fast_stamp.incarnation != stamp.incarnation {
            *member = Member::new(&self.empty, stamp, Some(member.fast_stamp.incarnation));
        }
        if slots.has_slow() && stamp.sequence > member.slow_stamp.sequence {
            member.slots.0.splice(1.., slots.0.drain(1..));
            member.slow_stamp = stamp;
        }
        if stamp.sequence <= member.fast_stamp.sequence {
            return Ok(false);
        }
        member.slots.0[0] = slots.0.swap_remove(0);
        member.fast_stamp = stamp;
        member.clock_offset = member.slots.0[0].tick() as f64 + transit - now;
        member.uploads_known += 1;
        self.uploads += 1;
        self.controller.gain_reported += gain;
        Ok(transit <= FRESH_TICKS)
    }

    /// A push for every learner for which there is news.
    pub fn broadcast(&mut self, now: f64) -> Vec<(Id, Push)> {
        let patience = self.controller.adjust(self.members.len());
        let total_weight: f64 = self.members.values().map(Member::all_time_weight).sum();
        let mut recipients = Vec::new();
        for (id, member) in self.members.iter_mut().filter(|(_, m)| m.uploads_known < self.uploads)
        {
            member.uploads_known = self.uploads;
            let tick = (now + member.clock_offset).round() as i64;
            let others_weight = total_weight - member.all_time_weight();
            recipients.push((id.clone(), tick, member.slow_gate.slot_count(tick, others_weight)));
        }
        let push = |(id, tick, slot_count): (Id, i64, usize)| {
            let slots = (0..slot_count).map(|slot| self.merge_others(&id, slot, tick)).collect();
            (id, Push { slots: Slots(slots), patience })
        };
        recipients.into_iter().map(push).collect()
    }

    /// The stamp of a learner's newest upload, if all its slots are here.
    pub fn holds(&self, id: &Id) -> Option<Stamp> {
        let member = self.members.get(id).filter(|member| member.slow_stamp.sequence > 0)?;
        Some(member.fast_stamp)
    }

    /// Drops the statistics of the learners that `keep` turns down.
    pub fn retain(&mut self, mut keep: impl FnMut(&Id) -> bool) {
        self.members.retain(|id, _| keep(id));
    }

    fn merge_others(&self, recipient: &Id, slot: usize, tick: i64) -> Slot {
        let mut merged = self.empty.0[slot].clone();
        merged.age_to(tick);
        for (_, member) in self.members.iter().filter(|(id, _)| *id != recipient) {
            merged.merge(&member.slots.0[slot]);
        }
        merged
    }
}

impl Member {
    fn new(empty: &Slots, first: Stamp, former_incarnation: Option<u64>) -> Self {
        let stamp = Stamp { sequence: 0, ..first };
        Self {
            slots: empty.clone(),
            fast_stamp: stamp,
            slow_stamp: stamp,
            former_incarnation,
            clock_offset: 0.0,
            uploads_known: 0,
            slow_gate: SlowGate::default(),
        }
    }

    fn all_time_weight(&self) -> f64 {
        self.slots.0.last().map_or(0.0, Slot::weight)
    }
}

impl Controller {
    const WORTHWHILE_GAIN: f64 = 0.005;
    const SMOOTHED_BROADCASTS: f64 = 32.0;
    const STEP: f64 = 1.1;
    const MAX_PATIENCE: f64 = 64.0;

    /// Takes in the gains reported since the last broadcast, and returns the new patience.
    fn adjust(&mut self, learners: usize) -> u32 {
        let gain = std::mem::take(&mut self.gain_reported) / learners.max(1) as f64;
        self.gain += (gain - self.gain) / Self::SMOOTHED_BROADCASTS;
        let step = if self.gain > Self::WORTHWHILE_GAIN { Self::STEP.recip() } else { Self::STEP };
        self.patience = (self.patience * step).clamp(1.0, Self::MAX_PATIENCE);
        self.patience as u32
    }
}
