//! A plan's operators, built and wired together.

use serde::{Deserialize, Serialize};

use crate::{
    Batch, Build, Error, Mistakes, Needs, Operator, Output, Plan, Registry, Schema, Step,
    Timestamp, unknown,
};

/// The most sources, steps and sinks in one plan.
const MAX_STEPS: usize = 256;

/// The operators of a plan, ready for rows. It is driven from outside and never blocks.
///
/// Streams are numbered: first the plan's sources, then its operators, each after its input.
pub struct Dataflow {
    streams: Vec<Stream>,
    sink_inputs: Vec<usize>,
    late: u64,
}

pub(crate) struct Stream {
    pub id: String,
    pub schema: Schema,
    /// Absent for a source.
    pub stage: Option<Stage>,
}

pub(crate) struct Stage {
    pub input: usize,
    pub operator: Box<dyn Operator>,
    name: String,
    version: u32,
}

/// The state of every operator in a dataflow.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot(Vec<SavedStep>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SavedStep {
    id: String,
    operator: String,
    version: u32,
    #[serde(with = "serde_bytes")]
    state: Vec<u8>,
}

impl Dataflow {
    /// The most groups that one step may hold open, outside a job.
    pub const MAX_GROUPS: usize = 50_000_000;

    /// Builds `plan` for sources with the given schemas, in the plan's order.
    pub fn new(plan: &Plan, sources: &[Schema], registry: &Registry) -> Result<Self, Mistakes> {
        let mut mistakes = Mistakes::default();
        let sources: Vec<_> = sources.iter().cloned().map(Some).collect();
        let dataflow = Self::build(plan, sources, registry, Self::MAX_GROUPS, &mut mistakes);
        mistakes.or_ok(dataflow)
    }

    /// Feeds rows to the source numbered `source`. Returns each resulting batch with its sink's number.
    pub fn push(&mut self, source: usize, batch: Batch) -> Result<Vec<(usize, Batch)>, Error> {
        let batches = self.flow(source, vec![batch], None)?;
        Ok(self.for_sinks(&batches))
    }

    /// Promises that `source` has no more rows before `watermark`. Returns what that completes.
    pub fn advance(
        &mut self,
        source: usize,
        watermark: Timestamp,
    ) -> Result<Vec<(usize, Batch)>, Error> {
        let batches = self.flow(source, Vec::new(), Some(watermark))?;
        Ok(self.for_sinks(&batches))
    }

    /// The columns that the sink numbered `sink` receives.
    pub fn sink_schema(&self, sink: usize) -> &Schema {
        &self.streams[self.sink_inputs[sink]].schema
    }

    /// How many rows came too late to be used.
    pub fn late(&self) -> u64 {
        self.late
    }

