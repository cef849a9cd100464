//! Forecasts of a series from its own past, with prediction intervals.
//!
//! The baseline is the value at the same time on the latest known day. A [`Ridge`](crate::Ridge)
//! regression learns online how far from it the series will be.
//!
//! | Layer | Gives |
//! |---|---|
//! | `readings`, `grid`, `series` | One value for each step of time, whatever the sensor's kind |
//! | `total` | The sum of a node's series |
//! | `row` | The baseline and the features of one forecast |
//! | `forecaster` | Forecasts at one lead, by way of `blend` and `calibration` |
//! | `replay` | A fleet of forecasters, moved through time together |
//! | `backtest`, `outlook` | Scores of past forecasts, and the coming values |
//! | `job` | The operators that run `outlook` on a fleet's nodes |

mod backtest;
mod blend;
mod calibration;
mod forecaster;
mod grid;
mod job;
mod outlook;
mod readings;
mod replay;
mod row;
mod series;
mod total;

use jadeflow_flow::Length;
use serde::{Deserialize, Serialize};

pub use backtest::{Score, Trial, backtest};
pub use forecaster::Forecast;
pub use job::{Outlook, Survey, register};
pub use readings::Readings;
pub use series::Series;

/// What to forecast.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "(Length, f64)", into = "(Length, f64)")]
pub struct Request {
    horizon: Length,
    level: f64,
}

/// Why there can be no forecast.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Unfit {
    /// The horizon is past the limits.
    #[error("a horizon must be longer than zero, and at most 366 days")]
    Horizon,
    /// The level is past the limits.
    #[error("a level is from 0.5 to 0.99, such as 0.9, not {0}")]
    Level(f64),
    /// No interval is stated, and too few readings show one.
    #[error("it has too few readings to forecast")]
    TooFewReadings,
    /// The series is read too seldom.
    #[error("its readings are {0} apart, and a forecast needs at least one a day")]
    TooSparse(Length),
}

impl Request {
    /// The share of values that prediction intervals hold, unless told otherwise.
    pub const USUAL_LEVEL: f64 = 0.9;
    const MAX_HORIZON: Length = Length::seconds(366 * 86_400);

    /// Forecasts `horizon` ahead, with intervals that aim to hold the share `level` of all values.
    pub fn new(horizon: Length, level: f64) -> Result<Self, Unfit> {
        if horizon.positive().is_err() || horizon > Self::MAX_HORIZON {
            return Err(Unfit::Horizon);
        }
        (0.5..=0.99).contains(&level).then_some(Self { horizon, level }).ok_or(Unfit::Level(level))
    }
}

impl TryFrom<(Length, f64)> for Request {
    type Error = Unfit;

    fn try_from((horizon, level): (Length, f64)) -> Result<Self, Unfit> {
        Self::new(horizon, level)
    }
}

impl From<Request> for (Length, f64) {
    fn from(request: Request) -> Self {
        (request.horizon, request.level)
    }
}
