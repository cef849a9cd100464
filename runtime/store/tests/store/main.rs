//! The store, through its public interface.
#![allow(clippy::unwrap_used)]

mod damage;
mod follower;
mod opening;
mod readings;
mod records;
mod retention;
mod room;
mod summaries;
mod support;
