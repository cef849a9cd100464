//! Learning and syncing, through the public interface.
#![allow(clippy::unwrap_used)]

mod elec2;
mod scenario;
mod slot;
mod support;
mod sync;
mod trainer;
