//! Goes through a sensor's readings by key and then time, sealed and unsealed as one.
//!
//! It goes in steps, each of which is a short transaction, so that a slow reader never keeps SQLite
//! from emptying its write-ahead log.

use std::{collections::BTreeSet, iter::Peekable, ops::RangeInclusive, sync::Arc, vec};

use jadeflow_flow::{Timestamp, reading::Margin};
use rusqlite::Connection;

use crate::{
    Error, Sensor,
    chunk::{CHUNKS_FROM, Chunk},
    packs::Unpacker,
    points::{Points, Run},
};

/// Work is counted in rows of the table `chunks`. A series, and so many readings, count as one.
const READINGS_PER_WORK: usize = 32;

/// Takes what a walk finds. It runs inside a transaction, so it must not wait for anything.
pub(crate) trait Visitor {
    /// The work after which a step ends.
    const STEP_WORK: usize = 8192;

    /// What follows is of this series.
    fn begin(&mut self, key: &str);

    /// Offers the part of a chunk that lies in `times`. If it says no, it gets the readings.
    fn takes_summaries(&mut self, _chunk: &Chunk<'_>, _times: &RangeInclusive<Timestamp>) -> bool {
        false
    }

    fn take(&mut self, points: Run<'_>);
}

pub(crate) struct Walk<'a> {
    sensor: &'a Sensor,
    times: RangeInclusive<Timestamp>,
    is_near_wanted: bool,
    /// The series with unsealed readings that have yet to begin.
    recent: Peekable<vec::IntoIter<(Arc<str>, Arc<Points>)>>,
    /// The key and the end from which chunks have yet to be looked at, if any have.
    cursor: Option<(String, Timestamp)>,
    series: Option<Series>,
    work: usize,
    sieve: Sieve,
}

/// Lets a walk jump past the series whose chunks all end before its range.
#[derive(Default)]
struct Sieve {
    /// How many series began before the range.
    passed: usize,
    /// The others, once they are known to be few.
    keys: Option<BTreeSet<String>>,
}

/// The series in hand.
struct Series {
    key: Arc<str>,
    recent: Option<Arc<Points>>,
    /// What is left of its range.
    times: RangeInclusive<Timestamp>,
}

impl<'a> Walk<'a> {
    pub fn new(sensor: &'a Sensor, times: RangeInclusive<Timestamp>, margin: Margin) -> Self {
        let times = if margin == Margin::Whole { Timestamp::MIN..=Timestamp::MAX } else { times };
        let from = if margin == Margin::None { *times.start() } else { Timestamp::MIN };
        // The head is read first. If it is sealed meanwhile, its readings are found twice and laid
        // over each other; the other way round they would be missed.
        let head = sensor.head();
        let cursor = (from <= head.sealed.latest).then(|| (String::new(), Timestamp::MIN));
        let (recent, is_near_wanted) =
            (head.recent(from).into_iter().peekable(), margin == Margin::Near);
        Self {
            sensor,
            times,
            is_near_wanted,
            recent,
            cursor,
            series: None,
            work: 0,
            sieve: Sieve::default(),
        }
    }

    /// Leaves out what comes after `time`, in the series that have yet to begin.
    pub fn end_at(&mut self, time: Timestamp) {
        self.times = *self.times.start()..=time;
    }

    /// Returns whether there may be more.
    pub fn step<V: Visitor>(&mut self, visitor: &mut V) -> Result<bool, Error> {
        self.work = 0;
        if self.cursor.is_some() {
            self.sensor.0.store.read(|db| {
                let mut unpacker = Unpacker::new(db);
                while let Some(cursor) = self.cursor.take_if(|_| self.work < V::STEP_WORK) {
                    self.cursor = self.read_from(cursor, db, &mut unpacker, visitor)?;
                }
                Ok(())
            })?;
            return Ok(true);
        }
        Ok(!self.pass_unsealed(None, visitor))
    }

