//! Jadeflow's sources and sinks: files, MQTT, Modbus, HTTP, line protocol, commands and simulated meters.
//!
//! This crate depends on no Jadeflow crate but the engine, and never on an async runtime: whoever
//! polls a source gives it a thread.
//!
//! [`register`] lets graphs name the connectors. [`SensorSource`] is what feeds a sensor.

mod command;
pub mod contract;
mod day;
pub mod feed;
mod file;
mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod growing;
mod http;
pub mod influx;
pub mod modbus;
mod mqtt;
mod net;
mod position;
mod sensor;
mod simulator;
mod sink;
mod store_sink;
mod template;
mod writer;

use feed::FeedType;
use jadeflow_flow::Registry;

pub use file::{Findings, GraphFile, Omitted, SensorFile};
pub use sensor::SensorSource;
pub use store_sink::{Deposit, StoreSink};
pub use writer::{CsvWriter, display, is_formula};

/// Adds every graph source, feed and sink that this crate has.
pub fn register(registry: Registry) -> Registry {
    let registry = FeedType::add(registry, "command", command::CommandFeed::read);
    let registry = FeedType::add(registry, "http", http::HttpFeed::read);
    let registry = FeedType::add(registry, "modbus", modbus::ModbusFeed::read);
    let registry = FeedType::add(registry, "mqtt", mqtt::MqttFeed::read);
    StoreSink::add(registry, None)
        .sink("influx", |settings, folder| {
            Some(Box::new(influx::InfluxSink::read(settings, folder)?))
        })
        .sink("mqtt", |settings, folder| Some(Box::new(mqtt::MqttSink::read(settings, folder)?)))
        .sink("webhook", |settings, folder| Some(Box::new(http::Webhook::read(settings, folder)?)))
        .source("file", |settings, folder| Some(Box::new(GraphFile::read(settings, folder)?)))
        .source("table", |settings, folder| {
            Some(Box::new(GraphFile::read_table(settings, folder)?))
        })
        .sink("file", |settings, folder| Some(Box::new(sink::FileSink::read(settings, folder)?)))
}
