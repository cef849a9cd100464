//! Drives a plan from its sources to its sinks, on one machine.

use std::path::Path;

use serde::Serialize;

use crate::{
    Batch, Dataflow, Error, Length, Mistakes, OpenSink, OpenSource, Plan, Polled, Registry,
    Rejects, Schema, Sink, Source, Step, Timestamp,
    registry::{Catalogue, Configure},
};

/// A checked plan with its sources open.
pub struct Run<'a> {
    plan: &'a Plan,
    registry: &'a Registry,
    folder: &'a Path,
    inputs: Vec<Input>,
    sinks: Vec<Box<dyn OpenSink>>,
    dataflow: Dataflow,
}

/// What a run did.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Rows read from all sources, not counting rejected ones.
    pub read: u64,
    /// Rows written to all sinks.
    pub written: u64,
    /// Rows that came after their window had closed.
    pub late: u64,
    /// Rows that could not be read.
    pub rejected: Rejects,
}

struct Input {
    origin: Box<dyn OpenSource>,
    source: Box<dyn Source>,
    lateness: Length,
}

/// When a file's windows close.
#[derive(Clone, Copy, PartialEq)]
enum Closing {
    /// As time passes, in the hope that the file is in order. Memory stays flat.
    Promptly,
    /// At the end of the file, which is right for any order.
    AtEnd,
}

impl<'a> Run<'a> {
    /// Checks `plan` and opens its sources, whose relative paths start at `folder`. Writes nothing.
    pub fn prepare(
        plan: &'a Plan,
        registry: &'a Registry,
        folder: &'a Path,
    ) -> Result<Self, Mistakes> {
        let mut mistakes = Mistakes::default();
        let inputs: Vec<_> = (plan.sources.iter())
            .map(|step| Input::open(step, registry, folder, &mut mistakes))
            .collect();
        let schemas = inputs.iter().map(|input| Some(input.as_ref()?.schema())).collect();
        let dataflow =
            Dataflow::build(plan, schemas, registry, Dataflow::MAX_GROUPS, &mut mistakes);

        let mut files: Vec<_> = inputs.iter().flatten().flat_map(|i| i.origin.file()).collect();
        let sinks: Vec<_> = (plan.sinks.iter())
            .map(|step| {
                let configure = find(&registry.sinks, "sinks", step, &mut mistakes)?;
                step.read("sinks", &mut mistakes, |settings| configure(settings, folder))
            })
            .collect();
        for (step, sink) in plan.sinks.iter().zip(&sinks) {
            let Some(file) = sink.as_ref().and_then(|sink| sink.file()) else { continue };
            if files.contains(&file) {
                let message = "this graph already reads or writes that file, which would be lost";
                mistakes.add(&["sinks", &step.id, "path"], message);
            }
            files.push(file);
        }

        let inputs = inputs.into_iter().collect::<Option<Vec<_>>>();
        let sinks = sinks.into_iter().collect::<Option<Vec<_>>>();
        let ((mut inputs, sinks), dataflow) = mistakes.or_ok(inputs.zip(sinks).zip(dataflow))?;

        // Only now is it known which columns are used. Sources drop the others, which renumbers the
        // rest, so the operators are built again.
        for (input, needs) in inputs.iter_mut().zip(dataflow.needs()) {
            let schema = input.schema();
            let needs = needs.and(schema.time);
            let columns = (0..schema.fields.len()).filter(|column| needs.includes(*column));
            input.source.select(&columns.collect::<Vec<_>>());
            input.source.use_threads(std::thread::available_parallelism().map_or(1, usize::from));
        }
        let schemas: Vec<_> = inputs.iter().map(Input::schema).collect();
        let dataflow = Dataflow::new(plan, &schemas, registry)?;
        Ok(Self { plan, registry, folder, inputs, sinks, dataflow })
    }

    /// Runs until every source has ended. Files give the result of their rows sorted by time.
    pub fn finish(self) -> Result<Report, Error> {
        let Self { plan, registry, folder, .. } = self;
        let (mut run, mut closing) = (self, Closing::Promptly);
        loop {
            if let Some(report) = run.pass(closing)? {
                return Ok(report);
            }
            (run, closing) = (Self::prepare(plan, registry, folder)?, Closing::AtEnd);
        }
    }

    /// Returns `None`, having written nothing, if files turn out to be out of order.
    fn pass(mut self, closing: Closing) -> Result<Option<Report>, Error> {
        let can_start_again = closing == Closing::Promptly
            && self.inputs.iter().all(|input| input.origin.file().is_some());
        let mut sinks = self.open_sinks()?;
        let mut report = Report::default();
        let mut unfinished: Vec<usize> = (0..self.inputs.len()).rev().collect();
        while let Some(index) = unfinished.pop() {
            let input = &mut self.inputs[index];
            let (mut output, watermark) = match input.source.poll(&mut report.rejected)? {
                Polled::Rows(batch) => {
                    report.read += batch.len() as u64;
                    let watermark =
                        input.watermark(&batch).filter(|_| closing == Closing::Promptly);
                    (self.dataflow.push(index, batch)?, watermark)
                }
                Polled::Idle(pause) => {
                    std::thread::sleep(pause);
                    (Vec::new(), None)
                }
                Polled::End => (Vec::new(), Some(Timestamp::MAX)),
            };
            if can_start_again && self.dataflow.late() > 0 {
                return Ok(None);
            }
            if let Some(watermark) = watermark {
                output.extend(self.dataflow.advance(index, watermark)?);
            }
            for (sink, batch) in output {
                report.written += batch.len() as u64;
                sinks[sink].write(&batch)?;
            }
            if watermark != Some(Timestamp::MAX) {
                unfinished.insert(0, index);
            }
        }
        sinks.into_iter().try_for_each(Sink::finish)?;
        Ok(Some(Report { late: self.dataflow.late(), ..report }))
    }

    fn open_sinks(&self) -> Result<Vec<Box<dyn Sink>>, Error> {
        let open = |(index, step): (usize, &Step)| {
            let sink = self.sinks[index].open(self.dataflow.sink_schema(index));
            sink.map_err(|error| error.under(&["sinks", &step.id]))
        };
        self.plan.sinks.iter().enumerate().map(open).collect()
    }
}

impl Input {
    fn open(
        step: &Step,
        registry: &Registry,
        folder: &Path,
        mistakes: &mut Mistakes,
    ) -> Option<Self> {
        let configure = find(&registry.sources, "sources", step, mistakes)?;
        let (lateness, origin) = step.read("sources", mistakes, |settings| {
            Some((settings.optional("lateness").unwrap_or_default(), configure(settings, folder)?))
        })?;
        let source = origin.open().map_err(|error| mistakes.absorb(&["sources", &step.id], error));
        Some(Self { source: source.ok()?, origin, lateness })
    }

    fn schema(&self) -> Schema {
        self.source.schema().clone()
    }

    fn watermark(&self, batch: &Batch) -> Option<Timestamp> {
        let times = batch.columns()[self.source.schema().time?].times();
        Some(times.iter().max()?.shifted(-self.lateness.nanos()))
    }
}

fn find<T: ?Sized>(
    catalogue: &Catalogue<Configure<T>>,
    section: &str,
    step: &Step,
    mistakes: &mut Mistakes,
) -> Option<Configure<T>> {
    let found = catalogue.find(&step.operator);
    found.map_err(|cause| mistakes.add(&[section, &step.id, "type"], cause)).ok()
}
