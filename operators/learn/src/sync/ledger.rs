//! Each learner's newest statistics, and their merges.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    LearnerId, Stamp, Upload,
    messages::{Packed, SlowGate},
};
use crate::{
    Refused, Slot,
    experts::{AnySlot, weight},
    slot::SavedSlot,
};

/// Its own time, `now`, is in ticks from any origin. Learners may stand at other event times, as when
/// one loads history, so each is served in its own time and none ages the rest.
pub(super) struct Ledger {
    members: BTreeMap<LearnerId, Member>,
    empty: Vec<AnySlot>,
    /// Counts the uploads that changed anything.
    uploads: u64,
}

struct Member {
    slots: Vec<AnySlot>,
    stamps: Stamps,
    /// Its event time minus the server's time, in ticks, once it has told one.
    clock_offset: Option<f64>,
    /// How many of the ledger's uploads it has made itself or been told of.
    uploads_known: u64,
    /// Whether it has been sent any rows. Until then an empty push would tell it nothing.
    has_been_told: bool,
    slow_gate: SlowGate,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stamps {
    fast: Stamp,
    slow_sequence: u64,
    /// The incarnation before this one, whose uploads may still be on their way.
    former_incarnation: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedMember(LearnerId, Stamps, Vec<SavedSlot>);

impl Ledger {
    pub fn new(empty: Vec<AnySlot>) -> Self {
        Self { members: BTreeMap::new(), empty, uploads: 0 }
    }

    /// Keeps whatever is newest in an upload that was sent at `sent`. Returns whether it brought rows.
    pub fn store(&mut self, id: LearnerId, upload: &Upload, sent: f64) -> Result<bool, Refused> {
        let (mut slots, stamp) = (upload.slots.unpack(&self.empty)?, upload.stamp);
        let newcomer = |former_incarnation| {
            let fast = Stamp { sequence: 0, ..stamp };
            Member::new(self.empty.clone(), Stamps { fast, slow_sequence: 0, former_incarnation })
        };
        let member = self.members.entry(id).or_insert_with(|| newcomer(None));
        if member.stamps.former_incarnation == Some(stamp.incarnation) {
            return Ok(false);
        }
        if member.stamps.fast.incarnation != stamp.incarnation {
            *member = newcomer(Some(member.stamps.fast.incarnation));
        }
        if slots.len() == self.empty.len() && stamp.sequence > member.stamps.slow_sequence {
            member.slots.splice(1.., slots.drain(1..));
            member.stamps.slow_sequence = stamp.sequence;
        }
        if stamp.sequence <= member.stamps.fast.sequence {
            return Ok(false);
        }
        (member.slots[0], member.stamps.fast) = (slots.swap_remove(0), stamp);
        member.clock_offset = member.tick().map(|tick| tick as f64 - sent);
        let has_rows = weight(&member.slots) > 0.0;
        member.uploads_known += u64::from(has_rows);
        self.uploads += u64::from(has_rows);
        Ok(has_rows)
    }

    /// The stamp of a learner's newest upload, if all its slots are here.
    pub fn holds(&self, id: LearnerId) -> Option<Stamp> {
        let stamps = self.members.get(&id)?.stamps;
        (stamps.slow_sequence > 0).then_some(stamps.fast)
    }

    /// The learners that have not been told of every upload.
    pub fn behind(&self) -> impl Iterator<Item = LearnerId> {
        self.members.iter().filter(|(_, m)| m.uploads_known < self.uploads).map(|(id, _)| *id)
    }

    pub fn is_behind(&self, id: LearnerId) -> bool {
        self.members.get(&id).is_some_and(|member| member.uploads_known < self.uploads)
    }

    pub fn remove(&mut self, id: LearnerId) {
        self.uploads += u64::from(self.members.remove(&id).is_some());
        // Every slot that the others hold has its rows.
        self.members.values_mut().for_each(|member| member.slow_gate = SlowGate::default());
    }

    /// For each recipient, the merge of everyone else.
    pub fn merges(&mut self, now: f64, recipients: Vec<LearnerId>) -> Vec<(LearnerId, Packed)> {
        let mut ticks: Vec<i64> = self.members.values().filter_map(Member::tick).collect();
        ticks.sort_unstable();
        let total_weight: f64 = self.members.values().map(|member| weight(&member.slots)).sum();
        let mut groups: BTreeMap<(i64, usize), Vec<LearnerId>> = BTreeMap::new();
        for id in recipients {
            let (Some(member), Some(newest)) = (self.members.get_mut(&id), ticks.last()) else {
                continue;
            };
            let clock = member.clock_offset.map(|offset| (now + offset).round() as i64);
            // One with no time of its own is taken to stand in the middle of the fleet.
            let tick = clock.unwrap_or(ticks[ticks.len() / 2]).min(*newest);
            let others_weight = total_weight - weight(&member.slots);
            member.uploads_known = self.uploads;
            member.has_been_told |= others_weight > 0.0;
            if !member.has_been_told {
                continue;
            }
            let is_whole = member.slow_gate.opens(tick, others_weight);
            groups.entry((tick, if is_whole { self.empty.len() } else { 1 })).or_default().push(id);
        }
        let mut merges = Vec::new();
        for ((tick, count), mut group) in groups {
            let mut base = self.empty[..count].to_vec();
            base.iter_mut().for_each(|slot| slot.age_to(tick));
            group.sort_unstable();
            let outsiders = self.members.keys().filter(|id| group.binary_search(id).is_err());
            self.leave_each_out(self.plus(base, outsiders), &group, &mut merges);
        }
        merges
    }

    pub fn save(&self) -> Vec<SavedMember> {
        let members = self.members.iter();
        members.map(|(id, m)| SavedMember(*id, m.stamps, Slot::save_all(&m.slots))).collect()
    }

    pub fn restore(&mut self, saved: &[SavedMember]) -> Result<(), Refused> {
        let member = |SavedMember(id, stamps, slots): &SavedMember| {
            Ok((*id, Member::new(Slot::load_all(&self.empty, slots)?, *stamps)))
        };
        self.members = saved.iter().map(member).collect::<Result<_, _>>()?;
        self.uploads = self.members.len() as u64;
        Ok(())
    }

    /// Halving the group takes n log n merges, where one merge for each pair would take n².
    fn leave_each_out(
        &self,
        base: Vec<AnySlot>,
        group: &[LearnerId],
        out: &mut Vec<(LearnerId, Packed)>,
    ) {
        if let [recipient] = group {
            return out.push((*recipient, Packed::new(&base)));
        }
        let (left, right) = group.split_at(group.len() / 2);
        self.leave_each_out(self.plus(base.clone(), right), left, out);
        self.leave_each_out(self.plus(base, left), right, out);
    }

    fn plus<'a>(
        &self,
        mut sums: Vec<AnySlot>,
        ids: impl IntoIterator<Item = &'a LearnerId>,
    ) -> Vec<AnySlot> {
        for id in ids {
            sums.iter_mut().zip(&self.members[id].slots).for_each(|(sum, slot)| sum.merge(slot));
        }
        sums
    }
}

impl Member {
    fn new(slots: Vec<AnySlot>, stamps: Stamps) -> Self {
        Self {
            slots,
            stamps,
            clock_offset: None,
            uploads_known: 0,
            has_been_told: false,
            slow_gate: SlowGate::default(),
        }
    }

    fn tick(&self) -> Option<i64> {
        Some(self.slots[0].tick).filter(|tick| *tick != i64::MIN)
    }
}
