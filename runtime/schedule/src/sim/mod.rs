//! Seeded simulations that drive the same policies as a live fleet.
//!
//! Times are in seconds. Decisions take no time, and neither do the messages of jobs.

mod autoscaler;
mod baseline;
mod cluster;
mod node;
mod outcome;
mod paper;
mod plant;
mod policy;
mod prediction;
mod scenario;
mod service;
mod tasks;

pub use autoscaler::{Hpa, Scaling};
pub use baseline::Placer;
pub use outcome::{Outcome, Tally};
pub use paper::{Experiment, Findings};
pub use policy::Policy;
pub use prediction::{Forecast, Trial};
pub use scenario::{Scenario, Traffic};
pub use service::ServiceTime;
pub use tasks::{Score, Workload};

/// Why a simulation was not run.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// Work would arrive at least as fast as it is served.
    #[error("a load of {load:?} is unstable: it must be below {capacity:.3}")]
    Unstable { load: f64, capacity: f64 },
    /// A setting makes no sense, or would take too long.
    #[error("{name} must be from {low} to {high}, not {}", brief(*.value))]
    OutOfRange { name: &'static str, low: f64, high: f64, value: f64 },
}

fn brief(number: f64) -> String {
    if number.abs() < 1e15 { number.to_string() } else { format!("{number:e}") }
}

fn check(name: &'static str, value: f64, low: f64, high: f64) -> Result<(), Error> {
    let error = Error::OutOfRange { name, low, high, value };
    (low..=high).contains(&value).then_some(()).ok_or(error)
}

/// `capacity` is the load that would keep every pod busy.
fn check_load(load: f64, capacity: f64) -> Result<(), Error> {
    if load >= capacity {
        return Err(Error::Unstable { load, capacity });
    }
    check("the load", load, 0.001, capacity)
}
