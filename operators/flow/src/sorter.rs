//! Puts rows in order of event time.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{BATCH_ROWS, Batch, Column, Error, Timestamp, arena::Arena};

/// Holds rows back, and releases them by time. Rows of one time keep their order of arrival.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sorter {
    time_column: usize,
    /// Sorted batches with the first row still held, by that row's time and then by arrival.
    runs: BTreeMap<(Timestamp, u64), (Batch, usize)>,
    arrivals: u64,
    held: usize,
}

struct Piece {
    arrival: u64,
    batch: Batch,
    rows: Range<usize>,
}

impl Sorter {
    /// A sorter for rows whose time is in that column.
    pub fn new(time_column: usize) -> Self {
        Self { time_column, runs: BTreeMap::new(), arrivals: 0, held: 0 }
    }

    /// How many rows wait.
    pub fn held(&self) -> usize {
        self.held
    }

    /// Takes rows in any order.
    pub fn push(&mut self, batch: Batch) {
        self.push_ranked(batch, self.arrivals);
        self.arrivals += 1;
    }

    /// Takes rows that go before those of the same time with a higher `rank`. No two batches that
    /// are held at once may share a rank.
    pub fn push_ranked(&mut self, batch: Batch, rank: u64) {
        let times = self.times(&batch);
        let batch = if times.is_sorted() { batch } else { batch.take(&by_time(times)) };
        if let Some(first) = self.times(&batch).first() {
            self.held += batch.len();
            self.runs.insert((*first, rank), (batch, 0));
        }
    }

    /// Hands over the rows up to and including `time`.
    pub fn release(
        &mut self,
        time: Timestamp,
        visit: impl FnMut(Batch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.release_ranked((time, u64::MAX), visit)
    }

    /// Hands over the rows up to and including a time and, among those of that time, a rank.
    pub fn release_ranked(
        &mut self,
        bound: (Timestamp, u64),
        mut visit: impl FnMut(Batch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut pieces = Vec::new();
        while let Some(entry) = self.runs.first_entry().filter(|entry| *entry.key() <= bound) {
            let ((_, arrival), (batch, start)) = entry.remove_entry();
            let times = self.times(&batch);
            let end = times.partition_point(|time| (*time, arrival) <= bound);
            if let Some(next) = times.get(end) {
                self.runs.insert((*next, arrival), (batch.clone(), end));
            }
            self.held -= end - start;
            pieces.push(Piece { arrival, batch, rows: start..end });
        }
        let place = |piece: &Piece, row: usize| (self.times(&piece.batch)[row], piece.arrival);
        let follow_on = |pair: &[Piece]| {
            place(&pair[0], pair[0].rows.end - 1) < place(&pair[1], pair[1].rows.start)
        };
        if pieces.windows(2).all(follow_on) {
            return pieces.into_iter().try_for_each(|piece| visit(piece.batch.slice(piece.rows)));
        }

        pieces.sort_by_key(|piece| piece.arrival);
        let mut rows = Arena::new(pieces[0].batch.columns().iter().map(Column::value_type));
        let mut times = Vec::new();
        for piece in pieces {
            times.extend(&self.times(&piece.batch)[piece.rows.clone()]);
            rows.append(piece.batch.columns(), piece.rows);
        }
        by_time(&times).chunks(BATCH_ROWS).try_for_each(|order| visit(Batch::new(rows.take(order))))
    }

    fn times<'a>(&self, batch: &'a Batch) -> &'a [Timestamp] {
        batch.columns()[self.time_column].times()
    }
}

fn by_time(times: &[Timestamp]) -> Vec<u32> {
    let mut order: Vec<_> = times.iter().copied().zip(0..).collect();
    order.sort_by_key(|(time, _)| *time);
    order.into_iter().map(|(_, row)| row).collect()
}
