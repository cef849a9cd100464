//! A plan cut at its aggregates, to run over a fleet.
//!
//! Nodes run the steps up to the cuts and send those steps' snapshots. Each tier merges the snapshots
//! from below, and the top tier runs the rest.

mod cut;
mod selection;
mod sourced;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub(crate) use cut::{Cut, Side};
pub use selection::{Scope, Selection};
pub(crate) use sourced::Sourced;

use crate::{
    Area, Batch, Error, Exposure, Mistakes, Piece, Plan, Registry, Schema, StateLimit, Table,
    Timestamp, Zone,
    dataflow::Stage,
    reading::{self, Condensed, Grouping, Margin, Meaning},
};

/// What one node, or all nodes below a tier, contribute to a job: aggregates, never readings.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Partial(Vec<ByteBuf>);

impl Partial {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|state| state.len()).sum()
    }
}

/// One tier's share of a job.
pub struct Job {
    built: Sourced,
    cut: Cut,
    /// Takes its sinks' rows before its end. Only a job that is not cut has any by then.
    early: Outlet,
}

type Outlet = Box<dyn FnMut(usize, Batch) -> Result<(), Error> + Send>;

impl Job {
    /// The most rows that a job's step may hold, and that its answer may have.
    pub const LIMIT: StateLimit = StateLimit(1_000_000);

    /// Builds a plan whose sources are [`Selection`]s, or have their rows among its tables. Each of
    /// its sinks stands for one table of the answer.
    pub fn new(plan: &Plan, registry: &Registry) -> Result<Self, Error> {
        let mut built = Sourced::build(plan, registry, Self::LIMIT)?;
        let cut = Cut::find(plan, &built.dataflow)?;
        cut.check_sinks(plan, &built.dataflow)?;
        cut.stages.iter().for_each(|cut| built.dataflow.stages[*cut].is_gathering = true);
        built.dataflow.trust_series_order();
        Ok(Self { built, cut, early: Box::new(ignore) })
    }

    /// Builds such a plan to run whole on one node, whose rows may then reach its sinks.
    pub fn uncut(plan: &Plan, registry: &Registry) -> Result<Self, Error> {
        let built = Sourced::build(plan, registry, StateLimit::DEFAULT)?;
        Ok(Self { built, cut: Cut::default(), early: Box::new(ignore) })
    }

    /// Builds a [fragment](crate::task::Fragment) of a task, which runs whole and may have no sensor.
    pub fn of_fragment(plan: &Plan, registry: &Registry) -> Result<Self, Error> {
        let built = Sourced::build_any(plan, registry, StateLimit::DEFAULT, Mistakes::default())?;
        Ok(Self { built, cut: Cut::default(), early: Box::new(ignore) })
    }

    /// What the rows for some of its sinks reveal of a selection.
    pub fn exposure(&self, selection: usize, sinks: impl Iterator<Item = usize>) -> Exposure {
        let Sourced { dataflow, sensors, .. } = &self.built;
        dataflow.exposure(sensors[selection], &Vec::from_iter(sinks.map(|at| dataflow.sinks[at])))
    }

    /// Has an uncut job hand each sink's rows to `deliver` as they come. Call it before it begins.
    pub fn deliver_to(
        &mut self,
        deliver: impl FnMut(usize, Batch) -> Result<(), Error> + Send + 'static,
    ) {
        self.early = Box::new(deliver);
    }

    /// Has it fail at its next batch once its result `is_wanted` no more.
    pub fn go_on_while(&mut self, is_wanted: impl Fn() -> bool + Send + Sync + 'static) {
        let check =
            move || is_wanted().then_some(()).ok_or_else(|| Error::Failed("it was stopped".into()));
        self.built.dataflow.check_with(&(std::sync::Arc::new(check) as _));
    }

    /// The readings that it is about. Other methods know each by its place here.
    pub fn selections(&self) -> &[Selection] {
        &self.built.selections
    }

