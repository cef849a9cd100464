//! Topology files, through the public interface.
#![allow(clippy::unwrap_used)]

mod files;
mod mistakes;
mod settings;
mod support;
mod templates;
mod variables;
