//! The store, through its public interface.
#![allow(clippy::unwrap_used)]

mod follower;
mod opening;
mod readings;
mod support;
