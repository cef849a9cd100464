//! Aggregates by key: over tumbling windows of event time, or over the whole stream.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    groups::{Group, Groups},
    keys::Keys,
    measure::Measure,
};
use crate::{
    BATCH_ROWS, Batch, Build, BuildOperator, Column, Error, Field, Needs, Operator, Output, Period,
    Placement, Schema, Settings, Texts, Timestamp, Type, codec,
};

pub(crate) type Tumbling = Window<true>;
pub(crate) type Total = Window<false>;

/// Emits each window's rows, sorted by key, once the watermark has passed its end.
pub(crate) struct Window<const TIMED: bool> {
    /// Absent if the whole stream is one window.
    period: Option<Period>,
    time_column: Option<usize>,
    keys: Keys,
    groups: Groups,
    measures: Vec<Measure>,
    /// Windows that start before this have been emitted.
    closed_before: Timestamp,
    max_groups: usize,
    schema: Schema,
}

/// The open groups, by column.
#[derive(Serialize, Deserialize)]
struct Saved {
    closed_before: Timestamp,
    keys: Texts,
    starts: Vec<Timestamp>,
    measures: Vec<ByteBuf>,
}

impl<const TIMED: bool> BuildOperator for Window<TIMED> {
    const NAME: &'static str = if TIMED { "window" } else { "aggregate" };

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let input = build.input;
        let period = if TIMED { settings.required("size") } else { None };
        let zone = if TIMED { settings.optional("tz") } else { None };
        if TIMED && input.time.is_none() {
            settings.refuse("input", "a window needs event time, and this input has none");
        }
        let keys = match settings.list("by") {
            Some(names) => settings.check("by", key_columns(&names, input)),
            None => Some(input.keys.clone()),
        };

        let mut fields: Vec<_> = keys.iter().flatten().map(|k| input.fields[*k].clone()).collect();
        let key_count = fields.len();
        if TIMED {
            fields.extend(["start", "end"].map(|name| Field::new(name, Type::Time)));
        }
        settings.require("aggregate");
        let measures = settings.named("aggregate", |name, call: String| {
            if fields.iter().any(|field| field.name == name) {
                return Err(format!("the output already has a column called {name:?}"));
            }
            fields.push(Field::new(name, Type::Number));
            Measure::parse(&call, build)
        })?;
        if measures.is_empty() {
            settings.refuse("aggregate", "name at least one, as in { total = \"sum(kwh)\" }");
        }

        Some(Self {
            period,
            time_column: input.time,
            keys: Keys::new(keys?),
            groups: Groups::default(),
            measures,
            closed_before: Timestamp::MIN,
            max_groups: build.max_groups,
            schema: Schema {
                fields,
                time: TIMED.then_some(key_count),
                keys: (0..key_count).collect(),
                zone: zone.unwrap_or_else(|| input.zone.clone()),
            },
        })
    }
}

fn key_columns(names: &[String], input: &Schema) -> Result<Vec<usize>, String> {
    let mut columns = Vec::new();
    for name in names {
        let column = input.find(name)?;
        match input.fields[column].value_type {
            Type::Text if columns.contains(&column) => {
                return Err(format!("{name:?} stands twice"));
            }
            Type::Text => columns.push(column),
            other => return Err(format!("a key is text, but {name:?} is {other}")),
        }
    }
    Ok(columns)
}

