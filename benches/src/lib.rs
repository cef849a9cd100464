//! What Jadeflow's side of the benchmarks shares.

pub mod fleet;
pub mod meters;
