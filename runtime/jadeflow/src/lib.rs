//! An actor-based stream-processing runtime for sensor fleets.
//!
//! Readings stay on the edge node that measured them, and the work comes to them. This is the one
//! crate that applications import:
//!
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

mod answer;
mod app;
mod client;
mod commands;
mod error;
mod host;
mod identity;
mod query;
mod status;

pub use answer::{Answer, Missing};
pub use app::App;
pub use client::Client;
pub use error::Error;
pub use host::{Host, HostBuilder};
pub use identity::issue_certificates;
pub use jadeflow_actors as actors;
pub use jadeflow_fleet::{ModelStatus, NodeStatus, Offer, SensorState, SensorStatus, Setback};
pub use jadeflow_flow as flow;
pub use jadeflow_flow::{Aggregate, Period, Registry, Table, Timestamp, Value, Zone};
pub use jadeflow_learn::Scores;
pub use jadeflow_schedule::Slo;
pub use jadeflow_topology::{GraphFile, Problem, Problems, Topology};
pub use query::{Aggregation, Query, avg, count, max, min, sum};
pub use status::{ClusterStatus, Status};

/// Every built-in operator, aggregate and connector. Add your own to it.
pub fn registry() -> Registry {
    jadeflow_connectors::register(Registry::default())
}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
