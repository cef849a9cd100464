//! The spans of time that still take rows, and each key's group in them.

use std::{collections::BTreeMap, ops::Range};

use foldhash::HashMap;

use super::measures::Measures;
use crate::Timestamp;

/// One key's share of one pane.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub slot: u32,
    pub group: u32,
}

pub(super) struct Pane {
    pub span: Range<Timestamp>,
    pub members: Vec<Member>,
    /// The group of each slot among the first members. Filled only when a key goes back in time.
    index: HashMap<u32, u32>,
}

#[derive(Default)]
pub(super) struct Panes {
    /// By start.
    open: BTreeMap<Timestamp, Pane>,
    /// By key slot: the start of its newest pane, and its group there. Most rows need no more.
    newest: Vec<(Timestamp, u32)>,
}

impl Panes {
    /// Turns each row's key slot into its group. No row may fall in a closed pane.
    pub fn assign(
        &mut self,
        (slots, slot_count): (&mut [u32], usize),
        times: &[Timestamp],
        span_of: impl Fn(Timestamp) -> Range<Timestamp>,
        measures: &mut Measures,
    ) {
        self.newest.resize(slot_count, (Timestamp::NULL, 0));
        let (bounds, mut row) = (Timestamp::bounds(times), 0);
        while let Some(&time) = times.get(row) {
            let known =
                self.open.range(..=time).next_back().filter(|(_, pane)| time < pane.span.end);
            let span = known.map_or_else(|| span_of(time), |(_, pane)| pane.span.clone());
            let empty =
                || Pane { span: span.clone(), members: Vec::new(), index: HashMap::default() };
            let pane = self.open.entry(span.start).or_insert_with(empty);
            let run = match span.contains(bounds.start()) && span.contains(bounds.end()) {
                true => times.len(),
                false => 1 + times[row + 1..].iter().take_while(|time| span.contains(time)).count(),
            };
            for slot in &mut slots[row..row + run] {
                let newest = &mut self.newest[*slot as usize];
                if newest.0 < span.start {
                    *newest = (span.start, pane.admit(*slot, measures));
                }
                *slot = if newest.0 == span.start { newest.1 } else { pane.find(*slot, measures) };
            }
            row += run;
        }
    }

    /// Earliest first.
    pub fn iter(&self) -> impl Iterator<Item = &Pane> {
        self.open.values()
    }

    /// Closes the earliest pane, if it starts before `boundary`.
    pub fn close_before(&mut self, boundary: Timestamp) -> Option<Pane> {
        self.open.first_entry().filter(|entry| *entry.key() < boundary).map(|entry| entry.remove())
    }

    /// Moves each member to the slot that `new_slot` gives for its old one.
    pub fn move_slots(&mut self, mut new_slot: impl FnMut(u32) -> u32) {
        self.newest = Vec::new();
        for pane in self.open.values_mut() {
            pane.index = HashMap::default();
            for Member { slot, group } in &mut pane.members {
                *slot = new_slot(*slot);
                self.newest.resize(self.newest.len().max(*slot as usize + 1), (Timestamp::NULL, 0));
                self.newest[*slot as usize] = (pane.span.start, *group);
            }
        }
    }
}

impl Pane {
    fn admit(&mut self, slot: u32, measures: &mut Measures) -> u32 {
        let group = measures.open();
        self.members.push(Member { slot, group });
        group
    }

    #[inline(never)]
    fn find(&mut self, slot: u32, measures: &mut Measures) -> u32 {
        let unindexed = &self.members[self.index.len()..];
        self.index.extend(unindexed.iter().map(|member| (member.slot, member.group)));
        self.index.get(&slot).copied().unwrap_or_else(|| self.admit(slot, measures))
    }
}
