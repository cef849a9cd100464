//! Tests of the public API, on loopback. One binary, since linking is the slow part.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod bad_frames;
mod certificates;
mod flow_control;
mod leases;
mod lifecycle;
mod links;
mod messaging;
mod relaying;
mod simulated;
mod supervision;
mod support;
mod trust;
mod versions;
