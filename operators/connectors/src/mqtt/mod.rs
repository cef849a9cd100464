//! MQTT 5 and 3.1.1, as a feed and as a sink.

mod broker;
mod client;
mod feed;
mod frames;
#[cfg(fuzzing)]
pub mod fuzzing;
mod sink;
mod topic;

pub(crate) use feed::MqttFeed;
pub(crate) use sink::MqttSink;
