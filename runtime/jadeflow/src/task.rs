//! Task graphs: describing them, checking them, and handing them to a cluster.

use std::{collections::BTreeSet, path::Path, time::Duration};

use jadeflow_fleet::{
    Declared, KeepTask, ListTasks, Refusal, RunTask, Seat, TaskDefinition, check_task,
};
use jadeflow_flow::{
    Job, Mistakes, Plan, Schema, Sink, Step, standing::Pins, task::Hints, unknown,
};
use jadeflow_run::configure_sinks;
use jadeflow_topology::{GraphFile, TaskTerms};

use crate::{
    Class, Client, Error, Graph, Registry, TaskPlacement, TaskRun, Topology,
    client::ask,
    graph::Draft,
    job::{answer_loose_ends, with_tables, write},
    off_thread,
    standing::seat_of,
};

/// A graph whose steps a cluster spreads over its nodes and its compute.
///
/// [`Client::run_task`] runs it once, and [`Client::submit_task`] at each period or event.
#[derive(Clone)]
#[must_use]
pub struct Task {
    name: String,
    graph: Graph,
    terms: TaskTerms,
    /// Whether the topology names it, so that hosts have their own copy of its sinks.
    is_declared: bool,
}

/// A task that has passed the checks that need no fleet.
pub(crate) struct Prepared {
    pub definition: TaskDefinition,
    /// Those that are written here, from the tables of the answer.
    sinks: Vec<Box<dyn Sink>>,
    /// Those that nodes write, each with its columns.
    pub node_sinks: Vec<(Step, Schema)>,
}

impl Task {
    /// One whose result drives a device.
    pub fn control(name: &str, graph: &Graph, deadline: Duration) -> Self {
        Self::new(name, graph, TaskTerms::of(Class::Control, Some(deadline.into())))
    }

    /// One whose result is worth less after its deadline.
    pub fn time_sensitive(name: &str, graph: &Graph, deadline: Duration) -> Self {
        Self::new(name, graph, TaskTerms::of(Class::TimeSensitive, Some(deadline.into())))
    }

    /// One that has no deadline, and gives way to all other work.
    pub fn batch(name: &str, graph: &Graph) -> Self {
        Self::new(name, graph, TaskTerms::of(Class::Batch, None))
    }

    /// The task in a graph file that has a `[task]` table.
    pub fn load(name: &str, file: impl AsRef<Path>) -> Result<Self, Error> {
        Self::of_file(name, GraphFile::load(file)?, None)
    }

    /// The one that a topology has under this name.
    pub fn declared(topology: &Topology, name: &str) -> Result<Self, Error> {
        let absent = || Error::Invalid(unknown("task", name, topology.tasks.keys()));
        let config = topology.tasks.get(name).ok_or_else(absent)?;
        let mut file = topology.graph(&config.graph)?;
        file.excuse_sinks();
        Ok(Self { is_declared: true, ..Self::of_file(name, file, config.terms.as_ref())? })
    }

    /// Runs it at this period.
    pub fn every(mut self, period: Duration) -> Self {
        self.terms.every = Some(period.into());
        self
    }

    /// Runs it whenever the sensor source of this name has new readings.
    pub fn on(mut self, source: &str) -> Self {
        self.terms.on = Some(source.to_owned());
        self
    }

    /// Counts only the new readings for which this is true, such as `value > 80`.
    pub fn when(mut self, condition: &str) -> Self {
        self.terms.when = Some(condition.to_owned());
        self
    }

    /// Has each run read only so far back.
    pub fn last(mut self, length: Duration) -> Self {
        self.terms.last = Some(length.into());
        self
    }

    /// For how long after its end a period waits for readings, if it is read whole.
    pub fn lateness(mut self, length: Duration) -> Self {
        self.terms.lateness = Some(length.into());
        self
    }

