//! Where the subtasks of a task graph run, and by which routes their results travel.
//!
//! This is the scheduler of TSTSS (Sun, Wang and Dang, 2023), beside a rule of our own. Times are in
//! seconds and sizes in bytes. Machines and subtasks are known by their numbers.

mod cluster;
mod network;
mod profile;
mod rule;
mod task;
mod timetable;

pub use cluster::{Cluster, Machine, Placed, Placement, Tier, Unplaceable};
pub use network::{Link, Network, Route};
pub use profile::{Cost, Profile};
pub(crate) use rule::{Candidate, Choose, Field};
pub use rule::{Objection, Rule};
pub use task::{Class, Input, Subtask, Task};