    /// Visits chunks for as long as each next one is wanted. Returns where to go on.
    fn read_from<V: Visitor>(
        &mut self,
        (key, from): (String, Timestamp),
        db: &Connection,
        unpacker: &mut Unpacker<'_>,
        visitor: &mut V,
    ) -> Result<Option<(String, Timestamp)>, Error> {
        let mut select = db.prepare_cached(CHUNKS_FROM)?;
        let mut rows = select.query((self.sensor.0.id, key, from.0))?;
        while let Some(row) = rows.next()? {
            let key = row.get_ref(2)?.as_str()?;
            let go_on_at = |time| Ok(Some((key.to_owned(), time)));
            let has_just_begun = self.series.as_ref().is_none_or(|series| *series.key != *key);
            if has_just_begun {
                if let Some(keys) = self.sieve.keys.as_ref().filter(|keys| !keys.contains(key)) {
                    self.work += 1;
                    let next = keys.range(key.to_owned()..).next();
                    return Ok(next.map(|next| (next.clone(), *self.times.start())));
                }
                if !self.pass_unsealed(Some(key), visitor) {
                    return go_on_at(Timestamp::MIN);
                }
                let times = match self.is_near_wanted {
                    true => self.sensor.chunks(db, key).near(&self.times)?,
                    false => self.times.clone(),
                };
                let recent = self.recent.next_if(|(own, _)| **own == *key).map(|(_, it)| it);
                self.series = Some(Series { key: key.into(), recent, times });
                visitor.begin(key);
            }
            let Some(series) = &mut self.series else { break };
            let chunk = Chunk::read(row, key)?;
            self.work += 1;
            if has_just_begun && chunk.last < *series.times.start() {
                // A series that has long gone may have no other chunk, and a step beats a seek.
                if !self.is_near_wanted {
                    self.sieve.pass(db, self.sensor, *self.times.start())?;
                }
                continue;
            } else if chunk.first > *series.times.end() || series.times.is_empty() {
                return go_on_at(Timestamp::MAX);
            } else if chunk.last < *series.times.start() || self.work >= V::STEP_WORK {
                return go_on_at(*series.times.start());
            }
            self.work += series.visit(&chunk, unpacker, visitor)? / READINGS_PER_WORK;
        }
        Ok(None)
    }

    /// Ends the series in hand, and visits those before the `next` that has chunks. Returns whether
    /// it got there in this step.
    fn pass_unsealed<V: Visitor>(&mut self, next: Option<&str>, visitor: &mut V) -> bool {
        loop {
            if let Some(Series { recent: Some(recent), times, .. }) = self.series.take() {
                let points = recent.all().within(&times);
                self.work += 1 + points.len() / READINGS_PER_WORK;
                visitor.take(points);
            }
            if self.work >= V::STEP_WORK {
                return false;
            }
            let is_before = |(key, _): &(Arc<str>, _)| next.is_none_or(|next| **key < *next);
            let Some((key, recent)) = self.recent.next_if(is_before) else { return true };
            let all = Timestamp::MIN..=Timestamp::MAX;
            let times = if self.is_near_wanted { all } else { self.times.clone() };
            visitor.begin(&key);
            self.series = Some(Series { key, recent: Some(recent), times });
        }
    }
}

impl Sieve {
    /// Looks in the index each time that the series passed have doubled, and no further than is worth it.
    fn pass(&mut self, db: &Connection, sensor: &Sensor, from: Timestamp) -> Result<(), Error> {
        self.passed += 1;
        if self.keys.is_none() && self.passed >= 4096 && self.passed.is_power_of_two() {
            let limit = 2 * self.passed;
            let mut select = db.prepare_cached(
                "SELECT key FROM chunks INDEXED BY chunks_by_end WHERE sensor = ? AND last >= ?",
            )?;
            let keys = select.query_map((sensor.0.id, from.0), |row| row.get(0))?.take(limit);
            let keys = keys.collect::<Result<Vec<String>, _>>()?;
            self.keys = (keys.len() < limit).then(|| keys.into_iter().collect());
        }
        Ok(())
    }
}

impl Series {
    /// Visits all up to the end of a chunk. Returns how many readings it had to look at.
    fn visit(
        &mut self,
        chunk: &Chunk<'_>,
        unpacker: &mut Unpacker<'_>,
        visitor: &mut impl Visitor,
    ) -> Result<usize, Error> {
        let (start, end) = self.times.clone().into_inner();
        let times = start..=end.min(chunk.last);
        self.times = chunk.last.shifted(1)..=end;
        let recent = self.recent.as_ref().filter(|it| it.all().first() <= Some(chunk.last));
        let recent = recent.map_or(Run::default(), |it| it.all().within(&times));
        let (before, among) = recent.split(chunk.first);
        visitor.take(before);
        if among.len() == 0 && visitor.takes_summaries(chunk, &times) {
            return Ok(recent.len());
        }
        let sealed = unpacker.points(&self.key, chunk)?;
        let merged = among.first().map(|_| sealed.all().overlay(among));
        visitor.take(merged.as_ref().unwrap_or(&sealed).all().within(&times));
        Ok(recent.len() + sealed.times.len())
    }
}