    /// When to give a run up.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.terms.timeout = Some(timeout.into());
        self
    }

    /// The cluster that is to run it, if its graph does not tell.
    pub fn cluster(mut self, cluster: &str) -> Self {
        self.terms.cluster = Some(cluster.to_owned());
        self
    }

    /// Lets its steps name all that `registry` has.
    pub fn with(self, registry: Registry) -> Self {
        Self { graph: self.graph.with(registry), ..self }
    }

    /// Whether it has a period or an event.
    pub fn recurs(&self) -> bool {
        self.terms.recurs()
    }

    fn new(name: &str, graph: &Graph, terms: TaskTerms) -> Self {
        Self { name: name.to_owned(), graph: graph.clone(), terms, is_declared: false }
    }

    pub(crate) fn of_file(
        name: &str,
        file: GraphFile,
        terms: Option<&TaskTerms>,
    ) -> Result<Self, Error> {
        let (own, mut mistakes) = (file.terms().cloned(), Mistakes::default());
        match (file.is_task(), terms) {
            (true, Some(_)) => mistakes
                .add(&["task"], "the topology gives these terms too; keep them in one place"),
            (false, None) => {
                mistakes.add(&[""; 0], "a task needs a [task] table, with its `class`")
            }
            _ => {}
        }
        let terms = file.judge(mistakes.or_ok(own.or(terms.cloned())))?;
        Ok(Self::new(name, &file.into(), terms))
    }

    pub(crate) fn draft(&self) -> Draft {
        self.graph.draft()
    }

    pub(crate) fn has_own_sinks(&self) -> bool {
        self.graph.has_sinks()
    }

    /// Checks it. Unless it `is_kept`, sinks with no `run_on` are opened here.
    pub(crate) fn prepare(&self, is_kept: bool) -> Result<Prepared, Error> {
        let (draft, mut mistakes) = (self.draft(), Mistakes::default());
        let (registry, folder) = (draft.registry(), draft.folder());
        let (mut plan, files) = with_tables(&draft, &Default::default(), &mut mistakes);
        let is_ours = |sink: &Step| !is_kept && sink.text(Pins::KEY).is_none();
        let ours = Plan {
            sinks: plan.sinks.iter().filter(|it| is_ours(it)).cloned().collect(),
            ..Plan::default()
        };
        let files = Vec::from_iter(files.iter().map(AsRef::as_ref));
        let origins = configure_sinks(&ours, &registry, folder, &files, &mut mistakes);
        let origins = draft.judge(mistakes.or_ok(origins))?;

        let (has_sinks, mut bare) = (answer_loose_ends(&mut plan), plan.clone());
        Hints::take(&mut bare, &mut Mistakes::default());
        let job = draft
            .explain(Pins::take(&mut bare).and_then(|_| Job::of_fragment(&bare, &registry)))?;
        if !has_sinks && (is_kept || plan.sinks.len() > 1) {
            let ends = Vec::from_iter(plan.sinks.iter().flat_map(Step::feeders)).join(", ");
            let advice = format!("nothing would take the rows of {ends}; give each a sink");
            return draft.explain(Err(jadeflow_flow::Error::at(&[], advice)));
        }
        let (mut origins, mut sinks, mut node_sinks) =
            (origins.into_iter(), Vec::new(), Vec::new());
        for (number, sink) in plan.sinks.iter_mut().enumerate().filter(|_| has_sinks) {
            let schema = job.answer_schema(number);
            if let Some(origin) = is_ours(sink).then(|| origins.next()).flatten() {
                sinks.push(
                    draft.explain(
                        origin.open(schema).map_err(|it| it.under(&["sinks", &sink.id])),
                    )?,
                );
                *sink = Step::answer(&sink.inputs[0]);
            } else {
                node_sinks.push((sink.clone(), schema.clone()));
                *sink =
                    if self.is_declared { Declared::without_secrets(sink) } else { sink.clone() };
            }
        }
        let terms = self.terms.clone();
        let definition = TaskDefinition { name: self.name.clone(), plan, terms };
        draft.explain(check_task(&definition, &registry))?;
        Ok(Prepared { definition, sinks, node_sinks })
    }

    /// The one that it names, that has a node that it names, or that alone has its sensors.
    pub(crate) fn cluster_in(&self, topology: &Topology) -> Result<String, Error> {
        let refusal = |cause| Err(Error::Invalid(format!("task {}: {cause}", self.name)));
        match &self.terms.cluster {
            Some(named) if topology.clusters.contains_key(named) => return Ok(named.clone()),
            Some(named) => return refusal(unknown("cluster", named, topology.clusters.keys())),
            None => {}
        }
        let mut clusters = BTreeSet::from_iter(topology.clusters.keys());
        if clusters.len() > 1 {
            let draft = self.draft();
            if let Seat::Cluster(pinned) = seat_of(&draft, topology)? {
                return Ok(pinned);
            }
            let has = |node: &&jadeflow_topology::NodeConfig| {
                let is_near = |area: String| node.area.lineage().any(|own| own == area);
                draft.plan.sources.iter().any(|source| {
                    source.text("sensor").is_some_and(|sensor| node.sensors.contains_key(&sensor))
                        && source.text("area").is_none_or(is_near)
                })
            };
            clusters = topology.nodes.values().filter(has).map(|node| &node.cluster).collect();
        }
        match Vec::from_iter(clusters)[..] {
            [only] => Ok(only.clone()),
            _ => refusal("name its `cluster`, or the node of a source with `run_on`".to_owned()),
        }
    }
}

