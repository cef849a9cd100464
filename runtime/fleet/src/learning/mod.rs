//! Fleet learning: learners on the nodes, a server per model, and Jadelets relaying between them.

mod companion;
mod local_learner;
mod parameter_server;
mod relay;
mod worker;

use std::collections::BTreeSet;

use jadeflow_actors::Message;
use jadeflow_learn::{Design, Push, Scores, Stamp, Upload, stable_hash};
use jadeflow_topology::ModelConfig;
use serde::{Deserialize, Serialize};

pub(crate) use companion::Companion;
pub(crate) use local_learner::{Committed, LocalLearner};
pub use parameter_server::ParameterServer;
pub(crate) use relay::Relay;
pub(crate) use worker::Worker;

use crate::Refusal;

/// What a learner tells its server. It holds nothing that names a node.
#[derive(Serialize, Deserialize)]
struct Report {
    fingerprint: u64,
    standing: Standing,
    upload: Option<Upload>,
    /// The learner's last round trip to the server, in ticks. It stands in for this one's transit
    /// time, which cannot be measured without a shared clock.
    transit: f32,
}

/// How a learner is doing.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Standing {
    scores: Scores,
    skipped: u64,
    /// In ticks, if it holds statistics from others.
    staleness: Option<u64>,
}

/// The stamp of the upload that the server holds for the learner.
type Receipt = Result<Option<Stamp>, Refusal>;

/// From a learner to its Jadelet.
#[derive(Serialize, Deserialize)]
pub(crate) struct Synchronise {
    node: String,
    model: String,
    report: Report,
}

impl Message for Synchronise {
    const NAME: &'static str = "learn.synchronise/1";
    type Reply = Receipt;
}

/// From a Jadelet to a server, with the node's name replaced.
#[derive(Serialize, Deserialize)]
struct Relayed {
    cluster: String,
    alias: u64,
    report: Report,
}

impl Message for Relayed {
    const NAME: &'static str = "learn.relayed/1";
    type Reply = Receipt;
}

/// Tells a server every alias that a cluster has. Any other was retired, or lost with the Jadelet's
/// disk; its learner may be back under a new one, and must not count twice.
#[derive(Serialize, Deserialize)]
pub struct Roll {
    /// The cluster.
    pub cluster: String,
    /// Its aliases, of which a retired cluster has none.
    pub aliases: BTreeSet<u64>,
}

impl Message for Roll {
    const NAME: &'static str = "learn.roll/1";
    type Reply = ();
}

/// From a server to a Jadelet: pushes for its learners, by alias.
#[derive(Serialize, Deserialize)]
pub(crate) struct Deliver {
    model: String,
    pushes: Vec<(u64, Push)>,
}

impl Message for Deliver {
    const NAME: &'static str = "learn.deliver/1";
    type Reply = ();
}

/// From a Jadelet to a learner.
#[derive(Serialize, Deserialize)]
struct Delivered(Push);

impl Message for Delivered {
    const NAME: &'static str = "learn.delivered/1";
    type Reply = ();
}

/// A learner and a server work together only if theirs are equal.
fn fingerprint(ModelConfig { sensor, recipe, sync, .. }: &ModelConfig, design: &Design) -> u64 {
    stable_hash(&format!("{design} of {sensor}: {recipe}, by {} each {}", sync.policy, sync.period))
}
