//! `jadeflow tap`: a few rows of a sensor, of its rejects, or of any stream in a graph.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anstream::eprintln;
use clap::{Args, builder::RangedU64ValueParser};
use jadeflow_flow::{self as flow, Batch, OpenSink, Reject, Schema, Selection, Step, unknown};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use super::{
    output::{self, FormatOption},
    replay,
    store::{Location, Stored},
    up::{GoOn, interruptible, interruption},
};
use crate::{Error, Graph, Registry, Table, Timestamp, Topology, graph::Draft};

#[derive(Args)]
pub(super) struct Options {
    /// A sensor, or SENSOR.rejected; with --graph, a source, a step or a side stream
    stream: String,
    /// The graph file that has the stream. None of its sinks is written.
    #[arg(long, value_name = "FILE")]
    graph: Option<PathBuf>,
    /// The node whose readings to use [default: the one here that has the sensor]
    #[arg(long)]
    node: Option<String>,
    /// How many rows to show
    #[arg(short = 'n', long, default_value_t = 10, value_parser = RangedU64ValueParser::<usize>::new().range(1..=100_000))]
    rows: usize,
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    output: FormatOption,
}

/// Each row is a batch, with its time.
type Rows = Vec<(Timestamp, Batch)>;

/// A sink that keeps the latest rows, or else the first. Clones share them.
#[derive(Clone)]
struct Sample {
    size: usize,
    wants_latest: bool,
    kept: Arc<Mutex<(Schema, Rows)>>,
    filled: Arc<Notify>,
}

pub(super) async fn tap(options: Options, registry: Registry) -> Result<(), Error> {
    let Options { stream, graph, node, rows, location, output } = options;
    let (mut draft, sensor) = match &graph {
        Some(file) => (replay::load(file, registry, true)?, None),
        None => (Graph::new().draft(), Some(stream.trim_end_matches(".rejected"))),
    };
    let read = |name| Step::new(name, Selection::OPERATOR, &json!({ "sensor": name }));
    draft.plan.sources.extend(sensor.map(read));
    draft.plan.sinks = vec![Step::new("tap", "tap", &json!({})).after(&stream)];
    let whole = draft.plan.clone();
    draft.plan = whole.leading_to(|_| true);
    if draft.plan.sources.is_empty() {
        let known = whole.sources.iter().chain(&whole.steps).map(|step| &step.id);
        return Err(Error::Invalid(unknown("stream", &stream, known)));
    }
    let sensors = Vec::from_iter(draft.plan.sources.iter().filter_map(sensor_of));
    let (kept, filled) = Default::default();
    let sample = Sample { size: rows, wants_latest: !sensors.is_empty(), kept, filled };
    let own = sample.clone();
    draft.own_code = draft.own_code.sink("tap", move |_, _| Some(Box::new(own.clone())));

    let table = if let Some(first) = sensors.first() {
        let node = node.map_or_else(|| node_here(&location.fleet.load()?, first), Ok)?;
        let (stored, wants_rejects) =
            (Stored::all_of(node, location), sensor.is_some_and(|it| it != stream));
        interruptible(move |go_on| match wants_rejects {
            true => rejects(&stored, &sensors[0], rows),
            false => latest(&draft, &stored, &sensors, sample, go_on),
        })
        .await?
    } else {
        let (graph, interrupted) = (Graph::from(draft), interruption()?);
        tokio::select! {
            outcome = graph.run() => drop(outcome?),
            () = sample.filled.notified() => {}
            () = interrupted => {}
        }
        sample.table()
    };
    if table.batches.iter().all(Batch::is_empty) {
        eprintln!("{stream} has no rows yet.");
    }
    output::table(&table, output.format)
}

fn sensor_of(source: &Step) -> Option<String> {
    source.text("sensor").filter(|_| source.operator == Selection::OPERATOR)
}

fn node_here(topology: &Topology, sensor: &str) -> Result<String, Error> {
    let having = topology.nodes.iter().filter(|(_, node)| node.sensors.contains_key(sensor));
    let here = having.clone().filter(|(_, node)| topology.store(&node.host).exists());
    Err(Error::Invalid(match &Vec::from_iter(here.map(|(name, _)| name.as_str()))[..] {
        [node] => return Ok((*node).to_owned()),
        [] if having.count() == 0 => {
            unknown("sensor", sensor, topology.nodes.values().flat_map(|node| node.sensors.keys()))
        }
        [] => format!(
            "no node with sensor {sensor} has its store here; run this on that node's machine"
        ),
        nodes => {
            format!("several nodes have sensor {sensor} ({}); choose with --node", nodes.join(", "))
        }
    }))
}

fn rejects(stored: &Stored, sensor: &str, rows: usize) -> Result<Table, Error> {
    let sensor = stored.sensor(&stored.store()?, sensor, &(Timestamp::MAX..Timestamp::MAX))?;
    let all = jadeflow_fleet::rejects(&sensor)?;
    let batches = vec![Reject::batch(&all[all.len().saturating_sub(rows)..])];
    Ok(Table { schema: Reject::schema(), batches })
}

/// Goes further and further back, until it has enough rows that rest on nothing earlier.
fn latest(
    draft: &Draft,
    stored: &Stored,
    sensors: &[String],
    sample: Sample,
    go_on: GoOn<'_>,
) -> Result<Table, Error> {
    let (store, mut newest) = (stored.store()?, None);
    for name in sensors {
        newest =
            newest.max(stored.sensor(&store, name, &(Timestamp::MAX..Timestamp::MAX))?.latest());
    }
    let spans = (0..6).map(|power| Duration::from_secs(5 * 16_u64.pow(power)));
    for from in spans.filter_map(|span| Some(newest? - span)).map(Some).chain([None]) {
        let start = from.map(|from| replay::rests_on(draft, from)).transpose()?.flatten();
        replay::over_store(draft, (stored, &store), [start, None], go_on)?;
        let (_, rows) = &*sample.kept.lock();
        if start.is_none() || rows.len() == sample.size && Some(rows[0].0) >= from {
            break;
        }
    }
    Ok(sample.table())
}

impl Sample {
    fn table(&self) -> Table {
        let (schema, rows) = self.kept.lock().clone();
        Table { schema, batches: rows.into_iter().map(|(_, row)| row).collect() }
    }
}

impl OpenSink for Sample {
    fn open(&self, schema: &Schema) -> Result<Box<dyn flow::Sink>, flow::Error> {
        *self.kept.lock() = (schema.clone(), Vec::new());
        Ok(Box::new(self.clone()))
    }

    /// Its first rows are worth having even if the run would have begun again.
    fn takes_back(&self) -> bool {
        true
    }
}

impl flow::Sink for Sample {
    fn write(&mut self, batch: &Batch) -> Result<(), flow::Error> {
        let (schema, kept) = &mut *self.kept.lock();
        let time =
            |row: usize| schema.time.map_or(Timestamp::MIN, |at| batch.columns()[at].times()[row]);
        let mut rows = Vec::from_iter(0..batch.len());
        if self.wants_latest {
            rows.sort_by_key(|row| time(*row));
            rows.drain(..rows.len().saturating_sub(self.size));
        } else {
            rows.truncate(self.size - kept.len());
        }
        kept.extend(rows.into_iter().map(|row| (time(row), batch.take(&[row as u32]))));
        if self.wants_latest {
            kept.sort_by_key(|(time, _)| *time);
            kept.drain(..kept.len().saturating_sub(self.size));
        } else if kept.len() == self.size {
            self.filled.notify_one();
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<(), flow::Error> {
        Ok(())
    }
}
