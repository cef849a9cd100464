//! Reads a sensor's log with a durable cursor.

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
    replay: Option<Replay>,
}

struct Replay {
    from: Timestamp,
    /// The newest sealed reading when the replay began.
    last: Timestamp,
    page: Length,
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
            page,
            is_in_gap: true,
        });
        let cursor = if replay.is_some() { sealed } else { cursor };
        cursors.insert(name.to_owned(), cursor);
        Ok(Self { sensor: sensor.clone(), name: name.to_owned(), cursor, replay })
    }

    /// The next readings, or `None` if it has seen all that are committed.
    pub fn poll(&mut self) -> Result<Option<Batch>, Error> {
        if let Some(page) = self.replay_page()? {
            return Ok(Some(page));
        }
        self.replay = None;
        let entry = self.sensor.0.store.read(|db| log_entry(db, self.sensor.0.id, self.cursor))?;
        Ok(entry.map(|(sequence, readings)| {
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
        let end = start.shifted(replay.page.nanos().max(1)).min(replay.last.shifted(1));

        let mut page = BatchBuilder::default();
        self.sensor.scan::<Error>(&(start..end), |batch| {
            let (keys, times, values) = reading::columns(&batch);
            for (key, (time, value)) in keys.iter().zip(times.iter().zip(values)) {
                let key_id = page.keys.intern(key);
                page.extend(key_id, &[(*time, *value)]);
            }
            Ok(())
        })?;
        let page = page.take();
        (replay.from, replay.is_in_gap) = (end, page.is_empty());
        let mut rows: Vec<u32> = (0..page.len() as u32).collect();
        let times = reading::columns(&page).1;
        rows.sort_by_key(|row| times[*row as usize]);
        Ok(Some(page.take(&rows)))
    }
}
