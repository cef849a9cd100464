//! Builds a plan's operators, and checks how they are connected.

use std::collections::BTreeSet;

use super::{Dataflow, Duty, Lineage, Reader, Stage, Stream};
use crate::{
    Build, BuildOperator, Mistakes, Placement, Plan, Registry, Reject, Schema, Selection, Sorter,
    StateLimit, Step, Timestamp,
    plan::{LATE, REJECTED},
    steps::Filter,
    unknown,
};

/// The most sources, steps and sinks in one plan.
const MAX_STEPS: usize = 256;
/// Work stops only between two batches, so steps that multiply each other's rows could hold a pod for ever.
const MAX_GROWTH: usize = 1 << 14;

impl Dataflow {
    /// Builds whatever can be built, so that one mistake hides few others. A source has no schema if
    /// it could not be opened.
    pub fn build(
        plan: &Plan,
        sources: Vec<Option<Schema>>,
        registry: &Registry,
        limit: StateLimit,
        mistakes: &mut Mistakes,
    ) -> Option<Self> {
        if plan.sources.len() + plan.steps.len() + plan.sinks.len() > MAX_STEPS {
            mistakes.add(&["steps"], format!("a graph has at most {MAX_STEPS} steps"));
            return None;
        }
        let limit = StateLimit(limit.0.min(registry.limit.0));
        check_names(plan, mistakes);
        let (streams, stages, sinks, watermarks) = Default::default();
        let mut dataflow = Self { streams, stages, sources: Vec::new(), sinks, watermarks };
        for (source, schema) in plan.sources.iter().zip(sources) {
            if let Some(schema) = schema {
                let stream = dataflow.add_stream(source.id.clone(), schema);
                dataflow.sources.push(stream);
                let has_unit = source.has("unit");
                let is_sensor = source.operator == Selection::OPERATOR;
                dataflow.streams[stream].lineage =
                    is_sensor.then_some(Lineage { stream, is_untouched: true, has_unit });
            }
            dataflow.add_stream(format!("{}.{REJECTED}", source.id), Reject::schema());
        }
        for step in in_flow_order(plan, mistakes) {
            dataflow.add_stage(step, registry, limit, mistakes);
        }
        for (index, sink) in plan.sinks.iter().enumerate() {
            if sink.inputs.len() != 1 {
                let advice = "name one source or step as the input; a `union` step joins several";
                mistakes.add(&["sinks", &sink.id, "input"], advice);
            } else if let Some(stream) = dataflow.find(&sink.inputs[0]) {
                dataflow.streams[stream].readers.push(Reader::Sink(index));
                dataflow.sinks.push(stream);
            }
        }
        let built = [dataflow.sources.len(), dataflow.stages.len(), dataflow.sinks.len()];
        (built == [plan.sources.len(), plan.steps.len(), plan.sinks.len()]).then_some(dataflow)
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.streams.iter().position(|stream| stream.name == name)
    }

    fn add_stream(&mut self, name: String, schema: Schema) -> usize {
        self.streams.push(Stream {
            name,
            schema,
            readers: Vec::new(),
            lineage: None,
            growth: 1,
            check: None,
        });
        self.watermarks.push(Timestamp::MIN);
        self.streams.len() - 1
    }

