//! A host's readings and checkpoints, in one SQLite file.
//!
//! This crate depends on no Jadeflow crate but the engine. Every call may block on the disk.
//!
//! A commit appends one row to a log. From time to time a sensor's log is sealed into compressed
//! chunks per series; until then its readings are also held in memory. Scans read both, and
//! [`Follower`]s read the log in order of arrival.

mod chunk;
mod database;
mod follower;
mod head;
mod records;
mod sensor;

use std::path::PathBuf;

pub use database::Store;
pub use follower::{Follower, News, Place};
pub use records::{Changes, Entry};
pub use sensor::{Commit, Sensor};

/// Why the store could not do as asked. Nothing was changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file cannot be used as a store, and was left as it is.
    #[error("cannot open the store {}: {cause}", path.display())]
    Open {
        /// The store's file.
        path: PathBuf,
        /// What is in the way.
        cause: String,
    },
    /// SQLite failed, as on a full disk. Trying again may help.
    #[error("the store failed: {0}")]
    Database(#[from] rusqlite::Error),
    /// Something stored cannot be decoded.
    #[error("the store is damaged: {0}")]
    Damaged(String),
}

impl Error {
    fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<Error> for jadeflow_flow::Error {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}
