//! One sensor's readings: committing them and scanning them.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, Mutex},
};

use jadeflow_flow::{
    BATCH_ROWS, Batch, Interner, Position, Texts, Timestamp, codec, reading, reading::Margin,
};
use rusqlite::{Connection, OptionalExtension};

use crate::{
    Error, Store,
    chunk::{Chunks, Point, first_sealed},
    database::lock,
    head::{Head, Series, rows_by_series, same_series},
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
    head: Mutex<Head>,
    /// Held while changing the log, which keeps it and the head in step. It guards each follower's
    /// cursor, behind which the log may be trimmed.
    pub cursors: Mutex<BTreeMap<u64, i64>>,
}

/// One sensor's share of a commit.
pub struct Commit<'a> {
    /// The sensor.
    pub sensor: &'a Sensor,
    /// Its readings.
    pub readings: &'a Batch,
    /// Where its source stands after them.
    pub position: Option<&'a Position>,
}

impl Store {
    /// Commits several sensors' readings. Returns how many of each changed anything.
    pub fn commit(&self, commits: &[Commit<'_>]) -> Result<Vec<usize>, Error> {
        commits.iter().map(|it| it.sensor.commit(it.readings, it.position)).collect()
    }
}

impl Sensor {
    /// Whether a follower is open.
    pub fn is_followed(&self) -> bool {
        !lock(&self.0.cursors).is_empty()
    }

    /// Opens a sensor's readings, which are empty at first.
    pub fn open(store: &Store, node: &str, name: &str) -> Result<Self, Error> {
        let (id, head) = store.write(|db| {
            db.execute("INSERT OR IGNORE INTO sensors (node, name) VALUES (?, ?)", (node, name))?;
            let select = "SELECT id, sealed FROM sensors WHERE node = ? AND name = ?";
            let (id, sealed) = db.query_row(select, (node, name), |row| row.try_into())?;
            Ok((id, recover_head(db, id, sealed)?))
        })?;
        let (store, head, cursors) = (store.clone(), Mutex::new(head), Mutex::default());
        Ok(Self(Arc::new(Shared { store, id, head, cursors })))
    }

    /// Where the sensor's source stood at the last commit.
    pub fn position(&self) -> Result<Option<Position>, Error> {
        let select = "SELECT position FROM sensors WHERE id = ?";
        self.0.store.read(|db| {
            Ok(db.query_row(select, [self.0.id], |row| row.get::<_, Option<_>>(0))?.map(Position))
        })
    }

    /// Commits readings together with their source's position after them. Returns how many changed anything.
    pub fn commit(&self, readings: &Batch, position: Option<&Position>) -> Result<usize, Error> {
        let Shared { store, id, head, cursors } = &*self.0;
        let cursors = lock(cursors);
        if lock(head).is_ripe() {
            self.seal(cursors.values().copied().min())?;
        }
        let (changes, are_corrections) = self.changes(readings)?;
        let sequence = store.write(|db| {
            db.prepare_cached("UPDATE sensors SET position = coalesce(?, position) WHERE id = ?")?
                .execute((position.map(|position| &position.0), id))?;
            if changes.is_empty() {
                return Ok(None);
            }
            let entry = codec::encode(&(reading::columns(&changes), &are_corrections))
                .map_err(Error::damaged)?;
            let append = "INSERT INTO log (sensor, readings) VALUES (?, ?)";
            Ok(Some(db.prepare_cached(append)?.insert((id, entry))?))
        })?;
        if let Some(sequence) = sequence {
            lock(head).apply(sequence, &changes);
        }
        Ok(changes.len())
    }

    /// Visits the readings in `times`, by key and then by time, while commits go on.
    pub fn scan<E: From<Error>>(
        &self,
        times: &Range<Timestamp>,
        visit: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan_around(times, Margin::None, visit)
    }

