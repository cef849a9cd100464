//! Jadeflow's topology and graph files: reading them, and saying what is wrong with them and where.
//!
//! This crate starts nothing, and must never depend on the roles that it configures.

mod bundle;
mod document;
mod feeds;
mod graph;
mod limits;
pub mod mermaid;
mod model;
mod problems;
mod read;
mod retention;
mod service;
mod slice;
mod task;
mod templates;
mod token;
mod topology;

pub use bundle::{Bundle, Holder};
pub use feeds::FeedConfig;
pub use graph::GraphFile;
pub use limits::LimitsConfig;
pub use model::ModelConfig;
pub use problems::{Problem, Problems};
pub use retention::RetentionConfig;
pub use service::{Contract, PodConfig, ServiceConfig};
pub use task::{TaskConfig, TaskTerms};
pub use token::Token;
pub use topology::{ClusterConfig, HostConfig, NodeConfig, SensorConfig, Topology};

/// The commented topology that `jadeflow init` writes.
pub const STARTER: &str = include_str!("../examples/starter.toml");
