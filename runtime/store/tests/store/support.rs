//! Readings as plain rows, and stores in temporary folders.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use jadeflow_flow::{Batch, Position, Texts, Timestamp, reading};
use jadeflow_store::{Error, Sensor, Store};

pub const ALL_TIME: Range<i64> = Timestamp::MIN.0..Timestamp::MAX.0;

/// A key, a time and a value. `None` is a null value.
pub type Row = (String, i64, Option<f64>);

pub fn file_in(folder: impl AsRef<Path>) -> PathBuf {
    folder.as_ref().join("store.sqlite")
}

/// Dropping the sensor closes its store.
pub fn open_sensor(folder: impl AsRef<Path>) -> Sensor {
    Sensor::open(&Store::open(&file_in(folder)).unwrap(), "school", "power").unwrap()
}

/// Two meters' readings, in order of time.
pub fn two_meters(times: Range<i64>) -> Vec<Row> {
    times.flat_map(|time| ["a", "b"].map(|key| (key.into(), time, Some(time as f64)))).collect()
}

/// Values that do not compress, 8 bytes each.
pub fn noise(key: &str, times: Range<i64>) -> Vec<Row> {
    times.map(|time| (key.into(), time, Some((time as f64).sin()))).collect()
}

pub fn commit(sensor: &Sensor, rows: &[Row]) -> usize {
    sensor.commit(&batch(rows), Some(&Position(Vec::new()))).unwrap()
}

pub fn batch(rows: &[Row]) -> Batch {
    reading::batch(
        Texts::from_iter(rows.iter().map(|row| &row.0)),
        rows.iter().map(|row| Timestamp(row.1)).collect(),
        rows.iter().map(|row| row.2.unwrap_or(f64::NAN)).collect(),
    )
}

pub fn rows(batch: &Batch) -> Vec<Row> {
    let (keys, times, values) = reading::columns(batch);
    let values = values.iter().map(|value| Some(*value).filter(|value| !value.is_nan()));
    keys.iter().zip(times).zip(values).map(|((k, t), value)| (k.into(), t.0, value)).collect()
}

pub fn scan(sensor: &Sensor, times: Range<i64>) -> Vec<Row> {
    let mut found = Vec::new();
    let visit = |batch| {
        found.extend(rows(&batch));
        Ok::<_, Error>(())
    };
    sensor.scan(&(Timestamp(times.start)..Timestamp(times.end)), visit).unwrap();
    found
}

pub fn count_rows(folder: impl AsRef<Path>, table: &str) -> i64 {
    let db = rusqlite::Connection::open(file_in(folder)).unwrap();
    db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}
