//! Deletes the oldest readings, where their owner has asked for that.

use jadeflow_flow::{Length, Timestamp};
use rusqlite::Connection;

use crate::{
    Error, Place, Sensor, Store,
    chunk::Chunk,
    database::{Need, lock},
    opening::PAGE_BYTES,
    sensor::sign_row,
};

/// A limit may be passed by one part in this many, so that deletions are few and large.
const SLACK: u8 = 10;

/// What a store is to keep.
pub struct Retention {
    /// The store.
    pub store: Store,
    /// All its sensors, each with the age at which its readings go, if they ever do.
    pub sensors: Vec<(Sensor, Option<Length>)>,
    /// The most bytes that all their readings may take.
    pub size: Option<u64>,
}

/// What retention did to one sensor.
pub struct Expiry<'a> {
    /// The sensor.
    pub sensor: &'a Sensor,
    /// Its readings before this time are gone.
    pub before: Timestamp,
    /// How many followers had not saved a place past all that went.
    pub overtaken: usize,
}

impl Retention {
    /// Deletes what is too old at the time `now`, and then the oldest until the rest fits.
    pub fn enforce(&self, now: Timestamp, mut report: impl FnMut(Expiry<'_>)) -> Result<(), Error> {
        let mut has_deleted = false;
        let mut expire = |sensor: &Sensor, before| {
            has_deleted |= sensor.expire(before)?.map(&mut report).is_some();
            Ok::<_, Error>(())
        };
        for (sensor, age) in self.sensors.iter().filter_map(|(it, age)| Some((it, (*age)?.nanos())))
        {
            let bounds = sensor.head().bounds();
            // Neither a clock that jumps ahead nor a reading from the future makes others old.
            let before = now.min(bounds.latest).shifted(-age);
            if bounds.earliest < before.shifted(-age / i64::from(SLACK)) {
                expire(sensor, before)?;
            }
        }
        let sensors = self.sensors.iter().map(|(sensor, _)| sensor);
        if let Some(size) = self.size
            && self.store.read(|db| excess(db, size))? > 0.0
        {
            // The log is less dense than chunks, and must not crowd them out.
            sensors.clone().try_for_each(|sensor| {
                let _still = sensor.hold_still();
                sensor.seal_head(Need::Reserve)
            })?;
            let goal = size - size / u64::from(SLACK);
            let mut done = Timestamp::MIN;
            while let Some(before) = self.store.read(|db| cutoff(db, goal))?.filter(|it| *it > done)
            {
                sensors.clone().try_for_each(|sensor| expire(sensor, before))?;
                done = before;
            }
        }
        if has_deleted { self.store.shrink() } else { Ok(()) }
    }
}

impl Sensor {
    /// Deletes all readings before a time, if there are any.
    fn expire(&self, before: Timestamp) -> Result<Option<Expiry<'_>>, Error> {
        let (_still, store, id) = (self.hold_still(), &self.0.store, self.0.id);
        let (unsealed, all) = {
            let head = self.head();
            (head.unsealed, head.bounds())
        };
        if all.earliest >= before {
            return Ok(None);
        } else if unsealed.earliest < before {
            self.seal_head(Need::Reserve)?;
        }
        let before = before.min(all.latest.shifted(1));
        let (sealed, expired) = {
            let head = self.head();
            (head.sealed_sequence, head.expired_before.max(before))
        };
        // The mark comes first, so that it holds even if the deletion is cut short.
        let overtaken = store.write(|db| {
            let needed = self.log(db).first_reaching(before)?;
            let trimmed = needed.map_or(sealed, |first| sealed.min(first - 1));
            let is_behind = |place: &&Place| {
                let is_in_history =
                    place.latest != Timestamp::NULL && place.latest.shifted(1) < before;
                place.cursor < trimmed || is_in_history
            };
            let overtaken = lock(&self.0.followers).values().filter(is_behind).count();
            let update = "UPDATE sensors SET expired = ?, overtaken = overtaken + ? WHERE id = ?";
            db.execute(update, (expired.0, overtaken as i64, id))?;
            self.log(db).trim(trimmed).map(|()| overtaken)
        })?;
        self.head().expired_before = expired;

        let mut earliest = Timestamp::MAX;
        self.revise_chunks(Need::Reserve, |packer, key, chunk| {
            let mut first = chunk.first;
            if chunk.last < before {
                return packer.delete(key, &chunk);
            } else if first < before {
                let points = packer.take(key, &chunk)?;
                let kept = points.all().split(before).1;
                packer.insert(key, kept)?;
                first = kept.times[0];
            }
            earliest = earliest.min(first);
            Ok(())
        })?;
        let update = "UPDATE sensors SET earliest = ? WHERE id = ?";
        store.write(|db| {
            db.execute(update, (earliest.0, id))?;
            sign_row(db, id)
        })?;
        self.head().sealed.earliest = earliest;
        self.compact(Need::Reserve)?;
        Ok(Some(Expiry { sensor: self, before, overtaken }))
    }
}

/// The share of what readings take that lies beyond `size`. Graphs and models do not count, since
/// deleting readings would never make up for them.
fn excess(db: &Connection, size: u64) -> Result<f64, Error> {
    let number = |select: &str| db.query_one(select, [], |row| row.get::<_, f64>(0));
    let pages = number("PRAGMA page_count")? - number("PRAGMA freelist_count")?;
    let mut used = pages * PAGE_BYTES as f64;
    if used > size as f64 {
        let others = "SELECT total(pgsize) FROM dbstat WHERE aggregate = TRUE AND name IN \
                      (SELECT name FROM sqlite_schema WHERE tbl_name IN ('records', 'entries'))";
        used -= number(others)?;
    }
    Ok((1.0 - size as f64 / used).max(0.0))
}

/// A time before which lies about as much as must go for the rest to fit in `size`. A chunk's bytes are
/// taken to be spread evenly over its span, since the chunks of all series may end together.
fn cutoff(db: &Connection, size: u64) -> Result<Option<Timestamp>, Error> {
    const SAMPLE: i64 = 1 << 16;
    let share = excess(db, size)?;
    if share == 0.0 {
        return Ok(None);
    }
    let count: i64 = db.query_one("SELECT count(*) FROM chunks", [], |row| row.get(0))?;
    let mut select = db.prepare("SELECT last, chunk, key FROM chunks WHERE random() % ? = 0")?;
    let sample = select.query_and_then([count / SAMPLE + 1], |row| {
        let chunk = Chunk::read(row, row.get_ref(2)?.as_str()?)?;
        Ok::<_, Error>((chunk.first, chunk.last.shifted(1), f64::from(chunk.address.length)))
    })?;
    let sample = sample.collect::<Result<Vec<_>, _>>()?;
    let bytes_before = |time: Timestamp| {
        let part = |&(start, end, bytes): &(Timestamp, Timestamp, f64)| {
            bytes * (time.nanos_since(start) as f64 / end.nanos_since(start) as f64).clamp(0.0, 1.0)
        };
        sample.iter().map(part).sum::<f64>()
    };
    let goal = bytes_before(Timestamp::MAX) * share.clamp(0.01, 0.5);
    let (mut early, mut late) = (Timestamp::MIN, Timestamp::MAX);
    while early.shifted(1) < late {
        let middle = Timestamp(early.0.midpoint(late.0));
        *(if bytes_before(middle) < goal { &mut early } else { &mut late }) = middle;
    }
    Ok((!sample.is_empty()).then_some(late))
}
