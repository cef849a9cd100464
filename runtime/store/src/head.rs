//! A sensor's series, and their readings that are committed but not yet sealed.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_flow::{Batch, Timestamp, reading};

use crate::chunk::{CHUNK_READINGS, Point, overlay};

/// At 16 bytes each, this bounds a sensor's memory, and the log read back at start-up.
const MAX_UNSEALED: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Head {
    pub series: BTreeMap<Arc<str>, Series>,
    /// The last entry of the log that has been applied.
    pub sequence: i64,
    unsealed: usize,
}

/// Cloning one is cheap, so a scan holds the head's lock only for a moment.
#[derive(Clone)]
pub(crate) struct Series {
    /// The latest time of any of its readings, sealed or not.
    pub latest: Timestamp,
    pub recent: Arc<Vec<Point>>,
}

impl Series {
    pub fn sealed_until(latest: Timestamp) -> Self {
        Self { latest, recent: Arc::default() }
    }
}

impl Head {
    /// Takes in the log's entry number `sequence`.
    pub fn apply(&mut self, sequence: i64, readings: &Batch) {
        let (keys, times, values) = reading::columns(readings);
        for rows in rows_by_series(readings).chunk_by(same_series(readings)) {
            let points = rows.iter().map(|row| (times[*row as usize], values[*row as usize]));
            let key = keys.get(rows[0] as usize);
            let series = match self.series.get_mut(key) {
                Some(series) => series,
                None => {
                    self.series.entry(key.into()).or_insert(Series::sealed_until(Timestamp::NULL))
                }
            };
            if series.recent.last().is_none_or(|last| last.0 < times[rows[0] as usize]) {
                Arc::make_mut(&mut series.recent).extend(points);
            } else {
                series.recent = Arc::new(overlay(&series.recent, &points.collect::<Vec<_>>()));
            }
            series.latest = series.latest.max(times[rows[rows.len() - 1] as usize]);
        }
        self.sequence = sequence;
        self.unsealed += readings.len();
    }

    /// Whether the average series would fill a chunk, or memory calls for sealing anyway.
    pub fn is_ripe(&self) -> bool {
        self.unsealed >= (self.series.len().max(1) * CHUNK_READINGS).min(MAX_UNSEALED)
    }

    pub fn mark_sealed(&mut self) {
        self.series.values_mut().for_each(|series| series.recent = Arc::default());
        self.unsealed = 0;
    }
}

/// A batch's rows by series and then by time. Of rows that share both, only the last is kept.
pub(crate) fn rows_by_series(readings: &Batch) -> Vec<u32> {
    let (keys, times, _) = reading::columns(readings);
    let identity = |row: &u32| (keys.ids()[*row as usize], times[*row as usize]);
    let mut rows: Vec<u32> = (0..readings.len() as u32).rev().collect();
    rows.sort_by_key(identity);
    rows.dedup_by_key(|row| identity(row));
    rows
}

pub(crate) fn same_series(readings: &Batch) -> impl Fn(&u32, &u32) -> bool {
    let ids = reading::columns(readings).0.ids();
    |a, b| ids[*a as usize] == ids[*b as usize]
}
