//! Commits what has come for some sensors, from a thread that may block, and tells their nodes.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_actors::ActorRef;
use jadeflow_connectors::Deposit;
use jadeflow_flow::{Batch, Error, Reject, Rejects, Timestamp, codec, unknown};
use jadeflow_store::{Changes, Commit, Entry, Sensor};
use jadeflow_topology::NodeConfig;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::{
    SensorState,
    edge_node::{EdgeNode, NodeSensor},
    poller::{Progress, StateChanged, Stored},
};

/// A sensor keeps so many of its latest rejects.
const KEPT_REJECTS: i64 = 1000;

/// A sensor that has no other writer but `import`.
pub(crate) struct Target {
    pub node: ActorRef<EdgeNode>,
    pub readings: Sensor,
    pub progress: Progress,
}

/// Sensors of one store.
pub(crate) struct Depot {
    pub targets: Vec<Target>,
    runtime: Handle,
}

impl Target {
    pub fn new(sensor: &NodeSensor, node: &ActorRef<EdgeNode>) -> Self {
        Self {
            node: node.clone(),
            readings: sensor.readings.clone(),
            progress: sensor.progress.clone(),
        }
    }
}

impl Depot {
    pub fn new(targets: Vec<Target>) -> Self {
        Self { targets, runtime: Handle::current() }
    }

    /// Takes each target's readings and rejects. After a failure it is safe to offer them again.
    pub fn commit(&mut self, arrivals: &[(Batch, Rejects)]) -> Result<(), Error> {
        let mut news = Vec::new();
        for (target, (readings, rejects)) in self.targets.iter_mut().zip(arrivals) {
            if !readings.is_empty() || rejects.count > 0 {
                let mut progress = target.progress.clone();
                progress.read += readings.len() as u64;
                progress.rejected.absorb(rejects.clone());
                keep_rejects(&target.readings, &rejects.first, progress.rejected.count)?;
                let position = progress.prepare(&target.readings, &target.progress)?;
                news.push((target, readings, position, progress));
            }
        }
        let Some((first, ..)) = news.first() else { return Ok(()) };
        let commits = news.iter().map(|(target, readings, position, _)| Commit {
            sensor: &target.readings,
            readings,
            position: Some(position),
        });
        let changes = first.readings.store().commit(&Vec::from_iter(commits))?;
        for ((target, _, _, progress), changes) in news.into_iter().zip(changes) {
            target.progress = progress.clone();
            let stored = Stored { sensor: target.readings.name().to_owned(), changes, progress };
            // This fails only while the host is stopping.
            _ = self.runtime.block_on(target.node.tell(stored));
        }
        Ok(())
    }

    /// Tells a target's node how its source is doing.
    pub fn announce(&self, target: usize, state: SensorState) {
        let Target { node, readings, .. } = &self.targets[target];
        _ = self
            .runtime
            .block_on(node.tell(StateChanged { sensor: readings.name().into(), state }));
    }
}

/// Where a node's `store` sinks put their rows.
pub(crate) fn deposit(
    config: &NodeConfig,
    sensors: &BTreeMap<String, NodeSensor>,
    node: &ActorRef<EdgeNode>,
) -> Deposit {
    let depot = |name: &String| {
        (name.clone(), Mutex::new(Depot::new(vec![Target::new(&sensors[name], node)])))
    };
    let depots = BTreeMap::from_iter(config.derived_sensors().map(depot));
    let put = move |sensor: &str, readings| {
        let absent = || Error::Failed(unknown("derived sensor", sensor, depots.keys()));
        depots.get(sensor).ok_or_else(absent)?.lock().commit(&[(readings, Rejects::default())])
    };
    Deposit { put: Arc::new(put), times: Timestamp::MIN..Timestamp::MAX, horizon: Timestamp::MAX }
}

/// A sensor's reject stream, oldest first. That of a file has only its first few.
pub fn rejects(sensor: &Sensor) -> Result<Vec<Reject>, Error> {
    let entries = sensor.store().entries(&list(sensor), 0..i64::MAX, usize::MAX)?;
    if entries.is_empty() {
        return Ok(Progress::load(sensor)?.rejected.first);
    }
    entries.iter().map(|entry| codec::decode(&entry.value)).collect()
}

/// They are numbered so as to end at the `total`, so that keeping them again changes nothing.
fn keep_rejects(sensor: &Sensor, rejects: &[Reject], total: u64) -> Result<(), Error> {
    let (mut changes, list, end) = (Changes::default(), list(sensor), total as i64);
    for (reject, number) in rejects.iter().rev().zip((end - KEPT_REJECTS..end).rev()) {
        changes.put(&list, Entry { number, tag: String::new(), value: codec::encode(reject)? });
    }
    if changes.is_empty() {
        return Ok(());
    }
    changes.clear(&list, i64::MIN..end - KEPT_REJECTS);
    Ok(sensor.store().apply(&changes)?)
}

fn list(sensor: &Sensor) -> String {
    format!("rejected/1/{}/{}", sensor.node(), sensor.name())
}
