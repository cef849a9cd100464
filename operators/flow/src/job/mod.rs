//! A plan cut at its aggregates, to run over a fleet.
//!
//! Nodes run the steps up to the cuts and send those steps' snapshots. Each tier merges the snapshots
//! from below, and the top tier runs the rest.

mod cut;
mod selection;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use cut::Cut;
pub use selection::{Scope, Selection};

use crate::{
    Area, Batch, Dataflow, Deliver, Error, Length, Mistakes, Plan, Registry, Schema, StateLimit,
    Table, Texts, Timestamp, Zone,
    reading::{self, Kind, Site},
};

/// What one node, or all nodes below a tier, contribute to a job: aggregates, never readings.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Partial(Vec<ByteBuf>);

/// One tier's share of a job.
pub struct Job {
    selections: Vec<Selection>,
    /// The number among all sources of each selection.
    sensors: Vec<usize>,
    /// The other sources' numbers and rows, until they have been fed in.
    tables: Vec<(usize, Table)>,
    dataflow: Dataflow,
    cut: Cut,
}

impl Job {
    /// The most rows that a job's step may hold, and that its answer may have.
    pub const LIMIT: StateLimit = StateLimit(1_000_000);

    /// Builds a plan whose sources are [`Selection`]s, or have their rows among its tables. Each of
    /// its sinks stands for one table of the answer.
    pub fn new(plan: &Plan, registry: &Registry) -> Result<Self, Error> {
        let mut mistakes = Mistakes::default();
        let (mut selections, mut sensors, mut tables, mut schemas) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (number, source) in plan.sources.iter().enumerate() {
            schemas.push(
                if let Some(table) = plan.tables.get(&source.id).filter(|t| t.is_sound()) {
                    tables.push((number, table.clone()));
                    Some(table.schema.clone())
                } else if source.operator == Selection::OPERATOR
                    && !plan.tables.contains_key(&source.id)
                {
                    let (selection, schema) =
                        source.read("sources", &mut mistakes, Selection::read).unzip();
                    selections.extend(selection);
                    sensors.push(number);
                    schema
                } else {
                    mistakes.add(
                        &["sources", &source.id],
                        "it is no sensor, and its rows did not come along",
                    );
                    None
                },
            );
        }
        if sensors.is_empty() {
            let advice = "a job needs one of type \"sensor\"; a graph of files is for `run`";
            mistakes.add(&["sources"], advice);
        } else if plan.sinks.is_empty() {
            mistakes.add(&["sinks"], "a job needs a result");
        }
        let dataflow = Dataflow::build(plan, schemas, registry, Self::LIMIT, &mut mistakes);
        let mut dataflow = mistakes.or_ok(dataflow)?;
        let cut = Cut::find(plan, &dataflow)?;
        cut.stages.iter().for_each(|cut| dataflow.stages[*cut].is_gathering = true);
        Ok(Self { selections, sensors, tables, dataflow, cut })
    }

    /// The readings that it is about. Other methods know each by its place here.
    pub fn selections(&self) -> &[Selection] {
        &self.selections
    }

    /// Whether its result can reveal a selection's series keys.
    pub fn reads_keys(&self, selection: usize) -> bool {
        let needs = self.dataflow.needs();
        let is_read = |source: &usize| needs[*source].includes(reading::KEY);
        // A key that matches a known one is known too.
        is_read(&self.sensors[selection])
            || self.cut.matches_table
            || self.cut.matches_sensors && self.sensors.iter().any(is_read)
    }

    /// Whether a node should push its readings in order of time, and call [`Self::advance`].
    pub fn needs_order(&self) -> bool {
        let last = self.cut.stages.last().map_or(0, |cut| cut + 1);
        self.dataflow.stages[..last].iter().any(|stage| stage.operator.needs_order())
    }

    /// The columns of one table of the answer.
    pub fn answer_schema(&self, sink: usize) -> &Schema {
        self.dataflow.sink_schema(sink)
    }

