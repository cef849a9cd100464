//! What is in memory of a sensor: the readings that are committed but not yet sealed.

use std::{mem::replace, sync::Arc};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use jadeflow_flow::{Batch, Position, Timestamp, reading};

use crate::{chunk::CHUNK_READINGS, log::Entry, points::Points};

/// At 16 bytes each, this bounds a sensor's memory, and the log that is read back at start-up.
const MAX_UNSEALED: usize = 1 << 20;
/// A series takes as much memory as so many readings, beside its key.
const SERIES_WEIGHT: usize = 16;
/// A scan cannot use a summary that unsealed readings change, so few may be left in that state.
const MAX_STALE_CHUNKS: usize = 256;

/// The unsealed readings of some series, in order of key.
pub(crate) type Recent = Vec<(Arc<str>, Arc<Points>)>;

pub(crate) struct Head {
    /// Only those with unsealed readings, so that one that has gone quiet costs nothing.
    pub series: IndexMap<Arc<str>, Series, RandomState>,
    /// The last entry of the log, and the last that is sealed.
    pub sequence: i64,
    pub sealed_sequence: i64,
    pub position: Option<Position>,
    pub sealed: Bounds,
    pub unsealed: Bounds,
    pub expired_before: Timestamp,
    /// About how many chunks have unsealed readings in their span.
    pub stale_chunks: usize,
    readings: usize,
    series_weight: usize,
}

pub(crate) struct Series {
    /// A scan shares them, so that it holds the head's lock only for a moment.
    pub points: Arc<Points>,
    /// None of its sealed readings is later, unless it is among `points` too.
    pub sealed_until: Timestamp,
}

/// The earliest and the latest of some times.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Bounds {
    pub earliest: Timestamp,
    pub latest: Timestamp,
}

impl Bounds {
    pub const NONE: Self = Self { earliest: Timestamp::MAX, latest: Timestamp::NULL };

    pub fn and(self, other: Self) -> Self {
        Self { earliest: self.earliest.min(other.earliest), latest: self.latest.max(other.latest) }
    }
}

impl Head {
    /// With all of the log up to `sequence` sealed.
    pub fn new(
        sequence: i64,
        position: Option<Position>,
        sealed: Bounds,
        expired_before: Timestamp,
    ) -> Self {
        Self {
            series: IndexMap::default(),
            sequence,
            sealed_sequence: sequence,
            position,
            sealed,
            unsealed: Bounds::NONE,
            expired_before,
            stale_chunks: 0,
            readings: 0,
            series_weight: 0,
        }
    }

    pub fn bounds(&self) -> Bounds {
        self.sealed.and(self.unsealed)
    }

    /// Takes in the log's next entry, whose `rows` are as [`rows_by_series`] gives them.
    pub fn apply(&mut self, entry: Entry, rows: &[u32]) {
        let (keys, times, values) = reading::columns(&entry.readings);
        let mut place = 0;
        let mut placed = Vec::from_iter(rows.chunk_by(same_series(&entry.readings)).map(|rows| {
            place = self.place_of(keys.get(rows[0] as usize), place + 1);
            (place, rows)
        }));
        placed.sort_unstable_by_key(|(place, _)| *place);
        // Each `make_mut` waits for all earlier writes to reach the cache, so these come first.
        let (mut all, mut passed) = (self.series.values_mut(), 0);
        let targets = Vec::from_iter(placed.into_iter().filter_map(|(place, rows)| {
            let series = all.nth(place - replace(&mut passed, place + 1))?;
            Some((Arc::make_mut(&mut series.points), rows))
        }));
        for (points, rows) in targets {
            let append_to = |points: &mut Points| {
                points.times.extend(rows.iter().map(|row| times[*row as usize]));
                points.values.extend(rows.iter().map(|row| values[*row as usize]));
            };
            if points.all().last() < Some(times[rows[0] as usize]) {
                append_to(points);
            } else {
                let mut newer = Points::default();
                append_to(&mut newer);
                *points = points.all().overlay(newer.all());
            }
        }
        if !rows.is_empty() {
            let (earliest, latest) = Timestamp::bounds(times).into_inner();
            self.unsealed = self.unsealed.and(Bounds { earliest, latest });
        }
        self.readings += rows.len().max(1);
        self.sequence = entry.sequence;
        self.position = entry.position.or(self.position.take());
    }

    /// Whether the average series would fill a chunk, or memory or scans call for sealing anyway.
    pub fn is_ripe(&self) -> bool {
        // A little short of a power of two, past which each series' memory would double.
        self.readings >= self.series.len().max(1) * (CHUNK_READINGS - SERIES_WEIGHT)
            || self.readings + self.series_weight >= MAX_UNSEALED
            || self.stale_chunks >= MAX_STALE_CHUNKS
    }

    /// Those series that have a reading at `from` or later.
    pub fn recent(&self, from: Timestamp) -> Recent {
        let wanted = self.series.iter().filter(|(_, it)| it.points.all().last() >= Some(from));
        let mut recent = Vec::from_iter(wanted.map(|(key, it)| (key.clone(), it.points.clone())));
        recent.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        recent
    }

    pub fn mark_sealed(&mut self) {
        *self = Self::new(self.sequence, self.position.take(), self.bounds(), self.expired_before);
    }

    /// Adds the series if need be. Fleets report in the same order each round, so a `guess` pays.
    fn place_of(&mut self, key: &str, guess: usize) -> usize {
        let guess = self.series.get_index(guess).filter(|(own, _)| ***own == *key).map(|_| guess);
        guess.or_else(|| self.series.get_index_of(key)).unwrap_or_else(|| {
            self.series_weight += SERIES_WEIGHT + key.len() / 16;
            let series = Series { points: Arc::default(), sealed_until: self.sealed.latest };
            self.series.insert_full(key.into(), series).0
        })
    }
}

/// A batch's rows by series and then by time. Of rows that share both, only the last is kept.
pub(crate) fn rows_by_series(readings: &Batch) -> Vec<u32> {
    let (keys, times, _) = reading::columns(readings);
    let mut places = vec![0_u32; keys.dictionary().size()];
    keys.ids().iter().for_each(|id| places[*id as usize] += 1);
    places.iter_mut().fold(0, |start, place| start + replace(place, start));
    let mut rows = vec![0; readings.len()];
    for (row, id) in (0..).zip(keys.ids()) {
        rows[places[*id as usize] as usize] = row;
        places[*id as usize] += 1;
    }
    let identity = |row: &u32| (keys.ids()[*row as usize], times[*row as usize]);
    if !rows.is_sorted_by(|one, next| identity(one) < identity(next)) {
        rows.reverse();
        rows.sort_by_key(identity);
        rows.dedup_by_key(|row| identity(row));
    }
    rows
}

pub(crate) fn same_series(readings: &Batch) -> impl Fn(&u32, &u32) -> bool {
    let ids = reading::columns(readings).0.ids();
    |a, b| ids[*a as usize] == ids[*b as usize]
}
