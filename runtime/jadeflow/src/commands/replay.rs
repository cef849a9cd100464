//! `jadeflow replay`: a graph that reads sensors, run here over one node's stored readings.

use std::{
    mem::take,
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::Args;
use jadeflow_fleet::Offer;
use jadeflow_flow::{
    Job, Scope,
    reading::{self, Meaning},
    unknown,
};
use jadeflow_run::{JobFeed, finish_sinks};
use parking_lot::Mutex;

use super::{
    output::Format,
    run,
    store::Stored,
    up::{GoOn, interruptible},
};
use crate::{Error, Graph, Registry, Report, Timestamp, Topology, job::prepare_as};

#[derive(Args)]
pub(super) struct Options {
    /// A graph file whose sources are sensors
    graph: PathBuf,
    /// Print the closing report to standard output, in this format
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    stored: Stored,
}

pub(super) async fn replay(options: Options, registry: Registry) -> Result<(), Error> {
    let Options { graph, format, stored } = options;
    run::print(interruptible(move |go_on| run(&graph, &stored, registry, go_on)).await?, format)
}

fn run(file: &Path, stored: &Stored, registry: Registry, go_on: GoOn<'_>) -> Result<Report, Error> {
    let (topology, graph) = (stored.location.fleet.load()?, Graph::load(file)?.with(registry));
    check_sinks(file, &graph, &topology)?;
    let node = topology.nodes.get(&stored.node);
    let node =
        node.ok_or_else(|| Error::Invalid(unknown("node", &stored.node, topology.nodes.keys())))?;
    let ([from, to], store, draft) = (stored.bounds()?, stored.store()?, graph.draft());
    let (_, sinks, mut job) =
        prepare_as(Job::uncut, &draft, &Scope { from, to, ..Scope::default() })?;
    let output = Arc::new(Mutex::new((sinks, Report::default())));
    let shared = output.clone();
    job.deliver_to(move |sink, batch| {
        let (sinks, report) = &mut *shared.lock();
        report.written += batch.len() as u64;
        sinks[sink].write(&batch)
    });

    let selections = job.selections().to_vec();
    let (mut feed, mut intakes) = (JobFeed::new(&mut job, &node.area), Vec::new());
    for (number, selection) in selections.iter().enumerate() {
        let name = &selection.sensor;
        let refusal =
            |why| Error::Invalid(format!("node {} has no sensor {name:?} {why}", stored.node));
        let offer = node.sensors.get(name).map(|sensor| Offer::of(name, sensor, &node.area));
        let offer = offer.filter(|offer| offer.is_in(selection));
        let offer = offer.ok_or_else(|| refusal("that its source selects"))?;
        let unit = selection.unit.clone().or(offer.unit.clone());
        let conversion = offer.conversion_to(unit.as_deref());
        let conversion = conversion.ok_or_else(|| refusal("in a unit that fits its source"))?;
        let meaning = Meaning { unit, ..offer.meaning_in(selection) };
        let mut intake =
            draft.explain(feed.begin(number, &node.zone, meaning, Timestamp::now()))?;
        let (times, margin) = (intake.times.clone(), intake.margin);
        stored.sensor(&store, name, &times)?.scan_around(&times, margin, |batch| {
            go_on()?;
            output.lock().1.read += batch.clone().within(reading::TIME, &times).len() as u64;
            Ok::<_, Error>(feed.push(&mut intake, conversion.apply_to(batch, reading::VALUE))?)
        })?;
        intakes.push(intake);
    }
    feed.finish(intakes, go_on)?;
    let late = job.finish_uncut()?;
    let (sinks, mut report) = take(&mut *output.lock());
    report.late = late;
    Ok(finish_sinks(sinks).map(|()| report)?)
}

fn check_sinks(file: &Path, graph: &Graph, topology: &Topology) -> Result<(), Error> {
    let is_it = |standing: &PathBuf| standing.canonicalize().ok() == file.canonicalize().ok();
    let cause = if !graph.has_sinks() {
        "a graph needs a sink, such as a [sinks.NAME] table"
    } else if topology.graphs.values().any(is_it) {
        "the fleet keeps this graph running, and owns its files; replay a copy that writes others"
    } else {
        return Ok(());
    };
    Err(Error::Invalid(format!("{}: {cause}", file.display())))
}
