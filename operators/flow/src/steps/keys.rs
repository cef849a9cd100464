//! Numbers the distinct values of a step's key columns.

use std::fmt::Write;

use crate::{Batch, Column, Interner, Texts, text::Lineage};

const UNSEEN: u32 = u32::MAX;

/// Gives each distinct key a dense slot.
///
/// A key is held as one text: every part but the last has its length and a colon in front.
pub(super) struct Keys {
    columns: Vec<usize>,
    interner: Interner,
    /// For a single key column, the slot of each id in `lineage`, so that no row needs hashing.
    slot_of_id: Vec<u32>,
    lineage: Lineage,
}

impl Keys {
    pub fn new(columns: Vec<usize>) -> Self {
        let (interner, slot_of_id, lineage) = Default::default();
        Self { columns, interner, slot_of_id, lineage }
    }

    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// One more than the highest slot.
    pub fn slot_count(&self) -> usize {
        self.interner.dictionary().size()
    }

    /// Each row's slot.
    pub fn slots(&mut self, batch: &Batch) -> Vec<u32> {
        let parts: Vec<_> = self.columns.iter().map(|c| batch.columns()[*c].texts()).collect();
        match parts[..] {
            [] => vec![0; batch.len()],
            [only] => self.translate(only),
            [ref leading @ .., last] => self.compose(leading, last),
        }
    }

    /// Each row's slot, for keys in the form that [`Self::saved`] gives.
    pub fn translate(&mut self, keys: &Texts) -> Vec<u32> {
        let dictionary = keys.dictionary();
        if self.lineage != *dictionary.lineage() {
            self.lineage = dictionary.lineage().clone();
            self.slot_of_id.clear();
        }
        self.slot_of_id.resize(dictionary.size().max(self.slot_of_id.len()), UNSEEN);
        let slot_of_id = self.slot_of_id.as_mut_slice();
        let slot = |id: &u32| {
            let slot = &mut slot_of_id[*id as usize];
            if *slot == UNSEEN {
                *slot = self.interner.intern(dictionary.get(*id));
            }
            *slot
        };
        keys.ids().iter().map(slot).collect()
    }

    /// The keys in `slots`, each as one text.
    pub fn saved(&self, slots: Vec<u32>) -> Texts {
        self.interner.column(slots)
    }

    /// The slot here of the key that `other` has in `slot`.
    pub fn adopt(&mut self, other: &Self, slot: u32) -> u32 {
        self.interner.intern(other.interner.dictionary().get(slot))
    }

    /// The key columns for rows in `slots`.
    pub fn to_columns(&self, slots: Vec<u32>) -> Vec<Column> {
        if self.columns.len() == 1 {
            return vec![self.saved(slots).into()];
        }
        let column = |index| {
            let part = |slot: &u32| self.parts(*slot).nth(index).unwrap_or_default();
            slots.iter().map(part).collect::<Texts>().into()
        };
        (0..self.columns.len()).map(column).collect()
    }

    /// The key's value in each key column.
    pub fn parts(&self, slot: u32) -> impl Iterator<Item = &str> {
        let mut rest = self.interner.dictionary().get(slot);
        (0..self.columns.len()).rev().map_while(move |remaining| {
            if remaining == 0 {
                return Some(rest);
            }
            let (length, tail) = rest.split_once(':')?;
            let (part, tail) = tail.split_at_checked(length.parse().ok()?)?;
            rest = tail;
            Some(part)
        })
    }

    fn compose(&mut self, leading: &[&Texts], last: &Texts) -> Vec<u32> {
        let mut key = String::new();
        let mut slot = UNSEEN;
        let slot_of_row = |row: usize| {
            let repeats = |part: &Texts| part.ids()[row] == part.ids()[row - 1];
            if row == 0 || !repeats(last) || !leading.iter().all(|part| repeats(part)) {
                key.clear();
                for part in leading.iter().map(|part| part.get(row)) {
                    write!(key, "{}:{part}", part.len()).expect("a String takes any text");
                }
                key.push_str(last.get(row));
                slot = self.interner.intern(&key);
            }
            slot
        };
        (0..last.ids().len()).map(slot_of_row).collect()
    }
}
