//! The connectors, through their public interface.
#![allow(clippy::unwrap_used)]

mod documents;
mod follow;
mod forms;
mod graph;
mod influx;
mod intervals;
mod jsonl;
mod locations;
mod messages;
mod parquet;
mod properties;
mod real_files;
mod sensor;
mod simulator;
mod sink;
mod support;
mod table;
mod threads;
mod wide;
