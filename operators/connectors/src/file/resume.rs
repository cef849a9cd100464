//! Makes a source of a file's batches, which resumes by counting rows.

use std::hash::Hash;

use jadeflow_flow::{Batch, Error, Polled, Position, Rejects, Schema, Source, Timestamp};
use serde::{Deserialize, Serialize};

use crate::position;

/// Rows that come in the same order whenever their origin is the same.
pub trait Replay: Send {
    fn schema(&self) -> &Schema;

    fn select(&mut self, _columns: &[usize]) {}

    /// Differs if the file or the way of reading it does.
    fn origin(&self) -> impl Hash;

    /// The share of the rows that has been yielded.
    fn progress(&self) -> f64;

    /// The next rows, or `None` at the end.
    fn next(&mut self, setting: Setting, rejects: &mut Rejects) -> Result<Option<Batch>, Error>;
}

/// What a pass is told before it starts.
#[derive(Clone, Copy)]
pub struct Setting {
    pub threads: usize,
    /// When the first opening began. Going by that, a resumed pass rejects the same future rows.
    pub now: Timestamp,
}

/// A source that reads its file again to find its place, and so regains all its state.
pub struct Resumable<R> {
    rows: R,
    place: Place,
    /// Rows still to pass over, because an earlier opening yielded them.
    behind: u64,
    threads: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Place {
    yielded: u64,
    has_ended: bool,
    began: Timestamp,
}

impl<R: Replay + 'static> Resumable<R> {
    pub fn boxed(rows: R) -> Box<dyn Source> {
        let place = Place { yielded: 0, has_ended: false, began: Timestamp::now() };
        Box::new(Self { rows, place, behind: 0, threads: 1 })
    }
}

impl<R: Replay> Source for Resumable<R> {
    fn schema(&self) -> &Schema {
        self.rows.schema()
    }

    fn select(&mut self, columns: &[usize]) {
        self.rows.select(columns);
    }

    fn use_threads(&mut self, threads: usize) {
        self.threads = threads;
    }

    fn progress(&self) -> Option<f64> {
        Some(if self.place.has_ended { 1.0 } else { self.rows.progress() })
    }

    fn poll(&mut self, rejects: &mut Rejects) -> Result<Polled, Error> {
        let mut counted_before = Rejects::default();
        while !self.place.has_ended {
            let rejects = if self.behind > 0 { &mut counted_before } else { &mut *rejects };
            let setting = Setting { threads: self.threads, now: self.place.began };
            let Some(mut batch) = self.rows.next(setting, rejects)? else { break };
            if self.behind > 0 {
                let passed = self.behind.min(batch.len() as u64);
                batch = batch.filter((0..).map(|row| row >= passed));
                self.behind -= passed;
            }
            if !batch.is_empty() {
                self.place.yielded += batch.len() as u64;
                return Ok(Polled::Rows(batch));
            }
        }
        self.place.has_ended = true;
        Ok(Polled::End)
    }

    fn position(&self) -> Position {
        position::write(self.rows.origin(), self.place)
    }

    fn seek(&mut self, position: &Position) -> Result<bool, Error> {
        let place = position::read(self.rows.origin(), position);
        self.place = place.unwrap_or(self.place);
        self.behind = self.place.yielded;
        Ok(place.is_some())
    }
}
