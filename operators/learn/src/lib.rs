//! Mergeable online models, and the controller that decides when to sync them.
//!
//! This crate does no I/O, reads no clock, and depends on no Jadeflow crate but the engine. Time is
//! counted in ticks: the sampling interval of the stream.
//!
//! A [`Trainer`] turns a node's readings into examples for a [`Learner`]. Learners send [`Upload`]s
//! to a [`Server`], which answers with [`Push`]es. Statistics travel; rows never do.

mod examples;
pub mod forecast;
mod label;
mod learner;
mod model;
mod models;
mod server;
mod slot;
mod sync;
mod trainer;

pub use examples::Recipe;
pub use label::{Label, Prediction};
pub use learner::Learner;
pub use model::{BuildModel, Model, Refused, check_features, decode, encode};
pub use models::Ridge;
pub use server::Server;
pub use slot::Slot;
pub use sync::{Push, Stamp, Upload};
pub use trainer::{Scores, Trainer};
