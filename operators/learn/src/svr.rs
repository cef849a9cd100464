//! Support vector regression of a series on its own last values.

use linfa::{
    Dataset,
    traits::{Fit, Predict},
};
use linfa_svm::Svm;
use ndarray::{Array1, Array2};
use statrs::statistics::Statistics;

/// ε-SVR with a Gaussian kernel, on values that are standardised as they stood in training.
pub(crate) struct Svr {
    machine: Svm<f64, f64>,
    lags: usize,
    mean: f64,
    spread: f64,
}

impl Svr {
    /// The usual defaults of libsvm, as is a kernel as wide as there are inputs.
    const COST: f64 = 1.0;
    const TOLERATED_ERROR: f64 = 0.1;

    /// None unless there are more values than lags.
    pub fn fit(series: &[f64], lags: usize) -> Option<Self> {
        let rows = series.len().checked_sub(lags).filter(|rows| *rows > 0)?;
        let (mean, spread) = (series.mean(), series.population_std_dev());
        let spread = if spread > 0.0 { spread } else { 1.0 };
        let standard = |at: usize| (series[at] - mean) / spread;
        let records = Array2::from_shape_fn((rows, lags), |(row, lag)| standard(row + lag));
        let targets = Array1::from_shape_fn(rows, |row| standard(row + lags));
        let settings = Svm::<f64, f64>::params()
            .c_svr(Self::COST, Some(Self::TOLERATED_ERROR))
            .gaussian_kernel(lags as f64)
            .eps(1e-3);
        Some(Self {
            machine: settings.fit(&Dataset::new(records, targets)).ok()?,
            lags,
            mean,
            spread,
        })
    }

    /// The value that follows `series`, which has at least as many as the lags.
    pub fn next(&self, series: &[f64]) -> f64 {
        let recent = series[series.len() - self.lags..].iter();
        let inputs: Array1<f64> = recent.map(|value| (value - self.mean) / self.spread).collect();
        let forecast: f64 = self.machine.predict(inputs);
        self.mean + if forecast.is_finite() { self.spread * forecast } else { 0.0 }
    }
}
