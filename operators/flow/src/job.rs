//! A plan cut at its aggregate, to run over a fleet.
//!
//! Nodes run the steps up to the cut and send that step's snapshot. Each tier merges the snapshots
//! from below, and the top tier runs the rest.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Area, Batch, Dataflow, Error, Field, Mistakes, Operator, Placement, Plan, Registry, Schema,
    Settings, Step, Table, Texts, Timestamp, Type, Zone, reading,
};

/// The readings that a job is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection {
    /// The sensor's name, which is the same on every node that has it.
    pub sensor: String,
    /// Only nodes inside this area.
    pub area: Option<Area>,
    /// Only readings in this range, which includes its start and excludes its end.
    pub times: Range<Timestamp>,
    /// How many places of each node's area the `area` column shows.
    pub area_depth: Option<usize>,
}

impl Selection {
    const OPERATOR: &str = "sensor";

    /// Every reading of `sensor`.
    pub fn of(sensor: impl Into<String>) -> Self {
        let times = Timestamp::MIN..Timestamp::MAX;
        Self { sensor: sensor.into(), area: None, times, area_depth: None }
    }

    /// Whether it takes in `sensor` on a node in `area`.
    pub fn includes(&self, sensor: &str, area: &Area) -> bool {
        self.sensor == sensor && self.area.as_ref().is_none_or(|wanted| wanted.includes(area))
    }

    /// The source of a job's plan. Its columns are `key`, `time`, `value` and `area`.
    pub fn to_step(&self, id: &str) -> Step {
        let bound = |time, open| (time != open).then(|| Timestamp::to_string(&time));
        let parameters = json!({
            "sensor": self.sensor,
            "area": self.area,
            "from": bound(self.times.start, Timestamp::MIN),
            "to": bound(self.times.end, Timestamp::MAX),
            "area_depth": self.area_depth,
        });
        Step::new(id, Self::OPERATOR, &parameters)
    }

    fn read(settings: &mut Settings<'_>) -> Option<Self> {
        let sensor = settings.required("sensor");
        let (area, area_depth) = (settings.optional("area"), settings.optional("area_depth"));
        let mut bound = |key| {
            let text: String = settings.optional(key)?;
            settings.check(key, Timestamp::parse(&text, &Zone::UTC))
        };
        let times = bound("from").unwrap_or(Timestamp::MIN)..bound("to").unwrap_or(Timestamp::MAX);
        if times.is_empty() {
            let Range { start, end } = times;
            settings.refuse_table(format!("the range from {start} to {end} is empty"));
        }
        Some(Self { sensor: sensor?, area, times, area_depth })
    }
}

/// What one node, or all nodes below a tier, contribute to a job: aggregates, never readings.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Partial(#[serde(with = "serde_bytes")] Vec<u8>);

/// One tier's share of a job.
pub struct Job {
    selection: Selection,
    dataflow: Dataflow,
    /// The stream of the step whose snapshots are merged.
    cut: usize,
}

impl Job {
    /// The most rows that a job may gather.
    pub const MAX_GROUPS: usize = 1_000_000;

    /// Builds a plan with one [`Selection`] as its source, then a chain of steps, and no sink.
    pub fn new(plan: &Plan, registry: &Registry) -> Result<Self, Error> {
        let source = match (&plan.sources[..], &plan.sinks[..]) {
            ([source], []) if source.operator == Selection::OPERATOR => source,
            _ => {
                return Err(Error::at(
                    &[],
                    "a job has one source, of type \"sensor\", and no sink",
                ));
            }
        };
        let mut mistakes = Mistakes::default();
        let selection = source.read("sources", &mut mistakes, Selection::read);
        let sources = vec![Some(source_schema())];
        let dataflow = Dataflow::build(plan, sources, registry, Self::MAX_GROUPS, &mut mistakes);
        let (selection, dataflow) = mistakes.or_ok(selection.zip(dataflow))?;
        Ok(Self { selection, cut: find_cut(&dataflow)?, dataflow })
    }

    /// The readings that it is about.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Whether its result can reveal series keys.
    pub fn reads_keys(&self) -> bool {
        self.dataflow.needs()[0].includes(reading::KEY)
    }

    /// Takes selected readings from a node in `area`.
    pub fn push(&mut self, readings: &Batch, area: &Area) -> Result<(), Error> {
        let area = area.truncated(self.selection.area_depth.unwrap_or(usize::MAX));
        let mut columns = readings.columns().to_vec();
        columns.push(Texts::repeat(area, readings.len()).into());
        self.dataflow.flow(0, vec![Batch::new(columns)], None).map(drop)
    }

    /// Takes in the contribution of a tier below.
    pub fn merge(&mut self, partial: &Partial) -> Result<(), Error> {
        self.cut_operator().restore(&partial.0)
    }

    /// This tier's contribution to the one above.
    pub fn into_partial(mut self) -> Result<Partial, Error> {
        self.cut_operator().snapshot().map(Partial)
    }

    /// Runs the rest of the plan, at the top tier.
    pub fn finish(mut self) -> Result<Table, Error> {
        let mut batches = self.dataflow.flow(self.cut - 1, Vec::new(), Some(Timestamp::MAX))?;
        let schema = self.dataflow.streams()[batches.len() - 1].schema.clone();
        Ok(Table { schema, batches: batches.pop().unwrap_or_default() })
    }

    fn cut_operator(&mut self) -> &mut dyn Operator {
        self.dataflow.stage_mut(self.cut).expect("the cut is an operator").operator.as_mut()
    }
}

fn source_schema() -> Schema {
    let mut schema = reading::schema();
    schema.keys.insert(0, schema.fields.len());
    schema.fields.push(Field::new("area", Type::Text));
    schema
}

fn find_cut(dataflow: &Dataflow) -> Result<usize, Error> {
    let mut cut = None;
    for (index, stream) in dataflow.streams().iter().enumerate() {
        let Some(stage) = &stream.stage else { continue };
        let refuse = |message| Err(Error::at(&["steps", &stream.id], message));
        if stage.input + 1 != index {
            return refuse("a job's steps form one chain, with no branches");
        }
        match (cut, stage.operator.placement()) {
            (None, Placement::Merged) => cut = Some(index),
            (None, Placement::Central) => {
                return refuse("this step needs other nodes' rows, so it must follow an aggregate");
            }
            _ => {}
        }
    }
    cut.ok_or_else(|| Error::at(&[], "a job needs an aggregate, since readings stay on their node"))
}
