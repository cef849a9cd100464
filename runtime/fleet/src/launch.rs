//! Starts the roles that a topology places on one host.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_actors::{ActorRef, System};
use jadeflow_flow::{Error, Registry};
use jadeflow_store::{Sensor, Store};
use jadeflow_topology::{NodeConfig, Topology};

use crate::{
    Jadelet, Master, Offer, ParameterServer, Role,
    edge_node::{EdgeNode, NodeSensor},
    learning::LocalLearner,
    poller::{Progress, SensorPoller},
};

/// Opens the store of `host` and spawns its roles in `system`. It blocks on the disk.
pub fn launch(
    topology: &Topology,
    host: &str,
    system: &System,
    registry: Registry,
) -> Result<(), Error> {
    let store = Store::open(&topology.store(host))?;
    let launch = Launch { topology, system, store, registry: Arc::new(registry) };
    let Launch { store, registry, .. } = &launch;
    if topology.master.as_deref() == Some(host) {
        launch.spawn(Master::NAME, Master::open(topology, store, registry.clone())?)?;
    }
    for (name, model) in topology.models.iter().filter(|(_, model)| model.server == host) {
        launch.spawn(name, ParameterServer::new(name, &model.recipe))?;
    }
    for (name, _) in topology.clusters.iter().filter(|(_, cluster)| cluster.host == host) {
        launch.spawn(name, Jadelet::open(name, topology, store, registry.clone())?)?;
    }
    topology.nodes_on(host).try_for_each(|(name, node)| launch.node(name, node))
}

struct Launch<'a> {
    topology: &'a Topology,
    system: &'a System,
    store: Store,
    registry: Arc<Registry>,
}

impl Launch<'_> {
    /// Learners come first, so that the log is kept for them from its first entry.
    fn node(&self, name: &str, node: &NodeConfig) -> Result<(), Error> {
        let cluster_host = &self.topology.clusters[&node.cluster].host;
        let jadelet = Jadelet::at(self.system, cluster_host, &node.cluster);
        let mut sensors = BTreeMap::new();
        let mut pollers = Vec::new();
        for offer in Offer::all_of(node) {
            let sensor = offer.sensor.clone();
            let readings = Sensor::open(&self.store, name, &sensor)?;
            let progress = Progress::load(&readings)?;
            let mut learners = Vec::new();
            for (model, config) in self.topology.models_of(name).filter(|(_, m)| m.sensor == sensor)
            {
                let zone = node.zone.clone();
                let learner = LocalLearner::open(
                    name,
                    model,
                    &config.recipe,
                    zone,
                    &readings,
                    jadelet.clone(),
                )?;
                learners.push(self.spawn(&LocalLearner::name(name, model), learner)?);
            }
            let title = format!("sensor {sensor} on node {name}");
            let source = node.sensors[&sensor].source.clone();
            pollers.push(SensorPoller {
                source: source.ok_or_else(|| Error::Input(format!("{title} has no source")))?,
                title,
                sensor: sensor.clone(),
                node: EdgeNode::at(self.system, &node.host, name),
                committed: progress.clone(),
            });
            let (offer, state) = (Arc::new(offer), Default::default());
            sensors.insert(sensor, NodeSensor { offer, readings, progress, state, learners });
        }
        self.spawn(
            name,
            EdgeNode::new(name, &node.cluster, jadelet, sensors, self.registry.clone()),
        )?;
        pollers
            .into_iter()
            .try_for_each(|p| self.spawn(&format!("{name}/{}", p.sensor), p).map(drop))
    }

    fn spawn<A: Role>(&self, name: &str, actor: A) -> Result<ActorRef<A>, Error> {
        self.system
            .spawn(&A::actor_name(name), actor)
            .map_err(|error| Error::Failed(error.to_string()))
    }
}
