//! Steps that add a second input's columns to the rows of the first.

mod lookup;
mod pairing;
mod rules;
mod timed;

pub(crate) use lookup::LookupJoin;
pub(crate) use rules::{AsOf, Overlap, SameWindow};
pub(crate) use timed::TimedJoin;
