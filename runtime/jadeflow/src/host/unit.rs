//! One host of a topology, from its checks to its stop.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use jadeflow_actors::{Peer, System};
use jadeflow_fleet::{Deploy, Launch, Running};
use jadeflow_learn::Design;

use super::HostBuilder;
use crate::{
    Error, Service,
    actor_metrics::ActorMetrics,
    http,
    identity::{self, OwnedSystem},
    off_thread,
    topology_graphs::TopologyGraphs,
};

/// All that a host is to run, read and checked.
pub(super) struct Checked {
    pub name: String,
    builder: Arc<HostBuilder>,
    identity: jadeflow_actors::Identity,
    designs: Arc<BTreeMap<String, Design>>,
    services: Vec<Deploy>,
    graphs: TopologyGraphs,
    /// What the graph files said.
    texts: Arc<[Option<String>]>,
}

/// A host that runs.
pub(super) struct Unit {
    pub checked: Arc<Checked>,
    pub system: OwnedSystem,
    pub roles: Option<Running>,
    server: Option<http::Server>,
}

impl Checked {
    /// It blocks on the disk.
    pub fn all(builder: &Arc<HostBuilder>, names: Vec<String>) -> Result<Vec<Arc<Self>>, Error> {
        let HostBuilder { topology, registry, .. } = &**builder;
        let (designs, texts) =
            (Arc::new(topology.designs(registry)?), Arc::from(topology.graph_texts()));
        let check = |name: String| {
            let services =
                topology.services.keys().filter(|_| topology.master.as_ref() == Some(&name));
            let services = services
                .map(|service| Service::declared(topology, service, registry)?.definition());
            Ok(Arc::new(Self {
                identity: identity::load(topology, &Peer::host(name.as_str()))?,
                services: services.collect::<Result<_, _>>()?,
                graphs: TopologyGraphs::load(topology, &name, registry)?,
                builder: builder.clone(),
                designs: designs.clone(),
                texts: Arc::clone(&texts),
                name,
            }))
        };
        names.into_iter().map(check).collect()
    }

    /// Whether a host that runs this has no need to start again for a `newer` one.
    pub fn is_like(&self, newer: &Self) -> bool {
        self.name == newer.name
            && self.texts == newer.texts
            && self.identity.credentials().are_like(&newer.identity.credentials())
            && !self.builder.topology.differs_for(&self.name, &newer.builder.topology)
    }
}

impl Unit {
    /// Starts all of some hosts, or none.
    pub async fn start_all(hosts: Vec<Arc<Checked>>) -> Result<Vec<Self>, Error> {
        let mut units = Vec::new();
        match Self::launch(hosts, &mut units).await {
            Ok(()) => Ok(units),
            Err(error) => {
                Self::stop_all(units).await;
                Err(error)
            }
        }
    }

    /// They stop stage by stage, so that children can still reach their parents, which come first.
    pub async fn stop_all(units: Vec<Self>) {
        let roles = units.iter().flat_map(|unit| &unit.roles);
        join_all(roles.clone().map(Running::stop_intake)).await;
        join_all(roles.map(Running::drain)).await;
        for Self { system, server, .. } in units.into_iter().rev() {
            system.shutdown().await;
            join_all(server.map(http::Server::stop)).await;
        }
    }

    async fn launch(hosts: Vec<Arc<Checked>>, units: &mut Vec<Self>) -> Result<(), Error> {
        // Every port is bound before any role starts, so that a taken one is all that is reported.
        let mut bound = Vec::new();
        for checked in hosts {
            let Checked { name, builder, identity, .. } = &*checked;
            let (topology, versions) = (&builder.topology, builder.registry.versions().collect());
            let system = OwnedSystem::start(topology, identity.clone(), versions).await?;
            let unit = units.push_mut(Self {
                checked: checked.clone(),
                system,
                roles: None,
                server: None,
            });
            let (mut port, mut metrics) = (None, builder.metrics.clone());
            if let Some(address) = topology.hosts[name].http {
                let (held, with_page) = http::Port::bind(address, metrics).await?;
                (port, metrics) = (Some(held), with_page);
            }
            unit.system.spawn(ActorMetrics::NAME, ActorMetrics(metrics.clone()))?;
            bound.push((port, metrics));
        }
        for (unit, (port, metrics)) in units.iter_mut().zip(bound) {
            let (checked, system) = (unit.checked.clone(), System::clone(&unit.system));
            let start = move || {
                let Checked { name, builder, designs, services, graphs, .. } = &*checked;
                let launch = Launch {
                    topology: &builder.topology,
                    system: &system,
                    registry: Arc::new(
                        builder.registry.clone().limited(builder.topology.hosts[name].limits.state),
                    ),
                    designs,
                    declared: graphs.declared.clone().into(),
                    graphs: &graphs.wanted,
                    tasks: &graphs.tasks,
                    metrics,
                    trusts_clock: builder.trusts_clock,
                };
                Ok(launch.start(name, services)?)
            };
            let roles = unit.roles.insert(off_thread(start).await?);
            let token = unit.checked.builder.topology.hosts[&unit.checked.name].token.clone();
            unit.server = port.map(|port| port.serve(roles.gateway.clone(), token));
        }
        Ok(())
    }
}
