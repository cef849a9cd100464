//! A node's part in task graphs: it tells its Jadelet what it has, and takes subtasks from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::pending,
    sync::Arc,
};

use futures_util::future::try_join_all;
use jadeflow_actors::{Context, Handler, Inside, Message, Reply};
use jadeflow_flow::Registry;
use jadeflow_schedule::{
    Budget,
    placement::{Class, Tier},
};
use jadeflow_topology::NodeConfig;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::{
    Errand, Failure, Gauge, Made,
    gauge::Vitals,
    porter::{Key, Pickup, Results},
};
use crate::{
    backlog::Lane,
    edge_node::EdgeNode,
    off_thread,
    standing::{Shelf, Site},
    subtask::{Subtask, Work},
};

pub(crate) struct Workshop {
    pub results: Results,
    pub(super) sensors: Arc<Shelf>,
    /// Its code and its port are filled in when it is asked for.
    description: Description,
    registry: Arc<Registry>,
    gauge: Arc<Gauge>,
}

/// What does not change while a node runs.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Description {
    /// Drawn at its start.
    pub incarnation: u64,
    pub tier: Tier,
    pub pods: usize,
    pub speed: f64,
    pub lends: bool,
    /// Its operators and aggregates, with their versions.
    pub code: BTreeMap<String, u32>,
    /// The sensors whose rows may leave it.
    pub shares_rows: BTreeSet<String>,
    /// Whether other hosts can dial it.
    pub listens: bool,
}

/// Asks a node what it has free.
#[derive(Serialize, Deserialize)]
pub(crate) struct Describe {
    /// The incarnation whose description the Jadelet has.
    pub known: Option<u64>,
}

impl Message for Describe {
    const NAME: &'static str = "task.describe/1";
    type Reply = (Vitals, Option<Description>);
}

/// Has a node run a subtask, and hold its result for as long as this is not withdrawn.
#[derive(Serialize, Deserialize)]
pub(crate) struct Perform {
    /// A node that has moved must not work for two.
    pub(super) cluster: String,
    pub(super) key: Key,
    pub(super) budget: Budget,
    /// The bytes that it is expected to need.
    pub(super) memory: u64,
    /// Each of its tables, by id.
    pub(super) inputs: Vec<(String, Pickup)>,
    pub(super) errand: Errand,
}

impl Message for Perform {
    const NAME: &'static str = "task.perform/1";
    /// Never sent. The ask fails if the node is lost.
    type Reply = ();
}

impl Workshop {
    pub fn new(config: &NodeConfig, pods: usize, site: &Site, gauge: Arc<Gauge>) -> Self {
        let sharing = site.shelf.iter().filter(|(_, sensor)| sensor.shares_rows);
        let description = Description {
            incarnation: rand::random(),
            tier: config.tier,
            pods,
            speed: config.speed,
            lends: config.lends,
            code: BTreeMap::new(),
            shares_rows: sharing.map(|(name, _)| name.clone()).collect(),
            listens: false,
        };
        let (results, sensors) = (Results::default(), site.shelf.clone());
        Self { results, sensors, description, registry: site.registry.clone(), gauge }
    }
}

async fn perform(node: &Inside<EdgeNode>, order: Perform) -> Result<Made, Failure> {
    let Perform { budget, memory, inputs, mut errand, .. } = order;
    let (ticket, gauge) =
        node.with(|node, _| (node.admission.admit(budget), node.workshop.gauge.clone()));
    let ticket = ticket?;
    let fetch = async |(number, (id, pickup)): (usize, (String, Pickup))| {
        pickup.fetch().await.map(|table| (id, table)).ok_or(Failure::CutOff(number))
    };
    errand.plan.tables =
        try_join_all(inputs.into_iter().enumerate().map(fetch)).await?.into_iter().collect();
    let _memory = match errand.class {
        Class::Batch => gauge.reserve_for_batch(memory).await,
        _ => None,
    };
    let (lane, (done, outcome)) = (Lane::Tasks(errand.class), oneshot::channel());
    let subtask = Subtask { lane, ticket, work: Work::Fragment(Box::new(errand), done) };
    node.with(|node, context| node.take(subtask, context));
    outcome.await.unwrap_or(Err(Failure::Withdrawn))
}

impl Handler<Perform> for EdgeNode {
    fn handle(&mut self, order: Perform, reply: Reply<Perform>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_from(self.jadelet.host()) else { return };
        if order.cluster == self.cluster {
            let hold = self.workshop.results.hold(order.key);
            context.spawn_inside(async move |node| {
                let work = async {
                    hold.fill(perform(node, order).await);
                    pending().await
                };
                reply.send_when(work).await;
            });
        }
    }
}

impl Handler<Describe> for EdgeNode {
    fn handle(
        &mut self,
        Describe { known }: Describe,
        reply: Reply<Describe>,
        context: &mut Context<Self>,
    ) {
        let Some(reply) = reply.only_from(self.jadelet.host()) else { return };
        let Workshop { description, registry, gauge, .. } = &self.workshop;
        let news = (known != Some(description.incarnation)).then(|| Description {
            code: registry.versions().collect(),
            listens: context.system().local_address().is_some(),
            ..description.clone()
        });
        let gauge = gauge.clone();
        context.spawn(async {
            if let Ok(vitals) = off_thread(move || gauge.read()).await {
                reply.send((vitals, news));
            }
        });
    }
}
