//! The whole system, as users run it: the binary, in as many processes as a topology has hosts.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod commands;
mod devices;
mod embedding;
mod energy;
mod example;
mod failures;
mod faults;
mod forecast;
mod graph_files;
mod grid;
mod inspect;
mod jobs;
mod learning;
mod live;
mod manual;
mod planning;
mod privacy;
mod scaling;
mod security;
mod services;
mod standing;
mod store;
mod support;
mod tasks;
mod writes;
