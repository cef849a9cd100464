//! A plan that reads sensors, built. Jobs and standing graphs both begin so.

use super::Selection;
use crate::{
    Area, Batch, Dataflow, Deliver, Error, Mistakes, Placement, Plan, Registry, StateLimit, Table,
    Texts, Timestamp, Zone,
    reading::{Meaning, Site},
};

pub(crate) struct Sourced {
    pub selections: Vec<Selection>,
    /// The number among all sources of each selection.
    pub sensors: Vec<usize>,
    /// The other sources' numbers and rows, until they have been fed in.
    pub tables: Vec<(usize, Table)>,
    pub dataflow: Dataflow,
}

impl Sourced {
    /// Builds a plan whose sources are [`Selection`]s, or have their rows among its tables.
    pub fn build(plan: &Plan, registry: &Registry, limit: StateLimit) -> Result<Self, Error> {
        let mut mistakes = Mistakes::default();
        if plan.sources.iter().all(|source| source.operator != Selection::OPERATOR) {
            let advice = "a fleet needs one of type \"sensor\"; a graph of files is for `run`";
            mistakes.add(&["sources"], advice);
        }
        Self::build_any(plan, registry, limit, mistakes)
    }

    /// Likewise, though it may have no sensor. It fails if there are `mistakes` already.
    pub fn build_any(
        plan: &Plan,
        registry: &Registry,
        limit: StateLimit,
        mut mistakes: Mistakes,
    ) -> Result<Self, Error> {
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
        if plan.sinks.is_empty() && mistakes.0.is_empty() {
            mistakes.add(&["sinks"], "the graph needs a result");
        }
        let dataflow = Dataflow::build(plan, schemas, registry, limit, &mut mistakes);
        Ok(Self { selections, sensors, tables, dataflow: mistakes.or_ok(dataflow)? })
    }

    pub fn begin(
        &mut self,
        selection: usize,
        (area, zone): (&Area, &Zone),
        meaning: Meaning,
        now: Timestamp,
    ) -> Result<(), Error> {
        let own = &self.selections[selection];
        let (area, zone, times) = (own.shown(area).to_owned(), zone.clone(), own.times.clone());
        self.dataflow.begin_rows(self.sensors[selection], &Site { area, zone, meaning, times, now })
    }

    /// Takes selected readings from a node in `area`.
    pub fn push(
        &mut self,
        selection: usize,
        readings: &Batch,
        area: &Area,
        sinks: &mut Deliver,
    ) -> Result<(), Error> {
        self.dataflow.push(self.sensors[selection], self.rows(selection, readings, area), sinks)
    }

    /// Readings as their source yields them.
    pub fn rows(&self, selection: usize, readings: &Batch, area: &Area) -> Batch {
        let mut columns = readings.columns().to_vec();
        columns.push(Texts::repeat(self.selections[selection].shown(area), readings.len()).into());
        Batch::new(columns)
    }

    /// By sink, the column of event time if it gets a selection's readings row by row.
    pub fn time_columns_of_sinks(&self, selection: usize) -> Vec<Option<usize>> {
        let Dataflow { streams, stages, sources, sinks, .. } = &self.dataflow;
        let mut reached = vec![sources[self.sensors[selection]]];
        for stage in stages.iter().filter(|it| it.operator.placement() == Placement::Local) {
            if stage.inputs.iter().all(|input| reached.contains(input)) {
                reached.push(stage.output);
            }
        }
        sinks.iter().map(|at| streams[*at].schema.time.filter(|_| reached.contains(at))).collect()
    }

    /// Advances every sensor.
    pub fn advance_all(&mut self, watermark: Timestamp, sinks: &mut Deliver) -> Result<(), Error> {
        self.sensors.iter().try_for_each(|source| self.dataflow.advance(*source, watermark, sinks))
    }

    pub fn feed_tables(&mut self, sinks: &mut Deliver) -> Result<(), Error> {
        for (source, table) in self.tables.drain(..) {
            let mut batches = table.batches.into_iter();
            batches.try_for_each(|batch| self.dataflow.push(source, batch, sinks))?;
            self.dataflow.advance(source, Timestamp::MAX, sinks)?;
        }
        Ok(())
    }
}
