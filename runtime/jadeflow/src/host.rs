//! Running a topology's hosts inside a program.

use std::sync::Arc;

use jadeflow_actors::{Peer, System};
use jadeflow_flow::unknown;

use crate::{Error, Registry, Topology, identity::OwnedSystem, issue_certificates};

/// One running host of a topology, or all of them.
///
/// Each has a thread of its own for its actors. Dropping it stops it without waiting.
pub struct Host {
    /// Parents first.
    systems: Vec<OwnedSystem>,
}

/// Settings for a [`Host`] that has not started yet.
#[must_use]
pub struct HostBuilder {
    topology: Topology,
    name: Option<String>,
    registry: Registry,
}

impl Host {
    /// Prepares to run every host of `topology`, making certificates as needed.
    pub fn builder(topology: Topology) -> HostBuilder {
        HostBuilder { topology, name: None, registry: crate::registry() }
    }

    /// Stops, and waits until the ports and the stores are free. What was committed is kept.
    pub async fn shutdown(self) {
        for system in self.systems.iter().rev() {
            system.shutdown().await;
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

    /// Returns once the roles run. They register with their parents, and load readings, from then on.
    pub async fn start(self) -> Result<Host, Error> {
        let builder = Arc::new(self);
        let names = builder.clone().off_thread(Self::prepare).await?;
        let mut host = Host { systems: Vec::new() };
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
        for name in &names {
            let (peer, bind) = (Peer::host(name.as_str()), self.topology.hosts[name].bind);
            host.systems.push(OwnedSystem::start(&self.topology, peer, bind).await?);
        }
        let systems: Vec<System> =
            host.systems.iter().map(|system| System::clone(system)).collect();
        let launch = move |builder: &Self| {
            for (name, system) in names.iter().zip(&systems) {
                jadeflow_fleet::launch(&builder.topology, name, system, builder.registry.clone())?;
            }
            Ok(())
        };
        self.off_thread(launch).await
    }

    async fn off_thread<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let outcome = tokio::task::spawn_blocking(move || work(&self)).await;
        outcome.map_err(|panic| Error::Failed(panic.to_string()))?
    }
}
