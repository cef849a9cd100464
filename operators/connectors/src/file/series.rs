//! Rows as readings, each of which follows on from the one before it in its series.

use std::cmp::Ordering;

use jadeflow_flow::{Batch, Interner, Timestamp, reading};

use super::{sieve::Rows, table::Table};

#[derive(Clone, Copy)]
pub struct Reading {
    pub series: u32,
    pub time: Timestamp,
    pub value: f64,
    /// That of its row.
    pub ordinal: u64,
}

/// The names of the series.
#[derive(Default)]
pub struct Keys(pub Interner);

/// Each series' latest reading.
#[derive(Default)]
pub struct Latest(Vec<Option<Reading>>);

/// How a reading stands to the latest of its series.
pub enum Sequel {
    Later,
    Earlier,
    /// It says the same again.
    Repeat,
    /// It gives another value for the time of this one.
    Conflict(Reading),
}

impl Reading {
    /// As a batch to be sorted, with no dictionary of keys to be written beside it.
    pub fn to_sortable(readings: &[Self]) -> Batch {
        let numbers = |cell: fn(&Self) -> f64| Vec::from_iter(readings.iter().map(cell)).into();
        Batch::new(vec![
            numbers(|reading| reading.series.into()),
            Vec::from_iter(readings.iter().map(|reading| reading.time)).into(),
            numbers(|reading| reading.value),
            // In halves, since a float cannot hold all 64 bits.
            numbers(|reading| (reading.ordinal >> 32) as f64),
            numbers(|reading| (reading.ordinal as u32).into()),
        ])
    }

    pub fn from_sortable(batch: &Batch) -> Vec<Self> {
        let [series, values, highs, lows] = [0, 2, 3, 4].map(|at| batch.columns()[at].numbers());
        let reading = |(row, time): (usize, &Timestamp)| Self {
            series: series[row] as u32,
            time: *time,
            value: values[row],
            ordinal: (highs[row] as u64) << 32 | lows[row] as u64,
        };
        batch.columns()[reading::TIME].times().iter().enumerate().map(reading).collect()
    }
}

impl Keys {
    /// Takes rows that were read by `Mapping::of_readings`.
    pub fn unpack(&mut self, table: &Table, rows: &Rows) -> Vec<Reading> {
        let columns = rows.batch.columns();
        let (times, values) = (columns[0].times(), columns[1].numbers());
        let key_texts = table.schema.keys.first().map(|_| columns[2].texts());
        let reading = |(index, ordinal): (usize, u64)| Reading {
            series: key_texts.map_or(0, |texts| self.0.intern(texts.get(index))),
            time: times[index],
            value: values[index],
            ordinal,
        };
        rows.kept().map(|row| row.ordinal()).enumerate().map(reading).collect()
    }

    pub fn pack(&self, readings: &[Reading]) -> Batch {
        reading::batch(
            self.0.column(readings.iter().map(|reading| reading.series).collect()),
            readings.iter().map(|reading| reading.time).collect(),
            readings.iter().map(|reading| reading.value).collect(),
        )
    }
}

impl Latest {
    #[inline]
    pub fn admit(&mut self, reading: Reading) -> Sequel {
        let series = reading.series as usize;
        self.0.resize(self.0.len().max(series + 1), None);
        if let Some(latest) = self.0[series] {
            let are_missing = latest.value.is_nan() && reading.value.is_nan();
            match reading.time.cmp(&latest.time) {
                Ordering::Greater => {}
                Ordering::Less => return Sequel::Earlier,
                Ordering::Equal if latest.value == reading.value || are_missing => {
                    return Sequel::Repeat;
                }
                Ordering::Equal => return Sequel::Conflict(latest),
            }
        }
        self.0[series] = Some(reading);
        Sequel::Later
    }
}
