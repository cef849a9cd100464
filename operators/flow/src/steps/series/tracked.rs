//! Runs a [`Tracker`] for each series, and works out the watermark that they allow.

use std::ops::Range;

use super::tracker::{Gathered, Rows, Surroundings, Tracker};
use crate::{
    Batch, Build, BuildOperator, ColumnWriter, Error, Expression, Field, Haste, Length, Needs,
    Operator, Output, Placement, Schema, Settings, Timestamp, Type, Zone,
    reading::{Margin, Meaning, Site},
    steps::{alarms::Alarms, keyed::Keyed, keys::Keys},
};

/// A series' last reading, and its state.
type Series<T> = (Option<(Timestamp, f64)>, <T as Tracker>::State);

pub(crate) struct Tracked<T: Tracker> {
    tracker: T,
    value: Expression,
    time_column: usize,
    series: Keyed<Series<T>>,
    due: Alarms,
    unsettled: Alarms,
    /// In a live graph whose keys keep changing, a series that is silent for so long may be dropped.
    forget: Length,
    is_in_turn: bool,
    gap: Option<Range<Timestamp>>,
    around: Surroundings,
    gathered: Gathered,
    schema: Schema,
}

impl<T: Tracker> BuildOperator for Tracked<T> {
    const NAME: &'static str = T::NAME;

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let (input, tracker) = (build.input, T::read(settings, build));
        let text = settings.optional("value").unwrap_or_else(|| "value".to_owned());
        let value = settings.check("value", Expression::compile(&text, input, Type::Number));
        let zone: Zone = settings.optional("tz").unwrap_or_else(|| input.zone.clone());
        let time_column = settings.check("input", input.timed())?;
        let mut schema = Schema {
            time: Some(input.keys.len()),
            zone: zone.clone(),
            ..input.select(&input.keys)
        };
        for (name, value_type) in T::COLUMNS {
            let name = if name.is_empty() { &input.fields[time_column].name } else { *name };
            settings.check("input", schema.add(Field::new(name, *value_type)))?;
        }
        let columns = T::COLUMNS.iter().map(|column| ColumnWriter::new(column.1)).collect();
        Some(Self {
            tracker: tracker?,
            value: value?,
            time_column,
            series: Keyed::new(Keys::new(input.keys.clone(), input), input, build.limit),
            due: Alarms::default(),
            unsettled: Alarms::default(),
            forget: settings.optional("forget").unwrap_or(Length::seconds(90 * 86_400)),
            is_in_turn: false,
            gap: None,
            around: Surroundings::in_zone(zone),
            gathered: Gathered { slots: Vec::new(), columns },
            schema,
        })
    }
}

impl<T: Tracker> Operator for Tracked<T> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let batch = output.without_late(batch, self.time_column, self.around.floor)?;
        let (slots, values) = (self.series.slots(&batch)?, self.value.evaluate(&batch));
        let times = batch.columns()[self.time_column].times();
        let (mut first, mut conflicts) = (0, Vec::new());
        let notes_gaps = self.around.live_since.is_some() && self.tracker.fills_gaps();
        for run in slots.chunk_by(u32::eq) {
            if notes_gaps {
                self.note_gap(run[0], times[first]);
            }
            self.visit(run[0], output, |tracker, (last, state), rows| {
                (first..first + run.len()).try_for_each(|row| {
                    let reading = (times[row], values.numbers()[row]);
                    match *last {
                        Some((time, value)) if time >= reading.0 => {
                            let is_repeat =
                                time == reading.0 && value.total_cmp(&reading.1).is_eq();
                            conflicts.extend((!is_repeat).then_some(row as u32));
                            Ok(())
                        }
                        _ => tracker.push(state, *last.insert(reading), rows),
                    }
                })
            })?;
            first += run.len();
        }
        if let (Some(row), None) = (conflicts.first(), self.around.live_since) {
            let time = times[*row as usize].in_zone(&self.around.zone);
            return Err(Error::Input(format!(
                "a series has two values for {time}; name the column that tells them apart as the \
                 source's `key`, or filter by it"
            )));
        }
        output.set_aside(0, batch.take(&conflicts))?;
        if let Some(current) = slots.last().filter(|_| self.is_in_turn && self.series.is_due()) {
            self.end_all_but(*current, output)?;
        }
        self.flush(output)
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        let known = match self.around.live_since {
            _ if watermark == Timestamp::MAX => self.known_at_end(),
            // A job's watermark goes on through its margin, where a series only seems silent.
            None => watermark.min(self.around.times.end),
            Some(_) => watermark,
        };
        // Rows at the watermark itself may still come.
        while let Some((_, slots)) = self.due.ring(known.shifted(-1), &mut self.series.keys) {
            slots
                .into_iter()
                .try_for_each(|slot| self.give_up_if_due(slot, known, output).map(drop))?;
        }
        if watermark == Timestamp::MAX {
            let mut slots = Vec::from_iter(0..self.series.states.len() as u32);
            self.series.keys.sort(&mut slots, |slot| *slot);
            slots.into_iter().try_for_each(|slot| {
                self.visit(slot, output, |tracker, (_, state), rows| tracker.finish(state, rows))
            })?;
            return self.flush(output).map(|()| watermark);
        }
        let unsettled =
            self.unsettled.earliest(|slot| self.tracker.unsettled(&self.series[slot].1));
        let earliest = unsettled.map_or(watermark, |time| time.min(watermark));
        self.around.floor = self.tracker.stamp(earliest, &self.around.zone).max(self.around.floor);
        self.flush(output)?;
        if self.around.live_since.is_some() && self.series.is_due() {
            self.forget_silent(watermark.shifted(-self.forget.nanos()));
        }
        Ok(self.around.floor)
    }

    fn needs_order(&self) -> bool {
        true
    }

    fn margin(&self) -> Option<Margin> {
        Some(self.tracker.margin())
    }

    fn reach(&self, time: Timestamp) -> Option<Timestamp> {
        T::IS_REVISABLE.then(|| self.tracker.stamp(time, &self.around.zone))
    }

    fn take_gap(&mut self) -> Option<Range<Timestamp>> {
        self.gap.take()
    }

    fn accepts(&self, meaning: &Meaning) -> Result<(), String> {
        self.tracker.suited_to(meaning).map(drop)
    }

    fn begin_rows(&mut self, site: &Site) {
        if let Ok(Some(tracker)) = self.tracker.suited_to(&site.meaning) {
            self.tracker = tracker;
        }
        (self.around.times, self.around.now) = (site.times.clone(), site.now);
        self.reset_alarms();
    }

    fn expect_series_in_turn(&mut self) {
        self.is_in_turn = true;
    }

    fn go_live(&mut self, since: Timestamp) -> Haste {
        self.around.live_since = Some(since);
        self.reset_alarms();
        self.tracker.haste()
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        self.series.save(self.around.floor)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        self.around.floor = self.series.load(snapshot)?;
        self.reset_alarms();
        Ok(())
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        let keys = self.series.keys.columns.iter().enumerate();
        let shown = keys.filter(|(at, _)| wanted.includes(*at)).map(|(_, key)| *key);
        Needs::NONE.and(shown).and(self.value.columns())
    }

    fn placement(&self) -> Placement {
        Placement::PerKey
    }
}

