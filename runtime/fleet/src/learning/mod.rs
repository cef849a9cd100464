//! Fleet learning: learners on the nodes, a server per model, and Jadelets relaying between them.

mod local_learner;
mod parameter_server;
mod relay;

use jadeflow_actors::Message;
use jadeflow_learn::{Push, Recipe, Scores, Stamp, Upload};
use serde::{Deserialize, Serialize};

pub(crate) use local_learner::{Committed, LocalLearner};
pub use parameter_server::ParameterServer;
pub(crate) use relay::Relay;

use crate::Refusal;

/// What a learner tells its server. It holds nothing that names a node.
#[derive(Serialize, Deserialize)]
struct Report {
    /// Statistics merge only between models of one definition.
    fingerprint: u64,
    scores: Scores,
    is_synced: bool,
    upload: Option<Upload>,
    /// The learner's last round trip to the server, in ticks. It stands in for this one's transit
    /// time, which cannot be measured without a shared clock.
    transit: f64,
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
    /// Changes if the Jadelet loses its disk, and with it every alias.
    alias_epoch: u64,
    alias: u64,
    report: Report,
}

impl Message for Relayed {
    const NAME: &'static str = "learn.relayed/1";
    type Reply = Receipt;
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

/// FNV-1a, which unlike the standard library's hash is the same in every build.
fn fingerprint(recipe: &Recipe) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3);
    recipe.definition().bytes().fold(0xCBF2_9CE4_8422_2325, step)
}
