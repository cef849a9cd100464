//! `jadeflow replay`: a graph that reads sensors, run here over one node's stored readings.

use std::{
    mem::take,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::Args;
use jadeflow_connectors::{Deposit, StoreSink};
use jadeflow_fleet::{Import, Offer, pour};
use jadeflow_flow::{
    self as flow, Job, Mistakes, Scope, Step, reading::Meaning, standing::Pins, task::Hints,
    unknown,
};
use jadeflow_run::{JobFeed, finish_sinks};
use jadeflow_store::Store;
use jadeflow_topology::{GraphFile, NodeConfig};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{
    output::Format,
    run,
    store::Stored,
    up::{GoOn, interruptible},
};
use crate::{
    Client, Error, Graph, Registry, Report, Timestamp, Topology,
    graph::Draft,
    job::{prepare_as, with_tables},
};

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
    let Options { graph: file, format, stored } = options;
    let (topology, mut bounds @ [from, to]) = (stored.location.fleet.load()?, stored.bounds()?);
    let is_it = |standing: &PathBuf| standing.canonicalize().ok() == file.canonicalize().ok();
    let is_standing = topology.graphs.values().any(is_it);
    let mut draft = load(&file, registry, is_standing)?;
    let refusal = |cause| Err(Error::Invalid(format!("{}: {cause}", file.display())));
    let stores = |sink: &Step| StoreSink::sensor_of(sink).is_some();
    let derives = draft.plan.sinks.iter().any(stores);
    if draft.plan.sinks.is_empty() {
        return refusal("a graph needs a sink, such as a [sinks.NAME] table");
    } else if is_standing && !derives {
        return refusal(
            "the fleet keeps this graph running, and owns its files; replay a copy that writes others",
        );
    } else if derives {
        // It reads beyond its range, so that the rows in it are those of a graph that ran all along.
        draft.plan = draft.plan.leading_to(stores);
        bounds = [from.map(|from| rests_on(&draft, from)).transpose()?.flatten(), None];
    }
    let client = if derives { Some(Client::connect(&topology).await?) } else { None };
    if let Some(client) = &client {
        let times = from.unwrap_or(Timestamp::MIN)..to.unwrap_or(Timestamp::MAX);
        let deposit = deposit(client, (&stored.node, node(&topology, &stored.node)?), times)?;
        draft.own_code = StoreSink::add(draft.own_code, Some(deposit));
    }
    let report =
        interruptible(move |go_on| over_store(&draft, (&stored, &stored.store()?), bounds, go_on))
            .await;
    if let Some(client) = client {
        client.close().await;
    }
    run::print(report?, format)
}

/// A graph file as one machine runs it. If its sinks are not all to be written, they may lack variables.
pub(super) fn load(file: &Path, registry: Registry, excuses_sinks: bool) -> Result<Draft, Error> {
    let mut file = GraphFile::load(file)?;
    if excuses_sinks {
        file.excuse_sinks();
    }
    let mut draft = Graph::from(file).with(registry).draft();
    let pins = Pins::take(&mut draft.plan);
    Hints::take(&mut draft.plan, &mut Mistakes::default());
    draft.explain(pins).map(|_| draft)
}

/// From when on a graph must read for its rows from `time` on to be right. None stands for all time.
pub(super) fn rests_on(draft: &Draft, time: Timestamp) -> Result<Option<Timestamp>, Error> {
    let mut mistakes = Mistakes::default();
    let (plan, _) = with_tables(draft, &Scope::default(), &mut mistakes);
    draft.judge(mistakes.or_ok(Some(())))?;
    let job = draft.explain(Job::uncut(&plan, &draft.registry()))?;
    Ok(job.rests_on(time).filter(|from| *from > Timestamp::MIN))
}

/// Sends derived readings to their node, which must be running.
fn deposit(
    client: &Client,
    (node, config): (&str, &NodeConfig),
    times: Range<Timestamp>,
) -> Result<Deposit, Error> {
    let (jadelet, runtime) = (client.jadelet(&config.cluster)?, Handle::current());
    let (node, derived) = (node.to_owned(), Vec::from_iter(config.derived_sensors().cloned()));
    let put = move |sensor: &str, readings| {
        if derived.iter().all(|own| own != sensor) {
            return Err(flow::Error::Input(unknown("derived sensor", sensor, &derived)));
        }
        let import = Import { node: node.clone(), sensor: sensor.to_owned(), readings };
        let outcome = runtime.block_on(async { Ok::<_, Error>(jadelet.ask(import).await??) });
        outcome.map(drop).map_err(|error| flow::Error::Failed(error.to_string()))
    };
    Ok(Deposit { put: Arc::new(put), times, horizon: Timestamp::now() })
}

fn node<'a>(topology: &'a Topology, name: &str) -> Result<&'a NodeConfig, Error> {
    topology
        .nodes
        .get(name)
        .ok_or_else(|| Error::Invalid(unknown("node", name, topology.nodes.keys())))
}

/// Runs a graph over a node's readings between two bounds.
pub(super) fn over_store(
    draft: &Draft,
    (stored, store): (&Stored, &Store),
    [from, to]: [Option<Timestamp>; 2],
    go_on: GoOn<'_>,
) -> Result<Report, Error> {
    let topology = stored.location.fleet.load()?;
    let node = node(&topology, &stored.node)?;
    let (_, sinks, mut job) =
        prepare_as(Job::uncut, draft, &Scope { from, to, ..Scope::default() })?;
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
        let intake = draft.explain(feed.begin(number, &node.zone, meaning, Timestamp::now()))?;
        let readings = stored.sensor(store, name, &intake.times)?;
        intakes.push(pour(&readings, conversion, (&mut feed, intake), go_on)?);
    }
    output.lock().1.read = intakes.iter().map(|intake| intake.read).sum();
    feed.finish(intakes, go_on)?;
    let late = job.finish_uncut()?;
    let (sinks, mut report) = take(&mut *output.lock());
    report.late = late;
    Ok(finish_sinks(sinks).map(|()| report)?)
}
