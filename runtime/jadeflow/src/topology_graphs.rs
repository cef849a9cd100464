//! The graphs and tasks that a topology names, as one host sees them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use jadeflow_connectors::StoreSink;
use jadeflow_fleet::{Declared, Seat, TaskDefinition, build_part, task_folder};
use jadeflow_flow::{
    Mistakes, OpenSource, Plan, Schema, Step,
    standing::{Edition, Outlet, Part, Pins, Post},
};
use jadeflow_topology::{GraphFile, NodeConfig, TaskConfig};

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
            if !topology.has_graph(file) && !is_host_of(&Seat::Master) {
                continue;
            }
            let (declared, Some(draft)) =
                graphs.declare(name.clone(), topology.graph(file)?, registry)
            else {
                continue;
            };
            let seat = seat_of(&draft, topology)?;
            if is_host_of(&seat) {
                let mut plan = prepare(&draft)?;
                check_sinks(&draft, &plan, declared, topology)?;
                plan.sinks = plan.sinks.iter().map(Declared::without_secrets).collect();
                graphs.wanted.push((seat, name.clone(), plan));
            }
        }
        for (name, config) in &topology.tasks {
            if topology.has_graph(&config.graph) || is_host_of(&Seat::Master) {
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

    /// Trusts a file's sinks. Gives its graph too, unless it is a bundle's copy that has only those.
    fn declare(
        &mut self,
        name: String,
        mut file: GraphFile,
        registry: &Registry,
    ) -> (&Declared, Option<Draft>) {
        let (unset, Plan { sources, sinks, .. }) = (file.excuse_sinks(), file.plan().clone());
        let is_whole = !sources.is_empty() || sinks.is_empty();
        let declared =
            self.declared.push_mut(Declared { name, sinks, folder: file.folder().into(), unset });
        (declared, is_whole.then(|| Graph::from(file).with(registry.clone()).draft()))
    }

    fn add_task(
        &mut self,
        name: &str,
        (topology, host): (&Topology, &str),
        registry: &Registry,
    ) -> Result<(), Error> {
        let file = topology.graph(&topology.tasks[name].graph)?;
        let (declared, Some(draft)) = self.declare(task_folder(name), file, registry) else {
            return Ok(());
        };
        let task = Task::declared(topology, name)?.with(registry.clone());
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

/// The graph files that a host's bundle holds, and the data files that it reads besides.
///
/// The host that hands a graph down has all of it, and any other only the sinks that it writes.
pub(crate) fn files_for(
    topology: &Topology,
    host: &str,
    registry: &Registry,
) -> Result<(BTreeMap<PathBuf, String>, Vec<PathBuf>), Error> {
    let (is_master, mut whole, mut sinks) =
        (topology.master.as_deref() == Some(host), Vec::new(), Vec::new());
    let is_own = |node: &String| topology.nodes.get(node).is_some_and(|node| node.host == host);
    let has = |sensor: &String| {
        topology.nodes_on(host).any(|(_, node)| node.sensors.contains_key(sensor))
    };
    whole.extend(topology.services.values().filter(|_| is_master).map(|service| &service.graph));
    for (name, path) in &topology.graphs {
        let Some(draft) =
            TopologyGraphs::default().declare(name.clone(), topology.graph(path)?, registry).1
        else {
            continue;
        };
        match seat_of(&draft, topology)? {
            Seat::Cluster(cluster) if topology.clusters[&cluster].host == host => whole.push(path),
            Seat::Master if is_master => whole.push(path),
            _ => {}
        }
        let plan = prepare(&draft)?;
        for (post, part) in parts(&draft, &plan)? {
            let runs_here = match &post {
                Post::Pinned(node) => is_own(node),
                post => *post == Post::Node && part.selections().iter().any(|it| has(&it.sensor)),
            };
            let outlets = part.outlets().iter().filter(|_| runs_here);
            sinks.extend(outlets.filter_map(|it| {
                if let Outlet::Sink(at, _) = it {
                    Some((path, plan.sinks[*at].id.clone()))
                } else {
                    None
                }
            }));
        }
    }
    for (name, TaskConfig { graph: path, .. }) in &topology.tasks {
        let task = Task::declared(topology, name)?;
        let (cluster, plan) = (task.cluster_in(topology)?, task.draft().plan);
        whole.extend((topology.clusters[&cluster].host == host).then_some(path));
        let is_home = |source: &Step| match source.text(Pins::KEY) {
            Some(node) => is_own(&node),
            None => {
                source.text("sensor").is_some_and(|it| has(&it))
                    && topology.nodes_on(host).any(|(_, it)| it.cluster == cluster)
            }
        };
        let runs_here = |sink: &&Step| {
            sink.text(Pins::KEY)
                .map_or(task.recurs() && plan.sources.iter().any(is_home), |it| is_own(&it))
        };
        sinks.extend(plan.sinks.iter().filter(runs_here).map(|sink| (path, sink.id.clone())));
    }

    let sensors = topology.nodes_on(host).flat_map(|(_, node)| node.sensors.values());
    let mut needs =
        BTreeSet::from_iter(sensors.flat_map(|it| &it.source).flat_map(OpenSource::files));
    let mut files = BTreeMap::new();
    for path in sinks.iter().map(|(path, _)| *path).chain(whole.iter().copied()) {
        let file = topology.graph(path)?;
        let ids = Vec::from_iter(sinks.iter().filter(|it| it.0 == path).map(|it| it.1.clone()));
        let tables = file
            .plan()
            .sources
            .iter()
            .filter(|_| whole.contains(&path))
            .filter_map(|it| it.text("path"));
        needs.extend(tables.map(|table| file.folder().join(table)));
        files.insert(
            path.clone(),
            if whole.contains(&path) { file.text() } else { file.text_of_sinks(&ids) },
        );
    }
    Ok((files, needs.iter().map(|path| topology.relative(path).to_owned()).collect()))
}

/// A graph's parts that can have sinks.
fn parts(draft: &Draft, plan: &Plan) -> Result<Vec<(Post, Part)>, Error> {
    let (registry, pins) = (draft.registry(), draft.explain(Pins::take(&mut plan.clone()))?);
    let mut posts = BTreeSet::from_iter(pins.names().map(|(name, _)| Post::Pinned(name.clone())));
    if posts.is_empty() {
        posts.extend([Post::Node, Post::Master]);
    }
    let build = |post| {
        draft.explain(build_part(plan, &registry, &post, None)).map(|(part, _)| (post, part))
    };
    posts.into_iter().map(build).collect()
}

/// Checks each sink that is no file against its rows, and against the place where it would run.
fn check_sinks(
    draft: &Draft,
    plan: &Plan,
    declared: &Declared,
    topology: &Topology,
) -> Result<(), Error> {
    let mut mistakes = Mistakes::default();
    for (post, part) in parts(draft, plan)? {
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
