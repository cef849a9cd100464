//! A host's readings and checkpoints, in one SQLite file.
//!
//! This crate depends on no Jadeflow crate but the engine. Every call may block on the disk.
//!
//! A `commit` appends one row to a sensor's `log`, and keeps the readings in its `head`, in memory.
//! From time to time a `seal` moves the head into `chunk`s, whose summaries lie in an index and whose
//! compressed `column`s lie in `packs`. A `scan` takes a `walk` over both, and [`Follower`]s read the
//! log in order of arrival.

mod chunk;
mod column;
mod commit;
mod database;
mod follower;
mod head;
mod log;
mod opening;
mod packs;
mod points;
mod records;
mod reserve;
mod retention;
mod scan;
mod seal;
mod sensor;
mod upkeep;
mod walk;

use std::path::PathBuf;

pub use commit::Commit;
pub use database::Store;
pub use follower::{Follower, News, Place};
pub use opening::FORMAT;
pub use records::{Changes, Entry};
pub use retention::{Expiry, Retention};
use rusqlite::{ErrorCode, ffi::SQLITE_IOERR_SHMSIZE, types::FromSqlError};
pub use sensor::Sensor;
pub use upkeep::Holdings;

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
    /// Trying again helps once there is room.
    #[error("the disk is full")]
    Full,
    /// Trying again helps once the reader has finished.
    #[error("the store takes no readings until a long read, such as a backup, has ended")]
    HeldOpen,
    /// SQLite failed. Trying again may help.
    #[error("the store failed: {0}")]
    Database(rusqlite::Error),
    /// Something stored is not as it was written.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// It was opened only to be read.
    #[error("the store is open only for reading")]
    ReadOnly,
    /// A reading's time is null, or one of the ends of time.
    #[error("a reading has no time")]
    Timeless,
}

impl Error {
    fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error().map(|error| (error.code, error.extended_code.get())) {
            Some((ErrorCode::DiskFull, _) | (_, SQLITE_IOERR_SHMSIZE)) => Self::Full,
            Some((ErrorCode::DatabaseCorrupt, _)) => Self::damaged(error),
            _ => Self::Database(error),
        }
    }
}

impl From<FromSqlError> for Error {
    fn from(error: FromSqlError) -> Self {
        Self::damaged(error)
    }
}

impl From<Error> for jadeflow_flow::Error {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}
