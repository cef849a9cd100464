//! Every step gives what a brute-force reference does, however its rows reach it.
#![allow(clippy::unwrap_used)]

mod aggregates;
mod chains;
mod driver;
mod energy;
mod hosts;
mod joins;
mod late;
mod learning;
mod many_keys;
mod process;
mod steps;
mod support;
mod windows;
