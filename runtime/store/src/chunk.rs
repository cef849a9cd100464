//! One series' sealed readings.

use std::ops::RangeInclusive;

use jadeflow_flow::{Timestamp, reading::Margin};
use pco::{
    ChunkConfig, DeltaSpec,
    standalone::{simple_compress, simple_decompress},
};
use rusqlite::{Connection, OptionalExtension, Row};

use crate::Error;

pub(crate) const CHUNK_READINGS: usize = 1024;

/// A time and a value. Lists of points are in order of time, with no time twice.
pub(crate) type Point = (Timestamp, f64);

/// The chunks of one series.
#[derive(Clone, Copy)]
pub(crate) struct Chunks<'a> {
    pub db: &'a Connection,
    pub sensor: i64,
    pub key: &'a str,
}

impl Chunks<'_> {
    /// Visits the points in `times`, in order, a run at a time. `recent` ones replace sealed ones.
    pub fn read<E: From<Error>>(
        self,
        times: &RangeInclusive<Timestamp>,
        recent: &[Point],
        mut visit: impl FnMut(&[Point]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut recent = within(recent, times);
        self.overlapping::<E>(times, |chunk| {
            let sealed = within(&chunk, times);
            let end = sealed.last().map_or(Timestamp::NULL, |point| point.0);
            let (among, later) = recent.split_at(recent.partition_point(|point| point.0 <= end));
            recent = later;
            if among.is_empty() { visit(sealed) } else { visit(&overlay(sealed, among)) }
        })?;
        visit(recent)
    }

    /// `times` and a margin. A near one is two whole chunks, since one may be short.
    pub fn widen(
        self,
        times: &RangeInclusive<Timestamp>,
        margin: Margin,
    ) -> Result<RangeInclusive<Timestamp>, Error> {
        let edge = |select: &str, time: &Timestamp| {
            let select =
                format!("SELECT first, last FROM chunks WHERE sensor = ? AND key = ? AND {select}");
            let mut select = self.db.prepare_cached(&select)?;
            select.query_row((self.sensor, self.key, time.0), |row| row.try_into()).optional()
        };
        Ok(match margin {
            Margin::None => times.clone(),
            Margin::Near => {
                let before: Option<(i64, i64)> =
                    edge("last < ? ORDER BY last DESC LIMIT 1 OFFSET 1", times.start())?;
                let after = edge("last >= ? ORDER BY last LIMIT 1 OFFSET 2", times.end())?;
                let start = before.map_or(Timestamp::MIN, |(first, _)| Timestamp(first));
                start..=after.map_or(Timestamp::MAX, |(_, last)| Timestamp(last))
            }
            Margin::Whole => Timestamp::MIN..=Timestamp::MAX,
        })
    }

    /// Writes `recent` points in, replacing sealed ones at the same times.
    pub fn seal(self, recent: &[Point]) -> Result<(), Error> {
        let (Some(first), Some(last)) = (recent.first(), recent.last()) else { return Ok(()) };
        let times = self.short_chunk_before(first.0)?.unwrap_or(first.0)..=last.0;
        let mut sealed = Vec::new();
        self.overlapping::<Error>(&times, |chunk| {
            sealed.extend(chunk);
            Ok(())
        })?;
        if let (Some(first), Some(last)) = (sealed.first(), sealed.last()) {
            let delete = "DELETE FROM chunks WHERE sensor = ? AND key = ? AND last BETWEEN ? AND ?";
            self.db.prepare_cached(delete)?.execute((
                self.sensor,
                self.key,
                first.0.0,
                last.0.0,
            ))?;
        }
        overlay(&sealed, recent).chunks(CHUNK_READINGS).try_for_each(|points| self.insert(points))
    }

    /// The end of the chunk before `time`, if that chunk has room for more.
    fn short_chunk_before(self, time: Timestamp) -> Result<Option<Timestamp>, Error> {
        let select = "SELECT last, count FROM chunks WHERE sensor = ? AND key = ? AND last < ? \
                      ORDER BY last DESC LIMIT 1";
        let mut select = self.db.prepare_cached(select)?;
        let found =
            select.query_row((self.sensor, self.key, time.0), |row| row.try_into()).optional()?;
        let is_short = |(_, count): &(i64, u32)| (*count as usize) < CHUNK_READINGS;
        Ok(found.filter(is_short).map(|(last, _)| Timestamp(last)))
    }

    fn overlapping<E: From<Error>>(
        self,
        times: &RangeInclusive<Timestamp>,
        mut visit: impl FnMut(Vec<Point>) -> Result<(), E>,
    ) -> Result<(), E> {
        let select = r#"SELECT first, times, "values" FROM chunks
                        WHERE sensor = ? AND key = ? AND last >= ? ORDER BY last"#;
        let mut select = self.db.prepare_cached(select).map_err(Error::from)?;
        let mut rows =
            select.query((self.sensor, self.key, times.start().0)).map_err(Error::from)?;
        while let Some(row) = rows.next().map_err(Error::from)? {
            if Timestamp(row.get(0).map_err(Error::from)?) > *times.end() {
                break;
            }
            visit(decode(row)?)?;
        }
        Ok(())
    }

    fn insert(self, points: &[Point]) -> Result<(), Error> {
        // Readings change little from one to the next. Searching for better settings is slower.
        let config = ChunkConfig::default()
            .with_compression_level(4)
            .with_delta_spec(DeltaSpec::TryConsecutive(1));
        let (times, values): (Vec<i64>, Vec<f64>) = points.iter().map(|(t, v)| (t.0, *v)).unzip();
        self.db.prepare_cached("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute((
            self.sensor,
            self.key,
            times.first(),
            times.last(),
            times.len() as u32,
            simple_compress(&times, &config).map_err(Error::damaged)?,
            simple_compress(&values, &config).map_err(Error::damaged)?,
        ))?;
        Ok(())
    }
}

