//! What each tier tells a client of itself. Only a Jadelet names nodes.

use jadeflow_actors::Message;
use jadeflow_flow::{Area, Rejects, Timestamp};
use jadeflow_learn::Scores;
use serde::{Deserialize, Serialize};

use crate::Offer;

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
    /// Its sensors, if it is up.
    pub sensors: Vec<SensorStatus>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListSensors;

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
    /// The learners that have reported.
    pub learners: usize,
    /// Those of them that hold statistics from others.
    pub synced_learners: usize,
    /// Their scores, added up.
    pub scores: Scores,
    /// Uploads received since the server started.
    pub uploads: u64,
    /// Pushes sent since the server started.
    pub pushes: u64,
}
