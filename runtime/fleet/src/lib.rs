//! Jadeflow's six actor roles.
