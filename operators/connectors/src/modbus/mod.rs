//! Modbus TCP and RTU. It only ever reads.

mod feed;
mod line;
mod register;

pub(crate) use feed::ModbusFeed;
pub use line::{Fault, Line, Span, Table};
pub use register::{Format, Order};
