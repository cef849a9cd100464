//! What roles remember beside readings: single records, and ordered lists of entries.

use std::ops::Range;

use jadeflow_flow::codec;
use rusqlite::{MAIN_DB, OptionalExtension, Row, Transaction};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Store, chunk::checksum, database::Need};

const CHECKSUM_BYTES: usize = size_of::<u32>();
const IN_RANGE: &str =
    "list = (SELECT id FROM lists WHERE name = ?1) AND number >= ?2 AND number < ?3";

/// One element of a list. A list is in order of number, and then of tag.
#[derive(Debug, Clone)]
pub struct Entry {
    /// Its place.
    pub number: i64,
    /// Tells apart the entries that share a number.
    pub tag: String,
    /// Its contents.
    pub value: Vec<u8>,
}

/// Changes that [`Store::apply`] makes together, in order.
#[derive(Default)]
pub struct Changes(Vec<(String, Change)>);

enum Change {
    Save(Vec<u8>),
    Remove,
    Put(Entry),
    Clear(Range<i64>),
}

impl Changes {
    /// Saves a record.
    pub fn save(&mut self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        self.add(name, Change::Save(seal(codec::encode(value).map_err(Error::damaged)?)));
        Ok(())
    }

    /// Removes a record, and the lists whose names go on from its name with a slash.
    pub fn remove(&mut self, name: &str) {
        self.add(name, Change::Remove);
    }

    /// Adds an entry to a list, in place of any with its number and tag.
    pub fn put(&mut self, list: &str, entry: Entry) {
        self.add(list, Change::Put(Entry { value: seal(entry.value), ..entry }));
    }

    /// Removes some of a list's entries.
    pub fn clear(&mut self, list: &str, numbers: Range<i64>) {
        self.add(list, Change::Clear(numbers));
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, name: &str, change: Change) {
        self.0.push((name.to_owned(), change));
    }
}

impl Store {
    /// The record saved under `name`.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let select = "SELECT value FROM records WHERE name = ?";
        let bytes: Option<Vec<u8>> = self.read(|db| {
            Ok::<_, Error>(db.query_row(select, [name], |row| row.get(0)).optional()?)
        })?;
        bytes.map(|bytes| codec::decode(&unseal(bytes, name)?).map_err(Error::damaged)).transpose()
    }

    /// The records whose names start with `prefix`, each with the rest of its name.
    pub fn load_all<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<(String, T)>, Error> {
        let select = "SELECT substr(name, length(?1) + 1), value FROM records \
                      WHERE substr(name, 1, length(?1)) = ?1";
        self.read(|db| {
            let decode = |row: &Row<'_>| {
                let (name, bytes): (String, Vec<u8>) = row.try_into()?;
                let bytes = unseal(bytes, &format!("{prefix}{name}"))?;
                Ok((name, codec::decode(&bytes).map_err(Error::damaged)?))
            };
            db.prepare(select)?.query_and_then([prefix], decode)?.collect()
        })
    }

    /// Durably saves a record under `name`.
    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        let mut changes = Changes::default();
        changes.save(name, value)?;
        self.apply(&changes)
    }

    /// Durably removes a record.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        self.apply(&Changes(vec![(name.to_owned(), Change::Remove)]))
    }

    /// Durably makes all of some changes, or none. On a full disk, only those that add to no list.
    pub fn apply(&self, changes: &Changes) -> Result<(), Error> {
        let adds = changes.0.iter().any(|(_, change)| matches!(change, Change::Put(_)));
        let need = if adds { Need::Room } else { Need::Reserve };
        self.transact(need, |db| {
            changes.0.iter().try_for_each(|(name, change)| Ok(change.make(db, name)?))
        })
    }

    /// Whether lists can be added to now.
    pub fn has_room(&self) -> bool {
        self.transact(Need::Room, |_| Ok(())).is_ok()
    }

    /// Reports each record and entry that is damaged.
    pub(crate) fn verify_records(&self, mut report: impl FnMut(Error)) -> Result<(), Error> {
        let select = "SELECT name, value FROM records \
                      UNION ALL SELECT name, value FROM entries JOIN lists ON list = id";
        self.read(|db| {
            for row in db.prepare(select)?.query_map([], |row| <(String, _)>::try_from(row))? {
                let (name, bytes) = row?;
                unseal(bytes, &name).err().into_iter().for_each(&mut report);
            }
            Ok(())
        })
    }

    /// A list's first entries among `numbers`. It stops once it has `bytes` of values, but never
    /// between two that share a number.
    pub fn entries(
        &self,
        list: &str,
        numbers: Range<i64>,
        bytes: usize,
    ) -> Result<Vec<Entry>, Error> {
        let select =
            format!("SELECT number, tag, value FROM entries WHERE {IN_RANGE} ORDER BY number, tag");
        self.read(|db| {
            let mut select = db.prepare_cached(&select)?;
            let mut rows = select.query((list, numbers.start, numbers.end))?;
            let (mut entries, mut gathered) = (Vec::<Entry>::new(), 0);
            while let Some(row) = rows.next()? {
                let number = row.get(0)?;
                if gathered >= bytes && entries.last().is_some_and(|last| last.number != number) {
                    break;
                }
                let entry = Entry { number, tag: row.get(1)?, value: unseal(row.get(2)?, list)? };
                gathered += entry.value.len();
                entries.push(entry);
            }
            Ok(entries)
        })
    }

    /// Those of `numbers` at which a list has an entry with this tag.
    pub fn numbers_of(
        &self,
        list: &str,
        numbers: Range<i64>,
        tag: &str,
    ) -> Result<Vec<i64>, Error> {
        let select = format!("SELECT number FROM entries WHERE {IN_RANGE} AND tag = ?4");
        self.read(|db| {
            let mut select = db.prepare_cached(&select)?;
            let found =
                select.query_map((list, numbers.start, numbers.end, tag), |row| row.get(0))?;
            Ok(found.collect::<Result<_, _>>()?)
        })
    }

    /// The bytes of the values among `numbers` in a list.
    pub fn size_of(&self, list: &str, numbers: Range<i64>) -> Result<u64, Error> {
        let select = format!(
            "SELECT coalesce(sum(length(value) - {CHECKSUM_BYTES}), 0) FROM entries WHERE {IN_RANGE}"
        );
        self.read(|db| {
            let mut select = db.prepare_cached(&select)?;
            let size: i64 =
                select.query_one((list, numbers.start, numbers.end), |row| row.get(0))?;
            Ok(size.unsigned_abs())
        })
    }
}

