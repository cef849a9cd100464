//! Gaussian naive Bayes.

mod exchange;
mod moments;
mod packing;

use std::f64::consts::LN_10;

use moments::{Class, Moments};

use crate::{
    BuildModel, Label, Model, Prediction, Refused, check_features,
    model::{MAX_CLASSES, NEGLIGIBLE_WEIGHT},
};

/// Naive Bayes with a normal distribution for each class and feature.
#[derive(Debug, Clone, PartialEq)]
pub struct GaussianNb {
    smoothing: Smoothing,
    /// The rows of all classes, which set the scale of the smoothing.
    overall: Class,
    /// In order, and each with some weight.
    classes: Vec<(Label, Class)>,
}

/// What is added to each variance, so that none is zero. It is never stored with them.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Smoothing {
    /// A billionth of that feature's variance over all classes. A feature that does not vary is
    /// skipped. This fades half as fast as the classes do, so that it comes to hide what is left of a
    /// feature that no longer varies, and yet forgets a wild reading.
    #[default]
    PerFeature,
    /// A billionth of the largest all-time variance, as in scikit-learn and linfa.
    Largest,
}

impl Smoothing {
    const SHARE: f64 = 1e-9;
    /// Less than this counts as none. It keeps products of variances from underflowing.
    const SMALLEST: f64 = 1e-200;
}

impl GaussianNb {
    /// A model of so many features that has seen no rows.
    pub fn new(features: usize) -> Self {
        Self { smoothing: Smoothing::default(), overall: Class::new(features), classes: Vec::new() }
    }

    /// Smooths variances another way.
    #[must_use]
    pub fn with_smoothing(self, smoothing: Smoothing) -> Self {
        Self { smoothing, ..self }
    }

    /// The weight of a class, and each feature's mean and unsmoothed variance in it.
    pub fn class(&self, label: &Label) -> Option<(f64, Vec<(f64, f64)>)> {
        let Class { weight, features } = self.find(label)?;
        Some((*weight, features.iter().map(|moments| (moments.mean, moments.variance)).collect()))
    }

    fn width(&self) -> usize {
        self.overall.features.len()
    }

    fn labels(&self) -> impl Iterator<Item = &Label> {
        self.classes.iter().map(|(label, _)| label)
    }

    fn find(&self, label: &Label) -> Option<&Class> {
        self.classes.iter().find(|(known, _)| known == label).map(|(_, class)| class)
    }

    fn entry(&mut self, label: &Label) -> &mut Class {
        let at = self.classes.iter().position(|(known, _)| known == label).unwrap_or_else(|| {
            let at = self.classes.partition_point(|(known, _)| known < label);
            self.classes.insert(at, (label.clone(), Class::new(self.width())));
            at
        });
        &mut self.classes[at].1
    }

    /// A model of `classes`, whose overall spread is taken to be theirs.
    fn pooled(&self, classes: Vec<(Label, Class)>) -> Self {
        let mut overall = Class::new(self.width());
        classes.iter().for_each(|(_, class)| overall.merge(class));
        Self { smoothing: self.smoothing, overall, classes }
    }

    /// Gives what is added to a feature's variances, from its overall moments.
    fn smoother(&self, overall: impl Iterator<Item = Moments>) -> impl Fn(Moments) -> f64 {
        let least = match self.smoothing {
            Smoothing::PerFeature => 0.0,
            Smoothing::Largest => overall.map(|moments| moments.variance).fold(0.0, f64::max),
        };
        move |Moments { variance, .. }| {
            Smoothing::SHARE * if variance > least { variance } else { least }
        }
    }

    fn floors(&self) -> impl Iterator<Item = f64> {
        let overall = self.overall.features.iter().copied();
        overall.clone().map(self.smoother(overall))
    }
}

impl Model for GaussianNb {
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        check_features(features, self.width())?;
        label.check()?;
        if self.classes.len() >= MAX_CLASSES && self.find(label).is_none() {
            return Err(Refused::Classes);
        }
        self.overall.learn(features);
        self.entry(label).learn(features);
        Ok(())
    }

    #[inline]
    fn predict(&self, features: &[f64]) -> Result<Prediction, Refused> {
        check_features(features, self.width())?;
        Ok(Prediction::from_odds(self.labels(), |at| {
            let Class { weight, features: class } = &self.classes[at].1;
            odds(*weight, class.iter().copied(), features, self.floors())
        }))
    }

    fn predict_beside(&self, other: &Self, features: &[f64]) -> Result<Prediction, Refused> {
        if self.labels().ne(other.labels()) {
            return self.merged(other).predict(features);
        }
        check_features(features, self.width())?;
        let overall = || self.overall.beside(&other.overall);
        let smoother = self.smoother(overall());
        Ok(Prediction::from_odds(self.labels(), |at| {
            let (ours, theirs) = (&self.classes[at].1, &other.classes[at].1);
            let floors = overall().map(&smoother);
            odds(ours.weight + theirs.weight, ours.beside(theirs), features, floors)
        }))
    }

    fn merge(&mut self, other: &Self) {
        self.overall.merge(&other.overall);
        other.classes.iter().for_each(|(label, class)| self.entry(label).merge(class));
    }

    fn fade(&mut self, share: f64) {
        if self.smoothing == Smoothing::PerFeature {
            self.overall.weight *= share.sqrt();
        }
        self.classes.iter_mut().for_each(|(_, class)| class.weight *= share);
        let is_negligible = |(_, class): &(Label, Class)| class.weight < NEGLIGIBLE_WEIGHT;
        if self.classes.iter().any(is_negligible) {
            self.classes.retain(|class| !is_negligible(class));
        }
    }

    fn weight(&self) -> f64 {
        self.classes.iter().map(|(_, class)| class.weight).sum()
    }

    fn save(&self) -> Vec<u8> {
        packing::save(self)
    }

    fn load(&self, bytes: &[u8]) -> Result<Self, Refused> {
        packing::load(self, bytes)
    }

    fn pack(&self) -> Vec<u8> {
        packing::pack(self)
    }
}

impl BuildModel for GaussianNb {
    const NAME: &'static str = "gaussian";

    fn build(features: usize) -> Result<Self, String> {
        Ok(Self::new(features))
    }
}

/// A class's prior times a row's likelihood, as a factor and an exponent of e, up to a constant that
/// all classes share.
#[inline]
fn odds(
    weight: f64,
    class: impl Iterator<Item = Moments>,
    row: &[f64],
    floors: impl Iterator<Item = f64>,
) -> (f64, f64) {
    let (mut misfit, mut product) = (0.0, 1.0);
    for ((moments, x), floor) in class.zip(row).zip(floors) {
        if floor >= Smoothing::SMALLEST {
            let variance = moments.variance + floor;
            misfit += (x - moments.mean).powi(2) / variance;
            product *= variance;
            // What would take the product out of range moves into the exponent.
            while !(1e-100..=1e100).contains(&product) {
                std::hint::cold_path();
                let (factor, decades) =
                    if product > 1.0 { (1e-100, 100.0) } else { (1e100, -100.0) };
                (product, misfit) = (product * factor, misfit + decades * LN_10);
            }
        }
    }
    (weight / product.sqrt(), -misfit / 2.0)
}
