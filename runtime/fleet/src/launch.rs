//! Starts the roles that a topology places on one host.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_actors::{ActorRef, System};
use jadeflow_flow::{Error, Registry};
use jadeflow_store::{Sensor, Store};
use jadeflow_topology::{NodeConfig, Topology};

use crate::{
    Deploy, Jadelet, Master, Metrics, ParameterServer, Role,
    edge_node::{EdgeNode, NodeSensor},
    learning::LocalLearner,
    pods::Starter,
    poller::{Progress, SensorPoller},
};

/// What a host's roles are started with.
pub struct Launch<'a> {
    /// The fleet.
    pub topology: &'a Topology,
    /// The host's actors.
    pub system: &'a System,
    /// The code that jobs may name.
    pub registry: Arc<Registry>,
    /// Where the roles report.
    pub metrics: Metrics,
}

impl Launch<'_> {
    /// Opens the store of `host` and spawns its roles, with `services` for a Master. It blocks on the disk.
    pub fn start(&self, host: &str, services: &[Deploy]) -> Result<(), Error> {
        let Self { topology, registry, metrics, .. } = self;
        let store = &Store::open(&topology.store(host))?;
        if topology.master.as_deref() == Some(host) {
            let master =
                Master::open(topology, services.to_vec(), store, registry.clone(), metrics.clone());
            self.spawn(Master::NAME, master?)?;
        }
        for (name, model) in topology.models.iter().filter(|(_, model)| model.server == host) {
            self.spawn(name, ParameterServer::new(name, &model.recipe))?;
        }
        for (name, _) in topology.clusters.iter().filter(|(_, cluster)| cluster.host == host) {
            self.spawn(
                name,
                Jadelet::open(name, topology, store, registry.clone(), metrics.clone())?,
            )?;
        }
        let starter = Starter::default();
        topology.nodes_on(host).try_for_each(|(name, node)| self.node(name, node, store, &starter))
    }

    /// Learners come first, so that the log is kept for them from its first entry.
    fn node(
        &self,
        name: &str,
        node: &NodeConfig,
        store: &Store,
        starter: &Starter,
    ) -> Result<(), Error> {
        let cluster_host = &self.topology.clusters[&node.cluster].host;
        let jadelet = Jadelet::at(self.system, cluster_host, &node.cluster);
        let mut sensors = BTreeMap::new();
        let mut pollers = Vec::new();
        for (sensor, config) in &node.sensors {
            let readings = Sensor::open(store, name, sensor)?;
            let progress = Progress::load(&readings)?;
            let mut learners = Vec::new();
            for (model, config) in
                self.topology.models_of(name).filter(|(_, m)| m.sensor == *sensor)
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
            let source = config
                .source
                .clone()
                .ok_or_else(|| Error::Input(format!("{title} has no source")))?;
            let is_simulated = source.is_simulated();
            pollers.push(SensorPoller {
                source,
                title,
                sensor: sensor.clone(),
                node: EdgeNode::at(self.system, &node.host, name),
                committed: progress.clone(),
            });
            let state = Default::default();
            sensors.insert(
                sensor.clone(),
                NodeSensor { is_simulated, readings, progress, state, learners },
            );
        }
        self.spawn(
            name,
            EdgeNode::new(name, node, jadelet, sensors, self.registry.clone(), starter.clone()),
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