impl Client {
    /// Runs a task once, and waits for it. Dropping the future cancels it.
    ///
    /// Sinks with no `run_on` are written here. A deadline that nothing can meet is refused.
    pub async fn run_task(&self, task: &Task) -> Result<TaskRun, Error> {
        let (Prepared { definition, sinks, .. }, cluster, draft) =
            self.prepare(task, false).await?;
        let request = RunTask { task: definition, is_dry: false };
        let run = judge(&draft, self.jadelet(&cluster)?.ask(request).await?)?;
        let tables = run.tables.clone();
        off_thread(|| Ok(write(sinks, tables)?)).await.map(|()| run)
    }

    /// Says where a task would run now, and why. Nothing runs.
    pub async fn explain_task(&self, task: &Task) -> Result<TaskPlacement, Error> {
        let (Prepared { definition, .. }, cluster, draft) =
            self.prepare(task, task.recurs()).await?;
        let request = RunTask { task: definition, is_dry: true };
        Ok(judge(&draft, self.jadelet(&cluster)?.ask(request).await?)?.placement)
    }

    /// Has a cluster run a task at each period or event, in place of any of its name. It outlasts restarts.
    pub async fn submit_task(&self, task: &Task) -> Result<(), Error> {
        if self.topology.tasks.contains_key(&task.name) {
            return Err(Error::Invalid(format!(
                "task {} is in the topology; change it there",
                task.name
            )));
        }
        let (Prepared { definition, .. }, cluster, draft) = self.prepare(task, true).await?;
        judge(&draft, self.jadelet(&cluster)?.ask(KeepTask::Begin(definition.into())).await?)?;
        // It may have run elsewhere before.
        let elsewhere =
            self.clusters_with_task(&task.name).await.into_iter().filter(|it| *it != cluster);
        self.end_task(elsewhere, &task.name).await
    }

    /// Ends a task that was submitted. What it has written stays.
    pub async fn remove_task(&self, name: &str) -> Result<(), Error> {
        let clusters = self.clusters_with_task(name).await;
        if clusters.is_empty() {
            let status = self.status().await?;
            return Err(Error::Invalid(unknown(
                "task",
                name,
                status.tasks().map(|(name, _)| name),
            )));
        }
        self.end_task(clusters.into_iter(), name).await
    }

    pub(crate) async fn clusters_with_task(&self, name: &str) -> Vec<String> {
        let having = self.topology.clusters.keys().map(async |cluster| {
            let workload = ask(&self.jadelet(cluster).ok()?, ListTasks).await.ok()?;
            workload.tasks.contains_key(name).then(|| cluster.clone())
        });
        futures_util::future::join_all(having).await.into_iter().flatten().collect()
    }

    async fn end_task(
        &self,
        clusters: impl Iterator<Item = String>,
        name: &str,
    ) -> Result<(), Error> {
        for cluster in clusters {
            self.jadelet(&cluster)?.ask(KeepTask::End(name.to_owned())).await??;
        }
        Ok(())
    }

    async fn prepare(
        &self,
        task: &Task,
        is_kept: bool,
    ) -> Result<(Prepared, String, Draft), Error> {
        let (task, topology) = (task.clone(), self.topology.clone());
        off_thread(move || Ok((task.prepare(is_kept)?, task.cluster_in(&topology)?, task.draft())))
            .await
    }
}

fn judge<T>(draft: &Draft, outcome: Result<T, Refusal>) -> Result<T, Error> {
    match outcome {
        Err(Refusal::Plan(mistakes)) => draft.judge(Err(mistakes)),
        outcome => Ok(outcome?),
    }
}
