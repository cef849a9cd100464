//! The log: what each commit changed of a sensor, in order of arrival.

use std::ops::Range;

use jadeflow_flow::{Batch, Interner, Position, Texts, Timestamp, codec, reading};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{
    Error,
    chunk::checksum,
    column::{Effort, Integers, Numbers},
    sensor::sign_row,
};

/// One sensor's log. Its entries are numbered from 1.
#[derive(Clone, Copy)]
pub(crate) struct Log<'a> {
    pub db: &'a Connection,
    pub sensor: i64,
}

/// What one commit changed.
pub(crate) struct Entry {
    pub sequence: i64,
    pub readings: Batch,
    pub are_corrections: Vec<bool>,
    pub position: Option<Position>,
}

/// An entry as it is stored, before its checksum.
#[derive(Serialize, Deserialize)]
struct Stored {
    keys: Keys,
    times: Integers,
    values: Numbers,
    corrections: Integers,
    position: Option<Position>,
}

/// Each distinct key is the start of the one before it and an ending, since keys are much alike.
#[derive(Serialize, Deserialize)]
struct Keys {
    /// The bytes of each one's start and ending.
    lengths: Vec<(usize, usize)>,
    endings: ByteBuf,
    rows: Integers,
}

impl Log<'_> {
    const SEQUENCES: i64 = 1 << 40;

    /// Adds what [`Entry::encode`] made of `entry`.
    pub fn append(self, entry: &Entry, encoded: &[u8]) -> Result<(), Error> {
        let latest = Timestamp::bounds(reading::columns(&entry.readings).1).end().0;
        let mut insert = self.db.prepare_cached("INSERT INTO log VALUES (?, ?, ?)")?;
        Ok(insert.execute((self.id(entry.sequence), latest, encoded)).map(drop)?)
    }

    /// The first entry after `cursor`.
    pub fn after(self, cursor: i64) -> Result<Option<Entry>, Error> {
        let Range { start, end } = self.ids_after(cursor);
        let select = "SELECT id, entry FROM log WHERE id >= ? AND id < ? ORDER BY id LIMIT 1";
        let mut select = self.db.prepare_cached(select)?;
        let mut entries = select.query_and_then((start, end), |row| {
            Entry::decode(row.get::<_, i64>(0)? - self.id(0), row.get_ref(1)?.as_blob()?)
        })?;
        entries.next().transpose()
    }

    /// The number of the first entry that has a reading at `time` or later.
    pub fn first_reaching(self, time: Timestamp) -> Result<Option<i64>, Error> {
        let Range { start, end } = self.ids_after(0);
        let select = "SELECT min(id) FROM log WHERE id >= ? AND id < ? AND latest >= ?";
        let id: Option<i64> = self.db.query_one(select, (start, end, time.0), |row| row.get(0))?;
        Ok(id.map(|id| id - self.id(0)))
    }

    /// Deletes the entries up to `last`.
    pub fn trim(self, last: i64) -> Result<(), Error> {
        self.db.execute("DELETE FROM log WHERE id BETWEEN ? AND ?", (self.id(0), self.id(last)))?;
        let update = "UPDATE sensors SET trimmed = max(trimmed, ?) WHERE id = ?";
        self.db.execute(update, (last, self.sensor))?;
        sign_row(self.db, self.sensor)
    }

    /// The number of the last entry that has been deleted.
    pub fn trimmed(self) -> Result<i64, Error> {
        let mut select = self.db.prepare_cached("SELECT trimmed FROM sensors WHERE id = ?")?;
        Ok(select.query_one([self.sensor], |row| row.get(0))?)
    }

    fn id(self, sequence: i64) -> i64 {
        self.sensor * Self::SEQUENCES + sequence
    }

    fn ids_after(self, cursor: i64) -> Range<i64> {
        self.id(cursor + 1)..self.id(Self::SEQUENCES)
    }
}

impl Entry {
    pub fn encode(&self) -> Result<Vec<u8>, Error> {
        let (keys, times, values) = reading::columns(&self.readings);
        let corrections = Vec::from_iter(self.are_corrections.iter().copied().map(i64::from));
        let stored = Stored {
            keys: Keys::of(keys)?,
            times: Integers::of_times(times, Effort::Quick)?,
            values: Numbers::of(values, Effort::Quick)?,
            corrections: Integers::of(&corrections, Effort::Quick)?,
            position: self.position.clone(),
        };
        let mut bytes = codec::encode(&stored).map_err(Error::damaged)?;
        bytes.extend(checksum(self.sequence as u64, &bytes).to_le_bytes());
        Ok(bytes)
    }

    fn decode(sequence: i64, bytes: &[u8]) -> Result<Self, Error> {
        let parts = bytes.split_last_chunk().map(|(body, sum)| (body, u32::from_le_bytes(*sum)));
        let Some((body, _)) = parts.filter(|(body, sum)| checksum(sequence as u64, body) == *sum)
        else {
            return Err(Error::damaged(format!("entry {sequence} of a log fails its checksum")));
        };
        let Stored { keys, times, values, corrections, position } =
            codec::decode(body).map_err(Error::damaged)?;
        let readings = reading::batch(keys.unpack()?, times.unpack(Timestamp)?, values.unpack()?);
        let are_corrections = corrections.unpack(|flag| flag != 0)?;
        Ok(Self { sequence, readings, are_corrections, position })
    }
}

impl Keys {
    fn of(keys: &Texts) -> Result<Self, Error> {
        let (mut lengths, mut endings, mut before) = (Vec::new(), ByteBuf::new(), &[][..]);
        let mut numbers = vec![None; keys.dictionary().size()];
        let rows = Vec::from_iter(keys.ids().iter().map(|id| {
            i64::from(*numbers[*id as usize].get_or_insert_with(|| {
                let key = keys.dictionary().get(*id).as_bytes();
                let shared = key.iter().zip(before).take_while(|(own, other)| own == other).count();
                lengths.push((shared, key.len() - shared));
                endings.extend(&key[shared..]);
                before = key;
                lengths.len() as u32 - 1
            }))
        }));
        Ok(Self { lengths, endings, rows: Integers::of(&rows, Effort::Quick)? })
    }

    fn unpack(self) -> Result<Texts, Error> {
        let (mut interner, mut key, mut ids) = (Interner::default(), Vec::new(), Vec::new());
        let mut endings = self.endings.into_iter();
        for (shared, length) in self.lengths {
            key.truncate(shared);
            key.extend(endings.by_ref().take(length));
            ids.push(interner.intern(str::from_utf8(&key).map_err(Error::damaged)?));
        }
        Ok(interner.column(self.rows.unpack(|number| ids[number as usize])?))
    }
}
