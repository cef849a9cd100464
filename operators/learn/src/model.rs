//! What every online, mergeable model can do.

use jadeflow_flow::codec;
use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

use crate::{Label, Prediction};

/// Below this, sums of squares stay finite.
pub(crate) const MAX_MAGNITUDE: f64 = 1e100;
/// Statistics lighter than this are dropped, before they underflow.
pub(crate) const NEGLIGIBLE_WEIGHT: f64 = 1e-30;
pub(crate) const MAX_CLASSES: usize = 256;

/// A number for each feature. A few need no allocation.
pub(crate) type Features = SmallVec<f64, 8>;

/// Statistics of weighted rows, which can predict, fade and merge.
///
/// Forgetting, blending, syncing and restarts are built on these methods, so a model of your own
/// gets them all. [`contract::check`](crate::contract::check) tests what they must keep to.
pub trait Model: Clone + Send + Sync + 'static {
    /// Learns one row, with a weight of 1. A row that is refused changes nothing.
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused>;

    /// Predicts a row's label.
    fn predict(&self, features: &[f64]) -> Result<Prediction, Refused>;

    /// Adds the rows of a model of the same shape, as if it had learned them itself.
    fn merge(&mut self, other: &Self);

    /// Multiplies the weight of every row so far by `share`, which is from 0 to 1.
    fn fade(&mut self, share: f64);

    /// The weight of all its rows.
    fn weight(&self) -> f64;

    /// Its statistics, exactly.
    fn save(&self) -> Vec<u8>;

    /// Reads what a model of this shape saved or packed. The bytes may come from another host, so
    /// anything that could not be merged with this one must be refused.
    fn load(&self, bytes: &[u8]) -> Result<Self, Refused>;

    /// Its statistics as they travel, which may be rounded.
    fn pack(&self) -> Vec<u8> {
        self.save()
    }

    /// Predicts as the merge of the two would.
    fn predict_beside(&self, other: &Self, features: &[f64]) -> Result<Prediction, Refused> {
        self.merged(other).predict(features)
    }

    /// The merge of the two.
    #[must_use]
    fn merged(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.merge(other);
        both
    }
}

/// A model that topologies, graphs and commands can name.
pub trait BuildModel: Model {
    /// What the setting `model` calls it.
    const NAME: &'static str;
    /// Raised whenever its saved form changes. Learners of another version start afresh.
    const VERSION: u32 = 1;
    /// Whether it estimates numbers, and not classes.
    const IS_REGRESSION: bool = false;
    /// Whether it only asks if two features are equal. Text features then reach it as hashes.
    const TAKES_CATEGORIES: bool = false;

    /// One that has seen no rows, or why it cannot take so many features.
    fn build(features: usize) -> Result<Self, String>;
}

/// Why a row or a message was not taken. Nothing was changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refused {
    /// The feature with this index is not finite, or so large that its square would not be.
    #[error("feature {} is missing, or not a number below 1e100", .0 + 1)]
    Feature(usize),
    /// The label is past the limits, or not of a type that this model takes.
    #[error("the label is too large, or of a type that this model does not take")]
    Label,
    /// The row would bring one class too many.
    #[error("the label has more than {MAX_CLASSES} classes; the model `ridge` estimates numbers")]
    Classes,
    /// The row breaks a rule of this model's own.
    #[error("{0}")]
    Row(&'static str),
    /// The number of features, or a statistic, does not fit the model.
    #[error("the statistics do not fit this model")]
    Shape,
}

/// Refuses a row unless it has `width` features, each a number below 1e100.
pub fn check_features(features: &[f64], width: usize) -> Result<(), Refused> {
    if features.len() != width {
        return Err(Refused::Shape);
    }
    let is_sound = |feature: &f64| feature.abs() < MAX_MAGNITUDE;
    features.iter().position(|x| !is_sound(x)).map_or(Ok(()), |at| Err(Refused::Feature(at)))
}

/// Encodes statistics, for [`Model::save`].
///
/// # Panics
/// If they hold something that has no binary form, such as a flattened struct.
pub fn encode(statistics: &impl Serialize) -> Vec<u8> {
    codec::encode(statistics).expect("statistics have a binary form")
}

/// Decodes statistics, for [`Model::load`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refused> {
    codec::decode(bytes).map_err(|_| Refused::Shape)
}
