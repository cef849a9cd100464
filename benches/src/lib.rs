//! Jadeflow's side of each benchmark.
