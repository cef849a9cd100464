//! Forecasts of a learner's next upload: what it will be worth, and how long it will take.

use std::collections::VecDeque;

use crate::svr::Svr;

/// Improvement rates, forecast by AR(1).
#[derive(Default)]
pub(super) struct Contributions(VecDeque<f64>);

impl Contributions {
    const REMEMBERED: usize = 64;

    pub fn add(&mut self, rate: f64) {
        self.0.truncate(Self::REMEMBERED - 1);
        self.0.push_front(rate);
    }

    pub fn last(&self) -> f64 {
        self.0.front().copied().unwrap_or_default()
    }

    /// With the Yule-Walker estimate of the coefficient.
    pub fn forecast(&self) -> f64 {
        let mean = self.0.iter().sum::<f64>() / self.0.len().max(1) as f64;
        let covariance = |lag: usize| -> f64 {
            self.0.iter().zip(self.0.iter().skip(lag)).map(|(a, b)| (a - mean) * (b - mean)).sum()
        };
        mean + covariance(1) / covariance(0).max(f64::MIN_POSITIVE) * (self.last() - mean)
    }
}

/// Response times, whose logarithms are forecast by support vector regression.
#[derive(Default)]
pub(super) struct ResponseTimes {
    /// The oldest first.
    logarithms: Vec<f64>,
    regression: Option<Svr>,
    seen: usize,
}

impl ResponseTimes {
    const LAGS: usize = 3;
    const REMEMBERED: usize = 48;
    const REFIT_EVERY: usize = 16;

    pub fn add(&mut self, ticks: f64) {
        self.logarithms.drain(..self.logarithms.len().saturating_sub(Self::REMEMBERED - 1));
        self.logarithms.push(ticks.ln_1p());
        self.seen += 1;
        if self.seen.is_multiple_of(Self::REFIT_EVERY) {
            self.regression = Svr::fit(&self.logarithms, Self::LAGS);
        }
    }

    /// In ticks. Until there is a regression, it is the last time.
    pub fn forecast(&self) -> f64 {
        let forecast = self.regression.as_ref().map(|svr| svr.next(&self.logarithms));
        forecast.or(self.logarithms.last().copied()).unwrap_or_default().exp_m1()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_that_alternates_is_forecast_to_turn() {
        let mut rates = Contributions::default();
        (0..64).for_each(|step| rates.add([0.03, 0.01][step % 2]));
        assert!((rates.forecast() - 0.03).abs() < 0.001, "{}", rates.forecast());
    }

    #[test]
    fn response_times_that_follow_a_pattern_are_foreseen() {
        let mut times = ResponseTimes::default();
        for (step, ticks) in [2.0, 2.0, 20.0].into_iter().cycle().take(90).enumerate() {
            let forecast = times.forecast();
            assert!(step < 32 || (forecast / ticks - 1.0).abs() < 0.2, "{forecast} for {ticks}");
            times.add(ticks);
        }
    }
}
