//! The connectors, through their public interface.
#![allow(clippy::unwrap_used)]

mod forms;
mod graph;
mod jsonl;
mod properties;
mod real_files;
mod sensor;
mod simulator;
mod sink;
mod support;
mod table;
mod threads;
