//! Mergeable online models, and the controllers that decide when to sync them.
//!
//! This crate does no I/O, reads no clock, and depends on no Jadeflow crate but the engine. Time is
//! counted in ticks: the sampling interval of the stream.
//!
//! A [`Model`] holds statistics, and a [`Slot`] lets them fade. A [`Learner`] blends several slots,
//! and sends [`Upload`]s to a [`Server`], which answers with [`Push`]es. Statistics and scores
//! travel; rows never do. A [`Trainer`] feeds a learner from a stream, and a [`Replay`] feeds a
//! simulated fleet of them.

mod any_model;
mod blend;
pub mod contract;
mod curve;
mod design;
mod drift;
mod examples;
mod experts;
pub mod forecast;
mod label;
mod labelled;
mod learner;
mod model;
mod models;
mod recipe;
mod replay;
mod scores;
mod slot;
mod step;
mod svr;
mod sync;
mod trainer;

pub use curve::Curve;
pub use design::{Design, ModelType, register};
pub use drift::{Drift, Study};
pub use label::{Label, Prediction, Probabilities};
pub use labelled::{Labelled, stable_hash};
pub use learner::{Learner, Pending};
pub use model::{BuildModel, Model, Refused, check_features, decode, encode};
pub use models::{
    Availability, Blended, CategoricalNb, GaussianNb, LinfaError, Ridge, Smoothing, Target,
};
pub use recipe::Recipe;
pub use replay::{Network, Outcome, Replay};
pub use scores::Scores;
pub use slot::Slot;
pub use sync::{
    LearnerId, Outlook, Policy, Push, Reason, Server, Stamp, Straggler, Syncing, Upload,
};
pub use trainer::{Trainer, tick_of};
