//! Services: deploying them, and calling them.

use std::time::{Duration, Instant};

use futures_util::{FutureExt, future::BoxFuture};
use jadeflow_fleet::Deploy;
use jadeflow_flow::Scope;
use jadeflow_topology::{Contract, ServiceConfig};

use crate::{
    Answer, Client, Error, Graph, PodConfig, Registry, Slo, Topology, job, scope::scope_methods,
};

/// A graph that a fleet is to run as a job again and again, with pods set aside for it.
///
/// [`Client::deploy`] asks the fleet to promise it.
#[derive(Clone)]
#[must_use]
pub struct Service {
    name: String,
    graph: Graph,
    area: Option<String>,
    contract: Contract,
}

/// One job of a service. Await it to get the [`Answer`].
#[derive(Clone)]
#[must_use]
pub struct Call {
    client: Client,
    service: String,
    scope: Scope,
}

impl Service {
    /// `graph`, which has one result and no sinks, at `rate` jobs a second.
    pub fn new(name: impl Into<String>, graph: &Graph, rate: f64) -> Self {
        Self { name: name.into(), graph: graph.clone(), area: None, contract: Contract::at(rate) }
    }

    /// Covers only this area, whatever the graph's sources say.
    pub fn area(self, area: impl Into<String>) -> Self {
        Self { area: Some(area.into()), ..self }
    }

    /// The latency to promise. The default is p99 = 200 ms.
    pub fn slo(mut self, slo: Slo) -> Self {
        self.contract.slo = slo;
        self
    }

    /// When a job settles for a partial answer. The default is ten times the SLO, and at least 5 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.contract.timeout = Some(timeout.into());
        self
    }

    /// Has each job read this far back from its arrival, unless its call gives a start.
    pub fn last(mut self, length: Duration) -> Self {
        self.contract.last = Some(length.into());
        self
    }

    /// Asks only this share of each cluster's nodes, so that every answer is partial.
    pub fn coverage(mut self, share: f64) -> Self {
        self.contract.coverage = share;
        self
    }

    /// Adds a kind of pod for clusters to choose from.
    pub fn pod(mut self, kind: PodConfig) -> Self {
        self.contract.pods.push(kind);
        self
    }

    pub(crate) fn declared(
        topology: &Topology,
        name: &str,
        registry: &Registry,
    ) -> Result<Self, Error> {
        let config = &topology.services[name];
        Ok(Self::configured(
            name,
            config,
            Graph::from(topology.graph(&config.graph)?).with(registry.clone()),
        ))
    }

    pub(crate) fn configured(name: &str, config: &ServiceConfig, graph: Graph) -> Self {
        let (area, contract) =
            (config.area.as_ref().map(ToString::to_string), config.contract.clone());
        Self { name: name.to_owned(), graph, area, contract }
    }

    /// Checks its graph, and reads the files that go along with it.
    pub(crate) fn definition(self) -> Result<Deploy, Error> {
        let Self { name, graph, area, contract } = self;
        let draft = graph.draft();
        if let Some(sink) = draft.plan.sinks.first() {
            let advice = "a service's answers go to their callers, so its graph has no sinks";
            return draft.explain(Err(jadeflow_flow::Error::at(&["sinks", &sink.id], advice)));
        }
        let (plan, _) = job::prepare(&draft, &Scope { area, ..Scope::default() })?;
        Ok(Deploy { name, plan, contract })
    }
}

impl Call {
    pub(crate) fn new(client: Client, service: String) -> Self {
        Self { client, service, scope: Scope::default() }
    }

    scope_methods!();

    /// Only the Master knows the service's timeout. If that host is lost, the ask ends by itself.
    async fn run(self) -> Result<Answer, Error> {
        let (Self { client, service, scope }, started) = (self, Instant::now());
        let answer = client.master.ask(jadeflow_fleet::Call { service, scope }).await??;
        Answer::new(&answer, started.elapsed(), answer.slo.unwrap_or_default())
    }
}

impl IntoFuture for Call {
    type Output = Result<Answer, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}
