//! Jadeflow's stream engine: batches, expressions, windows and plans.
