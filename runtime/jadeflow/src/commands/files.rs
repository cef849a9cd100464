//! The commands that need no running fleet.

use std::{fs, io::Write, path::Path};

use jadeflow_flow::Report;
use jadeflow_topology::STARTER;
use serde_json::json;

use super::output::{self, Format, plural};
use crate::{Error, GraphFile, Registry, Topology, issue_certificates};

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

pub(super) fn check(file: &Path, registry: &Registry) -> Result<(), Error> {
    let graph = GraphFile::load(file)?;
    let contents = if graph.looks_like_one() {
        graph.prepare(registry)?;
        "a graph".to_owned()
    } else {
        let (Topology { hosts, clusters, nodes, models, .. }, warnings) = Topology::check(file)?;
        warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        let sensors = nodes.values().map(|node| node.sensors.len()).sum();
        let counts = [hosts.len(), clusters.len(), nodes.len(), sensors, models.len()];
        let counts = counts.into_iter().zip(["host", "cluster", "node", "sensor", "model"]);
        counts.map(|(count, noun)| plural(count as u64, noun)).collect::<Vec<_>>().join(", ")
    };
    output::print(|out| writeln!(out, "{} is valid: {contents}.", file.display()))
}

pub(super) fn certs(topology: &Topology) -> Result<(), Error> {
    let made = issue_certificates(topology)?.len();
    let (kept, folder) = (topology.hosts.len() + 1 - made, topology.certificates());
    eprintln!(
        "Made {} and kept {kept}, in {}.",
        plural(made as u64, "certificate"),
        folder.display()
    );
    Ok(())
}

pub(super) fn run(file: &Path, format: Option<Format>, registry: &Registry) -> Result<(), Error> {
    let graph = GraphFile::load(file)?;
    let report = graph.prepare(registry)?.finish().map_err(|error| match error {
        jadeflow_flow::Error::Invalid(mistakes) => Error::File(graph.place(mistakes)),
        other => other.into(),
    })?;
    let Report { read, written, late, rejected, .. } = report;
    for reject in &rejected.first {
        eprintln!("warning: rejected {}: {}", reject.place, reject.reason);
    }
    let rejected = rejected.count;
    let counts = json!({ "read": read, "written": written, "late": late, "rejected": rejected });
    match format {
        Some(Format::Json) => output::json(&counts),
        Some(format) => output::table(&output::tabulate(&[counts]), format),
        None => {
            eprintln!(
                "Read {} and wrote {written}; {late} late, {rejected} rejected.",
                plural(read, "row")
            );
            Ok(())
        }
    }
}
