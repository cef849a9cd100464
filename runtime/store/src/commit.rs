//! Finds out which readings are new or corrected, and logs those.

use std::sync::Arc;

use jadeflow_flow::{Batch, Position, Timestamp, reading};
use rusqlite::Connection;

use crate::{
    Error, Sensor, Store,
    database::Need,
    head::{rows_by_series, same_series},
    log::Entry,
    packs::Unpacker,
    points::Points,
};

/// One sensor's share of a commit.
pub struct Commit<'a> {
    /// A sensor that has no other share in it.
    pub sensor: &'a Sensor,
    /// Its readings, whose times lie between [`Timestamp::MIN`] and [`Timestamp::MAX`].
    pub readings: &'a Batch,
    /// Where its source stands after them.
    pub position: Option<&'a Position>,
}

/// A share, ready to be written.
struct Change<'a> {
    sensor: &'a Sensor,
    entry: Entry,
    encoded: Vec<u8>,
    rows: Vec<u32>,
    stale_chunks: usize,
}

/// Looks up what one series has at times that only rise.
struct Lookup<'a> {
    key: &'a str,
    recent: Arc<Points>,
    /// The chunk in hand, if there is one, and the time up to which there is no other.
    sealed: (Points, Timestamp),
}

impl Store {
    /// Commits several sensors' readings, or none. Returns how many of each changed anything.
    pub fn commit(&self, commits: &[Commit<'_>]) -> Result<Vec<usize>, Error> {
        let mut sensors = Vec::from_iter(commits.iter().map(|commit| commit.sensor));
        sensors.sort_by_key(|sensor| sensor.0.id);
        let _still = Vec::from_iter(sensors.iter().map(|sensor| sensor.hold_still()));
        sensors.iter().try_for_each(|sensor| sensor.seal_if_ripe())?;
        let mut changes = commits.iter().map(Commit::change).collect::<Result<Vec<_>, _>>()?;
        let counts = Vec::from_iter(changes.iter().map(|change| change.rows.len()));
        changes.retain(|change| !change.rows.is_empty() || change.entry.position.is_some());
        if !changes.is_empty() {
            self.transact(Need::Room, |db| {
                changes.iter().try_for_each(|it| it.sensor.log(db).append(&it.entry, &it.encoded))
            })?;
        }
        for Change { sensor, entry, rows, stale_chunks, .. } in changes {
            let mut head = sensor.head();
            head.apply(entry, &rows);
            head.stale_chunks += stale_chunks;
            drop(head);
            // The readings are safe either way. The next commit tries again, and reports a failure.
            _ = sensor.seal_if_ripe();
        }
        Ok(counts)
    }
}

impl Sensor {
    /// Commits readings together with their source's position after them. Returns how many changed anything.
    pub fn commit(&self, readings: &Batch, position: Option<&Position>) -> Result<usize, Error> {
        Ok(self.0.store.commit(&[Commit { sensor: self, readings, position }])?[0])
    }
}

impl<'a> Commit<'a> {
    fn change(&self) -> Result<Change<'a>, Error> {
        let Self { sensor, readings, position } = *self;
        let (keys, times, _) = reading::columns(readings);
        let (earliest, latest) = Timestamp::bounds(times).into_inner();
        if earliest <= Timestamp::MIN || latest == Timestamp::MAX {
            return Err(Error::Timeless);
        }
        let mut rows = rows_by_series(readings);
        // By row: nothing if it changes nothing, or else whether it is a correction.
        let mut corrects = vec![None; readings.len()];
        rows.iter().for_each(|row| corrects[*row as usize] = Some(false));

        let (head, mut doubtful) = (sensor.head(), Vec::new());
        let all_are_later = earliest > head.bounds().latest;
        for rows in rows.chunk_by(same_series(readings)).take_while(|_| !all_are_later) {
            let (key, first) = (keys.get(rows[0] as usize), times[rows[0] as usize]);
            let series = head.series.get(key);
            let sealed_until = series.map_or(head.sealed.latest, |series| series.sealed_until);
            let recent = series.map(|series| &series.points);
            if first <= sealed_until || Some(first) <= recent.and_then(|it| it.all().last()) {
                let known = if first <= sealed_until { Timestamp::NULL } else { Timestamp::MAX };
                let recent = recent.cloned().unwrap_or_default();
                doubtful.push((Lookup { key, recent, sealed: (Points::default(), known) }, rows));
            }
        }
        let sequence = head.sequence + 1;
        drop(head);
        let stale_chunks = match doubtful.is_empty() {
            true => 0,
            false => sensor.0.store.read(|db| self.compare(db, doubtful, &mut corrects))?,
        };

        let changed = readings.clone().filter(corrects.iter().map(Option::is_some));
        if changed.len() < readings.len() {
            rows = rows_by_series(&changed);
        }
        let are_corrections = corrects.into_iter().flatten().collect();
        let entry =
            Entry { sequence, readings: changed, are_corrections, position: position.cloned() };
        Ok(Change { sensor, encoded: entry.encode()?, entry, rows, stale_chunks })
    }

    /// Compares some series' rows with what is stored. Returns how many chunks they change.
    fn compare(
        &self,
        db: &Connection,
        doubtful: Vec<(Lookup<'_>, &[u32])>,
        corrects: &mut [Option<bool>],
    ) -> Result<usize, Error> {
        let (_, times, values) = reading::columns(self.readings);
        let (mut unpacker, mut stale_chunks) = (Unpacker::new(db), 0);
        for (mut lookup, rows) in doubtful {
            let mut counted = None;
            for row in rows.iter().map(|row| *row as usize) {
                let stored = lookup.value_at(times[row], self.sensor, db, &mut unpacker)?;
                let is_same = |old: f64| old == values[row] || old.is_nan() && values[row].is_nan();
                corrects[row] = (!stored.is_some_and(is_same)).then_some(stored.is_some());
                let chunk = lookup.sealed.0.all().last().filter(|last| times[row] <= *last);
                if corrects[row].is_some() && chunk > counted {
                    (counted, stale_chunks) = (chunk, stale_chunks + 1);
                }
            }
        }
        Ok(stale_chunks)
    }
}

impl Lookup<'_> {
    fn value_at(
        &mut self,
        time: Timestamp,
        sensor: &Sensor,
        db: &Connection,
        unpacker: &mut Unpacker<'_>,
    ) -> Result<Option<f64>, Error> {
        if let Some(value) = self.recent.all().value_at(time) {
            return Ok(Some(value));
        }
        if time > self.sealed.1 {
            self.sealed = match sensor.chunks(db, self.key).reaching(time)? {
                Some(chunk) if chunk.first <= time => {
                    (unpacker.points(self.key, &chunk)?, chunk.last)
                }
                Some(chunk) => (Points::default(), chunk.first.shifted(-1)),
                None => {
                    // Later commits of a series that lags behind the others then need not look.
                    if let Some(series) = sensor.head().series.get_mut(self.key) {
                        series.sealed_until = series.sealed_until.min(time.shifted(-1));
                    }
                    (Points::default(), Timestamp::MAX)
                }
            };
        }
        Ok(self.sealed.0.all().value_at(time))
    }
}