impl<const TIMED: bool> Operator for Window<TIMED> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let times = self.times(&batch);
        let is_late = |time: &Timestamp| *time < self.closed_before;
        if times.times().iter().fold(false, |any, time| any | is_late(time)) {
            let late = || times.times().iter().map(is_late);
            output.late(&batch.clone().filter(late()));
            let timely = batch.filter(late().map(|late| !late));
            return self.process(timely, output);
        }
        let slots = self.keys.slots(&batch);
        let groups = self.open_groups(slots, times.times())?;
        for measure in &mut self.measures {
            measure.add(&batch, &groups, times.times());
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        let ended = watermark == Timestamp::MAX;
        let boundary = if ended { watermark } else { self.window_of(watermark).start };
        if boundary <= self.closed_before {
            return Ok(self.closed_before);
        }
        if !TIMED && self.keys.columns().is_empty() {
            // As in SQL, a total over no rows is still one row.
            self.open_groups(vec![0], &[Timestamp::MIN])?;
        }
        self.closed_before = boundary;
        let mut closed = self.groups.close_before(boundary);
        for window in closed.chunk_by_mut(|a, b| a.window == b.window) {
            window.sort_unstable_by(|a, b| self.keys.parts(a.slot).cmp(self.keys.parts(b.slot)));
        }
        for groups in closed.chunks(BATCH_ROWS) {
            output.emit(self.drain(groups));
        }
        if !closed.is_empty() {
            self.forget_idle_keys(closed.len());
        }
        Ok(boundary)
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        let open: Vec<Group> = self.groups.open().collect();
        let numbers: Vec<u32> = open.iter().map(|group| group.number).collect();
        let encode = |measure: &Measure| measure.states.encode(&numbers).map(ByteBuf::from);
        codec::encode(&Saved {
            closed_before: self.closed_before,
            keys: self.keys.saved(open.iter().map(|group| group.slot).collect()),
            starts: open.iter().map(|group| group.window.start).collect(),
            measures: self.measures.iter().map(encode).collect::<Result<_, _>>()?,
        })
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let saved: Saved = codec::decode(snapshot)?;
        if saved.measures.len() != self.measures.len()
            || saved.keys.ids().len() != saved.starts.len()
        {
            return Err(Error::Input("the snapshot is of another window".to_owned()));
        }
        self.closed_before = self.closed_before.max(saved.closed_before);
        let slots = self.keys.translate(&saved.keys);
        let groups = self.open_groups(slots, &saved.starts)?;
        let mut pairs = self.measures.iter_mut().zip(&saved.measures);
        pairs.try_for_each(|(measure, encoded)| measure.states.merge(&groups, encoded))
    }

    fn needs(&self, _wanted: Needs) -> Needs {
        let arguments = self.measures.iter().flat_map(|measure| measure.argument.columns());
        Needs::NONE.and(self.time_column).and(self.keys.columns().iter().copied()).and(arguments)
    }

    fn placement(&self) -> Placement {
        Placement::Merged
    }
}

impl<const TIMED: bool> Window<TIMED> {
    fn times(&self, batch: &Batch) -> Column {
        match self.time_column {
            Some(column) => batch.columns()[column].clone(),
            None => vec![Timestamp::MIN; batch.len()].into(),
        }
    }

    fn window_of(&self, time: Timestamp) -> Range<Timestamp> {
        window_of(self.period, &self.schema, time)
    }

    /// Turns each row's key slot into a group for which every measure has room.
    fn open_groups(&mut self, mut slots: Vec<u32>, times: &[Timestamp]) -> Result<Vec<u32>, Error> {
        let window_of = |time| window_of(self.period, &self.schema, time);
        self.groups.assign(&mut slots, self.keys.slot_count(), times, window_of);
        if self.groups.open_count() > self.max_groups {
            return Err(Error::Limit(format!(
                "more than {} pairs of key and window are open at once; \
                 use larger windows, fewer keys or a shorter range",
                self.max_groups
            )));
        }
        for measure in &mut self.measures {
            measure.states.grow(self.groups.number_count());
        }
        Ok(slots)
    }

    fn drain(&mut self, groups: &[Group]) -> Batch {
        let mut columns = self.keys.to_columns(groups.iter().map(|group| group.slot).collect());
        if TIMED {
            columns.push(Vec::from_iter(groups.iter().map(|group| group.window.start)).into());
            columns.push(Vec::from_iter(groups.iter().map(|group| group.window.end)).into());
        }
        let numbers: Vec<u32> = groups.iter().map(|group| group.number).collect();
        columns.extend(self.measures.iter_mut().map(|m| m.states.drain(&numbers).into()));
        Batch::new(columns)
    }

    /// Renumbers the keys once most have gone quiet, so that memory follows the active ones.
    fn forget_idle_keys(&mut self, just_closed: usize) {
        let active_at_most = self.groups.open_count() + just_closed;
        if self.keys.slot_count() > 2 * active_at_most + BATCH_ROWS {
            let mut active = Keys::new(self.keys.columns().to_vec());
            self.groups.move_slots(|slot| active.adopt(&self.keys, slot));
            self.keys = active;
        }
    }
}

fn window_of(period: Option<Period>, schema: &Schema, time: Timestamp) -> Range<Timestamp> {
    period.map_or(Timestamp::MIN..Timestamp::MAX, |period| period.window(time, &schema.zone))
}
