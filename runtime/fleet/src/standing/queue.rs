//! A part's output for one outlet, numbered, until it has been taken.

use std::{collections::VecDeque, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A part takes no more input while an outlet has this much waiting.
const CAPACITY_BYTES: usize = 1 << 20;
/// About a second's worth on a slow link.
const PARCEL_BYTES: usize = 256 << 10;

/// A place in a sender's output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// Drawn at random for each new disk, and for one that was restored from a backup.
    pub incarnation: u64,
    /// How many items of that incarnation come before this place.
    pub sequence: u64,
}

/// Encoded items that follow one another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Parcel {
    pub start: Cursor,
    pub items: Vec<Arc<ByteBuf>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Queue {
    start: Cursor,
    items: VecDeque<Arc<ByteBuf>>,
    bytes: usize,
}

impl Parcel {
    pub fn end(&self) -> Cursor {
        Cursor {
            sequence: self.start.sequence.saturating_add(self.items.len() as u64),
            ..self.start
        }
    }
}

impl Queue {
    pub fn new() -> Self {
        let start = Cursor { incarnation: rand::random(), sequence: 0 };
        Self { start, items: VecDeque::new(), bytes: 0 }
    }

    pub fn has_room(&self) -> bool {
        self.bytes < CAPACITY_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn push(&mut self, item: Vec<u8>) {
        self.bytes += item.len();
        self.items.push_back(Arc::new(item.into()));
    }

    /// Drops the items before `taken`. Returns whether the queue has begun a new incarnation, because
    /// the receiver has taken items that it knows nothing of.
    pub fn acknowledge(&mut self, taken: Cursor) -> bool {
        let count = self.count_before(Some(taken));
        if count > self.items.len() {
            self.start = Self::new().start;
            return true;
        }
        self.bytes -= self.items.drain(..count).map(|item| item.len()).sum::<usize>();
        self.start.sequence += count as u64;
        false
    }

    /// The items that come after `taken`, if there are any.
    pub fn parcel_after(&self, taken: Option<Cursor>) -> Option<Parcel> {
        let (skipped, mut bytes) = (self.count_before(taken), 0);
        let fits = |item: &&Arc<ByteBuf>| {
            let before = bytes;
            bytes += item.len();
            before < PARCEL_BYTES
        };
        let items = Vec::from_iter(self.items.iter().skip(skipped).take_while(fits).cloned());
        (!items.is_empty()).then(|| Parcel {
            start: Cursor { sequence: self.start.sequence + skipped as u64, ..self.start },
            items,
        })
    }

    fn count_before(&self, place: Option<Cursor>) -> usize {
        let ours = place.filter(|place| place.incarnation == self.start.incarnation);
        ours.map_or(0, |place| place.sequence.saturating_sub(self.start.sequence) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(parcel: &Parcel) -> Vec<u8> {
        parcel.items.iter().map(|item| item[0]).collect()
    }

    #[test]
    fn items_are_offered_until_they_are_acknowledged() {
        let mut queue = Queue::new();
        (0..6).for_each(|number| queue.push(vec![number; 200 << 10]));
        let first = queue.parcel_after(None).unwrap();
        assert_eq!(
            (items(&first), items(&queue.parcel_after(None).unwrap())),
            (vec![0, 1], vec![0, 1])
        );
        assert_eq!(items(&queue.parcel_after(Some(first.end())).unwrap()), [2, 3]);
        assert!(!queue.has_room());
        for _repeat in 0..2 {
            assert!(!queue.acknowledge(first.end()) && queue.has_room());
            assert_eq!(items(&queue.parcel_after(None).unwrap()), [2, 3]);
        }
    }

    #[test]
    fn a_queue_restored_from_a_backup_begins_a_new_incarnation() {
        let mut queue = Queue::new();
        queue.push(vec![0]);
        let mut backup = queue.clone();
        queue.push(vec![1]);
        let taken = queue.parcel_after(None).unwrap().end();
        assert!(backup.acknowledge(taken));
        assert_ne!(backup.parcel_after(Some(taken)).unwrap().start.incarnation, taken.incarnation);
    }
}
