//! Users' own state and timers for each key.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{alarms::Alarms, keyed::Keyed, keys::Keys};
use crate::{
    Batch, Build, BuildOperator, Error, Field, Needs, Operator, Output, Placement, Row, RowReader,
    RowWriter, Schema, Settings, Timestamp, Type, unknown,
};

/// A step with state and timers for each key. It meets rows and timers in order of event time.
///
/// The value itself is the step's settings, which is how it reaches other hosts. The step's output has
/// the input's keys, then the time at which each row was emitted, then the fields of [`Self::Out`].
pub trait Process: Serialize + DeserializeOwned + Send + 'static {
    /// Its `type` in a graph file.
    const NAME: &'static str;
    /// Raised whenever its results or its state change.
    const VERSION: u32 = 1;

    /// The columns that it reads.
    type In: Row;
    /// The columns that it adds to the keys and the time.
    type Out: Row;
    /// What it remembers of one key.
    type State: Default + Serialize + DeserializeOwned + Send;

    /// Takes a row. Timers up to and including the row's time have fired.
    fn on_row(&self, row: Self::In, state: &mut Self::State, context: &mut Context<Self::Out>);

    /// Takes a timer of this key.
    fn on_timer(&self, _state: &mut Self::State, _context: &mut Context<Self::Out>) {}
}

/// What a [`Process`] can do for one key, at one time.
pub struct Context<'a, Out> {
    time: Timestamp,
    slot: u32,
    /// A timer may not be set before this. Absent once the stream has ended.
    earliest_timer: Option<Timestamp>,
    timers: &'a mut BTreeSet<Timestamp>,
    emitted: &'a mut Emitted<Out>,
    forgets: bool,
}

impl<Out: Row> Context<'_, Out> {
    /// The time of the row or the timer.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// Passes a row on.
    pub fn emit(&mut self, row: Out) {
        self.emitted.slots.push(self.slot);
        self.emitted.times.push(self.time);
        self.emitted.rows.push(&row);
    }

    /// Asks for a call to [`Process::on_timer`] at `time`, or as soon as may be if that has passed.
    pub fn set_timer(&mut self, time: Timestamp) {
        self.timers.extend(self.earliest_timer.map(|earliest| time.max(earliest)));
    }

    /// Takes back all of this key's timers.
    pub fn cancel_timers(&mut self) {
        while self.timers.pop_first().is_some() {}
    }

    /// Drops this key's state after this call, which frees its memory.
    pub fn forget(&mut self) {
        self.forgets = true;
    }

    /// Whether the timer fires only because the stream has ended before its time. No more can be set.
    pub fn has_ended(&self) -> bool {
        self.earliest_timer.is_none()
    }
}

struct Emitted<Out> {
    slots: Vec<u32>,
    times: Vec<Timestamp>,
    rows: RowWriter<Out>,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry<S> {
    state: Option<S>,
    timers: BTreeSet<Timestamp>,
}

/// Runs a [`Process`] as an operator.
pub(crate) struct Processor<P: Process> {
    reader: RowReader<P::In>,
    time_column: usize,
    core: Core<P>,
    schema: Schema,
}

struct Core<P: Process> {
    process: P,
    entries: Keyed<Entry<P::State>>,
    alarms: Alarms,
    emitted: Emitted<P::Out>,
}

impl<P: Process> BuildOperator for Processor<P> {
    const NAME: &'static str = P::NAME;
    const VERSION: u32 = P::VERSION;

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let input = build.input;
        let process = read_settings::<P>(settings);
        let reader = settings.check("input", RowReader::new(input))?;
        let time_column = settings.check("input", input.timed())?;
        let mut schema = input.select(&input.keys);
        schema.time = Some(schema.fields.len());
        let time = Field::new(&input.fields[time_column].name, Type::Time);
        for field in [time].into_iter().chain(P::Out::fields()) {
            settings.check("type", schema.add(field))?;
        }
        let core = Core {
            process: process?,
            entries: Keyed::new(Keys::new(input.keys.clone(), input), input, build.limit),
            alarms: Alarms::default(),
            emitted: Emitted { slots: Vec::new(), times: Vec::new(), rows: RowWriter::default() },
        };
        Some(Self { reader, time_column, core, schema })
    }
}