    /// Likewise, with those in a margin on both sides.
    pub fn scan_around<E: From<Error>>(
        &self,
        times: &Range<Timestamp>,
        margin: Margin,
        mut visit: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let times = times.start..=Timestamp(times.end.0.saturating_sub(1));
        // The head is read first. If it is sealed meanwhile, its readings are found twice and laid
        // over each other; the other way round they would be missed.
        let mut series = self.series();
        series.retain(|(_, series)| margin > Margin::None || series.latest >= *times.start());
        let mut builder = BatchBuilder::default();
        self.0.store.read(|db| {
            series.iter().try_for_each(|(key, series)| {
                let key_id = builder.keys.intern(key);
                let chunks = self.chunks(db, key);
                chunks.read(&chunks.widen(&times, margin)?, &series.recent, |points| {
                    points.chunks(BATCH_ROWS).try_for_each(|points| {
                        builder.extend(key_id, points);
                        if builder.ids.len() < BATCH_ROWS { Ok(()) } else { visit(builder.take()) }
                    })
                })
            })
        })?;
        if builder.ids.is_empty() { Ok(()) } else { visit(builder.take()) }
    }

    /// The key of its series, if it has just one.
    pub fn sole_key(&self) -> Option<Arc<str>> {
        let head = lock(&self.0.head);
        head.series.keys().next().filter(|_| head.series.len() == 1).cloned()
    }

    /// Whether it has a series of that key.
    pub fn has_key(&self, key: &str) -> bool {
        lock(&self.0.head).series.contains_key(key)
    }

    /// The time of the newest reading.
    pub fn latest(&self) -> Option<Timestamp> {
        lock(&self.0.head).series.values().map(|series| series.latest).max()
    }

    /// Readings before this may have been deleted.
    pub fn expired_before(&self) -> Timestamp {
        Timestamp::MIN
    }

    /// The number of the log's last entry that has been deleted.
    pub(crate) fn trimmed(&self) -> Result<i64, Error> {
        let select = "SELECT trimmed FROM sensors WHERE id = ?";
        self.0
            .store
            .read(|db| Ok(db.prepare_cached(select)?.query_one([self.0.id], |row| row.get(0))?))
    }

    /// The number of the log's last entry.
    pub(crate) fn sequence(&self) -> i64 {
        lock(&self.0.head).sequence
    }

    /// The time of the first reading at or after `from`, in any series.
    pub(crate) fn first_from(&self, from: Timestamp) -> Result<Option<Timestamp>, Error> {
        let recent = self.series().into_iter().filter_map(|(_, Series { recent, .. })| {
            Some(recent.get(recent.partition_point(|point| point.0 < from))?.0)
        });
        Ok(recent.chain(self.0.store.read(|db| first_sealed(db, self.0.id, from))?).min())
    }

    fn series(&self) -> Vec<(Arc<str>, Series)> {
        let head = lock(&self.0.head);
        head.series.iter().map(|(key, series)| (key.clone(), series.clone())).collect()
    }

    fn chunks<'a>(&self, db: &'a Connection, key: &'a str) -> Chunks<'a> {
        Chunks { db, sensor: self.0.id, key }
    }

    /// The readings that are new or corrected, in their order of arrival, and which are corrected.
    fn changes(&self, readings: &Batch) -> Result<(Batch, Vec<bool>), Error> {
        let (keys, times, values) = reading::columns(readings);
        let mut corrects = vec![None; readings.len()];
        for rows in rows_by_series(readings).chunk_by(same_series(readings)) {
            let key = keys.get(rows[0] as usize);
            let span = times[rows[0] as usize]..=times[rows[rows.len() - 1] as usize];
            let overlaps = |series: &&Series| series.latest >= *span.start();
            let series = lock(&self.0.head).series.get(key).filter(overlaps).cloned();
            let mut stored: Vec<Point> = Vec::new();
            if let Some(series) = series {
                self.0.store.read(|db| {
                    self.chunks(db, key).read::<Error>(&span, &series.recent, |points| {
                        stored.extend(points);
                        Ok(())
                    })
                })?;
            }
            for row in rows.iter().map(|row| *row as usize) {
                let found = stored.binary_search_by_key(&times[row], |point| point.0);
                let is_same = |old: f64| old == values[row] || old.is_nan() && values[row].is_nan();
                let is_repeat = found.is_ok_and(|index| is_same(stored[index].1));
                corrects[row] = (!is_repeat).then_some(found.is_ok());
            }
        }
        let changes = readings.clone().filter(corrects.iter().map(Option::is_some));
        Ok((changes, corrects.into_iter().flatten().collect()))
    }

