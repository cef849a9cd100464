//! Tail-latency SLOs: budgets, predictions, pod sizing, queue order, scaling and placement.
//!
//! Every decision here is a pure function of its arguments. This crate does no I/O, reads no clock
//! and depends on no other Jadeflow crate. `now` is always the time since the owner started.

mod budget;
pub mod forktail;
mod latencies;
mod maths;
pub mod placement;
mod queue;
mod responses;
mod scaler;
pub mod sim;
mod sizing;
mod station;
mod urgency;

pub use budget::{Budget, Slo};
pub use latencies::Latencies;
pub use queue::{Order, Queue};
pub use responses::{Basis, Prediction, Responses};
pub use scaler::{Census, Scaler};
pub use sizing::{Allocation, Capacity, CounterOffer, Demand, PodOption, allocate, counter_offer};
pub use urgency::Urgency;
