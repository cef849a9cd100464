//! Talking to a running fleet.

use std::{sync::Arc, time::Duration};

use jadeflow_actors::{Actor, ActorRef, Handler, Message};
use jadeflow_fleet::{Jadelet, Master, ParameterServer, Retire, Role, Roll, Undeploy};
use jadeflow_flow::unknown;

use crate::{
    Call, Error, Forecast, Graph, Job, Query, Service, Status, Topology, identity::OwnedSystem,
    off_thread,
};

/// How long a host has to answer anything but a job.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3);

/// A connection to a fleet, under a client certificate. Clones share it.
#[derive(Clone)]
pub struct Client {
    pub(crate) system: Arc<OwnedSystem>,
    pub(crate) topology: Arc<Topology>,
    pub(crate) master: ActorRef<Master>,
}

impl Client {
    /// Loads the client certificate. Hosts are dialled when first needed, and again after a break.
    pub async fn connect(topology: &Topology) -> Result<Self, Error> {
        let no_master = || format!("{} has no [master] to ask", topology.file().display());
        let host = topology.master.as_ref().ok_or_else(|| Error::Invalid(no_master()))?;
        let system = Arc::new(OwnedSystem::of_client(topology).await?);
        // A command may end before its system gets round to this, which also reports a failure.
        _ = system.renew_if_due().await;
        let master = Master::at(&system, host, Master::NAME);
        Ok(Self { system, topology: Arc::new(topology.clone()), master })
    }

    /// Begins a job over every node that has `sensor`. Await it to run it.
    pub fn query(&self, sensor: impl Into<String>) -> Query {
        Query::new(self.clone(), sensor.into())
    }

    /// Begins a forecast of `sensor` in every area that has it. Await it to run it.
    pub fn forecast(&self, sensor: impl Into<String>) -> Forecast {
        Forecast::new(self.clone(), sensor.into())
    }

    /// Begins a job that runs `graph`, whose sources include sensors. Await it to run it.
    pub fn job(&self, graph: &Graph) -> Job {
        Job::new(self.clone(), graph.clone())
    }

    /// Begins a job of the service called `name`. Await it to run it.
    pub fn call(&self, name: impl Into<String>) -> Call {
        Call::new(self.clone(), name.into())
    }

    /// Has the fleet take on `service`, in place of any of its name. It outlasts restarts.
    ///
    /// If any cluster cannot keep its contract, nothing changes, and [`Error::Declined`] holds an offer.
    pub async fn deploy(&self, service: Service) -> Result<(), Error> {
        let definition = off_thread(|| service.definition()).await?;
        self.master.ask(definition).await?.map_err(Error::from_graph_refusal)
    }

    /// Ends a deployed service, and frees its pods.
    pub async fn undeploy(&self, name: &str) -> Result<(), Error> {
        Ok(self.master.ask(Undeploy { name: name.to_owned() }).await??)
    }

    /// Asks the Master, each cluster and each model's server how they are. Only the Master must answer.
    pub async fn status(&self) -> Result<Status, Error> {
        Status::gather(self).await
    }

    /// Takes a stopped node or cluster off its roster, so that answers are whole without it.
    ///
    /// It returns with its parent's next start, unless it is gone from that host's topology too.
    pub async fn retire(&self, name: &str) -> Result<(), Error> {
        // Found first and then told, so that a node's name goes to its own cluster alone.
        let clusters = self.status().await?.clusters;
        let nodes =
            clusters.iter().flat_map(|c| c.nodes.iter().flatten().map(move |n| (&n.name, &c.name)));
        let nodes: Vec<_> = nodes.collect();
        let retire = Retire { name: name.to_owned() };
        // One that has moved is on two rosters, and is to leave the old one.
        let home = self.topology.nodes.get(name).map(|node| &node.cluster);
        let rosters = nodes.iter().filter(|(node, _)| *node == name);
        if let Some((_, cluster)) = rosters.min_by_key(|(_, cluster)| Some(*cluster) == home) {
            return Ok(ask(&self.jadelet(cluster)?, retire).await??);
        }
        if clusters.iter().any(|cluster| cluster.name == name) {
            ask(&self.master, retire).await??;
            self.drop_learners_of(name).await;
            return Ok(());
        }
        let known =
            clusters.iter().map(|cluster| &cluster.name).chain(nodes.iter().map(|(node, _)| *node));
        Err(Error::Invalid(unknown("node or cluster", name, known)))
    }

    /// The actor called `name` on `host`, which must have an address and be running it now.
    pub async fn actor<A: Actor>(&self, host: &str, name: &str) -> Result<ActorRef<A>, Error> {
        Ok(self.system.look_up(host, name).await?)
    }

    /// Closes the connections, so that hosts need not wait for them to time out. Clones close too.
    pub async fn close(self) {
        self.system.shutdown().await;
    }

    async fn drop_learners_of(&self, cluster: &str) {
        for (model, config) in &self.topology.models {
            let roll = Roll { cluster: cluster.to_owned(), aliases: Default::default() };
            let server = ParameterServer::at(&self.system, &config.server, model);
            if let Err(error) = ask(&server, roll).await {
                tracing::warn!("model {model} keeps the statistics of cluster {cluster}: {error}");
            }
        }
    }

    pub(crate) fn jadelet(&self, cluster: &str) -> Result<ActorRef<Jadelet>, Error> {
        let absent = || Error::Invalid(format!("it is not in {}", self.topology.file().display()));
        let config = self.topology.clusters.get(cluster).ok_or_else(absent)?;
        Ok(Jadelet::at(&self.system, &config.host, cluster))
    }
}

pub(crate) async fn ask<A: Handler<M>, M: Message>(
    actor: &ActorRef<A>,
    message: M,
) -> Result<M::Reply, Error> {
    ask_within(PATIENCE, actor, message).await
}

pub(crate) async fn ask_within<A: Handler<M>, M: Message>(
    limit: Duration,
    actor: &ActorRef<A>,
    message: M,
) -> Result<M::Reply, Error> {
    let silent =
        |_| Error::Failed(format!("host {} did not answer within {limit:?}", actor.host()));
    Ok(tokio::time::timeout(limit, actor.ask(message)).await.map_err(silent)??)
}
