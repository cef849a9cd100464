//! What a model is taught, and what it answers.

use std::{cmp::Ordering, fmt, sync::Arc};

use jadeflow_flow::Value;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Refused;

/// A row's answer: its class or, for a regression, its number.
#[derive(Debug, Clone, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(into = "Encoded", try_from = "Encoded")]
pub enum Label {
    /// True or false.
    Boolean(bool),
    /// A number below 1e100.
    Number(f64),
    /// At most 256 bytes of text.
    Text(Arc<str>),
}

/// A model's answer for one row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Prediction {
    /// It has too little to go by.
    Unknown,
    /// A regression's estimate.
    Number(f64),
    /// Each known class's probability, in the order of the classes.
    Classes(Probabilities),
}

/// Classes with their probabilities. Two need no allocation.
pub type Probabilities = SmallVec<(Label, f64), 2>;

impl Label {
    const MAX_TEXT_BYTES: usize = 256;

    /// The label in a cell, unless that is null, a time or past the limits.
    pub fn of(cell: Value<'_>) -> Option<Self> {
        let label: Self = match cell {
            Value::Boolean(truth) => truth.into(),
            Value::Number(number) => number.into(),
            Value::Text(text) => text.into(),
            Value::Null | Value::Time(_) => return None,
        };
        label.check().is_ok().then_some(label)
    }

    /// The label as a cell.
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Boolean(truth) => Value::Boolean(*truth),
            Self::Number(number) => Value::Number(*number),
            Self::Text(text) => Value::Text(text),
        }
    }

    /// The label as a number, with true as 1.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Boolean(truth) => Some(f64::from(*truth)),
            Self::Number(number) => Some(*number),
            Self::Text(_) => None,
        }
    }

    /// Refuses a label that is past the limits.
    pub fn check(&self) -> Result<(), Refused> {
        let is_sound = match self {
            Self::Boolean(_) => true,
            Self::Number(number) => number.abs() < crate::model::MAX_MAGNITUDE,
            Self::Text(text) => text.len() <= Self::MAX_TEXT_BYTES,
        };
        is_sound.then_some(()).ok_or(Refused::Label)
    }

    /// The order of classes, for sorting.
    pub(crate) fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
}

impl Prediction {
    /// The probabilities of `classes`, which are in order. `score` gives the logarithm of that of
    /// the class with an index, up to a constant that all share.
    #[inline]
    pub fn from_scores<'a>(
        classes: impl IntoIterator<Item = &'a Label>,
        mut score: impl FnMut(usize) -> f64,
    ) -> Self {
        Self::from_odds(classes, |at| (1.0, score(at)))
    }

    /// Likewise, where `odds` gives a factor and an exponent of e. That can save a logarithm.
    #[inline]
    pub(crate) fn from_odds<'a>(
        classes: impl IntoIterator<Item = &'a Label>,
        odds: impl FnMut(usize) -> (f64, f64),
    ) -> Self {
        match SmallVec::<_, 2>::from_iter(classes)[..] {
            [] => Self::Unknown,
            // The usual case stays in registers.
            [a, b] => {
                let [p, q] = normalised([0.0; 2], odds);
                Self::Classes(SmallVec::inline([(a.clone(), p), (b.clone(), q)]))
            }
            ref classes => {
                let shares = normalised(vec![0.0; classes.len()], odds);
                Self::Classes(classes.iter().copied().cloned().zip(shares).collect())
            }
        }
    }

    /// The estimate, or the likeliest class. A tie goes to the lowest.
    pub fn label(&self) -> Option<Label> {
        match self {
            Self::Number(number) => Some(Label::Number(*number)),
            _ => self.likeliest().map(|(label, _)| label.clone()),
        }
    }

    /// The probability of a class.
    pub fn probability(&self, label: &Label) -> f64 {
        self.classes().iter().find(|class| class.0 == *label).map_or(0.0, |class| class.1)
    }

    /// Each known class with its probability.
    pub fn classes(&self) -> &[(Label, f64)] {
        if let Self::Classes(classes) = self { classes } else { &[] }
    }

    /// How right it was, from 0 to 1. For a number this is one minus its SMAPE, the paper's
    /// equation 6.
    pub fn credit(&self, label: &Label) -> f64 {
        match (self, label.number()) {
            (Self::Number(estimate), Some(actual)) => smape_accuracy(*estimate, actual),
            _ => f64::from(self.likeliest().is_some_and(|class| class.0 == *label)),
        }
    }

    /// How wrong it was, from 0 to 1. For classes this is the Brier loss, which also weighs how
    /// sure it was.
    pub fn loss(&self, label: &Label) -> f64 {
        let Self::Classes(classes) = self else { return 1.0 - self.credit(label) };
        let squares: f64 = classes.iter().map(|class| class.1 * class.1).sum();
        (1.0 + squares) / 2.0 - self.probability(label)
    }

    fn likeliest(&self) -> Option<&(Label, f64)> {
        self.classes().iter().reduce(|best, next| if next.1 > best.1 { next } else { best })
    }
}

/// Fills `shares` with each one's part of all the odds.
#[inline]
fn normalised<S: AsMut<[f64]>>(mut shares: S, mut odds: impl FnMut(usize) -> (f64, f64)) -> S {
    // All odds are kept relative to the highest exponent so far, so that none overflows.
    let (all, mut highest) = (shares.as_mut(), f64::MIN);
    for at in 0..all.len() {
        let (factor, exponent) = odds(at);
        let lead = exponent.max(f64::MIN) - highest;
        let ratio = if at == 0 { 1.0 } else { (-lead.abs()).exp() };
        if lead > 0.0 {
            all[..at].iter_mut().for_each(|share| *share *= ratio);
            (all[at], highest) = (factor, exponent);
        } else {
            all[at] = factor * ratio;
        }
    }
    let total: f64 = all.iter().sum();
    all.iter_mut().for_each(|share| *share /= total);
    shares
}

/// One minus the symmetric absolute error. Zero for zero is no error.
pub(crate) fn smape_accuracy(estimate: f64, actual: f64) -> f64 {
    1.0 - (estimate - actual).abs() / (estimate.abs() + actual.abs()).max(f64::MIN_POSITIVE)
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value().fmt(f)
    }
}

impl From<bool> for Label {
    fn from(truth: bool) -> Self {
        Self::Boolean(truth)
    }
}

impl From<f64> for Label {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Label {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// Labels go with every slot, so the usual ones take two bytes.
#[derive(Serialize, Deserialize)]
enum Encoded {
    Boolean(bool),
    Whole(i32),
    Number(f64),
    Text(Arc<str>),
}

impl From<Label> for Encoded {
    fn from(label: Label) -> Self {
        match label {
            Label::Boolean(truth) => Self::Boolean(truth),
            Label::Number(number) if f64::from(number as i32) == number => {
                Self::Whole(number as i32)
            }
            Label::Number(number) => Self::Number(number),
            Label::Text(text) => Self::Text(text),
        }
    }
}

impl TryFrom<Encoded> for Label {
    type Error = Refused;

    fn try_from(encoded: Encoded) -> Result<Self, Refused> {
        let label = match encoded {
            Encoded::Boolean(truth) => Self::Boolean(truth),
            Encoded::Whole(number) => Self::Number(number.into()),
            Encoded::Number(number) => Self::Number(number),
            Encoded::Text(text) => Self::Text(text),
        };
        label.check().map(|()| label)
    }
}