    fn add_stage(
        &mut self,
        step: &Step,
        registry: &Registry,
        limit: StateLimit,
        mistakes: &mut Mistakes,
    ) -> Option<()> {
        let entry = registry.operator_for(step);
        let entry = entry.map_err(|(key, cause)| mistakes.add(&["steps", &step.id, key], cause));
        let entry = entry.ok()?;
        let inputs: Vec<_> =
            step.inputs.iter().map(|name| self.find(name)).collect::<Option<_>>()?;
        let schemas: Vec<_> = inputs.iter().map(|at| self.streams[*at].schema.clone()).collect();
        let named = step.inputs.iter().map(String::as_str).zip(&schemas).collect();
        let sensor = self.streams[inputs[0]].lineage;
        let build = Build { input: &schemas[0], inputs: named, registry, limit, sensor };
        let operator = step.read("steps", mistakes, |settings| (entry.build)(settings, &build))?;

        let mut sorters = Vec::new();
        for (name, schema) in build.inputs.iter().filter(|_| operator.needs_order()) {
            let untimed = || {
                let message = format!("this step needs event time, and {name:?} has none");
                mistakes.add(&["steps", &step.id, "input"], message);
                None
            };
            sorters.push(Sorter::new(schema.time.or_else(untimed)?));
        }
        let columns = schemas.iter().flat_map(|schema| &schema.fields);
        let columns: Vec<_> = columns.map(|f| format!("{} {:?}", f.name, f.value_type)).collect();
        let Step { id, operator: name, parameters, .. } = step;
        let definition = format!("{name}/{} {parameters} of {}", entry.version, columns.join(", "));

        let growth = inputs.iter().map(|at| self.streams[*at].growth).sum::<usize>();
        let growth = growth.saturating_mul(operator.growth());
        if growth > MAX_GROWTH {
            mistakes.add(
                &["steps", id],
                format!("one row may become at most {MAX_GROWTH} on its way here"),
            );
            return None;
        }
        let output = self.add_stream(id.clone(), operator.schema().clone());
        self.streams[output].growth = growth;
        let is_row_by_row = inputs.len() == 1 && operator.placement() == Placement::Local;
        self.streams[output].lineage = sensor
            .filter(|_| is_row_by_row)
            .map(|it| Lineage { is_untouched: it.is_untouched && name == Filter::NAME, ..it });
        let mut late_streams = Vec::new();
        for (input, (stream, schema)) in inputs.iter().zip(schemas).enumerate() {
            self.streams[*stream].readers.push(Reader::Stage { index: self.stages.len(), input });
            let late = self.add_stream(late_name(id, input), Schema { time: None, ..schema });
            self.streams[late].growth = self.streams[*stream].growth;
            late_streams.push(late);
        }
        self.stages.push(Stage {
            id: id.clone(),
            definition,
            operator,
            inputs,
            late_streams,
            output,
            sorters,
            clips: Vec::new(),
            limit,
            watermark: Timestamp::MIN,
            promised: Timestamp::MIN,
            late: 0,
            is_gathering: false,
            duty: Duty::Here,
            guard: None,
        });
        Some(())
    }
}

fn late_name(id: &str, input: usize) -> String {
    if input == 0 { format!("{id}.{LATE}") } else { format!("{id}.{LATE}{}", input + 1) }
}

fn check_names(plan: &Plan, mistakes: &mut Mistakes) {
    let (mut ids, mut side_streams) = (Vec::new(), BTreeSet::new());
    for (section, steps) in [("sources", &plan.sources), ("steps", &plan.steps)] {
        for Step { id, inputs, .. } in steps {
            if ids.contains(&id) {
                mistakes.add(&[section, id], "another source or step has this name");
            } else if id.contains('.') {
                mistakes.add(&[section, id], "a name has no dots, which mark side streams");
            }
            ids.push(id);
            side_streams.extend((0..inputs.len().min(MAX_STEPS)).map(|input| late_name(id, input)));
        }
    }
    side_streams.extend(plan.sources.iter().map(|source| format!("{}.{REJECTED}", source.id)));
    for (section, steps) in [("steps", &plan.steps), ("sinks", &plan.sinks)] {
        for step in steps {
            let is_known = |input: &&String| ids.contains(input) || side_streams.contains(*input);
            if let Some(input) = step.inputs.iter().find(|input| !is_known(input)) {
                let message = match input.contains('.') {
                    true => unknown("side stream", input, &side_streams),
                    false => unknown("input", input, &ids),
                };
                mistakes.add(&[section, &step.id, "input"], message);
            }
        }
    }
}

/// The plan's operators, each after those that feed it. Those in or behind a cycle are left out.
fn in_flow_order<'a>(plan: &'a Plan, mistakes: &mut Mistakes) -> Vec<&'a Step> {
    let (mut ordered, mut waiting) = (Vec::new(), Vec::from_iter(&plan.steps));
    let feeder = |step: &Step, waiting: &[&'a Step]| {
        let mut feeders = step.feeders().take(MAX_STEPS);
        feeders.find_map(|id| waiting.iter().copied().find(|other| other.id == id))
    };
    while let Some(ready) = waiting.iter().position(|step| feeder(step, &waiting).is_none()) {
        ordered.push(waiting.remove(ready));
    }
    // Each step that is left has a feeder that is left, so walking upstream comes round again.
    let mut walk: Vec<&str> = Vec::new();
    for step in std::iter::successors(waiting.first().copied(), |step| feeder(step, &waiting)) {
        if let Some(start) = walk.iter().position(|id| *id == step.id) {
            let cycle = format!("{} ← {}", walk[start..].join(" ← "), step.id);
            let message = format!("a cycle: {cycle}; feed one of these from an earlier step");
            mistakes.add(&["steps", &step.id, "input"], message);
            break;
        }
        walk.push(&step.id);
    }
    ordered
}
