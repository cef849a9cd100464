//! What each tier tells a client of itself. Only a Jadelet names nodes.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use jadeflow_actors::Message;
use jadeflow_flow::{Area, Rejects, Timestamp};
use jadeflow_learn::{Reason, Scores};
use jadeflow_schedule::Prediction;
use jadeflow_topology::Contract;
use serde::{Deserialize, Serialize};

use crate::{CounterOffer, Offer};

/// Asks the Master for its roster.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListClusters;

impl Message for ListClusters {
    const NAME: &'static str = "status.clusters/1";
    type Reply = Vec<ClusterStatus>;
}

/// A cluster, as the Master sees it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClusterStatus {
    /// Its name.
    pub name: String,
    /// Whether it has been heard from lately.
    pub up: bool,
    /// Its summary.
    pub offers: Vec<Offer>,
}

/// Asks a Jadelet for its roster.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListNodes;

impl Message for ListNodes {
    const NAME: &'static str = "status.nodes/1";
    type Reply = Vec<NodeStatus>;
}

/// A node, as its Jadelet sees it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeStatus {
    /// Its name.
    pub name: String,
    /// Where it runs.
    pub host: String,
    /// The area of its sensors, if it has any.
    pub area: Option<Area>,
    /// Whether it answered just now.
    pub up: bool,
    /// When the certificate of its host expires, if it is up.
    pub expires: Option<SystemTime>,
    /// Its sensors, if it is up.
    pub sensors: Vec<SensorStatus>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListSensors {
    /// If not, sensors that are not shared are left out, and so is the text of rejects and failures.
    pub is_admin: bool,
}

impl Message for ListSensors {
    const NAME: &'static str = "status.sensors/1";
    type Reply = Vec<SensorStatus>;
}

/// A sensor, as its node sees it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SensorStatus {
    /// Its name.
    pub name: String,
    /// Whether its readings are made up.
    pub simulated: bool,
    /// How its source is doing.
    pub state: SensorState,
    /// The time of its newest reading.
    pub latest: Option<Timestamp>,
    /// Rows taken from its source, missing values included.
    pub read: u64,
    /// Rows of its source that could not be read.
    pub rejected: Rejects,
}

impl SensorStatus {
    /// Without the texts that may quote its readings, or name its device.
    pub(crate) fn without_details(mut self) -> Self {
        if let SensorState::Failed(cause) | SensorState::Ailing(cause) = &mut self.state {
            *cause = "only an admin is told why".to_owned();
        }
        self.rejected.first.clear();
        self
    }
}

/// How a sensor's source is doing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SensorState {
    /// Its backlog is being read. Jobs wait for that.
    #[default]
    Loading,
    /// All that it has is stored.
    Ready,
    /// It cannot be read or stored, for this reason, and will be tried again.
    Failed(String),
    /// Its feed has yet to reach its device.
    Connecting,
    /// Its feed has this trouble, and keeps trying. Jobs get what is stored.
    Ailing(String),
}

impl SensorState {
    /// What is wrong, if anything.
    pub fn trouble(&self) -> Option<&str> {
        if let Self::Failed(cause) | Self::Ailing(cause) = self { Some(cause) } else { None }
    }

    /// Whether its store has all that a job should wait for.
    pub(crate) fn can_answer(&self) -> bool {
        !matches!(self, Self::Loading | Self::Failed(_))
    }
}

/// Asks the Master for its services.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListServices;

impl Message for ListServices {
    const NAME: &'static str = "status.services/1";
    type Reply = Vec<ServiceStatus>;
}

/// A service, as the Master sees it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ServiceStatus {
    /// Its name.
    pub name: String,
    /// Whether its contract is being kept.
    pub state: ServiceState,
    /// What was asked for.
    pub contract: Contract,
    /// Its jobs since it was deployed, or since the Master started.
    pub jobs: u64,
    /// Those of them that were late, partial or refused.
    pub misses: u64,
    /// The p50, p99 and p99.9 of recent jobs.
    pub attained: [Option<Duration>; 3],
    /// The latency to expect at the SLO's percentile.
    pub predicted: Option<Prediction>,
    /// Each cluster's budget: this percentile of its tasks must end within the SLO's latency.
    pub task_percentile: f64,
}

/// Whether a service's contract is being kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ServiceState {
    /// It could not be placed yet, for this reason. Its jobs run, with no pods set aside.
    Waiting(String),
    /// The fleet cannot promise it, and refuses its jobs.
    Declined(CounterOffer),
    /// It has its pods.
    Running,
    /// It was admitted and goes on, but would not be admitted now, for this reason.
    AtRisk(String),
}

impl ServiceState {
    pub(crate) fn is_admitted(&self) -> bool {
        matches!(self, Self::Running | Self::AtRisk(_))
    }

    /// The state in a word or two.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Waiting(_) => "waiting",
            Self::Declined(_) => "declined",
            Self::Running => "running",
            Self::AtRisk(_) => "at risk",
        }
    }
}

impl fmt::Display for ServiceState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => f.write_str(self.name()),
            Self::Declined(offer) => write!(f, "declined by the fleet: {offer}"),
            Self::Waiting(reason) | Self::AtRisk(reason) => write!(f, "{}: {reason}", self.name()),
        }
    }
}

/// Asks a Jadelet for its share of each service.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListShares;

impl Message for ListShares {
    const NAME: &'static str = "status.shares/1";
    type Reply = Vec<ShareStatus>;
}

/// A service, as one Jadelet sees it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShareStatus {
    /// The service's name.
    pub service: String,
    /// Its pods on the cluster's nodes.
    pub pods: usize,
    /// Its recent tasks, by the number of nodes asked.
    pub fanouts: Vec<FanoutStatus>,
}

/// The response times of a service's tasks that ask so many nodes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FanoutStatus {
    /// The number of nodes.
    pub nodes: usize,
    /// How many such tasks have ended.
    pub tasks: u64,
    /// Their recent mean.
    pub mean: Option<Duration>,
    /// The time to expect at the percentile of the cluster's budget.
    pub predicted: Option<Prediction>,
}

/// Asks a ParameterServer how its model is doing.
#[derive(Debug, Serialize, Deserialize)]
pub struct DescribeModel;

impl Message for DescribeModel {
    const NAME: &'static str = "status.model/1";
    type Reply = ModelStatus;
}

/// A model, as its ParameterServer sees it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ModelStatus {
    /// The name of its sync policy.
    pub policy: String,
    /// The learners that have reported.
    pub learners: usize,
    /// Those of them that have not done so lately.
    pub silent_learners: usize,
    /// Those of them that hold statistics from others.
    pub synced_learners: usize,
    /// Their scores, added up.
    pub scores: Scores,
    /// The rows that they did not learn, since a feature or the label was missing or refused.
    pub skipped: u64,
    /// The greatest age, in event time, of the fleet's statistics at a learner that is not silent.
    pub staleness: Option<Duration>,
    /// The uploads that it has received.
    pub uploads: u64,
    /// The pushes that it has sent.
    pub pushes: u64,
    /// The size of both, as they are encoded.
    pub bytes: u64,
    /// When it last pushed, and why.
    pub last_sync: Option<(Timestamp, Reason)>,
}
