//! A plan's operators, built and wired together.

mod confine;
mod exposure;
mod guard;
mod sensors;
mod stage;
mod wiring;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use exposure::Exposure;
pub(crate) use guard::Guard;
pub(crate) use sensors::Lineage;
pub use stage::Output;
use stage::{Downstream, SavedStage};
pub(crate) use stage::{Duty, Stage};

use crate::{
    Batch, Error, Mistakes, Needs, Operator, Placement, Plan, Registry, Reject, Schema, StateLimit,
    Timestamp,
};

/// Takes a batch for the sink with that number.
pub type Deliver<'a> = dyn FnMut(usize, Batch) -> Result<(), Error> + 'a;

/// Fails once the work is no longer wanted.
pub(crate) type Check = Arc<dyn Fn() -> Result<(), Error> + Send + Sync>;

/// The operators of a plan, ready for rows. It is driven from outside and never blocks.
pub struct Dataflow {
    pub(crate) streams: Vec<Stream>,
    /// Each comes after those that feed it.
    pub(crate) stages: Vec<Stage>,
    /// Each source's stream. Its rejected rows are the stream after that.
    pub(crate) sources: Vec<usize>,
    pub(crate) sinks: Vec<usize>,
    /// By stream.
    pub(crate) watermarks: Vec<Timestamp>,
}

pub(crate) struct Stream {
    pub name: String,
    pub schema: Schema,
    readers: Vec<Reader>,
    lineage: Option<Lineage>,
    /// How many of its rows one of each source's may become, joins apart.
    growth: usize,
    /// The same for all streams of a dataflow.
    check: Option<Check>,
}

#[derive(Clone, Copy)]
enum Reader {
    Stage { index: usize, input: usize },
    Sink(usize),
}

impl Stream {
    #[inline]
    fn go_on(&self) -> Result<(), Error> {
        self.check.as_ref().map_or(Ok(()), |check| check())
    }
}

/// The state of every operator in a dataflow.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot(Vec<SavedStage>);

impl Snapshot {
    pub(crate) fn state_bytes(&self) -> usize {
        self.0.iter().map(|stage| stage.state.len()).sum()
    }
}

impl Dataflow {
    /// Builds `plan` for sources with the given schemas, in the plan's order.
    pub fn new(plan: &Plan, sources: &[Schema], registry: &Registry) -> Result<Self, Mistakes> {
        let mut mistakes = Mistakes::default();
        let sources = sources.iter().cloned().map(Some).collect();
        let dataflow = Self::build(plan, sources, registry, StateLimit::DEFAULT, &mut mistakes);
        mistakes.or_ok(dataflow)
    }

    /// Feeds rows to the source with that number.
    pub fn push(&mut self, source: usize, batch: Batch, sinks: &mut Deliver) -> Result<(), Error> {
        self.push_stream(self.sources[source], batch, sinks)
    }

    /// Feeds rows to a source's side stream `rejected`.
    pub fn reject(
        &mut self,
        source: usize,
        rows: &[Reject],
        sinks: &mut Deliver,
    ) -> Result<(), Error> {
        let stream = self.sources[source] + 1;
        self.downstream(sinks).pass(stream, Reject::batch(rows))
    }

    /// Says that a source's rows before `watermark` have all come, and emits what that completes.
    pub fn advance(
        &mut self,
        source: usize,
        watermark: Timestamp,
        sinks: &mut Deliver,
    ) -> Result<(), Error> {
        let stream = self.sources[source];
        self.watermarks[stream] = self.watermarks[stream].max(watermark);
        self.watermarks[stream + 1] = untimed(self.watermarks[stream]);
        self.propagate(sinks)
    }

    fn propagate(&mut self, sinks: &mut Deliver) -> Result<(), Error> {
        for index in 0..self.stages.len() {
            let (done, stages) = self.stages.split_at_mut(index + 1);
            let stage = &mut done[index];
            let lowest = match stage.duty {
                Duty::Here => stage.inputs.iter().map(|input| self.watermarks[*input]).min(),
                Duty::Merging(watermark) => Some(watermark),
                Duty::Elsewhere => None,
            };
            let Some(watermark) = lowest.filter(|lowest| *lowest > stage.watermark) else {
                continue;
            };
            let downstream = Downstream { streams: &self.streams, stages, first: index + 1, sinks };
            self.watermarks[stage.output] = stage.advance(watermark, downstream)?;
            stage.late_streams.iter().for_each(|late| self.watermarks[*late] = untimed(watermark));
        }
        Ok(())
    }

    /// The columns that the sink with that number receives.
    pub fn sink_schema(&self, sink: usize) -> &Schema {
        &self.streams[self.sinks[sink]].schema
    }

    /// How many rows came too late to be used.
    pub fn late(&self) -> u64 {
        self.stages.iter().map(|stage| stage.late).sum()
    }

    /// Whether any step needs its rows in order of time.
    pub fn needs_order(&self) -> bool {
        self.stages.iter().any(|stage| stage.operator.needs_order())
    }

    /// Whether any step holds rows back to put them in order.
    pub(crate) fn sorts_before(&self, stage: usize) -> bool {
        self.stages[..stage].iter().any(|stage| !stage.sorters.is_empty())
    }

    /// Whether every step takes each row by itself, so that order does not matter.
    pub fn is_row_by_row(&self) -> bool {
        let is_local = |operator: &dyn Operator| {
            operator.placement() == Placement::Local && !operator.needs_order()
        };
        self.stages.iter().all(|stage| is_local(stage.operator.as_ref()))
    }

    /// Whether anything reads a source's rejected rows.
    pub fn wants_rejects(&self, source: usize) -> bool {
        !self.streams[self.sources[source] + 1].readers.is_empty()
    }

    /// The columns of each source on which the sinks' rows depend.
    pub fn needs(&self) -> Vec<Needs> {
        // A step whose rows go nowhere still runs.
        let running = self.stages.iter().map(|stage| (stage.output, Needs::NONE));
        let mut needs = self.needs_of(running.chain(self.sinks.iter().map(|at| (*at, Needs::All))));
        self.sources.iter().map(|stream| needs[*stream].take().unwrap_or(Needs::NONE)).collect()
    }

    /// Saves every operator's state.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        self.stages.iter().map(Stage::save).collect::<Result<_, _>>().map(Snapshot)
    }

    /// Gives a fresh dataflow's operators the state saved under their ids.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        for stage in &mut self.stages {
            if let Some(saved) = snapshot.0.iter().find(|saved| saved.id == stage.id) {
                stage.load(saved)?;
                self.watermarks[stage.output] = stage.promised;
                for late in &stage.late_streams {
                    self.watermarks[*late] = untimed(stage.watermark);
                }
            }
        }
        Ok(())
    }

    /// Has `check` called before each batch that passes from step to step.
    pub(crate) fn check_with(&mut self, check: &Check) {
        self.streams.iter_mut().for_each(|stream| stream.check = Some(check.clone()));
    }

    fn downstream<'a>(&'a mut self, sinks: &'a mut Deliver) -> Downstream<'a> {
        Downstream { streams: &self.streams, stages: &mut self.stages, first: 0, sinks }
    }
}

/// A side stream has no event time, so its watermark says only whether it has ended.
fn untimed(watermark: Timestamp) -> Timestamp {
    if watermark == Timestamp::MAX { watermark } else { Timestamp::MIN }
}