/// The time of a sensor's first sealed reading at or after `from`, in any series.
pub(crate) fn first_sealed(
    db: &Connection,
    sensor: i64,
    from: Timestamp,
) -> Result<Option<Timestamp>, Error> {
    let later = "SELECT min(first) FROM chunks WHERE sensor = ? AND first >= ?";
    let first: Option<i64> = db.query_row(later, (sensor, from.0), |row| row.get(0))?;
    let mut candidates = Vec::from_iter(first.map(Timestamp));
    let spanning = r#"SELECT first, times, "values" FROM chunks
                      WHERE sensor = ?1 AND first < ?2 AND last >= ?2"#;
    for chunk in db.prepare(spanning)?.query_and_then((sensor, from.0), decode)? {
        candidates.extend(chunk?.iter().map(|point| point.0).find(|time| *time >= from));
    }
    Ok(candidates.into_iter().min())
}

fn decode(row: &Row<'_>) -> Result<Vec<Point>, Error> {
    let blob = |column| row.get_ref(column)?.as_blob().map_err(Error::damaged);
    let times = simple_decompress::<i64>(blob(1)?).map_err(Error::damaged)?;
    let values = simple_decompress::<f64>(blob(2)?).map_err(Error::damaged)?;
    if times.len() != values.len() {
        return Err(Error::damaged("a chunk's times and values differ in number"));
    }
    Ok(times.into_iter().map(Timestamp).zip(values).collect())
}

fn within<'a>(points: &'a [Point], times: &RangeInclusive<Timestamp>) -> &'a [Point] {
    let points = &points[points.partition_point(|point| point.0 < *times.start())..];
    &points[..points.partition_point(|point| point.0 <= *times.end())]
}

/// Both lists as one. Where they share a time, `newer` wins.
pub(crate) fn overlay(mut older: &[Point], newer: &[Point]) -> Vec<Point> {
    let mut merged = Vec::with_capacity(older.len() + newer.len());
    for point in newer {
        let before = older.iter().take_while(|old| old.0 < point.0).count();
        let replaced = older.get(before).is_some_and(|old| old.0 == point.0);
        merged.extend_from_slice(&older[..before]);
        merged.push(*point);
        older = &older[before + usize::from(replaced)..];
    }
    merged.extend_from_slice(older);
    merged
}
