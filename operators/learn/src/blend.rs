//! Learns which experts to trust.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Label, Prediction};

/// Each own slot, then each shared one merged with the fleet's.
pub(crate) const EXPERTS: usize = 8;
pub(crate) const FIRST_JOINT_EXPERT: usize = 5;
/// The series' previous label votes too.
const VOTERS: usize = EXPERTS + 1;

/// What each voter says of one row.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Votes {
    /// Each class that any of them knows, in order, with their probabilities for it.
    classes: SmallVec<(Label, [f64; VOTERS]), 2>,
    /// In a regression, their estimates.
    numbers: Option<Box<[Option<f64>; VOTERS]>>,
}

/// Classes are blended by a softmax over weighted votes, which for two is a logistic regression.
/// A regression follows the voter with the least recent error.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Blend {
    trust: [Weight; VOTERS],
    biases: Vec<(Label, Weight)>,
    squared_errors: [Option<f64>; VOTERS],
}

/// A parameter whose steps shrink with its recent gradients.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Weight {
    value: f64,
    squared_gradients: f64,
}

impl Votes {
    pub fn cast(&mut self, voter: usize, prediction: &Prediction) {
        if let Prediction::Number(estimate) = prediction {
            self.numbers.get_or_insert_default()[voter] = Some(*estimate);
        }
        self.classes.iter_mut().for_each(|(_, votes)| votes[voter] = 0.0);
        // Both lists are in order, so one pass does.
        let mut at = 0;
        for (label, probability) in prediction.classes() {
            while self.classes.get(at).is_none_or(|(known, _)| known != label) {
                match self.classes.get(at).is_some_and(|(known, _)| known < label) {
                    true => at += 1,
                    false => self.classes.insert(at, (label.clone(), [0.0; VOTERS])),
                }
            }
            self.classes[at].1[voter] = *probability;
            at += 1;
        }
    }

    /// Has each joint expert say what the own one of its half-life did.
    pub fn go_alone(&mut self) {
        let own = ..EXPERTS - FIRST_JOINT_EXPERT;
        self.classes.iter_mut().for_each(|(_, votes)| votes.copy_within(own, FIRST_JOINT_EXPERT));
        self.numbers.iter_mut().for_each(|numbers| numbers.copy_within(own, FIRST_JOINT_EXPERT));
    }

    pub fn alone(&self) -> Self {
        let mut votes = self.clone();
        votes.go_alone();
        votes
    }

    pub fn recall(&mut self, previous: Option<&Label>) {
        for (label, votes) in self.classes.iter_mut() {
            votes[EXPERTS] = f64::from(previous == Some(label));
        }
        self.numbers.iter_mut().for_each(|n| n[EXPERTS] = previous.and_then(Label::number));
    }
}

impl Default for Blend {
    /// It starts out trusting the fleet, so that a new node predicts well from its first row.
    fn default() -> Self {
        let mut trust = [Weight::default(); VOTERS];
        trust[FIRST_JOINT_EXPERT + 1..EXPERTS].iter_mut().for_each(|weight| weight.value = 1.0);
        Self { trust, biases: Vec::new(), squared_errors: [None; VOTERS] }
    }
}

impl Blend {
    const REMEMBERED_ERRORS: f64 = 128.0;

    pub fn predict(&self, votes: &Votes) -> Prediction {
        if let Some(numbers) = &votes.numbers {
            return self.leader(numbers).map_or(Prediction::Unknown, Prediction::Number);
        }
        Prediction::from_scores(votes.classes.iter().map(|(label, _)| label), |at| {
            let (label, votes) = &votes.classes[at];
            let bias = self.biases.iter().find(|(known, _)| known == label);
            let weighted = self.trust.iter().zip(votes).map(|(trust, vote)| trust.value * vote);
            // Halved, so that two classes' biases together move as one weight does.
            weighted.sum::<f64>() + bias.map_or(0.0, |bias| bias.1.value / 2.0)
        })
    }

    pub fn learn(&mut self, votes: &Votes, prediction: &Prediction, label: &Label) {
        if let (Some(numbers), Some(actual)) = (&votes.numbers, label.number()) {
            return self.note_errors(numbers, actual);
        }
        // No weighting could have foreseen a class that nobody knew.
        if votes.classes.iter().all(|(known, _)| known != label) {
            return;
        }
        let mut gradients = [0.0; VOTERS];
        for ((class, votes), (_, probability)) in votes.classes.iter().zip(prediction.classes()) {
            let error = f64::from(class == label) - probability;
            gradients.iter_mut().zip(votes).for_each(|(gradient, vote)| *gradient += error * vote);
            self.bias(class).step(error);
        }
        self.trust.iter_mut().zip(gradients).for_each(|(weight, gradient)| weight.step(gradient));
    }

    fn bias(&mut self, class: &Label) -> &mut Weight {
        let at = self.biases.iter().position(|(known, _)| known == class).unwrap_or_else(|| {
            self.biases.push((class.clone(), Weight::default()));
            self.biases.len() - 1
        });
        &mut self.biases[at].1
    }

    /// Until errors are known, that is the last expert: the one with the whole fleet's rows.
    fn leader(&self, numbers: &[Option<f64>; VOTERS]) -> Option<f64> {
        let voters = (0..EXPERTS).rev().chain([EXPERTS]).filter(|voter| numbers[*voter].is_some());
        let error = |voter: &usize| self.squared_errors[*voter].unwrap_or(f64::INFINITY);
        numbers[voters.min_by(|a, b| error(a).total_cmp(&error(b)))?]
    }

    fn note_errors(&mut self, numbers: &[Option<f64>; VOTERS], actual: f64) {
        for (mean, estimate) in self.squared_errors.iter_mut().zip(numbers) {
            if let Some(squared) = estimate.map(|estimate| (estimate - actual).powi(2).min(1e300)) {
                let before = mean.unwrap_or(squared);
                *mean = Some(before + (squared - before) / Self::REMEMBERED_ERRORS);
            }
        }
    }
}

impl Weight {
    const RATE: f64 = 0.3;
    const GRADIENT_MEMORY: f64 = 0.9999;
    const DAMPING: f64 = 0.001;

    fn step(&mut self, gradient: f64) {
        self.squared_gradients =
            Self::GRADIENT_MEMORY * self.squared_gradients + gradient * gradient;
        self.value += Self::RATE * gradient / (self.squared_gradients + Self::DAMPING).sqrt();
    }
}
