//! A Jadelet's part in learning: it swaps node names for aliases, and back.

use std::collections::{BTreeMap, HashMap};

use futures_util::{FutureExt, future::join_all};
use jadeflow_actors::{Peer, System};
use jadeflow_flow::unknown;
use jadeflow_learn::Upload;
use jadeflow_topology::Topology;
use tokio::time::{Instant, timeout};

use super::{Deliver, Delivered, LocalLearner, ParameterServer, Receipt, Relayed, Synchronise};
use crate::{
    Refusal, Role,
    registration::PATIENCE,
    roster::{Roster, is_host},
};

pub(crate) struct Relay {
    cluster: String,
    server_of_model: BTreeMap<String, String>,
    /// When each model's server was last sent the roll of aliases.
    last_roll: BTreeMap<String, Instant>,
}

impl Relay {
    pub fn new(cluster: &str, topology: &Topology) -> Self {
        let servers =
            topology.models.iter().map(|(name, model)| (name.clone(), model.server.clone()));
        let (cluster, last_roll) = (cluster.to_owned(), BTreeMap::new());
        Self { cluster, server_of_model: servers.collect(), last_roll }
    }

    pub fn upward(
        &mut self,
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
        let is_roll_due = report.upload.as_ref().is_some_and(Upload::is_first)
            || self.last_roll.get(&model).is_none_or(|then| then.elapsed() > PATIENCE);
        let roll = is_roll_due.then(|| {
            self.last_roll.insert(model, Instant::now());
            nodes.members().values().map(|member| member.record.alias).collect()
        });
        let relayed = Relayed { cluster: self.cluster.clone(), alias, roll, report };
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
