//! The paper's objective (2): which stragglers are worth the wait.

use crate::Curve;

/// What the server expects of the rest of a round. Times are in ticks.
#[derive(Debug, Clone)]
pub struct Outlook {
    /// How accuracy falls with a model's age.
    pub curve: Curve,
    /// The accuracy of the model that learners have now.
    pub stale_accuracy: f64,
    /// That model's age.
    pub stale_age: f64,
    /// The accuracy of the merge of the uploads so far.
    pub merged_accuracy: f64,
    /// How far ahead accuracy is averaged.
    pub horizon: f64,
    /// The learners still to come, soonest first.
    pub stragglers: Vec<Straggler>,
}

/// What is forecast of a learner that has not uploaded yet.
#[derive(Debug, Clone, Copy)]
pub struct Straggler {
    /// The time until it does.
    pub remaining: f64,
    /// The share by which it will raise the merge's accuracy.
    pub rate: f64,
}

impl Outlook {
    /// The mean accuracy over the horizon if the push goes now, after one straggler, after two, and
    /// so on. The paper leaves out the first choice and the last.
    pub fn mean_accuracies(&self) -> Vec<f64> {
        let Self { curve, stale_age, horizon, .. } = *self;
        let mean_accuracy = |wait: f64, accuracy: f64| {
            let stale = curve.area(stale_age..stale_age + wait) / curve.at(stale_age);
            let fresh = curve.area(wait..horizon) / curve.fresh;
            (self.stale_accuracy * stale + accuracy * fresh) / horizon
        };
        let mut accuracy = self.merged_accuracy;
        let later = self.stragglers.iter().map(|straggler| {
            accuracy = (accuracy * (1.0 + straggler.rate)).clamp(0.0, 1.0);
            mean_accuracy(straggler.remaining.min(horizon), accuracy)
        });
        [mean_accuracy(0.0, self.merged_accuracy)].into_iter().chain(later).collect()
    }

    /// The best of those choices. A tie goes to the earlier push.
    pub fn stragglers_to_wait_for(&self) -> usize {
        const ROUNDING: f64 = 1e-12;
        let choices = self.mean_accuracies().into_iter().enumerate();
        let best =
            choices.reduce(|best, next| if next.1 > best.1 + ROUNDING { next } else { best });
        best.map_or(0, |(count, _)| count)
    }
}
