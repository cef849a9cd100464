//! How far to trust each model, by its recent errors.

/// The series' own model, one that is half the fleet's, and the fleet's.
pub(super) const MODELS: usize = 3;
/// A model whose loss is 10% above the least gets e^-1.5 times the weight.
const KEENNESS: f64 = 15.0;

/// The fading absolute errors of the baseline and of each model.
///
/// Estimates and outcomes are offsets from the baseline, so the baseline's estimate is zero.
pub(super) struct Blend {
    /// What is left of the past after one more outcome.
    retention: f64,
    count: f64,
    baseline_loss: f64,
    losses: [f64; MODELS],
}

impl Blend {
    /// One that halves the weight of an error after so many others.
    pub fn new(half_life: f64) -> Self {
        let retention = 0.5_f64.powf(half_life.recip());
        Self { retention, count: 0.0, baseline_loss: 0.0, losses: [0.0; MODELS] }
    }

    pub fn record(&mut self, estimates: [f64; MODELS], outcome: f64) {
        self.count = self.count * self.retention + 1.0;
        self.baseline_loss = self.baseline_loss * self.retention + outcome.abs();
        for (loss, estimate) in self.losses.iter_mut().zip(estimates) {
            *loss = *loss * self.retention + (outcome - estimate).abs();
        }
    }

    /// The weighted mean of the estimates and the baseline, unless no model has beaten that.
    pub fn combine(&self, estimates: [f64; MODELS]) -> Option<f64> {
        let least = self.least_loss();
        let weight = |loss: f64| (-KEENNESS * (loss - least) / least.max(f64::MIN_POSITIVE)).exp();
        let weights = self.losses.map(weight);
        let sum: f64 = weights.iter().zip(estimates).map(|(weight, x)| weight * x).sum();
        let total = weights.iter().sum::<f64>() + weight(self.baseline_loss);
        (least < self.baseline_loss).then_some(sum / total)
    }

    /// The mean absolute error of the best model. It is NaN before the first outcome.
    pub fn usual_error(&self) -> f64 {
        self.least_loss() / self.count
    }

    fn least_loss(&self) -> f64 {
        self.losses.into_iter().fold(f64::INFINITY, f64::min)
    }
}
