//! Jadeflow's sources and sinks: files of CSV, JSON or Parquet, line protocol, and simulated meters.
//!
//! This crate depends on no Jadeflow crate but the engine, and never on an async runtime: whoever
//! polls a source gives it a thread.
//!
//! [`register`] lets graphs name the connectors. [`SensorSource`] is what feeds a sensor.

mod day;
mod file;
mod format;
mod growing;
pub mod influx;
mod position;
mod sensor;
mod simulator;
mod sink;
mod writer;

use jadeflow_flow::Registry;

pub use file::{Findings, GraphFile, Omitted, SensorFile};
pub use sensor::SensorSource;
pub use writer::{CsvWriter, display, is_formula};

/// Adds the graph sources `file` and `table`, and the graph sink `file`.
pub fn register(registry: Registry) -> Registry {
    registry
        .source("file", |settings, folder| Some(Box::new(GraphFile::read(settings, folder)?)))
        .source("table", |settings, folder| {
            Some(Box::new(GraphFile::read_table(settings, folder)?))
        })
        .sink("file", |settings, folder| Some(Box::new(sink::FileSink::read(settings, folder)?)))
}
