//! Modbus TCP and RTU. It only ever reads.

mod feed;
#[cfg(fuzzing)]
pub mod fuzzing;
mod line;
mod register;
mod wire;

pub(crate) use feed::ModbusFeed;
pub use line::{Fault, Line};
pub use register::{Format, Order, Span, Table};
