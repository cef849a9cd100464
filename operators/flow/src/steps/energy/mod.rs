//! From readings to kWh, peaks and costs.
//!
//! A `meter` turns one series' readings into spans of energy, with a `register` to judge a counter's.
//! A `ledger` cuts those into windows.

mod billing;
mod convert;
mod demand;
mod ledger;
mod meter;
mod price;
mod register;
mod tariff;
mod windows;

pub(crate) use convert::Convert;
pub(crate) use demand::Demand;
pub(crate) use price::Price;
pub(crate) use tariff::Tariff;
pub(crate) use windows::Energy;

fn hours(nanos: i64) -> f64 {
    nanos as f64 / 3.6e12
}