impl<T: Tracker> Tracked<T> {
    #[inline]
    fn visit(
        &mut self,
        slot: u32,
        output: &mut Output,
        work: impl FnOnce(&T, &mut Series<T>, &mut Rows) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Self { tracker, series: Keyed { keys, states, .. }, around, gathered, .. } = self;
        let series = &mut states[slot as usize];
        work(tracker, series, &mut Rows { around, slot, keys, gathered, output })?;
        self.set_alarms(slot);
        Ok(())
    }

    #[inline]
    fn set_alarms(&mut self, slot: u32) {
        let state = &self.series[slot].1;
        self.due.set(slot, self.tracker.due(state, &self.around));
        self.unsettled.set(slot, self.tracker.unsettled(state));
    }

    fn reset_alarms(&mut self) {
        (self.due, self.unsettled) = Default::default();
        (0..self.series.states.len() as u32).for_each(|slot| self.set_alarms(slot));
    }

    /// Takes a series' next time. Rows before the floor have gone out without what that tells.
    fn note_gap(&mut self, slot: u32, time: Timestamp) {
        if let Some((last, _)) = self.series[slot].0.filter(|last| last.0 < self.around.floor) {
            let gap = self.gap.get_or_insert(last..time);
            *gap = gap.start.min(last)..gap.end.max(time.shifted(1));
        }
    }

    /// Drops the series that have been silent `since` then, and have no row to come.
    fn forget_silent(&mut self, since: Timestamp) {
        let Self { tracker, series, around, .. } = self;
        series.sweep(|(last, state)| {
            last.is_some_and(|last| last.0 >= since)
                || tracker.due(state, around).or(tracker.unsettled(state)).is_some()
        });
        self.reset_alarms();
    }

    /// Returns whether it was due before what is `known`.
    fn give_up_if_due(
        &mut self,
        slot: u32,
        known: Timestamp,
        output: &mut Output,
    ) -> Result<bool, Error> {
        let is_due =
            self.tracker.due(&self.series[slot].1, &self.around).is_some_and(|due| due < known);
        self.visit(
            slot,
            output,
            |tracker, (_, state), rows| {
                if is_due { tracker.give_up(state, rows) } else { Ok(()) }
            },
        )?;
        Ok(is_due)
    }

    /// Finishes and drops the other series, as the end of the stream would.
    fn end_all_but(&mut self, current: u32, output: &mut Output) -> Result<(), Error> {
        for slot in (0..self.series.states.len() as u32).filter(|slot| *slot != current) {
            while self.give_up_if_due(slot, self.known_at_end(), output)? {}
            self.visit(slot, output, |tracker, (_, state), rows| tracker.finish(state, rows))?;
            self.series[slot] = Default::default();
        }
        self.flush(output)?;
        self.series.sweep(|(last, _)| last.is_some());
        self.reset_alarms();
        Ok(())
    }

    fn flush(&mut self, output: &mut Output) -> Result<(), Error> {
        let Self { series: Keyed { keys, .. }, around, gathered, .. } = self;
        if gathered.slots.is_empty() {
            return Ok(());
        }
        Rows { around, slot: 0, keys, gathered, output }.flush()
    }

    /// A job knows that nothing came until the end of its range, or until now. A file just ends.
    fn known_at_end(&self) -> Timestamp {
        let end = self.around.times.end.min(self.around.now);
        if end == Timestamp::MAX { Timestamp::MIN } else { end }
    }
}
