//! A dynamic Bayesian network for machines that fail together.

use serde::{Deserialize, Serialize};

use super::counts::Counts;
use crate::{BuildModel, Label, Model, Prediction, Refused, check_features, decode, encode};

/// One machine's transition table in a two-slice network: the chance that it is up next, given
/// which of its parents are up now.
///
/// Each feature is a parent's state, 1 for up and 0 for down, and the label is the machine's next
/// state. A state of the parents that was seldom seen borrows from the table without its last
/// parent, and so on, so list the machine itself first and then the others by how much they matter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Availability {
    parents: usize,
    /// By the parents' states, the first in the lowest bit, and the next state.
    transitions: Counts<(u32, bool)>,
    /// Whether labels are written as 0 and 1, and not as false and true.
    has_numeric_labels: bool,
}

impl Availability {
    const MAX_PARENTS: usize = 12;
    /// The rows' worth that a table takes from the one with a parent less.
    const BORROWED_ROWS: f64 = 2.0;

    fn states(&self, features: &[f64]) -> Result<u32, Refused> {
        check_features(features, self.parents)?;
        features.iter().rev().try_fold(0, |states, x| Ok(states << 1 | u32::from(is_up(*x)?)))
    }
}

impl Model for Availability {
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        let next = is_up(label.number().ok_or(Refused::Label)?)?;
        self.transitions.add((self.states(features)?, next), 1.0);
        self.has_numeric_labels |= matches!(label, Label::Number(_));
        Ok(())
    }

    fn predict(&self, features: &[f64]) -> Result<Prediction, Refused> {
        let states = self.states(features)?;
        // The weight that went down and up, by how many leading parents were as they are now.
        let mut matching = [[0.0; 2]; Self::MAX_PARENTS + 1];
        for ((then, next), weight) in self.transitions.iter() {
            let depth = self.parents.min((then ^ states).trailing_zeros() as usize);
            matching[..=depth].iter_mut().for_each(|table| table[usize::from(next)] += weight);
        }
        if matching[0] == [0.0; 2] {
            return Ok(Prediction::Unknown);
        }
        let up = matching.iter().fold(0.5, |coarser, [down, up]| {
            (up + Self::BORROWED_ROWS * coarser) / (down + up + Self::BORROWED_ROWS)
        });
        let label = |state: bool| match self.has_numeric_labels {
            true => Label::Number(state.into()),
            false => Label::Boolean(state),
        };
        Ok(Prediction::Classes([(label(false), 1.0 - up), (label(true), up)].into()))
    }

    fn merge(&mut self, other: &Self) {
        self.transitions.merge(&other.transitions);
        self.has_numeric_labels |= other.has_numeric_labels;
    }

    fn fade(&mut self, share: f64) {
        self.transitions.fade(share);
    }

    fn weight(&self) -> f64 {
        self.transitions.iter().map(|(_, weight)| weight).sum()
    }

    fn save(&self) -> Vec<u8> {
        encode(self)
    }

    fn load(&self, bytes: &[u8]) -> Result<Self, Refused> {
        let model: Self = decode(bytes)?;
        let fits = model.parents == self.parents
            && model.transitions.is_sound(|(states, _)| states >> self.parents == 0);
        fits.then_some(model).ok_or(Refused::Shape)
    }
}

impl BuildModel for Availability {
    const NAME: &'static str = "availability";

    fn build(parents: usize) -> Result<Self, String> {
        if parents > Self::MAX_PARENTS {
            return Err(format!("it takes at most {} features", Self::MAX_PARENTS));
        }
        Ok(Self { parents, transitions: Counts::default(), has_numeric_labels: false })
    }
}

fn is_up(state: f64) -> Result<bool, Refused> {
    match state {
        0.0 | 1.0 => Ok(state == 1.0),
        _ => Err(Refused::Row("a machine's state is 1 or true for up, and 0 or false for down")),
    }
}
