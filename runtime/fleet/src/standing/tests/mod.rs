//! Real workers and stores, with the links between them played by hand.
#![allow(clippy::unwrap_used)]

mod faults;
mod revisions;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    sync::Arc,
};

use jadeflow_flow::{
    Batch, Plan, Registry, Step, Texts, Timestamp,
    reading::{self, Kind},
    standing::Post,
};
use jadeflow_store::{Sensor, Store};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::watch;

use super::{
    Blueprint, Declared, Fault, Member, Readable, Seat, Site,
    admission::admit,
    worker::{Events, Worker},
};
use crate::{Offer, SensorState, clock::HostClock, drain::Drain};

const MINUTE: i64 = 60_000_000_000;
/// 2024-01-01.
const START: Timestamp = Timestamp(1_704_067_200_000_000_000);
/// Each seat, and the one above it.
const SEATS: [(&str, &str); 6] = [
    ("a", "north"),
    ("b", "north"),
    ("c", "south"),
    ("north", "top"),
    ("south", "top"),
    ("top", ""),
];
const NODES: [&str; 3] = ["a", "b", "c"];

/// A key, the minute since the start, and a value.
type Reading = (&'static str, i64, f64);

struct Fleet {
    workers: BTreeMap<&'static str, (Blueprint, Worker)>,
    /// The seats that cannot be reached, and are no longer waited for.
    away: BTreeSet<String>,
    folder: TempDir,
}

/// A graph of the sensor `power`, whose last step feeds the sink `out`. Each step is its id, its
/// type, its inputs and its settings.
fn plan(steps: &Value) -> Plan {
    let source = json!({ "sensor": "power", "to": "2024-01-03", "lateness": "0s" });
    let step = |step: &Value| {
        let text = |at: usize| step[at].as_str().unwrap();
        text(2).split(' ').fold(Step::new(text(0), text(1), &step[3]), Step::after)
    };
    let steps = Vec::from_iter(steps.as_array().unwrap().iter().map(step));
    let sink = Step::new("out", "file", &json!({ "path": "out.jsonl" }));
    let sinks = vec![sink.after(&steps[steps.len() - 1].id)];
    Plan { sources: vec![Step::new("power", "sensor", &source)], steps, sinks, ..Plan::default() }
}

fn offer(node: &str, kind: Kind) -> Offer {
    Offer {
        sensor: "power".to_owned(),
        area: node.parse().unwrap(),
        kind,
        unit: Some(if kind == Kind::Counter { "kWh" } else { "kW" }.to_owned()),
        interval: None,
        fidelity: None,
        private_keys: false,
        simulated: false,
    }
}

fn batch(readings: &[Reading]) -> Batch {
    let times = readings.iter().map(|reading| START.shifted(reading.1 * MINUTE)).collect();
    let keys = Texts::from_iter(readings.iter().map(|reading| reading.0));
    reading::batch(keys, times, readings.iter().map(|reading| reading.2).collect())
}

fn open(blueprint: &Blueprint) -> Worker {
    Worker::open(blueprint.clone()).unwrap_or_else(|fault| panic!("{}", fault.details()))
}

impl Fleet {
    fn new(plan: Plan, kind: Kind, registry: Registry) -> Self {
        let (folder, registry) = (TempDir::new().unwrap(), jadeflow_connectors::register(registry));
        let site = |name: &str, seat: Seat| {
            let store = Store::open(&folder.path().join(name).join("store.sqlite")).unwrap();
            let readable = Readable {
                offer: offer(name, kind),
                readings: Sensor::open(&store, name, "power").unwrap(),
                state: watch::channel(SensorState::Ready).1,
                shares_rows: false,
                ends: false,
            };
            let (sinks, folder) = (plan.sinks.clone(), folder.path().to_owned());
            Site {
                seat,
                cluster: None,
                limits: Default::default(),
                host: name.to_owned(),
                clock: HostClock::open(&store, false).unwrap(),
                drain: Drain::default(),
                store,
                registry: Arc::new(registry.clone()),
                outputs: folder.clone().into(),
                declared: Arc::new([Declared {
                    name: "graph".to_owned(),
                    sinks,
                    folder,
                    unset: Default::default(),
                }]),
                shelf: Arc::new([("power".to_owned(), readable)].into()),
                commits: watch::channel(()).1,
            }
        };
        let sites = SEATS.map(|(name, above)| match above {
            "" => (name, Post::Master, site(name, Seat::Master)),
            "top" => (name, Post::Cluster, site(name, Seat::Cluster(name.to_owned()))),
            _ => (name, Post::Node, site(name, Seat::Node(name.to_owned()))),
        });
        let member =
            Member { seat: Seat::Master, host: String::new(), offers: [offer("a", kind)].into() };
        let members = [(String::new(), member)].into();
        let mut graph = admit(&sites[5].2, &members, "graph", plan).unwrap();
        // The readings come as if live, so steps give up on a series as soon as they would then.
        graph.submitted = START;
        let start = |(name, post, site)| {
            let (graph, record) = (graph.clone(), "state".to_owned());
            let blueprint = Blueprint { site, graph, post, record, revision_below: 0 };
            (name, (blueprint.clone(), open(&blueprint)))
        };
        Self { workers: sites.map(start).into(), away: BTreeSet::new(), folder }
    }

    fn commit(&self, node: &str, readings: &[Reading]) {
        self.workers[node].0.site.shelf["power"].readings.commit(&batch(readings), None).unwrap();
    }

    /// Takes a seat back to its last commit, as a crash does.
    fn restart(&mut self, name: &str) {
        let (blueprint, worker) = self.workers.get_mut(name).unwrap();
        *worker = open(blueprint);
    }

    /// Gives a seat the next item of each sender, and a step. Returns whether anything happened.
    fn step(&mut self, name: &str) -> bool {
        let below = SEATS.iter().filter(|seat| seat.1 == name).map(|seat| seat.0.to_owned());
        let (below, (_, own)) = (BTreeSet::from_iter(below), &self.workers[name]);
        let mut events = Events { away: self.away.clone(), ..Events::default() };
        for (inlet, link) in own.inlets().iter().enumerate() {
            events.senders.push(below.clone());
            for sender in below.difference(&self.away) {
                let ((blueprint, worker), id) = (&self.workers[&**sender], (inlet, sender.clone()));
                let outbox = &worker.released()[link];
                let parcel =
                    outbox.parcel_after(own.taken(&id), 200, &blueprint.site.store).unwrap();
                events.parcels.extend((!parcel.items.is_empty()).then_some((id, parcel)));
            }
        }
        let above = SEATS.iter().find(|seat| seat.0 == name).unwrap().1;
        if let Some((_, above)) = self.workers.get(above) {
            let taken =
                |(at, link): (_, &_)| Some((Clone::clone(link), above.taken(&(at, name.into()))?));
            events.acknowledged = above.inlets().iter().enumerate().filter_map(taken).collect();
        }
        let (has_news, (blueprint, worker)) =
            (!events.parcels.is_empty(), self.workers.get_mut(name).unwrap());
        match worker.step(&mut events) {
            Ok(has_more) => has_more || has_news,
            Err(Fault::Panic) => {
                let failed = std::mem::replace(worker, open(blueprint));
                worker.succeed(&failed);
                true
            }
            Err(fault) => panic!("{}", fault.details()),
        }
    }

    /// Steps all seats until none has anything to do.
    fn settle(&mut self) {
        while SEATS.map(|(name, _)| self.step(name)).contains(&true) {}
    }

    fn end_streams(&mut self) {
        NODES.iter().for_each(|node| self.commit(node, &[("end", 5000, 0.0), ("end", 5001, 0.0)]));
        self.away.clear();
        self.settle();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The rows of a file of JSON Lines.
    fn rows(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(name)).unwrap_or_default();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
