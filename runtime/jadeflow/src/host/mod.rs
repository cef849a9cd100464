//! Running a topology's hosts inside a program.

mod unit;

use std::sync::Arc;

use jadeflow_actors::System;
use jadeflow_fleet::{Input, Metrics};
use jadeflow_flow::unknown;
use jadeflow_topology::Bundle;
use metrics::Recorder;

use self::unit::{Checked, Unit};
use crate::{Error, Holder, Registry, Topology, issue_certificates, off_thread};

/// One running host of a topology, or all of them.
///
/// Each has a thread of its own for its actors. Dropping it stops it without waiting.
pub struct Host {
    builder: HostBuilder,
    /// Parents first.
    units: Vec<Unit>,
}

/// Settings for a [`Host`] that has not started yet.
#[derive(Clone)]
#[must_use]
pub struct HostBuilder {
    topology: Topology,
    name: Option<String>,
    registry: Registry,
    metrics: Metrics,
    trusts_clock: bool,
}

impl Host {
    /// Prepares to run every host of `topology`, making certificates as needed; or, if it is a host's
    /// bundle, that one.
    pub fn builder(topology: Topology) -> HostBuilder {
        let name = match topology.bundle.as_ref().map(|bundle| &bundle.holder) {
            Some(Holder::Host(name)) => Some(name.clone()),
            _ => None,
        };
        HostBuilder {
            topology,
            name,
            registry: crate::registry(),
            metrics: Metrics::default(),
            trusts_clock: false,
        }
    }

    /// The way into a sensor whose source has the type `input`. Where several nodes here have one
    /// of that name, write `NODE/SENSOR`.
    pub fn input(&self, sensor: &str) -> Result<Input, Error> {
        let is_meant = |name: &str| name == sensor || name.split('/').nth(1) == Some(sensor);
        let inputs = self.units.iter().flat_map(|unit| &unit.roles).flat_map(|roles| &roles.inputs);
        match Vec::from_iter(inputs.clone().filter(|(name, _)| is_meant(name)))[..] {
            [(_, input)] => Ok(input.clone()),
            _ => Err(Error::Invalid(unknown("input", sensor, inputs.map(|input| &input.0)))),
        }
    }

    /// The actors of the host called `name`, which must run here. Use it to spawn, supervise and
    /// reach your own.
    pub fn actors(&self, name: &str) -> Result<&System, Error> {
        let absent = || Error::Invalid(format!("host {name} does not run in this process"));
        self.units
            .iter()
            .find(|unit| unit.checked.name == name)
            .map(|unit| &*unit.system)
            .ok_or_else(absent)
    }

    /// Follows a changed topology, or changed graph files. If they have mistakes, all goes on as it was.
    ///
    /// Only hosts whose own part has changed start again, in good order. Returns the names of those that
    /// have started. Their [inputs](Self::input) and [actors](Self::actors) are new ones.
    pub async fn reload(&mut self, topology: Topology) -> Result<Vec<String>, Error> {
        if let (Some(Bundle { holder, .. }), Some(own)) = (&topology.bundle, &self.builder.name)
            && !topology.hosts.contains_key(own)
        {
            return Err(Error::Invalid(format!("that is the bundle of {holder}, not of {own}")));
        }
        let mut wanted =
            HostBuilder { topology, trusts_clock: false, ..self.builder.clone() }.check().await?;
        let order = Vec::from_iter(wanted.iter().map(|host| host.name.clone()));
        let is_outdated = |unit: &mut Unit| !wanted.iter().any(|host| unit.checked.is_like(host));
        let outdated = Vec::from_iter(self.units.extract_if(.., is_outdated));
        let old = Vec::from_iter(outdated.iter().map(|unit| unit.checked.clone()));
        wanted.retain(|host| self.units.iter().all(|unit| unit.checked.name != host.name));
        let names = wanted.iter().map(|host| host.name.clone()).collect();
        Unit::stop_all(outdated).await;
        let (started, outcome) = match Unit::start_all(wanted).await {
            Ok(started) => (started, Ok(names)),
            Err(error) => (Unit::start_all(old).await?, Err(error)),
        };
        self.units.extend(started);
        self.units.sort_by_key(|unit| order.iter().position(|name| *name == unit.checked.name));
        outcome
    }

    /// The hosts that run here.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.units.iter().map(|unit| &*unit.checked.name)
    }

    /// Commits the readings on their way, answers the jobs in hand, and lets graphs and models pass on
    /// and save what they have. It then stops, and waits until the ports and the stores are free.
    pub async fn shutdown(self) {
        Unit::stop_all(self.units).await;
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
    pub async fn start(self) -> Result<Host, Error> {
        Ok(Host { units: Unit::start_all(self.clone().check().await?).await?, builder: self })
    }

    async fn check(mut self) -> Result<Vec<Arc<Checked>>, Error> {
        off_thread(move || {
            let is_own = |host: &&String| self.name.as_ref().is_none_or(|name| name == *host);
            let own = Vec::from_iter(self.topology.hosts.keys().filter(is_own).cloned());
            self.topology = self.topology.with_feeds(&own, &self.registry)?;
            let names = self.prepare()?;
            Checked::all(&Arc::new(self), names)
        })
        .await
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
}
