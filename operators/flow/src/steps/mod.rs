//! The built-in operators.

mod alarms;
mod closure;
mod deduplicate;
mod energy;
mod filter;
mod join;
mod keyed;
mod keys;
mod lag;
mod process;
mod projection;
mod reshape;
mod series;
mod window;

pub use closure::{FilterWith, MapWith};
pub(crate) use deduplicate::Deduplicate;
pub(crate) use energy::{Convert, Demand, Energy, Price, Tariff};
pub(crate) use filter::Filter;
pub(crate) use join::{AsOf, LookupJoin, Overlap, SameWindow, TimedJoin};
pub(crate) use lag::Lag;
pub(crate) use process::Processor;
pub use process::{Context, Process};
pub(crate) use projection::{FlatMap, Map, Select};
pub(crate) use reshape::{KeyBy, Union};
pub(crate) use series::{Resample, Silence, Threshold, Tracked};
pub(crate) use window::{CountWindow, SessionWindow, TimeWindow, Total};

use crate::{Batch, Column, Error, Timestamp};

/// Each row's event time or, in a stream that has none, the beginning of time.
fn times_of(batch: &Batch, time_column: Option<usize>) -> Column {
    match time_column {
        Some(column) => batch.columns()[column].clone(),
        None => vec![Timestamp::MIN; batch.len()].into(),
    }
}

fn unsound_snapshot() -> Error {
    Error::Input("the snapshot is of another step".to_owned())
}
