//! Graphs written in Rust. They build the same plan as graph files do.

mod consumer;
mod endpoints;
mod energy;
mod harness;
mod learning;
mod rows;
mod specs;
mod stream;

use std::{collections::BTreeMap, path::Path, sync::Arc};

pub use consumer::Collected;
pub use endpoints::{File, Sensor, Sink, Source};
pub use energy::{Alert, Metering};
pub use harness::Harness;
use jadeflow_flow::{BuildOperator, Field, Mistakes, Plan, Step};
use jadeflow_run::Run;
use jadeflow_topology::{GraphFile, mermaid};
pub use learning::Learning;
use parking_lot::Mutex;
pub use rows::{RowSender, Rows};
pub use specs::{Count, Join, Session, Size, Sliding, Tumbling, Window};
pub use stream::{Stream, Untyped, Windowed};

use crate::{Aggregate, Control, Error, Registry, Report, Row};

/// Sources, the steps that follow them, and sinks. Clones share it.
///
/// Nothing is checked or read until it runs, and then all mistakes are reported at once.
#[derive(Clone, Default)]
pub struct Graph(Arc<Mutex<Draft>>);

#[derive(Clone)]
pub(crate) struct Draft {
    pub plan: Plan,
    /// What the graph adds to the built-in code.
    pub own_code: Registry,
    /// The fields of each typed source, by its id.
    pub fields: BTreeMap<String, Vec<Field>>,
    /// The operators whose closures capture values, which cannot travel with a job.
    pub capturing: Vec<String>,
    mistakes: Mistakes,
    file: Option<Arc<GraphFile>>,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// The graph in a file. Steps may be added to it.
    pub fn load(file: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(GraphFile::load(file)?.into())
    }

    /// Lets its steps name all that `registry` has.
    #[must_use]
    pub fn with(self, registry: Registry) -> Self {
        self.0.lock().add_code(registry);
        self
    }

    /// Lets its steps name an operator.
    #[must_use]
    pub fn operator<O: BuildOperator>(self) -> Self {
        self.with(Registry::empty().operator::<O>())
    }

    /// Lets its steps name an aggregate.
    #[must_use]
    pub fn aggregate<A: Aggregate>(self) -> Self {
        self.with(Registry::empty().aggregate::<A>())
    }

    /// Adds a source.
    pub fn source<T: Row>(&self, source: Source<T>) -> Stream<T> {
        let id = self.0.lock().fresh_id("source");
        let step = source.endpoint.into_step(&id, self);
        self.0.lock().plan.sources.push(step);
        self.stream(id).typed()
    }

    /// The source, step or side stream of that name.
    pub fn stream(&self, name: impl Into<String>) -> Stream<Untyped> {
        Stream::new(self.clone(), name.into())
    }

    /// The built-in code and the graph's own. A host needs it to take part in this graph as a job.
    pub fn registry(&self) -> Registry {
        self.0.lock().registry()
    }

    /// A flowchart of it, in Mermaid's syntax.
    pub fn mermaid(&self) -> String {
        mermaid::of_plan(&self.0.lock().plan)
    }

    /// Checks it against its sources, and writes nothing.
    pub fn prepare(&self) -> Result<Prepared, Error> {
        let draft = self.draft();
        let run = draft.judge(Run::prepare(&draft.plan, &draft.registry(), draft.folder()))?;
        Ok(Prepared { run, draft })
    }

    /// Runs it on this machine until every source has ended. Dropping the future stops it.
    pub async fn run(&self) -> Result<Report, Error> {
        let graph = self.clone();
        crate::off_thread(move || graph.prepare()).await?.run().await
    }

    /// Likewise, with no async runtime.
    pub fn run_blocking(&self) -> Result<Report, Error> {
        self.prepare()?.run_blocking()
    }

    pub(crate) fn has_sinks(&self) -> bool {
        !self.0.lock().plan.sinks.is_empty()
    }

    pub(crate) fn draft(&self) -> Draft {
        self.0.lock().clone()
    }
}

impl From<GraphFile> for Graph {
    fn from(file: GraphFile) -> Self {
        Draft { plan: file.plan().clone(), file: Some(Arc::new(file)), ..Draft::default() }.into()
    }
}

impl From<Draft> for Graph {
    fn from(draft: Draft) -> Self {
        Self(Arc::new(Mutex::new(draft)))
    }
}

/// A checked graph with its sources open.
#[must_use]
pub struct Prepared {
    run: Run,
    draft: Draft,
}

impl Prepared {
    /// Lets each source keep this many threads busy, instead of one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { run: self.run.threads(threads), ..self }
    }

    /// A handle with which to watch its progress and to stop it.
    pub fn control(&self) -> Control {
        self.run.control()
    }

    /// Runs until every source has ended. Dropping the future stops it.
    pub async fn run(self) -> Result<Report, Error> {
        struct CancelOnDrop(Control);
        impl Drop for CancelOnDrop {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }
        let _guard = CancelOnDrop(self.control());
        crate::off_thread(|| self.run_blocking()).await
    }

    /// Likewise, with no async runtime.
    pub fn run_blocking(self) -> Result<Report, Error> {
        self.draft.explain(self.run.finish())
    }
}

impl Default for Draft {
    fn default() -> Self {
        let (plan, fields, capturing, mistakes, file) = Default::default();
        Self { plan, own_code: Registry::empty(), fields, capturing, mistakes, file }
    }
}

impl Draft {
    pub fn registry(&self) -> Registry {
        crate::registry().with(self.own_code.clone())
    }

    pub fn folder(&self) -> &Path {
        self.file.as_ref().map_or(Path::new(""), |file| file.folder())
    }

    /// Adds the mistakes made in drafting to those of a check, and places them.
    pub fn judge<T>(&self, checked: Result<T, Mistakes>) -> Result<T, Error> {
        let mut mistakes = self.mistakes.clone();
        let checked = checked.map_err(|found| mistakes.0.extend(found.0)).ok();
        match &self.file {
            Some(file) => Ok(file.judge(mistakes.or_ok(checked))?),
            None => {
                mistakes.or_ok(checked).map_err(|mistakes| Error::Invalid(mistakes.to_string()))
            }
        }
    }

    /// Places an outcome's mistakes, if it has any.
    pub fn explain<T>(&self, outcome: Result<T, jadeflow_flow::Error>) -> Result<T, Error> {
        match outcome {
            Err(jadeflow_flow::Error::Invalid(mistakes)) => self.judge(Err(mistakes)),
            other => self.judge(Ok(other?)),
        }
    }

    fn add_code(&mut self, more: Registry) {
        self.own_code = std::mem::replace(&mut self.own_code, Registry::empty()).with(more);
    }

    fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        let Plan { sources, steps, sinks, .. } = &mut self.plan;
        sources.iter_mut().chain(steps).chain(sinks)
    }

    /// Ids count by kind, so that a new step renames none of another kind.
    fn fresh_id(&mut self, kind: &str) -> String {
        let mut ids = (1_u32..).map(|number| format!("{kind}{number}"));
        ids.find(|id| self.steps_mut().all(|step| step.id != *id)).unwrap_or_default()
    }
}
