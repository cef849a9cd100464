//! Jadeflow's topology and graph files.
