//! Running a graph over a fleet.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::BoxFuture};
use jadeflow_fleet::Refusal;
use jadeflow_flow::{self as flow, Mistakes, Plan, Scope, Selection, Sink, Step, Table};
use jadeflow_run::{configure_sinks, finish_sinks, read_table};
use serde_json::{Value, json};

use crate::{
    Answer, Client, Error, Graph, Registry, Slo, client::ask_within, graph::Draft, off_thread,
    scope::scope_methods,
};

type Sinks = Vec<Box<dyn Sink>>;

/// A graph that reads sensors, on its way to a fleet. Await it to get the [`Answer`].
///
/// Steps run on the nodes up to the first aggregate, and the rest at the Master. Other sources are
/// read here and go along, and sinks are written here. What is chosen here of area, time and fidelity
/// replaces the settings of every sensor source.
#[derive(Clone)]
#[must_use]
pub struct Job {
    client: Client,
    graph: Graph,
    scope: Scope,
    terms: Terms,
    allows_partial: bool,
}

/// How long a job may take.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub slo: Slo,
    pub timeout: Option<Duration>,
}

impl Job {
    pub(crate) fn new(client: Client, graph: Graph) -> Self {
        Self {
            client,
            graph,
            scope: Scope::default(),
            terms: Terms::default(),
            allows_partial: false,
        }
    }

    scope_methods!();

    /// The latency to aim for, which sets the job's place in queues. The default is p99 = 200 ms.
    pub fn slo(mut self, slo: Slo) -> Self {
        self.terms.slo = slo;
        self
    }

    /// When to settle for a partial answer. The default is ten times the SLO, and at least 5 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.terms.timeout = Some(timeout);
        self
    }

    /// Writes the graph's sinks even if some areas did not answer.
    pub fn allow_partial(self) -> Self {
        Self { allows_partial: true, ..self }
    }

    async fn run(self) -> Result<Answer, Error> {
        let (draft, scope) = (self.graph.draft(), self.scope);
        let (plan, sinks) = off_thread(move || prepare(&draft, &scope)).await?;
        let (answer, tables) =
            self.terms.ask(&self.client, plan, Error::from_graph_refusal).await?;
        if answer.is_complete() || self.allows_partial {
            off_thread(|| Ok(write(sinks, tables)?)).await?;
        }
        Ok(answer)
    }
}

impl IntoFuture for Job {
    type Output = Result<Answer, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

impl Terms {
    /// Returns the answer, and the rows for each of the plan's sinks.
    pub async fn ask(
        self,
        client: &Client,
        plan: Plan,
        refused: impl FnOnce(Refusal) -> Error,
    ) -> Result<(Answer, Vec<Table>), Error> {
        let started = Instant::now();
        let budget = jadeflow_fleet::budget(self.slo, self.timeout);
        let query = jadeflow_fleet::Query { plan, budget: budget.split(1, Duration::ZERO) };
        let answer = ask_within(budget.timeout(), &client.master, query).await?.map_err(refused)?;
        Ok((Answer::new(&answer, started.elapsed(), self.slo)?, answer.tables))
    }
}

/// A job in which one operator turns a sensor, with the settings `source`, into the answer.
pub(crate) fn one_step(source: &Value, operator: &str, settings: &Value, scope: &Scope) -> Plan {
    let source = Step::new("readings", Selection::OPERATOR, source);
    let step = Step::new("answer", operator, settings).after(&source.id);
    let sinks = vec![Step::answer(&step.id)];
    let mut plan = Plan { sources: vec![source], steps: vec![step], sinks, ..Plan::default() };
    scope.apply(&mut plan);
    plan
}

/// Checks a graph as a job, and gives the plan to send with the sinks open. No path goes along.
pub(crate) fn prepare(draft: &Draft, scope: &Scope) -> Result<(Plan, Sinks), Error> {
    prepare_as(flow::Job::new, draft, scope).map(|(plan, sinks, _)| (plan, sinks))
}

/// Likewise, and also gives the job that `build` makes of the plan.
pub(crate) fn prepare_as(
    build: fn(&Plan, &Registry) -> Result<flow::Job, flow::Error>,
    draft: &Draft,
    scope: &Scope,
) -> Result<(Plan, Sinks, flow::Job), Error> {
    let (registry, folder, mut mistakes) = (draft.registry(), draft.folder(), Mistakes::default());
    let (mut plan, files) = with_tables(draft, scope, &mut mistakes);
    let files = Vec::from_iter(files.iter().map(AsRef::as_ref));
    let origins = configure_sinks(&plan, &registry, folder, &files, &mut mistakes);
    let origins = draft.judge(mistakes.or_ok(origins))?;

    plan.sinks.iter_mut().for_each(|sink| sink.parameters = json!({}).to_string());
    answer_loose_ends(&mut plan);
    registry.pin(&mut plan);
    let job = draft.explain(build(&plan, &registry))?;
    // A misspelt input leaves a loose end too, so this comes after the plan's own checks.
    if origins.is_empty() && plan.sinks.len() > 1 {
        let ends = Vec::from_iter(plan.sinks.iter().flat_map(Step::feeders)).join(", ");
        let advice = format!("this graph has several results ({ends}), so each needs a sink");
        return draft.explain(Err(flow::Error::at(&[], advice)));
    }
    let sinks = origins.into_iter().zip(&plan.sinks).enumerate().map(|(number, (origin, step))| {
        origin.open(job.answer_schema(number)).map_err(|error| error.under(&["sinks", &step.id]))
    });
    let sinks = draft.explain(sinks.collect())?;
    Ok((plan, sinks, job))
}

/// Makes each last step of a plan that has no sinks a result. Returns whether it had any.
pub(crate) fn answer_loose_ends(plan: &mut Plan) -> bool {
    if !plan.sinks.is_empty() {
        return true;
    }
    let is_last = |step: &&Step| plan.steps.iter().flat_map(Step::feeders).all(|id| id != step.id);
    let last = plan.steps.iter().chain(&plan.sources).filter(is_last);
    plan.sinks = last.map(|step| Step::answer(&step.id)).collect();
    false
}

/// A graph's plan as it can travel, with the rows of its other sources, and the files of those.
pub(crate) fn with_tables(
    draft: &Draft,
    scope: &Scope,
    mistakes: &mut Mistakes,
) -> (Plan, Vec<PathBuf>) {
    let (registry, folder) = (draft.registry(), draft.folder());
    let (mut plan, mut files) = (draft.plan.clone(), Vec::new());
    scope.apply(&mut plan);
    for source in plan.sources.iter_mut().filter(|source| source.operator != Selection::OPERATOR) {
        if let Some((table, file)) = read_table(source, &registry, folder, mistakes) {
            plan.tables.insert(source.id.clone(), table);
            files.extend(file);
            *source = Step::table(&source.id);
        }
    }
    for step in plan.steps.iter().filter(|step| draft.capturing.contains(&step.operator)) {
        let advice = "its closure captures values, which cannot travel; use SQL or a `Process`";
        mistakes.add(&["steps", &step.id], advice);
    }
    (plan, files)
}

pub(crate) fn write(mut sinks: Sinks, tables: Vec<Table>) -> Result<(), flow::Error> {
    for (sink, table) in sinks.iter_mut().zip(tables) {
        table.batches.iter().try_for_each(|batch| sink.write(batch))?;
    }
    finish_sinks(sinks)
}
