//! The commands that need no running fleet.

use std::{fs, io::Write, path::Path};

use anstream::eprintln;
use jadeflow_flow::Selection;
use jadeflow_topology::{GraphFile, STARTER, mermaid};

use super::output::{self, plural};
use crate::{
    Error, Graph, Registry, Service, Task, Topology, job, standing, topology_graphs::TopologyGraphs,
};

pub(super) fn init(folder: &Path) -> Result<(), Error> {
    let file = folder.join("topology.toml");
    if file.exists() {
        return Err(Error::Invalid(format!(
            "{} exists already, and was left as it is",
            file.display()
        )));
    }
    fs::create_dir_all(folder)
        .and_then(|()| fs::File::create_new(&file)?.write_all(STARTER.as_bytes()))
        .map_err(|cause| Error::Failed(format!("cannot write {}: {cause}", file.display())))?;
    eprintln!("Wrote {}. Run `jadeflow up` in that folder.", file.display());
    Ok(())
}

pub(super) fn check(file: &Path, draws: bool, registry: Registry) -> Result<(), Error> {
    let graph = GraphFile::load(file)?;
    let (contents, chart) = if graph.is_task() {
        let task = Task::of_file("task", graph, None)?.with(registry);
        task.prepare(task.recurs())?;
        ("a task".to_owned(), mermaid::of_plan(&task.draft().plan))
    } else if graph.looks_like_one() {
        let is_job =
            graph.plan().sources.iter().any(|source| source.operator == Selection::OPERATOR);
        let graph = Graph::from(graph).with(registry);
        let mut kind = if is_job { "a job" } else { "a graph" };
        if is_job {
            // It may be meant to run once or to keep running, and each allows what the other does not.
            let draft = graph.draft();
            if let Err(as_job) = job::prepare(&draft, &Default::default()) {
                if standing::prepare(&draft).is_err() {
                    return Err(as_job);
                }
                eprintln!("note: it is no job: {as_job}");
                kind = "a standing graph";
            }
        } else {
            drop(graph.prepare()?);
        }
        (kind.to_owned(), graph.mermaid())
    } else {
        let (topology, warnings) = Topology::check(file, &registry)?;
        warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        topology.designs(&registry)?;
        for host in topology.clusters.values().map(|it| &it.host).chain(&topology.master) {
            TopologyGraphs::load(&topology, host, &registry)?;
        }
        for name in topology.services.keys() {
            Service::declared(&topology, name, &registry)?.definition()?;
        }
        let Topology { hosts, clusters, nodes, models, .. } = &topology;
        let sensors = nodes.values().map(|node| node.sensors.len()).sum();
        let counts = [hosts.len(), clusters.len(), nodes.len(), sensors, models.len()];
        let counts = counts.into_iter().zip(["host", "cluster", "node", "sensor", "model"]);
        let counts = Vec::from_iter(counts.map(|(count, noun)| plural(count as u64, noun)));
        (counts.join(", "), mermaid::of_topology(&topology))
    };
    output::print(|out| match draws {
        true => write!(out, "{chart}"),
        false => writeln!(out, "{} is valid: {contents}.", file.display()),
    })
}
