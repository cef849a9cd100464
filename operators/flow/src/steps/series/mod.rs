//! Steps that follow each series' readings in order of time.

mod alerts;
mod cadence;
mod resample;
mod tracked;
mod tracker;

pub(crate) use alerts::{Silence, Threshold};
pub(super) use cadence::Cadence;
pub(crate) use resample::Resample;
pub(crate) use tracked::Tracked;
pub(super) use tracker::{Rows, Surroundings, Tracker};
