//! Gaussian naive Bayes as statistics that can age and merge.

use serde::{Deserialize, Serialize};

use crate::Refused;

/// A class lighter than this is emptied, before its statistics underflow.
const NEGLIGIBLE_WEIGHT: f64 = 1e-30;
const MAX_FEATURE: f64 = 1e100;

/// Per class, a weight and each feature's mean and spread. A row's weight halves every half-life.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    half_life: f64,
    tick: i64,
    classes: Vec<Class>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Class {
    weight: f64,
    features: Vec<Moments>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Moments {
    mean: f64,
    /// The weighted sum of squared deviations from the mean.
    squares: f64,
}

impl Slot {
    /// An empty slot. `half_life` is in ticks, and infinite for a slot that never forgets.
    pub fn new(half_life: f64, classes: usize, features: usize) -> Self {
        let class = Class { weight: 0.0, features: vec![Moments::default(); features] };
        Self { half_life, tick: i64::MIN, classes: vec![class; classes] }
    }

    /// Refuses features that would spoil the statistics.
    pub fn check(&self, features: &[f64]) -> Result<(), Refused> {
        if self.classes.iter().any(|class| class.features.len() != features.len()) {
            return Err(Refused::Shape);
        }
        crate::check_features(features, features.len())
    }

    /// Lets time pass until `tick`. Time never runs backwards.
    pub fn age_to(&mut self, tick: i64) {
        let kept = self.kept_until(tick);
        self.tick = self.tick.max(tick);
        if kept == 1.0 {
            return;
        }
        for class in &mut self.classes {
            class.weight *= kept;
            class.features.iter_mut().for_each(|moments| moments.squares *= kept);
            if class.weight < NEGLIGIBLE_WEIGHT {
                class.weight = 0.0;
                class.features.fill(Moments::default());
            }
        }
    }

    /// Learns one row, by Welford's update.
    pub fn learn(&mut self, features: &[f64], class: usize) -> Result<(), Refused> {
        self.check(features)?;
        let class = self.classes.get_mut(class).ok_or(Refused::Shape)?;
        let old_share = class.weight / (class.weight + 1.0);
        class.weight += 1.0;
        for (moments, x) in class.features.iter_mut().zip(features) {
            let deviation = x - moments.mean;
            moments.mean += deviation / class.weight;
            // The usual `deviation * (x - mean)` can round below zero once old rows have faded.
            moments.squares += deviation * deviation * old_share;
        }
        Ok(())
    }

    /// Adds `other`, aged to this slot's time. One that is ahead in time counts as it stands.
    pub fn merge(&mut self, other: &Self) {
        let kept = other.kept_until(self.tick);
        for (class, other) in self.classes.iter_mut().zip(&other.classes) {
            class.merge(other, kept);
        }
    }

    /// Each class's probability. `floors` are added to the features' variances, and a feature whose
    /// floor is zero is skipped. An empty class has probability zero; an empty slot is uniform.
    pub fn probabilities(&self, features: &[f64], floors: &[f64]) -> Vec<f64> {
        let mut scores: Vec<f64> = self.classes.iter().map(|c| c.score(features, floors)).collect();
        let best = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        for score in &mut scores {
            *score = if best.is_finite() { (*score - best).exp() } else { 1.0 };
        }
        let total: f64 = scores.iter().sum();
        scores.iter_mut().for_each(|score| *score /= total);
        scores
    }

    /// The weight of a class, and each feature's mean and variance in it.
    pub fn class(&self, class: usize) -> (f64, Vec<(f64, f64)>) {
        let Class { weight, features } = &self.classes[class];
        (*weight, features.iter().map(|m| (m.mean, m.squares / weight)).collect())
    }

    /// The weight of all rows.
    pub fn weight(&self) -> f64 {
        self.classes.iter().map(|class| class.weight).sum()
    }

    /// Each feature's variance over all classes.
    pub fn variances(&self) -> Vec<f64> {
        let mut all = self.classes[0].clone();
        self.classes[1..].iter().for_each(|class| all.merge(class, 1.0));
        all.features.iter().map(|m| m.squares / all.weight.max(NEGLIGIBLE_WEIGHT)).collect()
    }

    pub(crate) fn tick(&self) -> i64 {
        self.tick
    }

    /// Refuses a slot from elsewhere that could not be merged with this one.
    pub(crate) fn check_like(&self, other: &Self) -> Result<(), Refused> {
        let sound =
            |m: &Moments| m.mean.abs() < MAX_FEATURE && (0.0..f64::MAX).contains(&m.squares);
        let fits = |(ours, theirs): (&Class, &Class)| {
            ours.features.len() == theirs.features.len()
                && (0.0..MAX_FEATURE).contains(&theirs.weight)
                && theirs.features.iter().all(sound)
        };
        let alike = self.half_life == other.half_life
            && self.classes.len() == other.classes.len()
            && self.classes.iter().zip(&other.classes).all(fits);
        alike.then_some(()).ok_or(Refused::Shape)
    }

    /// The share of its weight that is left at `tick`.
    fn kept_until(&self, tick: i64) -> f64 {
        let elapsed = tick.saturating_sub(self.tick).max(0);
        (-(elapsed as f64) / self.half_life).exp2()
    }
}

impl Class {
    /// Chan's parallel update, with `other` scaled by `kept`.
    fn merge(&mut self, other: &Self, kept: f64) {
        let added = other.weight * kept;
        if added < NEGLIGIBLE_WEIGHT {
            return;
        }
        let share = added / (self.weight + added);
        for (ours, theirs) in self.features.iter_mut().zip(&other.features) {
            let gap = theirs.mean - ours.mean;
            ours.mean += gap * share;
            ours.squares += theirs.squares * kept + gap * gap * self.weight * share;
        }
        self.weight += added;
    }

    /// The log of prior times likelihood, up to a constant shared by all classes.
    fn score(&self, features: &[f64], floors: &[f64]) -> f64 {
        if self.weight == 0.0 {
            return f64::NEG_INFINITY;
        }
        let varied =
            self.features.iter().zip(features).zip(floors).filter(|(_, floor)| **floor > 0.0);
        let misfit = varied.map(|((moments, x), floor)| {
            let variance = moments.squares / self.weight + floor;
            variance.ln() + (x - moments.mean).powi(2) / variance
        });
        self.weight.ln() - misfit.sum::<f64>() / 2.0
    }
}
