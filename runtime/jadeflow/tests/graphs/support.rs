//! The rows that go in, and how those that come out are compared.

use std::{cmp::Ordering, collections::BTreeMap};

use jadeflow::{
    Key, Row, Stream, Timestamp, Value,
    flow::{Batch, RowWriter},
};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

pub const SECOND: i64 = 1_000_000_000;
pub const AREAS: [&str; 3] = ["north", "south", "west"];
/// How far results may differ by float rounding alone.
pub const ROUNDING: f64 = 1e-9;

/// The columns that a job's sensors have, so that one graph serves every kind of run.
#[derive(Row, Clone, Debug)]
pub struct Reading {
    pub area: Key,
    pub key: Key,
    pub time: Timestamp,
    pub value: Option<f64>,
}

impl Reading {
    /// Another reading of the same series.
    pub fn with(&self, time: Timestamp, value: Option<f64>) -> Self {
        Self { time, value, ..self.clone() }
    }
}

/// The columns by which rows are grouped or matched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum By {
    Series,
    Key,
    Nothing,
}

impl By {
    pub fn any() -> impl Strategy<Value = Self> {
        select(&[Self::Series, Self::Key, Self::Nothing])
    }

    pub fn columns(self) -> Vec<&'static str> {
        ["area", "key"][self as usize..].to_vec()
    }

    /// A row's area and key, each `*` unless it is among the columns.
    pub fn group_of(self, row: &Reading) -> (Key, Key) {
        match self {
            Self::Series => (row.area.clone(), row.key.clone()),
            Self::Key => ("*".into(), row.key.clone()),
            Self::Nothing => ("*".into(), "*".into()),
        }
    }

    /// Gives a grouped stream those stars too.
    pub fn starred(self, stream: Stream) -> Stream {
        let others = &["area", "key"][..self as usize];
        others.iter().fold(stream, |stream, column| stream.set([(*column, "'*'")]))
    }

    pub fn groups(self, rows: &[Reading]) -> BTreeMap<(Key, Key), Vec<Reading>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        rows.iter().for_each(|row| groups.entry(self.group_of(row)).or_default().push(row.clone()));
        groups
    }
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// On both sides of 1970: most close together, some after long silences, some just off an edge.
pub fn times() -> impl Strategy<Value = Timestamp> {
    let seconds = prop_oneof![9 => -20..20_i64, 1 => -300..300_i64];
    (seconds, select(&[0, 0, 0, 0, -1, 1]))
        .prop_map(|(seconds, nanos)| Timestamp(seconds * SECOND + nanos))
}

/// Values repeat, and are halves so that their sums are exact. The empty key is null.
pub fn reading(times: impl Strategy<Value = Timestamp>) -> impl Strategy<Value = Reading> {
    let value = option::weighted(0.85, (-6..14).prop_map(|halves| f64::from(halves) / 2.0));
    (select(&AREAS), select(&["a", "a", "b", ""]), times, value).prop_map(
        |(area, key, time, value)| Reading { area: area.into(), key: key.into(), time, value },
    )
}

pub fn readings() -> impl Strategy<Value = Vec<Reading>> {
    vec(reading(times()), 0..80).prop_map(in_order)
}

/// Rows with equal stamps keep their order.
pub fn in_order(mut rows: Vec<Reading>) -> Vec<Reading> {
    rows.sort_by_key(|row| row.time);
    rows
}

/// A stream's rows as readings, with the given expressions for their time and value.
pub fn as_readings<T: Row>(stream: &Stream<T>, time: &str, value: &str) -> Stream<Reading> {
    let columns = json!({ "area": "area", "key": "key", "time": time, "value": value });
    stream.step("select", json!({ "columns": columns })).typed()
}

pub fn batch<T: Row>(rows: &[T]) -> Batch {
    let mut writer = RowWriter::default();
    rows.iter().for_each(|row| writer.push(row));
    writer.take()
}

/// Asserts that the rows are the same in some order, with numbers within a share of `tolerance`.
#[track_caller]
pub fn assert_same<T: Row>(found: &[T], expected: &[T], tolerance: f64, context: &str) {
    let batches = [found, expected].map(batch);
    let [found, expected] = batches.each_ref().map(sorted_cells);
    let is_close = |pair: (&Value, &Value)| match pair {
        (Value::Number(a), Value::Number(b)) => (a - b).abs() <= tolerance * b.abs().max(1.0),
        (a, b) => a == b,
    };
    for number in 0..found.len().max(expected.len()) {
        let (found, expected) = (found.get(number), expected.get(number));
        let is_same = found.zip(expected).is_some_and(|(a, b)| a.iter().zip(b).all(is_close));
        assert!(is_same, "{context}, row {number}:\n   found {found:?}\nexpected {expected:?}");
    }
}

fn sorted_cells(batch: &Batch) -> Vec<Vec<Value<'_>>> {
    let compare = |pair: (&Value, &Value)| match pair {
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Time(a), Value::Time(b)) => a.cmp(b),
        (Value::Boolean(a), Value::Boolean(b)) => a.cmp(b),
        (Value::Number(a), Value::Number(b)) => a.partial_cmp(b).unwrap(),
        (a, b) => (*a == Value::Null).cmp(&(*b == Value::Null)),
    };
    let cells = |row| Vec::from_iter(batch.columns().iter().map(|column| column.get(row)));
    let mut rows = Vec::from_iter((0..batch.len()).map(cells));
    rows.sort_by(|a, b| {
        a.iter().zip(b).map(compare).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
    rows
}
