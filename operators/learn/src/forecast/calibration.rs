//! Prediction intervals, from the errors of earlier forecasts.

use std::collections::VecDeque;

/// The latest errors, each made before its outcome was known.
pub(super) struct Calibration {
    level: f64,
    capacity: usize,
    errors: VecDeque<f64>,
}

impl Calibration {
    pub fn new(level: f64, capacity: usize) -> Self {
        Self { level, capacity, errors: VecDeque::new() }
    }

    pub fn record(&mut self, error: f64) {
        if self.errors.len() == self.capacity {
            self.errors.pop_front();
        }
        self.errors.push_back(error);
    }

    /// The errors between which the next one should fall, once there are enough to tell.
    ///
    /// As in conformal prediction, a new error is as likely to take any rank among the others.
    pub fn margins(&self) -> Option<[f64; 2]> {
        let count = self.errors.len();
        // The addend keeps a whole number from being rounded to just below itself.
        let tail = ((count + 1) as f64 * (1.0 - self.level) / 2.0 + 1e-9) as usize;
        let ranks = [tail.checked_sub(1)?, count - tail];
        let mut errors = Vec::from(self.errors.clone());
        let [low, high] = ranks.map(|rank| *errors.select_nth_unstable_by(rank, f64::total_cmp).1);
        Some([low.min(0.0), high.max(0.0)])
    }
}
