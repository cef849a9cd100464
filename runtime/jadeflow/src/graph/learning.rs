//! The step `learn`, in Rust.

use super::{Size, Stream, specs::Spec};
use crate::Row;

/// What a stream learns. Each method is the setting of that name in a graph file.
#[derive(Clone)]
#[must_use]
pub struct Learning(Spec);

impl Learning {
    /// Predicts `label` from `features`, which are SQL expressions and may use `lag`. A label may
    /// also use `lead`.
    pub fn of<'a>(label: &str, features: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Spec::of("learn").set("label", label).set_list("features", features))
    }

    /// Uses the model of that name, instead of Gaussian naive Bayes.
    pub fn model(self, name: &str) -> Self {
        Self(self.0.set("model", name))
    }

    /// Counts time in this sampling interval, and not in rows.
    pub fn tick(self, length: impl Size) -> Self {
        Self(self.0.set("tick", length.to_setting()))
    }

    /// Holds each label back for so many ticks.
    pub fn delay(self, ticks: u32) -> Self {
        Self(self.0.set("delay", ticks))
    }

    /// Uses the model by itself, and not blended over several half-lives.
    pub fn plain(self) -> Self {
        Self(self.0.set("plain", true))
    }

    /// Likewise, and halves a row's weight after so many ticks.
    pub fn half_life(self, ticks: f64) -> Self {
        Self(self.0.set("half_life", ticks))
    }

    /// Calls the new column this, instead of `prediction`.
    pub fn named(self, name: &str) -> Self {
        Self(self.0.set("as", name))
    }

    /// Gives up on a label from another stream after this long, instead of a week.
    pub fn wait(self, length: impl Size) -> Self {
        Self(self.0.set("wait", length.to_setting()))
    }
}

impl<T: Row> Stream<T> {
    /// Adds a prediction to each row, made before the row's label is learned.
    pub fn learn(&self, learning: Learning) -> Self {
        self.then(learning.0)
    }

    /// Likewise, with the label taken from rows of `labels`. There, `row_time` gives the time of
    /// the row that each is for.
    pub fn learn_from<U: Row>(
        &self,
        labels: &Stream<U>,
        row_time: &str,
        learning: Learning,
    ) -> Self {
        self.add(learning.0.set("row_time", row_time), Some(&labels.typed::<super::Untyped>()))
    }
}
