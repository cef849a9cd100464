//! A part's output for one outlet. It waits on the disk, numbered, until it has been taken.

use jadeflow_flow::{Error, codec, standing::Item};
use jadeflow_store::{Changes, Entry, Store};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A part takes no more input while an outlet has this much waiting.
const CAPACITY_BYTES: u64 = 256 << 20;

/// A place in a sender's output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// Drawn at random for each new disk, and for one that was restored from a backup.
    pub incarnation: u64,
    /// How many items come before this place.
    pub sequence: u64,
    /// The run of the sender that made the last of them. After a restore, another run makes other
    /// items under the same numbers.
    run: u64,
}

/// Encoded items that follow one another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Parcel {
    pub start: Cursor,
    pub end: Cursor,
    pub items: Vec<ByteBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Outbox {
    list: String,
    incarnation: u64,
    start: u64,
    end: u64,
    pub bytes: u64,
    /// The first item of each run, and a number drawn for that run. Oldest first.
    runs: Vec<(u64, u64)>,
}

impl Outbox {
    /// Begins a run of the `saved` outbox, or of a new one in the store's list of that name.
    pub fn open(list: String, saved: Option<Self>) -> Self {
        let (incarnation, runs) = (rand::random(), Vec::new());
        let mut outbox =
            saved.unwrap_or(Self { list, incarnation, start: 0, end: 0, bytes: 0, runs });
        outbox.runs.retain(|run| run.0 < outbox.end);
        outbox.runs.push((outbox.end, rand::random()));
        outbox
    }

    pub fn has_room(&self) -> bool {
        self.bytes < CAPACITY_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Nobody may read it until `changes` are applied.
    pub fn push(&mut self, item: &Item, changes: &mut Changes) -> Result<(), Error> {
        let value = codec::encode(item)?;
        self.bytes += value.len() as u64;
        changes.put(&self.list, Entry { number: self.end as i64, tag: String::new(), value });
        self.end += 1;
        Ok(())
    }

    /// Lets go of the items before `taken`. Returns whether it has begun a new incarnation, because
    /// the receiver has taken items that it knows nothing of.
    pub fn acknowledge(&mut self, taken: Cursor, store: &Store) -> Result<bool, Error> {
        let Some(next) = self.next_after(Some(taken)) else {
            self.incarnation = rand::random();
            return Ok(true);
        };
        let freed = store.size_of(&self.list, self.start as i64..next as i64)?;
        (self.start, self.bytes) = (next, self.bytes.saturating_sub(freed));
        let past = self.runs.partition_point(|run| run.0 < next);
        self.runs.drain(..past.saturating_sub(1));
        Ok(false)
    }

    /// Deletes what has been acknowledged.
    pub fn tidy(&self, changes: &mut Changes) {
        changes.clear(&self.list, 0..self.start as i64);
    }

    /// Deletes all items, and begins a new incarnation.
    pub fn discard(&mut self, changes: &mut Changes) {
        changes.clear(&self.list, 0..i64::MAX);
        *self = Self::open(std::mem::take(&mut self.list), None);
    }

    /// Whether it has items that come after `taken`, or has let go of some that the receiver lacks.
    pub fn has_news_for(&self, taken: Option<Cursor>) -> bool {
        let is_behind = |it: Cursor| it.incarnation == self.incarnation && it.sequence < self.start;
        self.next_after(taken).is_some_and(|next| next < self.end)
            || taken.map_or(self.start > 0, is_behind)
    }

    /// About `bytes` of the items that come after `taken`.
    pub fn parcel_after(
        &self,
        taken: Option<Cursor>,
        bytes: usize,
        store: &Store,
    ) -> Result<Parcel, Error> {
        let next = self.next_after(taken).unwrap_or(self.end);
        let entries = store.entries(&self.list, next as i64..self.end as i64, bytes)?;
        // A later pull may have acknowledged the first ones meanwhile.
        let in_turn = entries.into_iter().zip(next..).take_while(|(e, at)| e.number == *at as i64);
        let items = Vec::from_iter(in_turn.map(|(entry, _)| ByteBuf::from(entry.value)));
        Ok(Parcel { start: self.cursor(next), end: self.cursor(next + items.len() as u64), items })
    }

    /// None if the receiver's history is not this outbox's.
    pub fn next_after(&self, taken: Option<Cursor>) -> Option<u64> {
        match taken.filter(|it| it.incarnation == self.incarnation && it.sequence >= self.start) {
            None => Some(self.start),
            Some(taken) => (taken.sequence <= self.end && taken == self.cursor(taken.sequence))
                .then_some(taken.sequence),
        }
    }

    fn cursor(&self, sequence: u64) -> Cursor {
        let run = self.runs.iter().rfind(|run| run.0 < sequence).map_or(0, |run| run.1);
        Cursor { incarnation: self.incarnation, sequence, run }
    }
}

#[cfg(test)]
mod tests {
    use jadeflow_flow::Timestamp;

    use super::*;

    fn store() -> (Store, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        (Store::open(&folder.path().join("store.sqlite")).unwrap(), folder)
    }

    fn push(outbox: &mut Outbox, store: &Store, marks: impl IntoIterator<Item = i64>) {
        let mut changes = Changes::default();
        for mark in marks {
            outbox.push(&Item::Watermark(Timestamp(mark)), &mut changes).unwrap();
        }
        store.apply(&changes).unwrap();
    }

    fn marks(parcel: &Parcel) -> Vec<i64> {
        let mark = |item: &ByteBuf| match codec::decode(item).unwrap() {
            Item::Watermark(mark) => mark.0,
            other => panic!("{other:?} was never pushed"),
        };
        parcel.items.iter().map(mark).collect()
    }

    #[test]
    fn items_are_offered_until_they_are_acknowledged_across_restarts() {
        let ((store, _folder), mut outbox) = (store(), Outbox::open("out".into(), None));
        push(&mut outbox, &store, 0..3);
        let first = outbox.parcel_after(None, 1, &store).unwrap();
        assert_eq!(marks(&first), [0]);
        outbox = Outbox::open("out".into(), Some(outbox));
        push(&mut outbox, &store, [3]);
        for _repeat in 0..2 {
            assert!(!outbox.acknowledge(first.end, &store).unwrap());
        }
        let rest = outbox.parcel_after(Some(first.end), 1000, &store).unwrap();
        assert_eq!((rest.start, marks(&rest)), (first.end, vec![1, 2, 3]));
        outbox.acknowledge(rest.end, &store).unwrap();
        assert_eq!((outbox.is_empty(), outbox.bytes), (true, 0));
    }

    #[test]
    fn a_restored_outbox_begins_a_new_incarnation_however_much_it_has_made_since() {
        for made_since in 0..4 {
            let ((store, _folder), mut outbox) = (store(), Outbox::open("out".into(), None));
            push(&mut outbox, &store, [0]);
            let backup = outbox.clone();
            push(&mut outbox, &store, [1, 2]);
            let taken = outbox.parcel_after(None, 1000, &store).unwrap().end;

            let mut restored = Outbox::open("out".into(), Some(backup));
            push(&mut restored, &store, 0..made_since);
            assert!(!restored.has_news_for(Some(taken)));
            assert!(restored.acknowledge(taken, &store).unwrap());
            let again = restored.parcel_after(Some(taken), 1000, &store).unwrap();
            assert_ne!(again.start.incarnation, taken.incarnation);
            assert_eq!(again.items.len(), 1 + made_since as usize);
        }
    }
}