    /// Tells the steps that read a selection about the node in `area`, even if it has no readings.
    pub fn begin(
        &mut self,
        selection: usize,
        area: &Area,
        zone: &Zone,
        kind: Kind,
        interval: Option<Length>,
    ) {
        let area = self.selections[selection].shown(area).to_owned();
        let site = Site { area, zone: zone.clone(), kind, interval };
        let stream = self.dataflow.sources[self.sensors[selection]];
        for stage in self.dataflow.stages.iter_mut().filter(|stage| stage.inputs == [stream]) {
            stage.operator.begin_rows(&site);
        }
    }

    /// Takes selected readings from a node in `area`.
    pub fn push(&mut self, selection: usize, readings: &Batch, area: &Area) -> Result<(), Error> {
        if !self.tables.is_empty() {
            self.feed_tables(&mut ignore)?;
            // Until its first watermark, a lookup holds every row back.
            self.advance_all(Timestamp::MIN.shifted(1), &mut ignore)?;
        }
        let area = self.selections[selection].shown(area);
        let mut columns = readings.columns().to_vec();
        columns.push(Texts::repeat(area, readings.len()).into());
        self.dataflow.push(self.sensors[selection], Batch::new(columns), &mut ignore)
    }

    /// Says that all of a selection's readings before `watermark` have been pushed.
    pub fn advance(&mut self, selection: usize, watermark: Timestamp) -> Result<(), Error> {
        self.dataflow.advance(self.sensors[selection], watermark, &mut ignore)
    }

    /// Takes in the contribution of a tier below.
    pub fn merge(&mut self, partial: &Partial) -> Result<(), Error> {
        if partial.0.len() != self.cut.stages.len() {
            return Err(Error::Input("the contribution is to another job".to_owned()));
        }
        let mut snapshots = self.cut.stages.iter().zip(&partial.0);
        snapshots
            .try_for_each(|(cut, snapshot)| self.dataflow.stages[*cut].operator.restore(snapshot))
    }

    /// This tier's contribution to the one above.
    pub fn into_partial(mut self) -> Result<Partial, Error> {
        self.advance_all(Timestamp::MAX, &mut ignore)?;
        // An answer has no count of late rows, so it would pass for whole.
        if self.dataflow.late() > 0 {
            let cause = "a step moved rows back in time, which made them late for another";
            return Err(Error::Input(cause.to_owned()));
        }
        let snapshot = |cut: &usize| {
            let operator = &mut self.dataflow.stages[*cut].operator;
            operator.end_rows().and_then(|()| operator.snapshot()).map(ByteBuf::from)
        };
        self.cut.stages.iter().map(snapshot).collect::<Result<_, _>>().map(Partial)
    }

    /// Runs the rest of the plan, at the top tier. Gives a table for each sink.
    pub fn finish(mut self) -> Result<Vec<Table>, Error> {
        let empty = |sink| Table { schema: self.answer_schema(sink).clone(), batches: Vec::new() };
        let (mut answer, mut rows) = (Vec::from_iter((0..self.dataflow.sinks.len()).map(empty)), 0);
        let mut keep = |sink: usize, batch: Batch| {
            rows += batch.len();
            answer[sink].batches.push(batch);
            Self::LIMIT.check(rows, "rows of an answer")
        };
        self.dataflow.stages.iter_mut().for_each(|stage| stage.is_gathering = false);
        self.feed_tables(&mut keep)?;
        self.advance_all(Timestamp::MAX, &mut keep)?;
        Ok(answer)
    }

    fn advance_all(&mut self, watermark: Timestamp, sinks: &mut Deliver) -> Result<(), Error> {
        self.sensors.iter().try_for_each(|source| self.dataflow.advance(*source, watermark, sinks))
    }

    fn feed_tables(&mut self, sinks: &mut Deliver) -> Result<(), Error> {
        for (source, table) in self.tables.drain(..) {
            table
                .batches
                .into_iter()
                .try_for_each(|batch| self.dataflow.push(source, batch, sinks))?;
            self.dataflow.advance(source, Timestamp::MAX, sinks)?;
        }
        Ok(())
    }
}

fn ignore(_: usize, _: Batch) -> Result<(), Error> {
    Ok(())
}
