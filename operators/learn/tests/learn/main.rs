//! Learning and syncing, through the public interface.
#![allow(clippy::unwrap_used)]

mod drift;
mod elec2;
mod linfa;
mod models;
mod policies;
mod streams;
mod support;
mod sync;
mod trainer;
mod vectors;
