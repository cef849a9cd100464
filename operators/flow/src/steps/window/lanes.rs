//! Puts sliding windows together from closed panes, at a constant number of merges each.
//!
//! This is the two-stacks algorithm (Tangwongsan, Hirzel and Schneider, 2017), once for each key.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{
    measures::Measures,
    panes::{Member, Pane},
};
use crate::{Error, Timestamp, steps::keys::Keys};

/// The keys that have a pane in the current window.
#[derive(Default)]
pub(super) struct Lanes {
    /// In the order of their keys.
    pub lanes: Vec<Lane>,
    /// By key slot.
    places: Vec<Option<u32>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Lane {
    pub slot: u32,
    /// Starts and groups, oldest first. Each of the first `folded` includes those after it among them.
    panes: VecDeque<(Timestamp, u32)>,
    folded: usize,
    /// The group that sums up the other panes.
    rest: u32,
}

impl Lane {
    pub fn groups_mut(&mut self) -> impl Iterator<Item = &mut u32> {
        self.panes.iter_mut().map(|(_, group)| group).chain([&mut self.rest])
    }

    pub fn is_sound(&self) -> bool {
        !self.panes.is_empty() && self.folded <= self.panes.len()
    }
}

impl Lanes {
    /// Lets go of the panes that start before `start`.
    pub fn drop_before(&mut self, start: Timestamp, measures: &mut Measures) {
        let (mut folds, mut emptied, mut closed) = (Vec::new(), Vec::new(), Vec::new());
        let count = self.lanes.len();
        self.lanes.retain_mut(|Lane { slot, panes, folded, rest }| {
            let leaving = panes.iter().take_while(|(pane, _)| *pane < start).count();
            closed.extend(panes.drain(..leaving).map(|(_, group)| group));
            if panes.is_empty() {
                closed.push(*rest);
                self.places[*slot as usize] = None;
                return false;
            }
            *folded = folded.checked_sub(leaving).unwrap_or_else(|| {
                folds.extend((1..panes.len()).rev().map(|at| (panes[at - 1].1, panes[at].1)));
                emptied.push(*rest);
                panes.len()
            });
            true
        });
        measures.merge(&folds);
        measures.clear(&emptied);
        measures.close(closed);
        if self.lanes.len() < count {
            self.find_places();
        }
    }

    /// Takes the pane that follows all those taken so far.
    pub fn add(
        &mut self,
        pane: Pane,
        keys: &mut Keys,
        measures: &mut Measures,
    ) -> Result<(), Error> {
        self.places.resize(keys.slot_count(), None);
        let count = self.lanes.len();
        let add = |Member { slot, group }| {
            let place = self.places[slot as usize].map_or(self.lanes.len(), |place| place as usize);
            if place == self.lanes.len() {
                self.lanes.push(Lane {
                    slot,
                    panes: VecDeque::new(),
                    folded: 0,
                    rest: measures.open(),
                });
            }
            self.lanes[place].panes.push_back((pane.span.start, group));
            (self.lanes[place].rest, group)
        };
        let merges: Vec<_> = pane.members.into_iter().map(add).collect();
        measures.make_room()?;
        measures.merge(&merges);
        if self.lanes.len() > count {
            keys.sort(&mut self.lanes, |lane| lane.slot);
            self.find_places();
        }
        Ok(())
    }

    /// A new group for each key, with all of its panes.
    pub fn sum_up(&self, measures: &mut Measures) -> Result<Vec<Member>, Error> {
        let mut merges = Vec::with_capacity(2 * self.lanes.len());
        let sum_up = |lane: &Lane| {
            let group = measures.open();
            merges.extend((lane.folded > 0).then(|| (group, lane.panes[0].1)));
            merges.push((group, lane.rest));
            Member { slot: lane.slot, group }
        };
        let members = self.lanes.iter().map(sum_up).collect();
        measures.make_room()?;
        measures.merge(&merges);
        Ok(members)
    }

    /// Moves each lane to the slot that `new_slot` gives for its old one.
    pub fn move_slots(&mut self, mut new_slot: impl FnMut(u32) -> u32) {
        self.lanes.iter_mut().for_each(|lane| lane.slot = new_slot(lane.slot));
        self.places =
            vec![None; self.lanes.iter().map(|lane| lane.slot as usize + 1).max().unwrap_or(0)];
        self.find_places();
    }

    fn find_places(&mut self) {
        self.lanes
            .iter()
            .zip(0..)
            .for_each(|(lane, at)| self.places[lane.slot as usize] = Some(at));
    }
}
