//! Jadeflow's sources and sinks.