    /// Leaves out of each selection the readings that are not in `times`. Call it first.
    pub fn narrow(&mut self, times: &Range<Timestamp>) {
        for Selection { times: own, .. } in &mut self.built.selections {
            let start = own.start.max(times.start);
            *own = start..own.end.min(times.end).max(start);
        }
    }

    /// Whether its result can reveal a selection's series keys.
    pub fn reads_keys(&self, selection: usize) -> bool {
        let needs = self.built.dataflow.needs();
        let is_read = |source: &usize| needs[*source].includes(reading::KEY);
        // A key that matches a known one is known too.
        is_read(&self.built.sensors[selection])
            || self.cut.matches_table
            || self.cut.matches_sensors && self.built.sensors.iter().any(is_read)
    }

    /// Whether a node should push its readings in order of time, and call [`Self::advance`]. If not, only
    /// each series must be in order.
    pub fn needs_order(&self) -> bool {
        self.cut.stages.last().is_none_or(|cut| self.built.dataflow.sorts_before(cut + 1))
    }

    /// The columns of one table of the answer.
    pub fn answer_schema(&self, sink: usize) -> &Schema {
        self.built.dataflow.sink_schema(sink)
    }

    /// Refuses a selection's values if a step cannot use them.
    pub fn accepts(&self, selection: usize, meaning: &Meaning) -> Result<(), Error> {
        self.built.dataflow.accepts(self.built.sensors[selection], meaning)
    }

    /// Tells the steps that read a selection about a node and its clock, even if it has no readings.
    /// Returns how far outside the selection's range the node should push readings.
    pub fn begin(
        &mut self,
        selection: usize,
        place: (&Area, &Zone),
        meaning: Meaning,
        now: Timestamp,
    ) -> Result<Margin, Error> {
        self.built.begin(selection, place, meaning, now)?;
        let Sourced { selections, sensors, dataflow, .. } = &mut self.built;
        let times = selections[selection].times.clone();
        let margin = dataflow.open_margin(sensors[selection], &times);
        if margin > Margin::None {
            // Sinks that get the readings row by row are kept from seeing the margin too.
            let clips = self.built.time_columns_of_sinks(selection);
            let mut deliver = std::mem::replace(&mut self.early, Box::new(ignore));
            self.early = Box::new(move |sink, batch| match clips[sink] {
                Some(column) => deliver(sink, batch.within(column, &times)),
                None => deliver(sink, batch),
            });
        }
        Ok(margin)
    }

    /// Its rows from `time` on rest on no reading before this, beyond its margin. With a step that may
    /// remember any earlier row there is no such bound.
    pub fn rests_on(&self, time: Timestamp) -> Option<Timestamp> {
        let mut stages = self.built.dataflow.stages.iter().rev();
        stages.try_fold(time, |time, stage| Some(stage.operator.reach(time)?.min(time)))
    }

    /// Says that each of a selection's series will come whole before the next, so that steps need
    /// remember only one.
    pub fn expect_series_in_turn(&mut self, selection: usize) {
        self.built.dataflow.expect_series_in_turn(self.built.sensors[selection]);
    }

    /// Takes selected readings from a node in `area`.
    pub fn push(&mut self, selection: usize, readings: &Batch, area: &Area) -> Result<(), Error> {
        if !self.built.tables.is_empty() {
            self.built.feed_tables(&mut self.early)?;
            // Until its first watermark, a lookup holds every row back.
            self.advance_all(Timestamp::MIN.shifted(1))?;
        }
        self.built.push(selection, readings, area, &mut self.early)
    }

    /// If summaries of a selection's readings give the same answer, which readings each may hold.
    pub fn grouping(&self, selection: usize) -> Option<Grouping> {
        self.built.dataflow.stages[self.sole_reader(selection)?].operator.grouping()
    }

    /// Takes such summaries from a node in `area`.
    pub fn push_summaries(
        &mut self,
        selection: usize,
        Condensed { rows, summaries }: &Condensed,
        area: &Area,
    ) -> Result<(), Error> {
        let refusal = || Error::Failed("this job takes no summaries".to_owned());
        let (reader, rows) = (self.sole_reader(selection), self.built.rows(selection, rows, area));
        let Stage { id, operator, .. } =
            &mut self.built.dataflow.stages[reader.ok_or_else(refusal)?];
        operator.add_summaries(&rows, summaries).map_err(|error| error.in_step(id))
    }