/// A key that does not come back when the settings are written out again was never read.
fn read_settings<P: Process>(settings: &mut Settings<'_>) -> Option<P> {
    let given = settings.rest();
    let process =
        P::deserialize(&given).or_else(|cause| P::deserialize(Value::Null).or(Err(cause)));
    let process = process.map_err(|cause| settings.refuse_table(cause)).ok()?;
    let keys = |table: &Value| {
        Vec::from_iter(table.as_object().into_iter().flat_map(|t| t.keys().cloned()))
    };
    let known = keys(&serde_json::to_value(&process).unwrap_or_default());
    for key in keys(&given).iter().filter(|key| !known.contains(key)) {
        settings.refuse(key, unknown("key", key, &known));
    }
    Some(process)
}

impl<P: Process> Operator for Processor<P> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let core = &mut self.core;
        let (slots, times) =
            (core.entries.slots(&batch)?, batch.columns()[self.time_column].times());
        self.reader.each(&batch, |number, row| {
            let time = times[number];
            core.fire(time, output)?;
            core.call(slots[number], time, Some(time), |process, state, context| {
                process.on_row(row, state, context);
            });
            if core.emitted.rows.is_full() { core.flush(output) } else { Ok(()) }
        })?;
        // The next watermark may be the end, and timers that are due by now have not been cut short.
        times.last().map_or(Ok(()), |last| core.fire(*last, output))?;
        core.flush(output)?;
        if core.entries.is_due() {
            core.entries.sweep(|entry| entry.state.is_some() || !entry.timers.is_empty());
            core.reset_alarms();
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        self.core.fire(watermark, output)?;
        self.core.flush(output)?;
        Ok(watermark)
    }

    fn needs_order(&self) -> bool {
        true
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        self.core.entries.save(())
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        self.core.entries.load::<()>(snapshot)?;
        self.core.reset_alarms();
        Ok(())
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        let keys = self.core.entries.keys.columns.iter().enumerate();
        let shown = keys.filter(|(at, _)| wanted.includes(*at)).map(|(_, key)| *key);
        Needs::NONE.and(shown).and(self.reader.columns())
    }

    fn placement(&self) -> Placement {
        Placement::PerKey
    }
}

impl<P: Process> Core<P> {
    fn call(
        &mut self,
        slot: u32,
        time: Timestamp,
        earliest_timer: Option<Timestamp>,
        call: impl FnOnce(&P, &mut P::State, &mut Context<P::Out>),
    ) {
        let (Entry { state, timers }, emitted) = (&mut self.entries[slot], &mut self.emitted);
        let mut context = Context { time, slot, earliest_timer, timers, emitted, forgets: false };
        call(&self.process, state.get_or_insert_default(), &mut context);
        if context.forgets {
            *state = None;
        }
        self.alarms.set(slot, timers.first().copied());
    }

    /// Fires the timers up to and including `bound`.
    fn fire(&mut self, bound: Timestamp, output: &mut Output) -> Result<(), Error> {
        while let Some((time, slots)) = self.alarms.ring(bound, &mut self.entries.keys) {
            for slot in slots {
                if self.entries[slot].timers.remove(&time) {
                    let next = (bound != Timestamp::MAX).then(|| time.shifted(1));
                    self.call(slot, time, next, P::on_timer);
                } else {
                    self.alarms.set(slot, self.entries[slot].timers.first().copied());
                }
                if self.emitted.rows.is_full() {
                    self.flush(output)?;
                }
            }
        }
        Ok(())
    }

    fn flush(&mut self, output: &mut Output) -> Result<(), Error> {
        let Emitted { slots, times, rows } = &mut self.emitted;
        if slots.is_empty() {
            return Ok(());
        }
        let mut columns = self.entries.keys.to_columns(std::mem::take(slots));
        columns.push(std::mem::take(times).into());
        columns.extend_from_slice(rows.take().columns());
        output.emit(Batch::new(columns))
    }

    fn reset_alarms(&mut self) {
        self.alarms = Alarms::of(self.entries.states.iter().map(|e| e.timers.first().copied()));
    }
}
