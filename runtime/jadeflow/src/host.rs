//! Running a topology's hosts inside a program.

use std::sync::Arc;

use futures_util::future::join_all;
use jadeflow_actors::{Peer, System};
use jadeflow_fleet::{Input, Launch, Metrics, Running};
use jadeflow_flow::unknown;
use metrics::Recorder;

use crate::{
    Error, Registry, Service, Topology, actor_metrics::ActorMetrics, http, identity::OwnedSystem,
    issue_certificates, topology_graphs::TopologyGraphs,
};

/// One running host of a topology, or all of them.
///
/// Each has a thread of its own for its actors. Dropping it stops it without waiting.
pub struct Host {
    /// Parents first.
    systems: Vec<OwnedSystem>,
    servers: Vec<http::Server>,
    roles: Vec<Running>,
}

/// Settings for a [`Host`] that has not started yet.
#[must_use]
pub struct HostBuilder {
    topology: Topology,
    name: Option<String>,
    registry: Registry,
    metrics: Metrics,
    trusts_clock: bool,
}

impl Host {
    /// Prepares to run every host of `topology`, making certificates as needed.
    pub fn builder(topology: Topology) -> HostBuilder {
        HostBuilder {
            topology,
            name: None,
            registry: crate::registry(),
            metrics: Metrics::default(),
            trusts_clock: false,
        }
    }

    /// The way into a sensor whose source has the type `input`. Where several nodes here have one
    /// of that name, write `NODE/SENSOR`.
    pub fn input(&self, sensor: &str) -> Result<Input, Error> {
        let is_meant = |name: &str| name == sensor || name.split('/').nth(1) == Some(sensor);
        let inputs = self.roles.iter().flat_map(|roles| &roles.inputs);
        match Vec::from_iter(inputs.clone().filter(|(name, _)| is_meant(name)))[..] {
            [(_, input)] => Ok(input.clone()),
            _ => Err(Error::Invalid(unknown("input", sensor, inputs.map(|input| &input.0)))),
        }
    }

    /// The actors of the host called `name`, which must run here. Use it to spawn, supervise and
    /// reach your own.
    pub fn actors(&self, name: &str) -> Result<&System, Error> {
        let absent = || Error::Invalid(format!("host {name} does not run in this process"));
        let mut systems = self.systems.iter().map(|system| &**system);
        systems.find(|system| *system.identity() == Peer::host(name)).ok_or_else(absent)
    }

    /// Commits the readings on their way, answers the jobs in hand, and lets graphs and models pass on
    /// and save what they have. It then stops, and waits until the ports and the stores are free.
    pub async fn shutdown(self) {
        join_all(self.roles.iter().map(Running::stop_intake)).await;
        join_all(self.roles.iter().map(Running::drain)).await;
        for system in self.systems.iter().rev() {
            system.shutdown().await;
        }
        for server in self.servers {
            server.stop().await;
        }
    }
}

impl HostBuilder {
    /// Runs only the host called `name`, whose certificate must exist.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Runs jobs with these operators and aggregates, instead of [`crate::registry`].
    pub fn registry(self, registry: Registry) -> Self {
        Self { registry, ..self }
    }

    /// Reports metrics to `recorder`, as well as at the host's `http` address.
    pub fn recorder(self, recorder: impl Recorder + Send + Sync + 'static) -> Self {
        Self { metrics: self.metrics.and(Arc::new(recorder)), ..self }
    }

    /// Believes this machine's clock even if it is behind the latest time that it has shown.
    pub fn trust_clock(self, trusts_clock: bool) -> Self {
        Self { trusts_clock, ..self }
    }

    /// Returns once the roles run. They register with their parents, and load readings, from then on.
    pub async fn start(mut self) -> Result<Host, Error> {
        let is_own = |host: &&String| self.name.as_ref().is_none_or(|name| name == *host);
        let own = Vec::from_iter(self.topology.hosts.keys().filter(is_own).cloned());
        self.topology = self.topology.with_feeds(&own, &self.registry)?;
        let builder = Arc::new(self);
        let names = builder.clone().off_thread(Self::prepare).await?;
        let mut host = Host { systems: Vec::new(), servers: Vec::new(), roles: Vec::new() };
        match builder.launch(names, &mut host).await {
            Ok(()) => Ok(host),
            Err(error) => {
                host.shutdown().await;
                Err(error)
            }
        }
    }

    /// Checks the hosts to run, and returns their names with parents first.
    fn prepare(&self) -> Result<Vec<String>, Error> {
        let Topology { hosts, master, clusters, .. } = &self.topology;
        let mut names: Vec<String> = match &self.name {
            Some(name) if hosts.contains_key(name) => vec![name.clone()],
            Some(name) => return Err(Error::Invalid(unknown("host", name, hosts.keys()))),
            None => hosts.keys().cloned().collect(),
        };
        self.topology.check_hosts(&names)?;
        if self.name.is_none() {
            issue_certificates(&self.topology)?;
        }
        let has_cluster = |name: &String| clusters.values().any(|cluster| cluster.host == *name);
        names.sort_by_key(|name| (master.as_ref() != Some(name), !has_cluster(name)));
        Ok(names)
    }

    async fn launch(self: Arc<Self>, names: Vec<String>, host: &mut Host) -> Result<(), Error> {
        // Every port is bound before any role starts, so that a taken one is all that is reported.
        let (mut started, mut ports) = (Vec::new(), Vec::new());
        for name in names {
            let (config, mut metrics) = (&self.topology.hosts[&name], self.metrics.clone());
            let (peer, versions) = (Peer::host(name.as_str()), self.registry.versions().collect());
            let system = OwnedSystem::start(&self.topology, peer, config.bind, versions).await?;
            let handle = System::clone(&system);
            host.systems.push(system);
            if let Some(address) = config.http {
                let port;
                (port, metrics) = http::Port::bind(address, metrics).await?;
                ports.push((started.len(), port, config.token.clone()));
            }
            handle.spawn(ActorMetrics::NAME, ActorMetrics(metrics.clone()))?;
            started.push((name, handle, metrics));
        }
        let launch = move |Self { topology, registry, trusts_clock, .. }: &Self| {
            let (designs, mut roles) = (&topology.designs(registry)?, Vec::new());
            for (name, system, metrics) in started {
                let declared =
                    topology.services.iter().filter(|_| topology.master.as_ref() == Some(&name));
                let define = |(name, config): (&String, _)| {
                    Service::load(name, config, registry)?.definition()
                };
                let services = declared.map(define).collect::<Result<Vec<_>, _>>()?;
                let TopologyGraphs { declared, wanted, tasks } =
                    TopologyGraphs::load(topology, &name, registry)?;
                let (registry, declared, graphs) =
                    (Arc::new(registry.clone()), declared.into(), &wanted);
                let launch = Launch {
                    topology,
                    system: &system,
                    registry,
                    designs,
                    declared,
                    graphs,
                    tasks: &tasks,
                    metrics,
                    trusts_clock: *trusts_clock,
                };
                roles.push(launch.start(&name, &services)?);
            }
            Ok(roles)
        };
        host.roles = self.off_thread(launch).await?;
        for (number, port, token) in ports {
            host.servers.push(port.serve(host.roles[number].gateway.clone(), token));
        }
        Ok(())
    }

    async fn off_thread<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let outcome = tokio::task::spawn_blocking(move || work(&self)).await;
        outcome.map_err(|panic| Error::Failed(panic.to_string()))?
    }
}