    /// Says that all of a selection's readings before `watermark` have been pushed.
    pub fn advance(&mut self, selection: usize, watermark: Timestamp) -> Result<(), Error> {
        self.built.dataflow.advance(self.built.sensors[selection], watermark, &mut self.early)
    }

    /// Takes in the contribution of a tier below.
    pub fn merge(&mut self, partial: &Partial) -> Result<(), Error> {
        if partial.0.len() != self.cut.stages.len() {
            return Err(Error::Input("the contribution is to another job".to_owned()));
        }
        let mut snapshots = self.cut.stages.iter().zip(&partial.0);
        snapshots.try_for_each(|(cut, snapshot)| {
            self.built.dataflow.stages[*cut].operator.restore(snapshot)
        })
    }

    /// This tier's contribution to the one above.
    pub fn into_partial(self) -> Result<Partial, Error> {
        let snapshot = |Stage { operator, .. }: &mut Stage| {
            operator.end_rows().and_then(|()| operator.snapshot()).map(ByteBuf::from)
        };
        self.end(snapshot).map(Partial)
    }

    /// A node's contribution as a standing graph hands it over, for each step at the cut.
    pub fn into_pieces(self) -> Result<Vec<Vec<Piece>>, Error> {
        self.end(|stage| {
            Ok(stage.operator.hand_over(Timestamp::MAX)?.unzip().1.unwrap_or_default())
        })
    }

    /// Runs the rest of the plan, at the top tier. Gives a table for each sink.
    pub fn finish(mut self) -> Result<Vec<Table>, Error> {
        let empty = |sink| Table { schema: self.answer_schema(sink).clone(), batches: Vec::new() };
        let (mut answer, mut rows) =
            (Vec::from_iter((0..self.built.dataflow.sinks.len()).map(empty)), 0);
        let mut keep = |sink: usize, batch: Batch| {
            rows += batch.len();
            answer[sink].batches.push(batch);
            Self::LIMIT.check(rows, "rows of an answer")
        };
        self.built.dataflow.stages.iter_mut().for_each(|stage| stage.is_gathering = false);
        self.built.feed_tables(&mut keep)?;
        self.built.advance_all(Timestamp::MAX, &mut keep)?;
        Ok(answer)
    }

    /// Ends an uncut job. Returns how many rows came too late for a step to use.
    pub fn finish_uncut(mut self) -> Result<u64, Error> {
        self.built.feed_tables(&mut self.early)?;
        self.advance_all(Timestamp::MAX).map(|()| self.built.dataflow.late())
    }

    /// The step at the cut that reads a selection, if no other step does.
    fn sole_reader(&self, selection: usize) -> Option<usize> {
        let stages = &self.built.dataflow.stages;
        let stream = self.built.dataflow.sources[self.built.sensors[selection]];
        let mut readers = (0..stages.len()).filter(|at| stages[*at].inputs.contains(&stream));
        readers.next().filter(|at| self.cut.stages.contains(at) && readers.next().is_none())
    }

    /// Ends every stream, and has each step at the cut `give` what it holds.
    fn end<T>(mut self, give: impl Fn(&mut Stage) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        self.advance_all(Timestamp::MAX)?;
        // An answer has no count of late rows, so it would pass for whole.
        if self.built.dataflow.late() > 0 {
            let cause = "a step moved rows back in time, which made them late for another";
            return Err(Error::Input(cause.to_owned()));
        }
        self.cut.stages.iter().map(|cut| give(&mut self.built.dataflow.stages[*cut])).collect()
    }

    fn advance_all(&mut self, watermark: Timestamp) -> Result<(), Error> {
        self.built.advance_all(watermark, &mut self.early)
    }
}

fn ignore(_: usize, _: Batch) -> Result<(), Error> {
    Ok(())
}
