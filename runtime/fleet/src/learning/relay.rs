//! A Jadelet's part in learning: it swaps node names for aliases, and back.

use std::collections::{BTreeMap, HashMap};

use futures_util::{FutureExt, future::join_all};
use jadeflow_actors::{Peer, System};
use jadeflow_flow::unknown;
use jadeflow_topology::Topology;
use tokio::time::timeout;

use super::{
    Deliver, Delivered, LocalLearner, ParameterServer, Receipt, Relayed, Roll, Synchronise,
};
use crate::{
    Refusal, Role,
    registration::PATIENCE,
    roster::{Roster, is_host},
};

pub(crate) struct Relay {
    cluster: String,
    server_of_model: BTreeMap<String, String>,
}

impl Relay {
    pub fn new(cluster: &str, topology: &Topology) -> Self {
        let servers =
            topology.models.iter().map(|(name, model)| (name.clone(), model.server.clone()));
        Self { cluster: cluster.to_owned(), server_of_model: servers.collect() }
    }

    pub fn call_roll(&self, nodes: &Roster, system: &System) -> impl Future<Output = ()> + use<> {
        let tell = |(model, host): (&String, &String)| {
            let aliases = nodes.members().values().map(|member| member.record.alias).collect();
            let roll = Roll { cluster: self.cluster.clone(), aliases };
            let server = ParameterServer::at(system, host, model);
            async move { timeout(PATIENCE, server.tell(roll)).await }
        };
        join_all(self.server_of_model.iter().map(tell)).map(drop)
    }

    pub fn upward(
        &self,
        Synchronise { node, model, report }: Synchronise,
        sender: &Peer,
        nodes: &Roster,
        system: &System,
    ) -> Result<impl Future<Output = Receipt> + use<>, Refusal> {
        let unregistered = || Refusal::Failed("the node has not registered yet".to_owned());
        let alias = nodes.registered(&node, sender).ok_or_else(unregistered)?.alias;
        let host = self.server_of_model.get(&model).ok_or_else(|| {
            let unknown = unknown("model", &model, self.server_of_model.keys());
            Refusal::Invalid(format!("in the topology of cluster {}, {unknown}", self.cluster))
        })?;
        let server = ParameterServer::at(system, host, &model);
        let relayed = Relayed { cluster: self.cluster.clone(), alias, report };
        Ok(async move {
            let reply = timeout(PATIENCE, server.ask(relayed)).await;
            let reply =
                reply.map_err(|_| Refusal::Failed("the server does not answer".to_owned()))?;
            reply.map_err(|error| Refusal::Failed(error.to_string()))?
        })
    }

    /// A push that does not arrive is not sent again: the next one replaces it.
    pub fn downward(
        &self,
        Deliver { model, pushes }: Deliver,
        sender: &Peer,
        nodes: &Roster,
        system: &System,
    ) -> impl Future<Output = ()> + use<> {
        let is_from_server =
            self.server_of_model.get(&model).is_some_and(|host| is_host(sender, host));
        let mut pushes: HashMap<_, _> = pushes.into_iter().filter(|_| is_from_server).collect();
        let live = nodes.members().iter().filter(|(_, member)| member.is_up());
        let deliveries = live.filter_map(|(node, member)| {
            let push = pushes.remove(&member.record.alias)?;
            let learner =
                LocalLearner::at(system, &member.record.host, &LocalLearner::name(node, &model));
            Some(async move { timeout(PATIENCE, learner.tell(Delivered(push))).await })
        });
        join_all(deliveries).map(drop)
    }
}
