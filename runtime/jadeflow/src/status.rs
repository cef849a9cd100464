//! A fleet's state, gathered from each tier in turn, since none knows it all.

use std::{collections::BTreeMap, time::SystemTime};

use futures_util::future::{join_all, join3, join5};
use jadeflow_actors::Peer;
use jadeflow_fleet::{
    DescribeModel, ListClusters, ListNodes, ListServices, ListShares, ListTasks, ParameterServer,
    Role,
};

use crate::{
    Client, Error, GraphStatus, ModelStatus, NodeStatus, Offer, ServiceStatus, ShareStatus,
    TaskStatus, Topology, Workload,
    client::{PATIENCE, ask},
};

/// A fleet's state.
#[derive(Debug)]
#[non_exhaustive]
pub struct Status {
    /// The clusters on the Master's roster, by name.
    pub clusters: Vec<ClusterStatus>,
    /// The Master's services.
    pub services: Vec<ServiceStatus>,
    /// The graphs that keep running, from the Master and the clusters that told.
    pub graphs: BTreeMap<String, GraphStatus>,
    /// When the certificate of this client expires, and that of each host that has told.
    pub certificates: BTreeMap<Peer, SystemTime>,
    /// The topology's models, each with its state or why its server did not tell.
    pub models: BTreeMap<String, Result<ModelStatus, Error>>,
}

/// A cluster's state.
#[derive(Debug)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// Its name.
    pub name: String,
    /// Whether the Master has heard from it lately.
    pub up: bool,
    /// All that the Master knows of it.
    pub offers: Vec<Offer>,
    /// Its nodes, or why its Jadelet did not tell.
    pub nodes: Result<Vec<NodeStatus>, Error>,
    /// Its share of each service, if its Jadelet told.
    pub services: Vec<ShareStatus>,
    /// Its task graphs and what its scheduler knows, likewise.
    pub workload: Workload,
}

impl Status {
    pub(crate) async fn gather(client: &Client) -> Result<Self, Error> {
        let clusters =
            ask(&client.master, ListClusters).await?.into_iter().map(|cluster| async move {
                let jadeflow_fleet::ClusterStatus { name, up, offers } = cluster;
                let nodes = async { ask(&client.jadelet(&name)?, ListNodes).await };
                let shares = async { ask(&client.jadelet(&name)?, ListShares).await };
                let tasks = async { ask(&client.jadelet(&name)?, ListTasks).await };
                let (nodes, shares, tasks) = join3(nodes, shares, tasks).await;
                let (services, workload) = (shares.unwrap_or_default(), tasks.unwrap_or_default());
                ClusterStatus { name, up, offers, nodes, services, workload }
            });
        let models = client.topology.models.iter().map(|(name, model)| {
            let (server, name) =
                (ParameterServer::at(&client.system, &model.server, name), name.clone());
            async move { (name, ask(&server, DescribeModel).await) }
        });
        let services = ask(&client.master, ListServices);
        let Topology { master, clusters: configs, models: servers, .. } = &*client.topology;
        let hosts =
            configs.values().map(|it| &it.host).chain(servers.values().map(|it| &it.server));
        let superiors = hosts.chain(master).map(async |host| {
            let expiry = tokio::time::timeout(PATIENCE, client.system.expiry_of(host)).await;
            Some((Peer::host(host.as_str()), expiry.ok()?.ok()?))
        });
        let (clusters, services, graphs, models, superiors) = join5(
            join_all(clusters),
            services,
            client.graphs(),
            join_all(models),
            join_all(superiors),
        )
        .await;
        let graphs = graphs.into_iter().flat_map(|(_, graphs)| graphs).collect();
        let (services, models) = (services?, models.into_iter().collect());
        let mut status = Self { clusters, services, graphs, certificates: BTreeMap::new(), models };
        let nodes =
            status.nodes().filter_map(|node| Some((Peer::host(&*node.host), node.expires?)));
        let own = (Peer::Client, client.system.credentials().expires());
        status.certificates = nodes.chain(superiors.into_iter().flatten()).chain([own]).collect();
        Ok(status)
    }

    /// A service's pods in the clusters whose Jadelets told.
    pub fn pods(&self, service: &str) -> usize {
        let shares = self.clusters.iter().flat_map(|cluster| &cluster.services);
        shares.filter(|share| share.service == service).map(|share| share.pods).sum()
    }

    /// Every task that a Jadelet keeps running, by name.
    pub fn tasks(&self) -> impl Iterator<Item = (&String, &TaskStatus)> {
        self.clusters.iter().flat_map(|cluster| &cluster.workload.tasks)
    }

    /// Every node that a Jadelet told of.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeStatus> {
        self.clusters.iter().flat_map(|cluster| cluster.nodes.iter().flatten())
    }
}