    /// Moves the head into chunks, and trims the log as far as the slowest follower allows.
    fn seal(&self, slowest_cursor: Option<i64>) -> Result<(), Error> {
        let (series, sealed) = (self.series(), lock(&self.0.head).sequence);
        let trimmed = slowest_cursor.map_or(sealed, |cursor| cursor.min(sealed));
        self.0.store.write(|db| {
            series
                .iter()
                .try_for_each(|(key, series)| self.chunks(db, key).seal(&series.recent))?;
            db.execute("DELETE FROM log WHERE sensor = ? AND sequence <= ?", (self.0.id, trimmed))?;
            let update = "UPDATE sensors SET sealed = ?, trimmed = max(trimmed, ?) WHERE id = ?";
            Ok(db.execute(update, (sealed, trimmed, self.0.id))?)
        })?;
        lock(&self.0.head).mark_sealed();
        Ok(())
    }
}

/// What one commit changed.
pub(crate) struct Entry {
    pub sequence: i64,
    pub readings: Batch,
    pub are_corrections: Vec<bool>,
}

/// The sensor's first log entry after `cursor`.
pub(crate) fn log_entry(db: &Connection, sensor: i64, cursor: i64) -> Result<Option<Entry>, Error> {
    let select = "SELECT sequence, readings FROM log WHERE sensor = ? AND sequence > ? \
                  ORDER BY sequence LIMIT 1";
    let found =
        db.prepare_cached(select)?.query_row((sensor, cursor), |row| row.try_into()).optional()?;
    let Some((sequence, entry)): Option<(i64, Vec<u8>)> = found else { return Ok(None) };
    let ((keys, times, values), are_corrections): ((Texts, Vec<_>, Vec<_>), Vec<_>) =
        codec::decode(&entry).map_err(Error::damaged)?;
    if [keys.ids().len(), values.len(), are_corrections.len()] != [times.len(); 3] {
        return Err(Error::damaged("a log entry's columns differ in length"));
    }
    Ok(Some(Entry { sequence, readings: reading::batch(keys, times, values), are_corrections }))
}

fn recover_head(db: &Connection, sensor: i64, sealed: i64) -> Result<Head, Error> {
    let mut head = Head::default();
    head.sequence = sealed;
    let mut select =
        db.prepare("SELECT key, max(last) FROM chunks WHERE sensor = ? GROUP BY key")?;
    for row in select.query_map([sensor], |row| <(String, i64)>::try_from(row))? {
        let (key, latest) = row?;
        head.series.insert(key.into(), Series::sealed_until(Timestamp(latest)));
    }
    while let Some(Entry { sequence, readings, .. }) = log_entry(db, sensor, head.sequence)? {
        head.apply(sequence, &readings);
    }
    Ok(head)
}

/// Gathers points into batches that share one dictionary of keys.
#[derive(Default)]
pub(crate) struct BatchBuilder {
    pub keys: Interner,
    ids: Vec<u32>,
    times: Vec<Timestamp>,
    values: Vec<f64>,
}

impl BatchBuilder {
    pub fn extend(&mut self, key_id: u32, points: &[Point]) {
        self.ids.resize(self.ids.len() + points.len(), key_id);
        self.times.extend(points.iter().map(|point| point.0));
        self.values.extend(points.iter().map(|point| point.1));
    }

    pub fn append(&mut self, readings: &Batch) {
        let (keys, times, values) = reading::columns(readings);
        for run in keys.ids().chunk_by(u32::eq) {
            let key_id = self.keys.intern(keys.dictionary().get(run[0]));
            self.ids.resize(self.ids.len() + run.len(), key_id);
        }
        self.times.extend(times);
        self.values.extend(values);
    }

    pub fn take(&mut self) -> Batch {
        use std::mem::take;
        reading::batch(
            self.keys.column(take(&mut self.ids)),
            take(&mut self.times),
            take(&mut self.values),
        )
    }
}
