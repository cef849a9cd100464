//! Jadeflow's six roles, as actors.
//!
//! This crate joins the others, and must never depend on `jadeflow`, the door above it.
//!
//! Roles reach each other only through `ActorRef`s, and a tier knows only its neighbours. No message
//! that goes up to the [`Master`] or a [`ParameterServer`] has a field that could hold a node's name
//! or address; failures go up as a bare [`Setback`].
//!
//! Actors share one thread with the network, so they hand the disk and users' code to other threads.

mod access;
mod backlog;
mod clock;
mod collector;
mod depot;
mod drain;
mod edge_node;
mod fork;
mod gateway;
mod home;
mod import;
mod inlet;
mod jadelet;
mod janitor;
mod job;
mod launch;
mod learning;
mod master;
mod metrics;
mod offer;
mod pods;
mod poller;
mod registration;
mod roster;
mod service;
mod standing;
mod status;
mod subtask;
mod tasks;

use jadeflow_actors::{ActorRef, System};
use jadeflow_flow::Error;

pub use self::metrics::Metrics;
pub use access::{Duties, client_applicant, owner_applicant};
pub use depot::rejects;
pub use gateway::{Gateway, Write, WriteError};
pub use import::Import;
pub use inlet::{Input, Reading};
pub use jadelet::Jadelet;
pub use job::{Answer, Coverage, Query, Refusal, Setback, budget};
pub use launch::{Launch, Running};
pub use learning::{ParameterServer, Roll};
pub use master::Master;
pub use offer::Offer;
pub use registration::Retire;
pub use service::{Call, CounterOffer, Deploy, Undeploy};
pub use standing::{
    Declared, GraphStatus, Keeper, ListGraphs, Seat, Submit, Submitted, build_part,
};
pub use status::{
    ClusterStatus, DescribeModel, FanoutStatus, ListClusters, ListNodes, ListServices, ListShares,
    ModelStatus, NodeStatus, SensorState, SensorStatus, ServiceState, ServiceStatus, ShareStatus,
};
pub use subtask::pour;
pub use tasks::{
    KeepTask, LinkStatus, ListTasks, NodeLoad, RunTask, SubtaskPlace, TaskDefinition,
    TaskPlacement, TaskRun, TaskStatus, Transfer, Workload, check_task, task_folder,
};

/// An actor that is found by its host and its name in the topology, with no directory.
pub trait Role: jadeflow_actors::Actor {
    /// What its kind is called.
    const KIND: &'static str;

    /// A ref to the one called `name` on `host`.
    fn at(system: &System, host: &str, name: &str) -> ActorRef<Self> {
        system.actor(host, &Self::actor_name(name))
    }

    /// The name that the one called `name` is spawned under.
    fn actor_name(name: &str) -> String {
        format!("{}/{name}", Self::KIND)
    }
}

/// Runs work that may block or panic, away from the actors' thread.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|panic| Err(Error::Failed(panic.to_string())))
}

/// Logs a trouble when it begins or changes, and not at every retry.
#[derive(Default)]
struct Trouble(Option<String>);

impl Trouble {
    fn report(&mut self, trouble: String) {
        if self.0.as_ref() != Some(&trouble) {
            tracing::warn!("{trouble}");
            self.0 = Some(trouble);
        }
    }

    /// Returns whether there was one.
    fn clear(&mut self) -> bool {
        self.0.take().is_some()
    }
}
