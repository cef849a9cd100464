//! What a replay measures.

use std::collections::BTreeMap;

use crate::{Label, Prediction, Reason, Scores};

/// How a fleet predicted a stream, and what it sent.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The naive guess here repeats the whole stream's last label, which no one learner sees.
    pub scores: Scores,
    /// The uploads that were sent.
    pub uploads: u64,
    /// The pushes that were sent.
    pub pushes: u64,
    /// The size of both, as they are encoded.
    pub bytes: u64,
    /// How many times the server pushed, for each reason.
    pub syncs: BTreeMap<Reason, u64>,
    classes: Vec<Class>,
    squared_error: f64,
    previous: Option<Label>,
    /// The ticks of staleness summed over predictions, and how many had any.
    staleness: (u64, u64),
}

#[derive(Debug, Clone)]
struct Class {
    label: Label,
    actual: u64,
    predicted: u64,
    both: u64,
}

impl Outcome {
    /// Of two classes, the F1 score of the higher. Of more, the mean of their scores.
    pub fn f1(&self) -> Option<f64> {
        let scored = if self.classes.len() == 2 { &self.classes[1..] } else { &self.classes };
        let f1 = |class: &Class| 2.0 * class.both as f64 / (class.actual + class.predicted) as f64;
        (!scored.is_empty()).then(|| scored.iter().map(f1).sum::<f64>() / scored.len() as f64)
    }

    /// Each class, with its number of rows.
    pub fn classes(&self) -> impl Iterator<Item = (&Label, u64)> {
        self.classes.iter().map(|class| (&class.label, class.actual))
    }

    /// The root mean squared error of the estimates, or of the probabilities of classes.
    pub fn rmse(&self) -> Option<f64> {
        (self.scores.rows > 0).then(|| (self.squared_error / self.scores.rows as f64).sqrt())
    }

    /// The mean age, in ticks, of the fleet's statistics that predictions rested on.
    pub fn mean_staleness(&self) -> Option<f64> {
        let (ticks, predictions) = self.staleness;
        (predictions > 0).then(|| ticks as f64 / predictions as f64)
    }

    pub(super) fn add(
        &mut self,
        said: &Prediction,
        label: &Label,
        is_regression: bool,
        staleness: Option<u64>,
    ) {
        let previous = self.previous.replace(label.clone());
        self.scores.add(said, previous.as_ref(), label);
        if let Some(ticks) = staleness {
            self.staleness = (self.staleness.0 + ticks, self.staleness.1 + 1);
        }
        let predicted = said.label();
        if is_regression {
            let numbers = predicted.and_then(|label| label.number()).zip(label.number());
            self.squared_error +=
                numbers.map_or(0.0, |(estimate, actual)| (estimate - actual).powi(2));
            return;
        }
        self.squared_error += said.loss(label);
        self.class(label).actual += 1;
        if let Some(predicted) = predicted {
            let class = self.class(&predicted);
            class.predicted += 1;
            class.both += u64::from(predicted == *label);
        }
    }

    fn class(&mut self, label: &Label) -> &mut Class {
        let at = self.classes.partition_point(|class| class.label < *label);
        if self.classes.get(at).is_none_or(|class| class.label != *label) {
            self.classes
                .insert(at, Class { label: label.clone(), actual: 0, predicted: 0, both: 0 });
        }
        &mut self.classes[at]
    }
}
