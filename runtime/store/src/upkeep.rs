//! What an operator asks of a store: what it holds, whether it is sound, and a copy.

use std::{fs, io, path::Path};

use jadeflow_flow::{Timestamp, reading::Grouping};
use rusqlite::Connection;

use crate::{
    Error, Sensor, Store,
    chunk::{CHUNKS_FROM, Chunk},
    opening::{folder_of, sync_folder_of, wal_bytes},
    packs::Unpacker,
};

/// How many chunks are checked in one transaction.
const PAGE_CHUNKS: usize = 64;

/// What a sensor holds.
#[derive(Debug, Default)]
pub struct Holdings {
    /// Its series.
    pub series: u64,
    /// Their readings, null ones included.
    pub readings: u64,
    /// The time of the oldest.
    pub earliest: Option<Timestamp>,
    /// How often retention has deleted readings that a follower had not got past.
    pub overtaken: u64,
}

impl Store {
    /// The size of its file and its write-ahead log.
    pub fn bytes(&self) -> u64 {
        fs::metadata(self.path()).map_or(0, |file| file.len()) + wal_bytes(self.path())
    }

    /// Reads all of it, and returns what is wrong.
    pub fn verify(&self) -> Vec<String> {
        let mut faults = Vec::new();
        let structure = self.read(|db| {
            let mut check = db.prepare("PRAGMA integrity_check")?;
            for verdict in check.query_map([], |row| row.get::<_, String>(0))? {
                faults.extend(Some(verdict?).filter(|verdict| verdict != "ok"));
            }
            Ok(())
        });
        faults.extend(structure.err().as_ref().map(Error::to_string));
        let records = self.verify_records(|error| faults.push(error.to_string()));
        faults.extend(records.err().as_ref().map(Error::to_string));
        let sensors = self.sensors().map_err(|error| faults.push(error.to_string()));
        for (node, name) in sensors.unwrap_or_default() {
            let mut report = |error| faults.push(format!("{node}/{name}: {error}"));
            let outcome = Sensor::open(self, &node, &name).and_then(|it| it.verify(&mut report));
            outcome.unwrap_or_else(report);
        }
        faults
    }

    /// Copies it, as of one instant, to a file that does not exist yet.
    pub fn back_up(&self, path: &Path) -> io::Result<()> {
        if path.try_exists()? {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, "it exists already"));
        }
        let draft = tempfile::Builder::new().prefix(".jadeflow-").tempfile_in(folder_of(path))?;
        let name = draft.path().to_str().ok_or(io::ErrorKind::InvalidFilename)?;
        let copy = |db: Connection| Ok(db.execute("VACUUM INTO ?", [name])?);
        self.connect().and_then(copy).map_err(io::Error::other)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path)?;
        sync_folder_of(path)
    }
}

impl Sensor {
    /// Counts what it holds, from its summaries.
    pub fn holdings(&self) -> Result<Holdings, Error> {
        let select = "SELECT overtaken FROM sensors WHERE id = ?";
        let overtaken: i64 =
            self.0.store.read(|db| Ok(db.query_one(select, [self.0.id], |row| row.get(0))?))?;
        let earliest = Some(self.head().bounds().earliest).filter(|it| *it != Timestamp::MAX);
        let mut holdings =
            Holdings { earliest, overtaken: overtaken as u64, ..Holdings::default() };
        let all = || Timestamp::MIN..Timestamp::MAX;
        let (grouping, mut last_key) =
            (Grouping { is_by_key: true, pane_of: Box::new(move |_| all()) }, None);
        self.summarize(&all(), &grouping, |condensed| {
            let keys = jadeflow_flow::reading::columns(&condensed.rows).0;
            for (key, summary) in keys.ids().iter().zip(&condensed.summaries) {
                holdings.series += u64::from(last_key.replace(*key) != Some(*key));
                holdings.readings += summary.rows;
            }
            Ok::<_, Error>(())
        })?;
        Ok(holdings)
    }

    /// Deletes the chunks that are damaged, and returns what was wrong with each.
    pub fn drop_damaged(&self) -> Result<Vec<Error>, Error> {
        let _still = self.hold_still();
        let damaged = self.damaged_chunks()?;
        self.0.store.write(|db| {
            let mut delete =
                db.prepare("DELETE FROM chunks WHERE sensor = ? AND key = ? AND last = ?")?;
            Ok(damaged
                .iter()
                .try_for_each(|(key, last, _)| delete.execute((self.0.id, key, last)).map(drop))?)
        })?;
        Ok(damaged.into_iter().map(|(_, _, fault)| fault).collect())
    }

    /// Reports each damaged chunk, and fails if it cannot go on.
    fn verify(&self, report: &mut impl FnMut(Error)) -> Result<(), Error> {
        self.damaged_chunks()?.into_iter().for_each(|(_, _, fault)| report(fault));
        let mut cursor = 0;
        while let Some(entry) = self.0.store.read(|db| self.log(db).after(cursor))? {
            cursor = entry.sequence;
        }
        Ok(())
    }

    /// Each one's key, its last time and its fault.
    fn damaged_chunks(&self) -> Result<Vec<(String, i64, Error)>, Error> {
        let (mut next, mut damaged) = (Some((String::new(), i64::MIN)), Vec::new());
        while let Some((key, from)) = next.take() {
            self.0.store.read(|db| {
                let (mut select, mut unpacker) =
                    (db.prepare_cached(CHUNKS_FROM)?, Unpacker::new(db));
                let page = select.query_and_then((self.0.id, key, from), |row| {
                    let (key, last): (String, i64) = (row.get(2)?, row.get(0)?);
                    match Chunk::read(row, &key).and_then(|it| unpacker.points(&key, &it)) {
                        Err(fault @ Error::Damaged(_)) => damaged.push((key.clone(), last, fault)),
                        other => _ = other?,
                    }
                    next = Some((key, last.saturating_add(1)));
                    Ok::<_, Error>(())
                })?;
                page.take(PAGE_CHUNKS).collect::<Result<(), _>>()
            })?;
        }
        Ok(damaged)
    }
}
