//! InfluxDB's line protocol: as readings of the sensors that ask for it, and as a `sink`.
//!
//! `syntax` splits lines, a `source` says which of them a sensor takes, and the `reader` sorts them.

mod reader;
mod sink;
mod source;
mod syntax;

pub use reader::{Gathered, Origin, Reader, Subscriber, Tally};
pub(crate) use sink::InfluxSink;
pub use source::InfluxSource;
pub use syntax::{MAX_LINE_BYTES, Precision};