/// Appends a checksum.
fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(checksum(0, &bytes).to_le_bytes());
    bytes
}

fn unseal(mut bytes: Vec<u8>, name: &str) -> Result<Vec<u8>, Error> {
    let stored = bytes.split_off(bytes.len().saturating_sub(CHECKSUM_BYTES));
    let is_sound = stored == checksum(0, &bytes).to_le_bytes();
    is_sound.then_some(bytes).ok_or_else(|| Error::damaged(format!("{name:?} fails its checksum")))
}

impl Change {
    fn make(&self, db: &Transaction<'_>, name: &str) -> rusqlite::Result<()> {
        const UNDER_IT: &str = "FROM lists WHERE substr(name, 1, length(?1) + 1) = ?1 || '/'";
        match self {
            // A graph's state may have many megabytes, of which a parameter would make two copies.
            Self::Save(value) => {
                let mut insert =
                    db.prepare_cached("REPLACE INTO records VALUES (?, zeroblob(?))")?;
                let row = insert.insert((name, value.len() as i64))?;
                db.blob_open(MAIN_DB, c"records", c"value", row, false)?
                    .write_at(value, 0)
                    .map(|()| 1)
            }
            Self::Remove => {
                db.execute("DELETE FROM records WHERE name = ?", [name])?;
                let delete = format!("DELETE FROM entries WHERE list IN (SELECT id {UNDER_IT})");
                db.execute(&delete, [name])?;
                db.execute(&format!("DELETE {UNDER_IT}"), [name])
            }
            Self::Put(Entry { number, tag, value }) => {
                let begin = "INSERT OR IGNORE INTO lists (name) VALUES (?)";
                db.prepare_cached(begin)?.execute([name])?;
                let put = "REPLACE INTO entries SELECT id, ?2, ?3, ?4 FROM lists WHERE name = ?1";
                db.prepare_cached(put)?.execute((name, number, tag, value))
            }
            Self::Clear(numbers) => {
                let delete = format!("DELETE FROM entries WHERE {IN_RANGE}");
                db.prepare_cached(&delete)?.execute((name, numbers.start, numbers.end))
            }
        }
        .map(drop)
    }
}
