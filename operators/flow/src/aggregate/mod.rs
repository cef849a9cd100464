//! Summaries that can be added to, merged and finished.

mod coincident;
mod quantile;
mod simple;
mod states;
mod timed;

use std::ops::Range;

use serde::{Serialize, de::DeserializeOwned};

pub(crate) use coincident::{CoincidentPeak, TimeOfCoincidentPeak};
pub(crate) use quantile::Quantile;
pub(crate) use simple::{Avg, Count, Max, Min, Stddev, Sum, Variance};
pub(crate) use states::{States, Summaries};
pub(crate) use timed::{Earliest, First, Last, Latest, TimeOfMax, TimeOfMin, TimeWeightedAvg};

use crate::{Scalar, Timestamp, reading::Summary};

/// A summary of numbers. The same code serves windows, their panes and the tiers of a job.
///
/// Values come in any order. However they are split and merged, the result must be the same, beyond
/// float rounding.
pub trait Aggregate: Clone + Default + Serialize + DeserializeOwned + Send + 'static {
    /// What graphs and queries call it, in lower case.
    const NAME: &'static str;
    /// Whether it looks at times, so that a stream with none is refused.
    const TIMED: bool = Self::HOLDS;
    /// Whether it wants calls to [`Self::hold`].
    const HOLDS: bool = false;

    /// The type of its result.
    type Output: Scalar;

    /// An empty summary, for a call with these constants after its first argument.
    fn new(parameters: &[f64]) -> Result<Self, String> {
        match parameters {
            [] => Ok(Self::default()),
            _ => Err(format!("{} takes one argument", Self::NAME)),
        }
    }

    /// Takes one value. Nulls never get here.
    fn add(&mut self, time: Timestamp, value: f64);

    /// Takes a span of the window in which one series stood at `value`: from a row, or from the
    /// window's start, until the series' next row.
    fn hold(&mut self, _span: Range<Timestamp>, _value: f64) {}

    /// What it is after the values that the store has summarised, if that can be told without them.
    /// It must answer for every summary or for none.
    fn of_stored(_summary: &Summary) -> Option<Self> {
        None
    }

    /// Takes in another summary.
    fn merge(&mut self, other: &Self);

    /// The result, or `None` for null.
    fn finish(&self) -> Option<Self::Output>;
}