    /// Saves every operator's state.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        let stages = self.streams.iter().filter_map(|s| Some((&s.id, s.stage.as_ref()?)));
        let save = |(id, stage): (&String, &Stage)| {
            let (id, operator, state) =
                (id.clone(), stage.name.clone(), stage.operator.snapshot()?);
            Ok(SavedStep { id, operator, version: stage.version, state })
        };
        stages.map(save).collect::<Result<_, _>>().map(Snapshot)
    }

    /// Gives a fresh dataflow's operators the state saved under their ids.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        for saved in &snapshot.0 {
            let stream = self.streams.iter_mut().find(|stream| stream.id == saved.id);
            let Some(stage) = stream.and_then(|stream| stream.stage.as_mut()) else { continue };
            if (&stage.name, stage.version) != (&saved.operator, saved.version) {
                return Err(Error::Input(format!(
                    "step {:?} was saved by {} version {}, but is now {} version {}",
                    saved.id, saved.operator, saved.version, stage.name, stage.version
                )));
            }
            stage.operator.restore(&saved.state)?;
        }
        Ok(())
    }

    /// Builds whatever can be built, so that one mistake hides few others. A source has no schema if
    /// it could not be opened.
    pub(crate) fn build(
        plan: &Plan,
        sources: Vec<Option<Schema>>,
        registry: &Registry,
        max_groups: usize,
        mistakes: &mut Mistakes,
    ) -> Option<Self> {
        if plan.sources.len() + plan.steps.len() + plan.sinks.len() > MAX_STEPS {
            mistakes.add(&["steps"], format!("a graph has at most {MAX_STEPS} steps"));
            return None;
        }
        let mut streams = Vec::new();
        for (source, schema) in plan.sources.iter().zip(sources) {
            let stream = |schema| Stream { id: source.id.clone(), schema, stage: None };
            streams.extend(schema.map(stream));
        }
        let find = |streams: &[Stream], step: &Step| {
            streams.iter().position(|stream| Some(&stream.id) == step.inputs.first())
        };
        for step in in_flow_order(plan, mistakes) {
            let entry =
                registry.operators.find(&step.operator).and_then(|entry| match step.version {
                    Some(wanted) if wanted != entry.version => Err(format!(
                        "the plan needs version {wanted} of {:?}, but this binary has version {}",
                        step.operator, entry.version
                    )),
                    _ => Ok(entry),
                });
            let entry = entry.map_err(|cause| mistakes.add(&["steps", &step.id, "type"], cause));
            let (Ok(entry), Some(input)) = (entry, find(&streams, step)) else { continue };
            let build = Build { input: &streams[input].schema, registry, max_groups };
            let Some(operator) = step.read("steps", mistakes, |s| (entry.build)(s, &build)) else {
                continue;
            };
            let (id, schema) = (step.id.clone(), operator.schema().clone());
            let stage =
                Stage { input, operator, name: step.operator.clone(), version: entry.version };
            streams.push(Stream { id, schema, stage: Some(stage) });
        }
        let sink_inputs =
            plan.sinks.iter().map(|sink| find(&streams, sink)).collect::<Option<_>>()?;
        let whole = streams.len() == plan.sources.len() + plan.steps.len();
        whole.then_some(Self { streams, sink_inputs, late: 0 })
    }

    pub(crate) fn streams(&self) -> &[Stream] {
        &self.streams
    }

    pub(crate) fn stage_mut(&mut self, stream: usize) -> Option<&mut Stage> {
        self.streams[stream].stage.as_mut()
    }

    /// The columns of each stream that are used, given that sinks and the last stream use all.
    pub(crate) fn needs(&self) -> Vec<Needs> {
        let mut needs = vec![Needs::NONE; self.streams.len()];
        for stream in self.sink_inputs.iter().copied().chain(self.streams.len().checked_sub(1)) {
            needs[stream] = Needs::All;
        }
        for (index, stream) in self.streams.iter().enumerate().rev() {
            if let Some(stage) = &stream.stage {
                let needed = stage.operator.needs(needs[index].clone());
                needs[stage.input] = needed.union(needs[stage.input].clone());
            }
        }
        needs
    }

    /// Passes batches and then a watermark on from `origin`. Returns what each stream carried.
    pub(crate) fn flow(
        &mut self,
        origin: usize,
        input: Vec<Batch>,
        watermark: Option<Timestamp>,
    ) -> Result<Vec<Vec<Batch>>, Error> {
        let mut batches = vec![Vec::new(); self.streams.len()];
        let mut watermarks = vec![None; self.streams.len()];
        (batches[origin], watermarks[origin]) = (input, watermark);
        for (index, stream) in self.streams.iter_mut().enumerate().skip(origin + 1) {
            let Some(Stage { input, operator, .. }) = &mut stream.stage else { continue };
            let mut output = Output::default();
            for batch in batches[*input].iter().filter(|batch| !batch.is_empty()) {
                operator.process(batch.clone(), &mut output)?;
            }
            if let Some(watermark) = watermarks[*input] {
                watermarks[index] = Some(operator.advance(watermark, &mut output)?);
            }
            batches[index] = output.batches;
            self.late += output.late;
        }
        Ok(batches)
    }

    fn for_sinks(&self, batches: &[Vec<Batch>]) -> Vec<(usize, Batch)> {
        let of_sink = |(sink, input): (usize, &usize)| {
            batches[*input].iter().map(move |batch| (sink, batch.clone()))
        };
        self.sink_inputs.iter().enumerate().flat_map(of_sink).collect()
    }
}

/// Checks the plan's wiring, and returns its operators with each after its input.
fn in_flow_order<'a>(plan: &'a Plan, mistakes: &mut Mistakes) -> Vec<&'a Step> {
    let ids: Vec<_> = plan.sources.iter().chain(&plan.steps).map(|step| step.id.as_str()).collect();
    for (index, step) in plan.steps.iter().enumerate() {
        if ids[..plan.sources.len() + index].contains(&step.id.as_str()) {
            mistakes.add(&["steps", &step.id], "another source or step has this name");
        }
    }
    for (section, steps) in [("steps", &plan.steps), ("sinks", &plan.sinks)] {
        for step in steps {
            let path = [section, &step.id, "input"];
            match &step.inputs[..] {
                [input] if ids.contains(&input.as_str()) => {}
                [input] => mistakes.add(&path, unknown("input", input, &ids)),
                _ => mistakes.add(&path, "name exactly one source or step as the input"),
            }
        }
    }
    let feeder = |step: &&Step| plan.steps.iter().find(|s| Some(&s.id) == step.inputs.first());
    let mut ordered = Vec::new();
    for step in &plan.steps {
        let upstream = std::iter::successors(feeder(&step), feeder).take(plan.steps.len());
        let upstream: Vec<&str> = upstream.map(|step| step.id.as_str()).collect();
        match upstream.iter().position(|id| *id == step.id) {
            Some(end) => {
                let cycle = format!("{} ← {}", step.id, upstream[..=end].join(" ← "));
                mistakes.add(&["steps", &step.id, "input"], format!("a cycle: {cycle}"));
            }
            None => ordered.push((upstream.len(), step)),
        }
    }
    ordered.sort_by_key(|(depth, _)| *depth);
    ordered.into_iter().map(|(_, step)| step).collect()
}
