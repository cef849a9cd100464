//! Ridge regression, and the forecaster that is built on it.
#![allow(clippy::unwrap_used)]

mod backtest;
mod job;
mod ridge;
mod support;
