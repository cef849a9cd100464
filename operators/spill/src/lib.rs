//! Batches that do not fit in memory: kept in temporary files, and sorted there.

mod sort;
mod spool;

pub use sort::{DiskSort, Sorted};
pub use spool::{Place, Spool};
