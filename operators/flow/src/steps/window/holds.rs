//! Works out for how long each row held: until the next of its series, or for at most `max_gap`.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    BATCH_ROWS, Batch, Build, Column, Error, Length, Timestamp,
    arena::Arena,
    steps::{keyed::Keyed, keys::Keys, unsound_snapshot},
};

pub(super) struct Holds {
    rows: Arena,
    /// Each series' last row, with the part of its longest span that has not been handed over.
    last: Keyed<Option<Held>>,
    pub max_gap: Length,
    /// Set if a pane in which a series has no row is in none of its windows.
    skips_silence: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Held {
    row: u32,
    span: Range<Timestamp>,
}

/// Takes rows, each with a span that lies within one pane.
pub(super) type Visit<'a> = dyn FnMut(&Batch, &[Range<Timestamp>]) -> Result<(), Error> + 'a;
/// Gives the pane that holds a time.
pub(super) type PaneOf<'a> = dyn Fn(Timestamp) -> Range<Timestamp> + 'a;

impl Holds {
    pub fn new(max_gap: Length, skips_silence: bool, build: &Build<'_>) -> Self {
        let Build { input, limit, .. } = *build;
        let last = Keyed::new(Keys::new(input.keys.clone(), input), input, limit);
        Self { rows: Arena::new(input.types()).within(limit), last, max_gap, skips_silence }
    }

    /// Takes rows in order of time, and hands over the spans that they end.
    pub fn push(
        &mut self,
        batch: &Batch,
        times: &[Timestamp],
        pane_of: &PaneOf,
        visit: &mut Visit,
    ) -> Result<(), Error> {
        let (first, mut ended) = (self.rows.append(batch.columns(), 0..batch.len()), Vec::new());
        for ((slot, time), row) in self.last.slots(batch)?.into_iter().zip(times).zip(first..) {
            let next = Held { row, span: *time..time.shifted(self.max_gap.nanos()) };
            ended.extend(self.last[slot].replace(next).map(|mut held| held.split_off(*time)));
        }
        self.hand_over(ended, pane_of, visit)?;
        if self.rows.is_due() {
            self.last.sweep(Option::is_some);
            self.rows.keep(self.last.states.iter_mut().flatten().map(|held| &mut held.row))?;
        }
        Ok(())
    }

    /// Hands over all spans as far as `time`, before which no more rows will come.
    pub fn flush(
        &mut self,
        time: Timestamp,
        pane_of: &PaneOf,
        visit: &mut Visit,
    ) -> Result<(), Error> {
        let mut passed = Vec::new();
        for last in &mut self.last.states {
            passed.extend(last.as_mut().map(|held| held.split_off(time)));
            last.take_if(|held| held.span.is_empty());
        }
        self.hand_over(passed, pane_of, visit)
    }

    pub fn save(&self) -> Result<Vec<u8>, Error> {
        // A job sends this up, so rows that have been handed over must not linger in it.
        let is_needed = self.last.states.iter().any(Option::is_some);
        if is_needed { self.last.save(self.rows.all()) } else { Ok(Vec::new()) }
    }

    pub fn load(&mut self, saved: &[u8]) -> Result<(), Error> {
        if saved.is_empty() {
            return Ok(());
        }
        let rows: Batch = self.last.load(saved)?;
        let ours = self.rows.take(&[]);
        if !rows.columns().iter().map(Column::value_type).eq(ours.iter().map(Column::value_type)) {
            return Err(unsound_snapshot());
        }
        self.rows.restore(&rows)
    }

    /// Lets each series' last row hold for no time.
    pub fn discard(&mut self) {
        self.last.states.fill(None);
    }

    fn hand_over(&self, held: Vec<Held>, pane_of: &PaneOf, visit: &mut Visit) -> Result<(), Error> {
        let (mut rows, mut spans) = (Vec::new(), Vec::new());
        let mut pane = Timestamp::MAX..Timestamp::MAX;
        for mut held in held {
            while !held.span.is_empty() {
                if !pane.contains(&held.span.start) {
                    pane = pane_of(held.span.start);
                }
                rows.push(held.row);
                spans.push(held.split_off(pane.end).span);
                if self.skips_silence && !held.span.is_empty() {
                    held.split_off(pane_of(held.span.end).start);
                }
                if rows.len() == BATCH_ROWS {
                    visit(&Batch::new(self.rows.take(&rows)), &spans)?;
                    rows.clear();
                    spans.clear();
                }
            }
        }
        visit(&Batch::new(self.rows.take(&rows)), &spans)
    }
}

impl Held {
    /// Takes away the part before `time`, and returns it.
    fn split_off(&mut self, time: Timestamp) -> Self {
        let cut = time.min(self.span.end).max(self.span.start);
        Self { row: self.row, span: std::mem::replace(&mut self.span.start, cut)..cut }
    }
}
