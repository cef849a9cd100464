//! A handle on one sensor's readings.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, atomic::AtomicU64},
};

use jadeflow_flow::{Position, Timestamp};
use rusqlite::{Connection, OptionalExtension};

use crate::{
    Error, Place, Store,
    chunk::{Chunks, checksum},
    database::lock,
    head::{Bounds, Head, rows_by_series},
    log::Log,
};

/// The readings of one sensor on one node. Open it once, and share it by cloning.
///
/// A reading is identified by its key and its time. Writing the same value again does nothing, and
/// a different value corrects it.
#[derive(Clone)]
pub struct Sensor(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub store: Store,
    pub id: i64,
    node: String,
    name: String,
    /// Held while changing the log or the chunks, which keeps them and the head in step.
    changing: Mutex<()>,
    head: Mutex<Head>,
    /// Each open follower's saved place, behind which the log may be trimmed.
    pub followers: Mutex<BTreeMap<u64, Place>>,
    pub followers_opened: AtomicU64,
}

impl Store {
    /// The node and the name of each sensor that has ever been opened.
    pub fn sensors(&self) -> Result<Vec<(String, String)>, Error> {
        self.read(|db| {
            let mut select = db.prepare("SELECT node, name FROM sensors ORDER BY node, name")?;
            Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })
    }
}

impl Sensor {
    /// Opens a sensor's readings, which are empty at first. In a store that is only read, they are
    /// at least those committed by now.
    pub fn open(store: &Store, node: &str, name: &str) -> Result<Self, Error> {
        let Some((id, head)) = store.read(|db| recover(db, node, name))? else {
            let insert = "INSERT OR IGNORE INTO sensors (node, name) VALUES (?, ?)";
            store.write(|db| match db.execute(insert, (node, name))? {
                0 => Ok(()),
                _ => sign_row(db, db.last_insert_rowid()),
            })?;
            return Self::open(store, node, name);
        };
        let (store, node, name, head) = (store.clone(), node.into(), name.into(), head.into());
        let (changing, followers, followers_opened) = Default::default();
        Ok(Self(Arc::new(Shared {
            store,
            id,
            node,
            name,
            changing,
            head,
            followers,
            followers_opened,
        })))
    }

    /// The store that it is in.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The name of its node.
    pub fn node(&self) -> &str {
        &self.0.node
    }

    /// Its name there.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Where the sensor's source stood at the last commit.
    pub fn position(&self) -> Option<Position> {
        self.head().position.clone()
    }

    /// The time of the newest reading that it has ever had.
    pub fn latest(&self) -> Option<Timestamp> {
        Some(self.head().bounds().latest).filter(|latest| *latest != Timestamp::NULL)
    }

    /// Readings before this may have been deleted.
    pub fn expired_before(&self) -> Timestamp {
        self.head().expired_before
    }

    /// Whether a follower is open.
    pub fn is_followed(&self) -> bool {
        !lock(&self.0.followers).is_empty()
    }

    /// The key of its series, if it has just one and that can be read.
    pub fn sole_key(&self) -> Option<Arc<str>> {
        let mut keys = BTreeSet::from_iter(self.head().series.keys().take(2).cloned());
        let select = "SELECT (SELECT min(key) FROM chunks WHERE sensor = ?1), \
                             (SELECT max(key) FROM chunks WHERE sensor = ?1)";
        let (least, greatest): (Option<Arc<str>>, _) = (self.0.store)
            .read(|db| {
                Ok(db.prepare_cached(select)?.query_one([self.0.id], |row| row.try_into())?)
            })
            .ok()?;
        keys.extend([least, greatest].into_iter().flatten());
        keys.pop_first().filter(|_| keys.is_empty())
    }

    /// Whether it has a series of that key that can be read.
    pub fn has_key(&self, key: &str) -> bool {
        let sealed = |db: &Connection| self.chunks(db, key).reaching(Timestamp::MIN);
        let is_recent = self.head().series.contains_key(key);
        is_recent || self.0.store.read(sealed).is_ok_and(|chunk| chunk.is_some())
    }

    /// Keeps commits, seals and retention waiting.
    pub(crate) fn hold_still(&self) -> MutexGuard<'_, ()> {
        lock(&self.0.changing)
    }

    pub(crate) fn head(&self) -> MutexGuard<'_, Head> {
        lock(&self.0.head)
    }

    pub(crate) fn log<'a>(&self, db: &'a Connection) -> Log<'a> {
        Log { db, sensor: self.0.id }
    }

    pub(crate) fn chunks<'a>(&self, db: &'a Connection, key: &'a str) -> Chunks<'a> {
        Chunks { db, sensor: self.0.id, key }
    }
}

/// Call it after each change to a sensor's row.
pub(crate) fn sign_row(db: &Connection, id: i64) -> Result<(), Error> {
    let mut update = db.prepare_cached("UPDATE sensors SET checksum = ? WHERE id = ?")?;
    Ok(update.execute((row_checksums(db, id)?.1, id)).map(drop)?)
}

/// The one that a sensor's row holds, and the one that it should.
fn row_checksums(db: &Connection, id: i64) -> Result<(Option<u32>, u32), Error> {
    let select = "SELECT checksum, json_array(node, name, sealed, hex(position), earliest, latest, \
                  trimmed, expired) FROM sensors WHERE id = ?";
    let (stored, text): (_, String) =
        db.prepare_cached(select)?.query_one([id], |row| row.try_into())?;
    Ok((stored, checksum(0, text.as_bytes())))
}

fn recover(db: &Connection, node: &str, name: &str) -> Result<Option<(i64, Head)>, Error> {
    let select = "SELECT id, sealed, position, earliest, latest, expired FROM sensors \
                  WHERE node = ? AND name = ?";
    let found = db.query_one(select, (node, name), |row| {
        let time = |column| row.get(column).map(|nanos: Option<i64>| nanos.map(Timestamp));
        let (earliest, latest) = (time(3)?, time(4)?);
        let sealed = earliest.zip(latest).map(|(earliest, latest)| Bounds { earliest, latest });
        let (position, expired) = (row.get::<_, Option<_>>(2)?.map(Position), time(5)?);
        let (sealed, expired) = (sealed.unwrap_or(Bounds::NONE), expired.unwrap_or(Timestamp::MIN));
        Ok((row.get(0)?, Head::new(row.get(1)?, position, sealed, expired)))
    });
    let Some((sensor, mut head)) = found.optional()? else { return Ok(None) };
    if let (stored, actual) = row_checksums(db, sensor)?
        && stored != Some(actual)
    {
        return Err(Error::damaged(format!("the record of {node}/{name} fails its checksum")));
    }
    while let Some(entry) = (Log { db, sensor }).after(head.sequence)? {
        if entry.sequence != head.sequence + 1 {
            return Err(Error::damaged(format!("the log of {node}/{name} has lost entries")));
        }
        let rows = rows_by_series(&entry.readings);
        head.apply(entry, &rows);
    }
    Ok(Some((sensor, head)))
}
