//! The built-in operators.

mod filter;
mod groups;
mod keys;
mod measure;
mod window;

pub(crate) use filter::Filter;
pub(crate) use window::{Total, Tumbling};
