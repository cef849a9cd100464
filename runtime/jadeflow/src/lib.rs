//! An actor-based stream-processing runtime for sensor fleets.
//!
//! Readings stay on the edge node that measured them, and the work comes to them. This is the one
//! crate that applications import:
//!
//! - a [`Graph`] turns streams of rows into others,
//! - a [`Host`] runs the roles that a [`Topology`] gives it,
//! - a [`Client`] asks a fleet questions,
//! - an [`App`] is the `jadeflow` command, with your own operators added.
//!
//! Hosts and clients install nothing global, and work inside any tokio runtime.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use jadeflow::{Client, Host, Slo, Topology, max};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), jadeflow::Error> {
//!     let topology = Topology::load("topology.toml")?;
//!     let host = Host::builder(topology.clone()).start().await?;
//!
//!     let client = Client::connect(&topology).await?;
//!     let answer = client
//!         .query("power")
//!         .area("north")
//!         .last(Duration::from_secs(24 * 3600))
//!         .aggregate([max("value")])
//!         .slo(Slo::p99(Duration::from_millis(200)))
//!         .await?;
//!     println!("{:?}, complete: {}", answer.table.column("max"), answer.is_complete());
//!
//!     host.shutdown().await;
//!     Ok(())
//! }
//! ```

mod actor_metrics;
mod aggregation;
mod answer;
mod app;
mod authority;
mod client;
mod commands;
mod error;
mod forecast;
mod graph;
mod host;
mod http;
mod identity;
mod job;
mod load;
mod query;
mod scope;
mod service;
mod standing;
mod status;
mod task;
mod topology_graphs;

use std::time::Duration;

pub use aggregation::*;
pub use answer::{Answer, Missing};
pub use app::App;
pub use authority::{Bundle, issue_certificates, make_bundle, revoke};
pub use client::Client;
pub use error::Error;
pub use forecast::Forecast;
pub use graph::*;
pub use host::{Host, HostBuilder};
pub use jadeflow_actors as actors;
pub use jadeflow_connectors::{contract, feed};
pub use jadeflow_derive::Row;
pub use jadeflow_fleet::{
    CounterOffer, FanoutStatus, GraphStatus, Input, LinkStatus, ModelStatus, NodeLoad, NodeStatus,
    Offer, Reading, SensorState, SensorStatus, ServiceState, ServiceStatus, Setback, ShareStatus,
    Submitted, SubtaskPlace, TaskPlacement, TaskRun, TaskStatus, Transfer, Workload,
};
pub use jadeflow_flow as flow;
pub use jadeflow_flow::{
    Aggregate, Context, Key, Length, Period, Process, Registry, Row, Table, Timestamp, Value, Zone,
    reading::Kind, task::Hints,
};
pub use jadeflow_learn as learn;
pub use jadeflow_learn::Scores;
pub use jadeflow_run::{Control, Report};
pub use jadeflow_schedule::{
    Basis, Prediction, Slo,
    placement::{Class, Tier},
};
pub use jadeflow_topology::{Contract, Holder, PodConfig, Problem, Problems, Topology};
pub use job::Job;
pub use load::{Load, LoadReport};
pub use metrics;
pub use query::Query;
pub use serde;
pub use service::{Call, Service};
pub use status::{ClusterStatus, Status};
pub use task::Task;

/// So many milliseconds.
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// So many seconds.
pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// So many minutes.
pub const fn minutes(count: u64) -> Duration {
    Duration::from_mins(count)
}

/// So many hours.
pub const fn hours(count: u64) -> Duration {
    Duration::from_hours(count)
}

/// Every built-in operator, aggregate, model and connector. Add your own to it.
pub fn registry() -> Registry {
    learn::register(jadeflow_connectors::register(Registry::default()))
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|panic| Err(Error::Failed(panic.to_string())))
}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/actors.md")]
struct ActorsGuide;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/connectors.md")]
struct ConnectorsGuide;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/forecasting.md")]
struct ForecastingGuide;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/learning.md")]
struct LearningGuide;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct RustGuide;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/services.md")]
struct ServicesGuide;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/tasks.md")]
struct TasksGuide;
