//! Numbers the open pairs of window and key, so that aggregates can keep their state in arrays.

use std::{collections::BTreeMap, ops::Range};

use foldhash::HashMap;

use crate::Timestamp;

/// One key's share of one window.
pub(super) struct Group {
    pub window: Range<Timestamp>,
    pub slot: u32,
    pub number: u32,
}

/// The open groups. A closed group's number is reused, so memory follows what is open.
#[derive(Default)]
pub(super) struct Groups {
    /// By window start.
    windows: BTreeMap<Timestamp, OpenWindow>,
    /// By key slot: the window start and group of its last row. Most rows need no more than this.
    latest: Vec<(Timestamp, u32)>,
    free: Vec<u32>,
    numbers: u32,
}

struct OpenWindow {
    end: Timestamp,
    number_of_slot: HashMap<u32, u32>,
}

impl Groups {
    /// One more than the highest group number.
    pub fn number_count(&self) -> usize {
        self.numbers as usize
    }

    pub fn open_count(&self) -> usize {
        self.number_count() - self.free.len()
    }

    /// Turns each row's key slot into its group number. No row may fall in a closed window.
    pub fn assign(
        &mut self,
        slots: &mut [u32],
        slot_count: usize,
        times: &[Timestamp],
        window_of: impl Fn(Timestamp) -> Range<Timestamp>,
    ) {
        self.latest.resize(slot_count, (Timestamp::NULL, 0));
        let mut window = Timestamp::MAX..Timestamp::MAX;
        for (slot, time) in slots.iter_mut().zip(times) {
            if !window.contains(time) {
                window = window_of(*time);
            }
            let (start, number) = self.latest[*slot as usize];
            *slot = if start == window.start { number } else { self.find_or_open(&window, *slot) };
        }
    }

    /// Every open group, earliest window first.
    pub fn open(&self) -> impl Iterator<Item = Group> {
        self.windows.iter().flat_map(|(start, window)| window.groups(*start))
    }

    /// Closes the windows that start before `boundary`, and returns their groups, earliest first.
    pub fn close_before(&mut self, boundary: Timestamp) -> Vec<Group> {
        let mut closed = Vec::new();
        while let Some(entry) = self.windows.first_entry().filter(|entry| *entry.key() < boundary) {
            let (start, window) = entry.remove_entry();
            closed.extend(window.groups(start));
        }
        // Handed out again in ascending order, so that keys which take turns touch memory in order.
        let already_free = self.free.len();
        self.free.extend(closed.iter().map(|group| group.number));
        self.free[already_free..].sort_unstable_by(|a, b| b.cmp(a));
        closed
    }

    /// Moves each open group to the slot that `new_slot` gives for its old one.
    pub fn move_slots(&mut self, mut new_slot: impl FnMut(u32) -> u32) {
        self.latest = Vec::new();
        for window in self.windows.values_mut() {
            let moved =
                window.number_of_slot.drain().map(|(slot, number)| (new_slot(slot), number));
            window.number_of_slot = moved.collect();
        }
    }

    #[inline(never)]
    fn find_or_open(&mut self, window: &Range<Timestamp>, slot: u32) -> u32 {
        let empty = || OpenWindow { end: window.end, number_of_slot: HashMap::default() };
        let open = self.windows.entry(window.start).or_insert_with(empty);
        let number = *open.number_of_slot.entry(slot).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.numbers += 1;
                self.numbers - 1
            })
        });
        self.latest[slot as usize] = (window.start, number);
        number
    }
}

impl OpenWindow {
    fn groups(&self, start: Timestamp) -> impl Iterator<Item = Group> {
        let group = move |(slot, number): (&u32, &u32)| Group {
            window: start..self.end,
            slot: *slot,
            number: *number,
        };
        self.number_of_slot.iter().map(group)
    }
}
