//! The engine, through its public interface.
#![allow(clippy::unwrap_used)]

mod expressions;
mod snapshots;
mod support;
