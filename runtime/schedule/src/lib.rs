//! Tail-latency budgets and queue order.
//!
//! Every decision here is a pure function of its arguments. This crate does no I/O, reads no clock
//! and depends on no other Jadeflow crate.

mod budget;
mod queue;

pub use budget::{Budget, Slo};
pub use queue::DeadlineQueue;
