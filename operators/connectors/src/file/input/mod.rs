//! From a path to runs of whole lines of UTF-8.

pub mod bytes;
pub mod chunks;
pub mod generated;
pub mod location;
pub mod pipe;
pub mod text;
