//! `jadeflow import`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anstream::eprintln;
use clap::Args;
use jadeflow_fleet::Import;
use jadeflow_flow::{
    Batch,
    reading::{self, Conversion},
    unknown,
};
use jadeflow_topology::SensorConfig;
use serde_json::json;
use tokio::sync::mpsc;

use super::{
    Fleet,
    mapping::Mapping,
    output::{self, Format, Progress, plural},
};
use crate::{Client, Error, Holder, Length, Zone, off_thread};

#[derive(Args)]
pub(super) struct Options {
    /// The file to read
    file: PathBuf,
    /// The node that is to keep its readings
    #[arg(long)]
    node: String,
    /// Which of that node's sensors they are of
    #[arg(long)]
    sensor: String,
    /// The zone of stamps that have no offset [default: the node's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<Zone>,
    /// Print the counts in this form
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    mapping: Mapping,
}

#[derive(Default)]
struct Counts {
    read: u64,
    changed: u64,
}

pub(super) async fn import(options: Options) -> Result<(), Error> {
    let Options { file, node, sensor, tz, format, fleet, mapping } = options;
    let (Counts { read, changed }, rejected) = fleet
        .with_client(async |client| {
            let (nodes, bundle) = (&client.topology.nodes, client.topology.bundle.as_ref());
            let unlisted = |cause: String| match bundle.map(|bundle| &bundle.holder) {
                Some(reader @ Holder::Reader(_)) => Error::Invalid(format!("{reader} only reads")),
                Some(_) => Error::Invalid(cause + ". If it is new, make this bundle again"),
                None => Error::Invalid(cause),
            };
            let config = nodes.get(&node).ok_or_else(|| unknown("node", &node, nodes.keys()));
            let config = config.map_err(unlisted)?;
            let own = config.sensors.get(&sensor);
            let own = own.ok_or_else(|| unknown("sensor", &sensor, config.sensors.keys()));
            let (own, zone) = (own.map_err(unlisted)?.clone(), tz.unwrap_or(config.zone.clone()));
            let (sender, batches) = mpsc::channel(2);
            let read = off_thread(move || read(&file, mapping, &zone, &own, &sender));
            tokio::try_join!(send(client, [&config.cluster, &node, &sensor], batches), read)
        })
        .await?;
    let counts = json!({ "read": read, "changed": changed, "rejected": rejected });
    match format {
        Some(format) => output::record(counts, format)?,
        None => eprintln!(
            "Read {}: {changed} new or corrected, and {} as they were. {} rejected.",
            plural(read, "reading"),
            read - changed,
            plural(rejected, "row"),
        ),
    }
    Ok(())
}

/// Sends a file's readings in the sensor's unit. Returns how many rows it rejected.
fn read(
    file: &Path,
    mut mapping: Mapping,
    zone: &Zone,
    sensor: &SensorConfig,
    sender: &mpsc::Sender<(Batch, Option<f64>)>,
) -> Result<u64, Error> {
    let conversion = conversion(&mapping, sensor).map_err(Error::Invalid)?;
    let mut interval = sensor.interval.filter(|_| sensor.kind.covers_interval());
    mapping.interval = mapping.interval.or(interval);
    let readings = mapping.open_meters(file, zone)?;
    if sensor.kind.covers_interval() && mapping.stamp.is_none() && !readings.settles_stamp() {
        eprintln!(
            "note: times are taken to start their intervals; if they end them, use --stamp end"
        );
    }
    readings.stream(|batch, share| {
        let steps = interval.take().zip(shortest_step(&batch));
        if let Some((own, step)) = steps.filter(|(own, step)| step.nanos() / 2 >= own.nanos()) {
            let cause =
                format!("its readings are {step} apart, but the sensor's `interval` is {own}");
            return Err(Error::Invalid(format!("{}: {cause}", file.display())));
        }
        let sent = sender.blocking_send((conversion.apply_to(batch, reading::VALUE), share));
        sent.map_err(|_| Error::Failed("the import was stopped".to_owned()))
    })
}

/// Of the first series, if it has enough readings to tell.
fn shortest_step(readings: &Batch) -> Option<Length> {
    let (keys, times, _) = reading::columns(readings);
    let own = keys.ids().iter().zip(times).filter(|(key, _)| **key == keys.ids()[0]);
    let times = Vec::from_iter(own.map(|(_, time)| *time));
    let step = times.array_windows().map(|[earlier, later]| later.nanos_since(*earlier)).min();
    step.filter(|_| times.len() > 3).map(|nanos| Duration::from_nanos(nanos as u64).into())
}

/// From the file's unit to the sensor's, if the file can be of that sensor at all.
fn conversion(mapping: &Mapping, sensor: &SensorConfig) -> Result<Conversion, String> {
    if let Some(kind) = mapping.kind.filter(|kind| !kind.mixes_with(sensor.kind)) {
        return Err(format!("--kind is {kind}, but the sensor's is {}", sensor.kind));
    }
    let Some((from, to)) = mapping.unit.as_ref().zip(sensor.unit.as_ref()) else {
        return Ok(Conversion::NONE);
    };
    Conversion::between(from, to).ok_or(format!("--unit is {from}, but the sensor's is {to}"))
}

async fn send(
    client: &Client,
    [cluster, node, sensor]: [&String; 3],
    mut batches: mpsc::Receiver<(Batch, Option<f64>)>,
) -> Result<Counts, Error> {
    let (jadelet, mut counts, progress) =
        (client.jadelet(cluster)?, Counts::default(), Progress::new());
    while let Some((readings, share)) = batches.recv().await {
        let rows = readings.len() as u64;
        let import = Import { node: node.clone(), sensor: sensor.clone(), readings };
        let outcome = async { Ok(jadelet.ask(import).await??) }.await;
        counts.changed += outcome.map_err(|error: Error| match counts.read {
            0 => error,
            read => Error::Failed(format!(
                "{error}; {read} readings are in, and it is safe to import again"
            )),
        })?;
        counts.read += rows;
        progress.show(counts.read, share.unwrap_or_default());
    }
    Ok(counts)
}
