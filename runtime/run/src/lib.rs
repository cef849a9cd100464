//! Runs a graph on one machine: reads its sources, keeps event time, and writes its sinks.
//!
//! This crate depends on no Jadeflow crate but the engine and its sort, and never on an async runtime.

mod clock;
mod control;
mod feed;
mod input;
mod job_feed;
mod outlet;
mod pass;
mod run;

pub use clock::{Clock, Timing};
pub use control::Control;
pub use input::read_table;
pub use job_feed::{Intake, JobFeed};
pub use outlet::{configure_sinks, finish_sinks};
pub use run::{Report, Run};
