//! How well a model has predicted.

use std::iter::Sum;

use serde::{Deserialize, Serialize};

use crate::{Label, Prediction, label::smape_accuracy};

/// How often a model was right, beside the naive guess that a series' last label repeats.
///
/// An estimate of a number is right by one minus its SMAPE.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Predictions whose label is known.
    pub rows: u64,
    /// How many were right.
    pub correct: f64,
    /// For how many the naive guess was right.
    pub naive_correct: f64,
}

impl Scores {
    /// The share of predictions that were right, once there are some.
    pub fn accuracy(&self) -> Option<f64> {
        self.share(self.correct)
    }

    /// The same share for the naive guess.
    pub fn naive_accuracy(&self) -> Option<f64> {
        self.share(self.naive_correct)
    }

    /// The share of the naive guess's mistakes that the model avoids. It is negative if it makes more.
    pub fn kappa_temporal(&self) -> Option<f64> {
        let naive_mistakes = self.rows as f64 - self.naive_correct;
        (naive_mistakes > 0.0).then(|| (self.correct - self.naive_correct) / naive_mistakes)
    }

    pub(crate) fn add(&mut self, said: &Prediction, previous: Option<&Label>, label: &Label) {
        self.rows += 1;
        self.correct += said.credit(label);
        self.naive_correct += match (said, previous.and_then(Label::number), label.number()) {
            (Prediction::Number(_), Some(previous), Some(now)) => smape_accuracy(previous, now),
            _ => f64::from(previous == Some(label)),
        };
    }

    fn share(&self, count: f64) -> Option<f64> {
        (self.rows > 0).then(|| count / self.rows as f64)
    }
}

impl Sum for Scores {
    fn sum<I: Iterator<Item = Self>>(scores: I) -> Self {
        scores.fold(Self::default(), |total, next| Self {
            rows: total.rows.saturating_add(next.rows),
            correct: total.correct + next.correct,
            naive_correct: total.naive_correct + next.naive_correct,
        })
    }
}
