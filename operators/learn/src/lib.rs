//! Mergeable online models, and the controller that decides when to sync them.
//!
//! This crate does no I/O, reads no clock, and depends on no Jadeflow crate but the engine. Time is
//! counted in ticks: the sampling interval of the stream.
//!
//! A [`Trainer`] turns a node's readings into examples for a [`Learner`]. Learners send [`Upload`]s
//! to a [`Server`], which answers with [`Push`]es. Statistics travel; rows never do.

mod examples;
mod learner;
mod server;
mod slot;
mod sync;
mod trainer;

pub use examples::Recipe;
pub use learner::{Learner, Prediction};
pub use server::Server;
pub use slot::Slot;
pub use sync::{Push, Stamp, Upload};
pub use trainer::{Scores, Trainer};

/// Why a row or a message was not taken. Nothing was changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    /// A feature is not finite, or so large that its square would not be.
    #[error("a feature is not a number below 1e100")]
    Feature,
    /// The number of features or classes, or a statistic, does not fit the model.
    #[error("the statistics do not fit this model")]
    Shape,
}
