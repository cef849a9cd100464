//! Aggregates every so many rows of a key.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::{
    finished::{self, Finished},
    measures::Measures,
};
use crate::{
    Batch, Build, BuildOperator, Error, Needs, Operator, Output, Placement, Schema, Settings,
    Timestamp,
    steps::{keyed::Keyed, keys::Keys},
};

/// A window ends at its last row or, if it is never filled, where the stream does.
pub(crate) struct CountWindow {
    size: NonZeroU64,
    time_column: usize,
    filling: Keyed<Option<Filling>>,
    measures: Measures,
    /// How far event time has come.
    now: Timestamp,
    schema: Schema,
}

#[derive(Serialize, Deserialize)]
struct Filling {
    start: Timestamp,
    rows: u64,
    group: u32,
}

impl BuildOperator for CountWindow {
    const NAME: &'static str = "count-window";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let time_column = settings.check("input", build.input.timed());
        let size = settings.required("rows");
        let keys = Keys::read(settings, build.input);
        let (measures, schema) = Measures::read(settings, build, keys.as_ref(), &["start", "end"])?;
        measures.refuse_holds(settings);
        Some(Self {
            size: size?,
            time_column: time_column?,
            filling: Keyed::new(keys?, build.input, build.limit),
            measures,
            now: Timestamp::MIN,
            schema: Schema { time: Some(schema.keys.len() + 1), ..schema },
        })
    }
}

impl Operator for CountWindow {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let times = batch.columns()[self.time_column].times();
        let (mut groups, mut full) = (self.filling.slots(&batch)?, Vec::new());
        for (slot, time) in groups.iter_mut().zip(times) {
            let open = || Filling { start: *time, rows: 0, group: self.measures.open() };
            let Filling { start, rows, group } = self.filling[*slot].get_or_insert_with(open);
            let group = *group;
            *rows += 1;
            if *rows == self.size.get() {
                full.push(Finished { slot: *slot, span: *start..*time, group });
                self.filling[*slot] = None;
            }
            (*slot, self.now) = (group, *time);
        }
        self.measures.make_room()?;
        self.measures.add(&batch, &groups, times);
        finished::emit(&full, &self.filling.keys, &mut self.measures, output)?;
        if self.filling.is_due() {
            self.filling.sweep(Option::is_some);
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        if watermark < Timestamp::MAX {
            self.now = watermark;
            return Ok(watermark);
        }
        let cut_short = |(filling, slot): (&mut Option<Filling>, u32)| {
            filling.take().map(|Filling { start, group, .. }| Finished {
                slot,
                span: start..self.now,
                group,
            })
        };
        let mut short =
            Vec::from_iter(self.filling.states.iter_mut().zip(0..).filter_map(cut_short));
        self.filling.keys.sort(&mut short, |window| window.slot);
        finished::emit(&short, &self.filling.keys, &mut self.measures, output).map(|()| watermark)
    }

    fn needs_order(&self) -> bool {
        true
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        let groups = Vec::from_iter(self.filling.states.iter().flatten().map(|open| open.group));
        self.filling.save((self.now, self.measures.encode(&groups)?))
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let encoded: Vec<&[u8]>;
        (self.now, encoded) = self.filling.load(snapshot)?;
        let reopen = |filling: &mut Filling| {
            filling.group = self.measures.open();
            filling.group
        };
        let groups = Vec::from_iter(self.filling.states.iter_mut().flatten().map(reopen));
        self.measures.absorb(&groups, &encoded)
    }

    fn needs(&self, _: usize, _: &Needs) -> Needs {
        self.measures.needs(&self.filling.keys)
    }

    fn placement(&self) -> Placement {
        self.filling.placement()
    }
}
