//! Reads a sensor's log with a durable cursor.

use std::{collections::BTreeMap, ops::Range};

use jadeflow_flow::{Batch, Length, Timestamp, reading};
use rusqlite::OptionalExtension;

use crate::{
    Error, Sensor,
    chunk::first_sealed,
    database::lock,
    sensor::{BatchBuilder, log_entry},
};

/// Yields a sensor's new and corrected readings in their order of arrival.
///
/// The log is kept for a follower only once it has been opened. If the log no longer reaches back to
/// its cursor, it first gets the sealed history in order of time, and may see a reading twice.
pub struct Follower {
    sensor: Sensor,
    name: String,
    cursor: i64,
    /// The event time that one batch of history spans.
    page: Length,
    replay: Option<Replay>,
    backlog: Option<Backlog>,
}

/// Log entries that are served in order of time.
struct Backlog {
    /// The first and last time in each page that has readings.
    pages: BTreeMap<i64, (Timestamp, Timestamp)>,
    /// The cursor after them.
    end: i64,
}

struct Replay {
    from: Timestamp,
    /// The newest sealed reading when the replay began.
    last: Timestamp,
    /// Whether to look for the next reading first. Paging through a gap of years would take too long.
    is_in_gap: bool,
}

impl Follower {
    /// Resumes the follower called `name`, if `restore` takes on its saved state, and otherwise starts
    /// it at the beginning. History is replayed `page` of event time at once.
    pub fn open<E: From<Error>>(
        sensor: &Sensor,
        name: &str,
        page: Length,
        restore: impl FnOnce(&[u8]) -> Result<bool, E>,
    ) -> Result<Self, E> {
        let (store, id) = (&sensor.0.store, sensor.0.id);
        let mut cursors = lock(&sensor.0.cursors);
        let (saved, (sealed, trimmed, last)) = store.read(|db| {
            let select = "SELECT cursor, state FROM followers WHERE sensor = ? AND name = ?";
            let saved = db.query_row(select, (id, name), |row| <(i64, Vec<u8>)>::try_from(row));
            let select = "SELECT sealed, trimmed, (SELECT max(last) FROM chunks WHERE sensor = id) \
                          FROM sensors WHERE id = ?";
            let log = db.query_row(select, [id], |row| <(i64, i64, Option<i64>)>::try_from(row))?;
            Ok::<_, Error>((saved.optional()?, log))
        })?;
        let cursor = match saved {
            Some((cursor, state)) if restore(&state)? => cursor,
            _ => 0,
        };
        let replay = last.filter(|_| cursor < trimmed);
        let replay = replay.map(|last| Replay {
            from: Timestamp::MIN,
            last: Timestamp(last),
            is_in_gap: true,
        });
        let cursor = if replay.is_some() { sealed } else { cursor };
        cursors.insert(name.to_owned(), cursor);
        Ok(Self {
            sensor: sensor.clone(),
            name: name.to_owned(),
            cursor,
            page,
            replay,
            backlog: None,
        })
    }

    /// Has the readings that wait in the log now come in order of time, as if they had arrived so.
    /// Others from the same times come with them.
    pub fn sort_backlog(&mut self) -> Result<(), Error> {
        let mut backlog = Backlog { pages: BTreeMap::new(), end: self.cursor };
        // A replay will yield all that is no later than its last.
        let replayed = self.replay.as_ref().map(|replay| replay.last);
        while let Some((sequence, readings)) = self.entry_after(backlog.end)? {
            for time in reading::columns(&readings).1.iter().filter(|time| Some(**time) > replayed)
            {
                let page = backlog.pages.entry(time.0.div_euclid(self.page.nanos().max(1)));
                let (first, last) = page.or_insert((*time, *time));
                (*first, *last) = (*time.min(first), *time.max(last));
            }
            backlog.end = sequence;
        }
        self.backlog = Some(backlog);
        Ok(())
    }

    /// The next readings, or `None` if it has seen all that are committed.
    pub fn poll(&mut self) -> Result<Option<Batch>, Error> {
        if let Some(page) = self.replay_page()? {
            return Ok(Some(page));
        }
        self.replay = None;
        if let Some(Backlog { pages, end }) = &mut self.backlog {
            if let Some(page) = pages.first_entry() {
                let (first, last) = *page.get();
                let readings = in_order(&self.sensor, first..last.shifted(1))?;
                page.remove();
                return Ok(Some(readings));
            }
            (self.cursor, self.backlog) = (*end, None);
        }
        Ok(self.entry_after(self.cursor)?.map(|(sequence, readings)| {
            self.cursor = sequence;
            readings
        }))
    }

    /// Commits `state`, which reflects every reading polled so far, together with the cursor.
    pub fn checkpoint(&self, state: &[u8]) -> Result<(), Error> {
        let cursor = if self.replay.is_some() { 0 } else { self.cursor };
        let row = (self.sensor.0.id, &self.name, cursor, state);
        self.sensor
            .0
            .store
            .write(|db| Ok(db.execute("REPLACE INTO followers VALUES (?, ?, ?, ?)", row)?))?;
        lock(&self.sensor.0.cursors).insert(self.name.clone(), self.cursor);
        Ok(())
    }

    fn entry_after(&self, cursor: i64) -> Result<Option<(i64, Batch)>, Error> {
        self.sensor.0.store.read(|db| log_entry(db, self.sensor.0.id, cursor))
    }

    fn replay_page(&mut self) -> Result<Option<Batch>, Error> {
        let Some(replay) = &mut self.replay else { return Ok(None) };
        if replay.is_in_gap {
            let shared = &self.sensor.0;
            let next = shared.store.read(|db| first_sealed(db, shared.id, replay.from))?;
            replay.from = next.unwrap_or(Timestamp::MAX);
        }
        let start = replay.from;
        if start > replay.last {
            return Ok(None);
        }
        let end = start.shifted(self.page.nanos().max(1)).min(replay.last.shifted(1));
        let page = in_order(&self.sensor, start..end)?;
        (replay.from, replay.is_in_gap) = (end, page.is_empty());
        Ok(Some(page))
    }
}

/// A sensor's readings in `times`, in order of time.
fn in_order(sensor: &Sensor, times: Range<Timestamp>) -> Result<Batch, Error> {
    let mut page = BatchBuilder::default();
    sensor.scan::<Error>(&times, |batch| {
        let (keys, times, values) = reading::columns(&batch);
        for (key, (time, value)) in keys.iter().zip(times.iter().zip(values)) {
            let key_id = page.keys.intern(key);
            page.extend(key_id, &[(*time, *value)]);
        }
        Ok(())
    })?;
    let page = page.take();
    let mut rows: Vec<u32> = (0..page.len() as u32).collect();
    let times = reading::columns(&page).1;
    rows.sort_by_key(|row| times[*row as usize]);
    Ok(page.take(&rows))
}
