//! The graphs and tasks that a topology names, as one host sees them.

use jadeflow_connectors::StoreSink;
use jadeflow_fleet::{Declared, Seat, TaskDefinition, build_part, task_folder};
use jadeflow_flow::{
    Mistakes, Plan, Schema, Step,
    standing::{Edition, Outlet, Part, Pins, Post},
};
use jadeflow_topology::{GraphFile, NodeConfig};

use crate::{
    Error, Graph, Registry, Task, Topology,
    graph::Draft,
    standing::{prepare, seat_of},
};

#[derive(Default)]
pub(crate) struct TopologyGraphs {
    /// Those whose file it has, so that it may trust their sinks.
    pub declared: Vec<Declared>,
    /// Those that it is to hand down, each with its seat.
    pub wanted: Vec<(Seat, String, Plan)>,
    /// The tasks that its clusters are to keep running, each with its cluster.
    pub tasks: Vec<(String, TaskDefinition)>,
}

impl TopologyGraphs {
    /// A node's host needs no graph's file, and no host needs the tables of another's graph.
    pub fn load(topology: &Topology, host: &str, registry: &Registry) -> Result<Self, Error> {
        let is_host_of = |seat: &Seat| match seat {
            Seat::Cluster(name) => topology.clusters[name].host == host,
            _ => topology.master.as_deref() == Some(host),
        };
        let mut graphs = Self::default();
        for (name, file) in &topology.graphs {
            if !file.exists() && !is_host_of(&Seat::Master) {
                continue;
            }
            let mut file = GraphFile::load(file)?;
            let unset = file.excuse_sinks();
            let draft = Graph::from(file).with(registry.clone()).draft();
            let (sinks, folder) = (draft.plan.sinks.clone(), draft.folder().into());
            let declared =
                graphs.declared.push_mut(Declared { name: name.clone(), sinks, folder, unset });
            let seat = seat_of(&draft, topology)?;
            if is_host_of(&seat) {
                let mut plan = prepare(&draft)?;
                check_sinks(&draft, &plan, declared, topology)?;
                plan.sinks = plan.sinks.iter().map(Declared::without_secrets).collect();
                graphs.wanted.push((seat, name.clone(), plan));
            }
        }
        for (name, config) in &topology.tasks {
            if config.graph.exists() || is_host_of(&Seat::Master) {
                graphs.add_task(name, (topology, host), registry)?;
            } else if topology.clusters.values().any(|cluster| cluster.host == host) {
                tracing::warn!(
                    "task {name} does not run here: {} is missing",
                    config.graph.display()
                );
            }
        }
        Declared::check_apart(&graphs.declared)?;
        Ok(graphs)
    }

    fn add_task(
        &mut self,
        name: &str,
        (topology, host): (&Topology, &str),
        registry: &Registry,
    ) -> Result<(), Error> {
        let (task, unset) = Task::declared_with_unset(topology, name)?;
        let task = task.with(registry.clone());
        let draft = task.draft();
        let (sinks, folder) = (draft.plan.sinks.clone(), draft.folder().into());
        let declared =
            self.declared.push_mut(Declared { name: task_folder(name), sinks, folder, unset });
        if topology.clusters[&task.cluster_in(topology)?].host != host {
            return Ok(());
        }
        let (prepared, mut mistakes) = (task.prepare(task.recurs())?, Mistakes::default());
        for (sink, schema) in &prepared.node_sinks {
            try_sink(&draft, declared, (sink, schema), &mut mistakes);
        }
        draft.judge(mistakes.or_ok(Some(())))?;
        if task.recurs() {
            self.tasks.push((task.cluster_in(topology)?, prepared.definition));
        }
        Ok(())
    }
}

/// Checks each sink that is no file against its rows, and against the place where it would run.
fn check_sinks(
    draft: &Draft,
    plan: &Plan,
    declared: &Declared,
    topology: &Topology,
) -> Result<(), Error> {
    let (registry, pins) = (draft.registry(), draft.explain(Pins::take(&mut plan.clone()))?);
    let mut posts = Vec::from_iter(pins.names().map(|(name, _)| Post::Pinned(name.clone())));
    if posts.is_empty() {
        posts = vec![Post::Node, Post::Master];
    }
    let mut mistakes = Mistakes::default();
    for post in posts {
        let (part, _) = draft.explain(build_part(plan, &registry, &post, None))?;
        for (number, outlet) in part.outlets().iter().enumerate() {
            let Outlet::Sink(sink, schema) = outlet else { continue };
            let sink = &plan.sinks[*sink];
            let is_revised = post == Post::Master && part.windowed_sinks().any(|it| it.0 == number);
            let schema = Edition::schema(schema)
                .ok()
                .filter(|_| is_revised)
                .unwrap_or(Schema::clone(schema));
            try_sink(draft, declared, (sink, &schema), &mut mistakes);
            if let Err(cause) = check_store(sink, (&part, &post), topology) {
                mistakes.add(&["sinks", &sink.id], cause);
            }
        }
    }
    draft.judge(mistakes.or_ok(Some(())))
}

/// Opens a sink that is no file, which connects to nothing yet.
fn try_sink(
    draft: &Draft,
    declared: &Declared,
    (sink, schema): (&Step, &Schema),
    mistakes: &mut Mistakes,
) {
    if sink.operator == "file" || !declared.unset_in(sink).0.is_empty() {
        return;
    }
    let mut sink = sink.clone();
    sink.take(&[Pins::KEY]);
    let origin = draft.registry().configure_sink(&sink, draft.folder(), mistakes);
    if let Some(Err(error)) = origin.map(|origin| origin.open_appender(schema, None)) {
        mistakes.absorb(&["sinks", &sink.id], error);
    }
}

fn check_store(
    sink: &Step,
    (part, post): (&Part, &Post),
    topology: &Topology,
) -> Result<(), String> {
    let Some(sensor) = StoreSink::sensor_of(sink) else { return Ok(()) };
    let is_read = |name: &String| part.selections().iter().any(|it| it.sensor == *name);
    let runs_it = |(name, node): &(&String, &NodeConfig)| match post {
        Post::Pinned(pinned) => pinned == *name,
        Post::Node => node.sensors.keys().any(is_read),
        _ => false,
    };
    let mut nodes = topology.nodes.iter().filter(runs_it).peekable();
    if is_read(&sensor) {
        return Err(format!("this graph reads sensor {sensor:?}, so it cannot write it too"));
    } else if nodes.peek().is_none() && *post != Post::Node {
        return Err(
            "a store sink runs on a node; pin the graph's sources to one with `run_on`".into()
        );
    }
    match nodes.find(|(_, node)| node.derived_sensors().all(|own| *own != sensor)) {
        Some((node, _)) => Err(format!(
            "node {node} needs a sensor {sensor:?} with source = {{ type = \"graph\" }}"
        )),
        None => Ok(()),
    }
}
