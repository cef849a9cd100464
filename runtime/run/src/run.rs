//! Checks a plan, and runs it in as many passes as its files' order calls for.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    thread,
};

use jadeflow_flow::{
    Dataflow, Error, Mistakes, OpenSink, Plan, Registry, Rejects, StateLimit, Timestamp,
};

use crate::{
    Control, configure_sinks,
    input::Input,
    outlet::Outlet,
    pass::{Pass, Strategy},
};

/// A checked plan with its sources open.
#[must_use]
pub struct Run {
    plan: Plan,
    registry: Registry,
    folder: PathBuf,
    inputs: Vec<Input>,
    sinks: Vec<Box<dyn OpenSink>>,
    dataflow: Dataflow,
    threads: usize,
    control: Control,
}

/// What a run did.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Report {
    /// Rows read from all sources, not counting rejected ones.
    pub read: u64,
    /// Rows written to all sinks.
    pub written: u64,
    /// Rows that came too late for a step to use.
    pub late: u64,
    /// Rows that could not be read, or whose stamps lay in the future.
    pub rejected: Rejects,
}

impl Run {
    /// Past this many open groups, a sort on disk takes less memory than holding them does.
    const HOLDING_LIMIT: StateLimit = StateLimit(1_000_000);

    /// Checks `plan` and opens its sources, whose relative paths start at `folder`. Writes nothing.
    pub fn prepare(plan: &Plan, registry: &Registry, folder: &Path) -> Result<Self, Mistakes> {
        Self::open(plan.clone(), registry.clone(), folder.into(), StateLimit::DEFAULT)
    }

    /// Lets each source keep this many threads busy, instead of one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// A handle with which to watch it and to stop it.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Runs until every source has ended. Files give the result of their rows sorted by time.
    pub fn finish(self) -> Result<Report, Error> {
        let (plan, registry, folder) =
            (self.plan.clone(), self.registry.clone(), self.folder.clone());
        let (threads, control, needs_order) =
            (self.threads, self.control(), self.dataflow.needs_order());
        let again = |limit| {
            let run = Self::open(plan.clone(), registry.clone(), folder.clone(), limit)?;
            Ok::<_, Error>(Self { threads, control: control.clone(), ..run })
        };
        let first = match self.inputs.iter().any(Input::is_live) {
            _ if self.dataflow.is_row_by_row() => Strategy::Plain,
            true => Strategy::Sorted,
            false => Strategy::Hopeful,
        };
        catching_panics(|| {
            let mut report = self.pass(first)?;
            if report.is_none() && !needs_order {
                report = match again(Self::HOLDING_LIMIT)?.pass(Strategy::Holding) {
                    Err(Error::Limit(_)) => None,
                    other => other?,
                };
            }
            match report {
                Some(report) => Ok(report),
                None => Ok(again(StateLimit::DEFAULT)?.pass(Strategy::Sorted)?.unwrap_or_default()),
            }
        })
    }

    fn open(
        plan: Plan,
        registry: Registry,
        folder: PathBuf,
        limit: StateLimit,
    ) -> Result<Self, Mistakes> {
        let mut mistakes = Mistakes::default();
        for (steps, what) in [(&plan.sources, "source"), (&plan.sinks, "sink")] {
            if steps.is_empty() {
                mistakes.add(
                    &[""; 0],
                    format!("a graph needs a {what}, such as a [{what}s.NAME] table"),
                );
            }
        }
        let open = |step| Input::open(step, &registry, &folder, &mut mistakes);
        let mut inputs = Vec::from_iter(plan.sources.iter().map(open));
        let build = |inputs: &[Option<Input>], mistakes: &mut Mistakes| {
            let schemas = inputs.iter().map(|input| Some(input.as_ref()?.source.schema().clone()));
            Dataflow::build(&plan, schemas.collect(), &registry, limit, mistakes)
        };
        let dataflow = build(&inputs, &mut mistakes).and_then(|dataflow| {
            // Only now is it known which columns are used. Sources drop the others, which renumbers
            // the rest, so the operators are built again.
            for (Input { source, .. }, needs) in inputs.iter_mut().flatten().zip(dataflow.needs()) {
                let schema = source.schema();
                let needs = needs.and(schema.time).and(schema.keys.iter().copied());
                let mut columns =
                    Vec::from_iter((0..schema.fields.len()).filter(|c| needs.includes(*c)));
                // Rows with no columns could not be counted.
                columns.extend(columns.is_empty().then_some(0));
                source.select(&columns);
            }
            build(&inputs, &mut mistakes)
        });
        let files = Vec::from_iter(inputs.iter().flatten().flat_map(|input| input.origin.files()));
        let files = Vec::from_iter(files.iter().map(PathBuf::as_path));
        let sinks = configure_sinks(&plan, &registry, &folder, &files, &mut mistakes);
        let inputs = inputs.into_iter().collect::<Option<Vec<_>>>();
        let ((inputs, sinks), dataflow) = mistakes.or_ok(inputs.zip(sinks).zip(dataflow))?;
        let threads = thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            plan,
            registry,
            folder,
            inputs,
            sinks,
            dataflow,
            threads,
            control: Control::default(),
        })
    }

    /// Returns `None`, having written nothing, if a hopeful pass meets rows out of order.
    fn pass(mut self, strategy: Strategy) -> Result<Option<Report>, Error> {
        let may_start_again = matches!(strategy, Strategy::Hopeful | Strategy::Holding);
        let mut outlets = Vec::new();
        for (index, (step, sink)) in self.plan.sinks.iter().zip(&self.sinks).enumerate() {
            let (sink, schema) = (sink.as_ref(), self.dataflow.sink_schema(index));
            let outlet = match self.inputs.iter().any(|input| input.origin.is_endless()) {
                true => Outlet::endless(sink, schema),
                false => Outlet::open(sink, schema, may_start_again),
            };
            outlets.push(outlet.map_err(|error| error.under(&["sinks", &step.id]))?);
        }
        if self.inputs.iter().any(Input::is_live) {
            let silence = self.dataflow.go_live(Timestamp::MIN);
            self.inputs.iter_mut().for_each(|input| input.timing.noticed_silence = silence);
        }
        self.inputs.iter_mut().for_each(|input| input.source.use_threads(self.threads));
        Pass { strategy, dataflow: self.dataflow, outlets, control: self.control }.run(self.inputs)
    }
}

/// Users' closures run here, and their host must outlive them.
pub(crate) fn catching_panics<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::Failed(format!("the graph panicked: {}", text.unwrap_or("no reason given"))))
    })
}
