//! A sensor's readings, or summaries of them, while commits go on.

use std::{
    collections::BTreeMap,
    mem::take,
    ops::{Range, RangeInclusive},
};

use jadeflow_flow::{
    BATCH_ROWS, Batch, Timestamp,
    reading::{Builder, Condensed, Grouping, Margin, Summary},
};

use crate::{
    Error, Sensor,
    chunk::Chunk,
    points::Run,
    walk::{Visitor, Walk},
};

impl Sensor {
    /// Visits the readings in `times`, by key and then by time.
    pub fn scan<E: From<Error>>(
        &self,
        times: &Range<Timestamp>,
        visit: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan_around(times, Margin::None, visit)
    }

    /// Likewise, with those in a margin on both sides.
    pub fn scan_around<E: From<Error>>(
        &self,
        times: &Range<Timestamp>,
        margin: Margin,
        mut visit: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut walk, mut batches) =
            (Walk::new(self, inclusive(times), margin), Batches::default());
        while walk.step(&mut batches)? {
            batches.full.drain(..).try_for_each(&mut visit)?;
        }
        batches.full.extend(Some(batches.open.rows.take()).filter(|rest| !rest.is_empty()));
        batches.full.into_iter().try_for_each(visit)
    }

    /// Visits summaries that hold each reading in `times` once, and none of which spans two groups.
    /// Where a chunk's own summaries fit, it does not read the chunk.
    pub fn summarize<E: From<Error>>(
        &self,
        times: &Range<Timestamp>,
        grouping: &Grouping,
        mut visit: impl FnMut(Condensed) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut walk = Walk::new(self, inclusive(times), Margin::None);
        let (keyed, summaries, panes, places, place, fitting) = Default::default();
        let mut condenser = Condenser { grouping, keyed, summaries, panes, places, place, fitting };
        loop {
            let has_more = walk.step(&mut condenser)?;
            condenser.panes.clear();
            condenser.places.clear();
            let (rows, summaries) = (condenser.keyed.rows.take(), take(&mut condenser.summaries));
            visit(Condensed { rows, summaries })?;
            if !has_more {
                return Ok(());
            }
        }
    }

    /// The time of the first reading at or after `from`, in any series.
    pub(crate) fn first_from(&self, from: Timestamp) -> Result<Option<Timestamp>, Error> {
        let (mut walk, mut first) =
            (Walk::new(self, from..=Timestamp::MAX, Margin::None), First(None));
        while walk.step(&mut first)? {
            first.0.inspect(|first| walk.end_at(*first));
        }
        Ok(first.0)
    }
}

fn inclusive(times: &Range<Timestamp>) -> RangeInclusive<Timestamp> {
    times.start..=times.end.shifted(-1)
}

/// Rows whose key is interned only once it has a row.
#[derive(Default)]
struct Keyed {
    rows: Builder,
    key: String,
    key_id: Option<u32>,
}

impl Keyed {
    fn begin(&mut self, key: &str) {
        key.clone_into(&mut self.key);
        self.key_id = None;
    }

    fn key_id(&mut self) -> u32 {
        *self.key_id.get_or_insert_with(|| self.rows.keys.intern(&self.key))
    }
}

#[derive(Default)]
struct Batches {
    open: Keyed,
    full: Vec<Batch>,
}

impl Visitor for Batches {
    /// What a step gathers then stays in the processor's cache.
    const STEP_WORK: usize = 1024;

    fn begin(&mut self, key: &str) {
        self.open.begin(key);
    }

    fn take(&mut self, points: Run<'_>) {
        for (times, values) in points.times.chunks(BATCH_ROWS).zip(points.values.chunks(BATCH_ROWS))
        {
            if self.open.rows.len() + times.len() > BATCH_ROWS {
                self.full.push(self.open.rows.take());
                self.open.rows.reserve(BATCH_ROWS);
            }
            let key_id = self.open.key_id();
            self.open.rows.extend(key_id, times, values);
        }
    }
}

struct Condenser<'a> {
    grouping: &'a Grouping,
    /// A row for each summary.
    keyed: Keyed,
    summaries: Vec<Summary>,
    panes: Vec<Pane>,
    /// Their places, by end.
    places: BTreeMap<Timestamp, usize>,
    /// The place of the one that was last asked for.
    place: usize,
    fitting: Vec<(usize, Summary)>,
}

struct Pane {
    span: Range<Timestamp>,
    /// A time in it that a reading could have.
    time: Timestamp,
    /// The key that last had a summary in it, and that summary's row.
    latest: Option<(u32, usize)>,
}

impl Condenser<'_> {
    /// The place of the pane that `time` lies in, which is mostly the last one or the next.
    fn place_of(&mut self, time: Timestamp) -> usize {
        let is_it =
            |place: &usize| self.panes.get(*place).is_some_and(|it| it.span.contains(&time));
        let known = [self.place, self.place + 1].into_iter().find(is_it);
        let known =
            known.or_else(|| Some(*self.places.range(time.shifted(1)..).next()?.1).filter(is_it));
        self.place = known.unwrap_or_else(|| {
            let span = (self.grouping.pane_of)(time);
            self.places.insert(span.end, self.panes.len());
            self.panes.push(Pane { span, time, latest: None });
            self.panes.len() - 1
        });
        self.place
    }

    fn add(&mut self, place: usize, summary: &Summary) {
        let key_id = if self.grouping.is_by_key { self.keyed.key_id() } else { 0 };
        let pane = &mut self.panes[place];
        match pane.latest {
            Some((own, row)) if own == key_id => self.summaries[row].merge(summary),
            _ => {
                pane.latest = Some((key_id, self.summaries.len()));
                self.summaries.push(*summary);
                self.keyed.rows.push(key_id, pane.time, f64::NAN);
            }
        }
    }
}

impl Visitor for Condenser<'_> {
    fn begin(&mut self, key: &str) {
        self.keyed.begin(key);
    }

    fn takes_summaries(&mut self, chunk: &Chunk<'_>, times: &RangeInclusive<Timestamp>) -> bool {
        let mut fitting = take(&mut self.fitting);
        let is_wanted =
            |span: &RangeInclusive<_>| span.start() <= times.end() && span.end() >= times.start();
        let all_fit =
            chunk.summaries().filter(|(span, _)| is_wanted(span)).all(|(span, summary)| {
                let place = self.place_of(*span.start());
                match fitting.last_mut() {
                    Some((last, open)) if *last == place => open.merge(&summary),
                    _ => fitting.push((place, summary)),
                }
                let is_in_one_pane = self.panes[place].span.contains(span.end());
                is_in_one_pane && times.contains(span.start()) && times.contains(span.end())
            });
        fitting.drain(..).filter(|_| all_fit).for_each(|(place, it)| self.add(place, &it));
        self.fitting = fitting;
        all_fit
    }

    fn take(&mut self, mut points: Run<'_>) {
        while let Some(time) = points.first() {
            let place = self.place_of(time);
            let (within, rest) = points.split(self.panes[place].span.end);
            self.add(place, &Summary::of(within.values));
            points = rest;
        }
    }
}

struct First(Option<Timestamp>);

impl Visitor for First {
    fn begin(&mut self, _: &str) {}

    fn takes_summaries(&mut self, chunk: &Chunk<'_>, times: &RangeInclusive<Timestamp>) -> bool {
        let is_whole = times.contains(&chunk.first);
        self.0 = self.0.into_iter().chain(is_whole.then_some(chunk.first)).min();
        is_whole
    }

    fn take(&mut self, points: Run<'_>) {
        self.0 = self.0.into_iter().chain(points.first()).min();
    }
}
