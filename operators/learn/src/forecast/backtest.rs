//! How well a series' past would have been forecast.

use std::collections::BTreeMap;

use jadeflow_flow::Timestamp;

use super::{Forecast, Request, Series, forecaster::Forecaster, grid::WEEK, replay::replay};

/// A forecast of a past value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trial {
    /// The series' place among those given.
    pub series: usize,
    /// When the value's step began.
    pub time: Timestamp,
    /// The value.
    pub actual: f64,
    /// What was forecast, a horizon earlier.
    pub forecast: Forecast,
}

/// The errors of some trials. Each figure is absent if no trial counts towards it.
#[derive(Debug, Clone, Default)]
pub struct Score {
    error: Mean,
    baseline_error: Mean,
    percent_error: Mean,
    baseline_percent_error: Mean,
    covered: Mean,
}

#[derive(Debug, Clone, Default)]
struct Mean {
    sum: f64,
    count: u64,
}

/// Forecasts each value after a series' first week from what was known a horizon before it.
///
/// Series with the same step learn as a fleet.
pub fn backtest(all: &[Series], request: Request, mut visit: impl FnMut(Trial)) {
    let mut fleets: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (place, series) in all.iter().enumerate() {
        fleets.entry(series.step()).or_default().push(place);
    }
    let scored_from = |series: &Series| Some(series.slots().next()? + series.grid.steps_over(WEEK));
    let scored_from = Vec::from_iter(all.iter().map(scored_from));
    for places in fleets.values() {
        let fleet = places.iter().map(|place| &all[*place]).map(|series| {
            let lead = series.grid.steps_over(request.horizon);
            (Forecaster::new(series, lead, request.level), series.slots())
        });
        replay(fleet, |member, slot, forecast| {
            let (place, series) = (places[member], &all[places[member]]);
            if Some(slot) >= scored_from[place] {
                let (time, actual) = (series.grid.start(slot), series.get(slot));
                visit(Trial { series: place, time, actual, forecast });
            }
        });
    }
}

impl Score {
    /// Counts a trial.
    pub fn add(&mut self, &Trial { actual, forecast, .. }: &Trial) {
        let [error, baseline_error] =
            [forecast.value, forecast.baseline].map(|x| (x - actual).abs());
        self.error.add(error);
        self.baseline_error.add(baseline_error);
        if actual != 0.0 {
            self.percent_error.add(100.0 * error / actual.abs());
            self.baseline_percent_error.add(100.0 * baseline_error / actual.abs());
        }
        if let Some([lower, upper]) = forecast.bounds {
            self.covered.add(f64::from((lower..=upper).contains(&actual)));
        }
    }

    /// How many trials it has counted.
    pub fn count(&self) -> u64 {
        self.error.count
    }

    /// The mean absolute error.
    pub fn mae(&self) -> Option<f64> {
        self.error.get()
    }

    /// The baseline's mean absolute error.
    pub fn baseline_mae(&self) -> Option<f64> {
        self.baseline_error.get()
    }

    /// The mean absolute error in percent, over the values that are not zero.
    pub fn mape(&self) -> Option<f64> {
        self.percent_error.get()
    }

    /// The same for the baseline.
    pub fn baseline_mape(&self) -> Option<f64> {
        self.baseline_percent_error.get()
    }

    /// The share of prediction intervals that held their value.
    pub fn coverage(&self) -> Option<f64> {
        self.covered.get()
    }
}

impl Mean {
    fn add(&mut self, value: f64) {
        self.sum += value;
        self.count += 1;
    }

    fn get(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}
