//! Categorical naive Bayes.

use serde::{Deserialize, Serialize};

use super::counts::Counts;
use crate::{
    BuildModel, Label, Model, Prediction, Refused, check_features, decode, encode,
    model::{MAX_CLASSES, MAX_MAGNITUDE, NEGLIGIBLE_WEIGHT},
};

/// Naive Bayes for features that are categories: each distinct number is one.
///
/// A category's share in a class is smoothed with one row's worth of its share in all classes, so
/// the categories need not be known ahead. One that was never seen is skipped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CategoricalNb {
    features: usize,
    /// In order, and each with some weight.
    classes: Vec<Class>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Class {
    label: Label,
    weight: f64,
    categories: Counts<Category>,
}

/// A feature's index, and the bits of its value. They are reversed, which keeps whole numbers short.
type Category = (usize, u64);

impl CategoricalNb {
    const MAX_COUNTS: usize = 65_536;

    /// A model of so many features that has seen no rows.
    pub fn new(features: usize) -> Self {
        Self { features, classes: Vec::new() }
    }

    fn find(&self, label: &Label) -> Option<&Class> {
        self.classes.iter().find(|class| class.label == *label)
    }

    fn entry(&mut self, label: &Label) -> &mut Class {
        let at = self.classes.partition_point(|class| class.label < *label);
        if self.classes.get(at).is_none_or(|class| class.label != *label) {
            let class = Class { label: label.clone(), weight: 0.0, categories: Counts::default() };
            self.classes.insert(at, class);
        }
        &mut self.classes[at]
    }

    fn check_room(&self, features: &[f64], label: &Label) -> Result<(), Refused> {
        let class = self.find(label);
        if class.is_none() && self.classes.len() >= MAX_CLASSES {
            return Err(Refused::Classes);
        }
        let held: usize = self.classes.iter().map(|class| class.categories.iter().len()).sum();
        let is_new = |category| class.is_none_or(|class| class.categories.get(category) == 0.0);
        if held + features.len() > Self::MAX_COUNTS && categories(features).any(is_new) {
            return Err(Refused::Row(
                "the features have more than 65,536 categories in all classes",
            ));
        }
        Ok(())
    }
}

impl Model for CategoricalNb {
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        check_features(features, self.features)?;
        label.check()?;
        self.check_room(features, label)?;
        let class = self.entry(label);
        class.weight += 1.0;
        categories(features).for_each(|category| class.categories.add(category, 1.0));
        Ok(())
    }

    fn predict(&self, features: &[f64]) -> Result<Prediction, Refused> {
        self.predict_beside(&Self::new(self.features), features)
    }

    fn predict_beside(&self, other: &Self, features: &[f64]) -> Result<Prediction, Refused> {
        check_features(features, self.features)?;
        let mut parts: Vec<&Class> = self.classes.iter().chain(&other.classes).collect();
        parts.sort_by(|a, b| a.label.order(&b.label));
        let classes: Vec<&[&Class]> = parts.chunk_by(|a, b| a.label == b.label).collect();
        let sums = |of: &dyn Fn(&Class) -> f64| -> Vec<f64> {
            classes.iter().map(|parts| parts.iter().map(|part| of(part)).sum()).collect()
        };
        let weights = sums(&|class| class.weight);
        let mut scores: Vec<f64> = weights.iter().map(|weight| weight.ln()).collect();
        for category in categories(features) {
            let counts = sums(&|class| class.categories.get(category));
            let overall = counts.iter().sum::<f64>() / weights.iter().sum::<f64>();
            for ((score, count), weight) in scores.iter_mut().zip(counts).zip(&weights) {
                *score +=
                    if overall > 0.0 { ((count + overall) / (weight + 1.0)).ln() } else { 0.0 };
            }
        }
        Ok(Prediction::from_scores(classes.iter().map(|parts| &parts[0].label), |at| scores[at]))
    }

    fn merge(&mut self, other: &Self) {
        for theirs in &other.classes {
            let ours = self.entry(&theirs.label);
            ours.weight += theirs.weight;
            ours.categories.merge(&theirs.categories);
        }
    }

    fn fade(&mut self, share: f64) {
        self.classes.retain_mut(|class| {
            class.weight *= share;
            class.categories.fade(share);
            class.weight >= NEGLIGIBLE_WEIGHT
        });
    }

    fn weight(&self) -> f64 {
        self.classes.iter().map(|class| class.weight).sum()
    }

    fn save(&self) -> Vec<u8> {
        encode(self)
    }

    fn load(&self, bytes: &[u8]) -> Result<Self, Refused> {
        let model: Self = decode(bytes)?;
        let is_sound = |class: &Class| {
            (NEGLIGIBLE_WEIGHT..MAX_MAGNITUDE).contains(&class.weight)
                && class.categories.is_sound(|(feature, _)| feature < self.features)
        };
        let fits = model.features == self.features
            && model.classes.is_sorted_by(|a, b| a.label < b.label)
            && model.classes.iter().all(is_sound);
        fits.then_some(model).ok_or(Refused::Shape)
    }
}

impl BuildModel for CategoricalNb {
    const NAME: &'static str = "categorical";
    const TAKES_CATEGORIES: bool = true;

    fn build(features: usize) -> Result<Self, String> {
        Ok(Self::new(features))
    }
}

fn categories(features: &[f64]) -> impl Iterator<Item = Category> {
    // Adding zero makes −0 the same as 0.
    features.iter().map(|value| (value + 0.0).to_bits().reverse_bits()).enumerate()
}
