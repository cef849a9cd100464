//! What several of the tests share.

use std::f64::consts::TAU;

use jadeflow_learn::{Design, GaussianNb, Label, Learner, ModelType, Network, Replay, Syncing};
use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use serde_json::Value;

pub type Row = (Vec<f64>, Label);

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Reference values from scikit-learn, SciPy and NumPy.
pub fn vectors() -> Value {
    serde_json::from_str(include_str!("learning.json")).unwrap()
}

pub fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

pub fn gaussian(features: usize) -> Design {
    Design::new(ModelType::of::<GaussianNb>(), features).unwrap()
}

/// Predicts a row and then learns it. Returns whether the prediction was right.
pub fn teach(learner: &mut Learner, tick: i64, features: &[f64], label: impl Into<Label>) -> bool {
    let (row, label) = (learner.predict(tick, features, None).unwrap(), label.into());
    learner.learn(tick, &row, &label).unwrap();
    row.prediction().label() == Some(label)
}

/// A fleet on the usual network, with its delays so many times as long.
pub fn fleet(
    design: &Design,
    sync: impl Into<Syncing>,
    size: usize,
    slower: f64,
    seed: u64,
) -> Replay {
    let mut network = Network::default();
    network.medians.iter_mut().for_each(|median| *median *= slower);
    Replay::new(design, sync.into(), size.try_into().unwrap(), &network, seed)
}

/// Six noisy features, whose classes overlap and lie on a circle that may turn.
pub struct Clouds {
    pub classes: usize,
    pub random: Pcg64,
}

impl Clouds {
    pub fn new(classes: usize, seed: u64) -> Self {
        Self { classes, random: Pcg64::seed_from_u64(seed + 1000) }
    }

    pub fn any_class(&mut self) -> usize {
        self.random.random_range(0..self.classes)
    }

    pub fn features(&mut self, class: usize, angle: f64) -> Vec<f64> {
        let angle = angle + TAU * class as f64 / self.classes as f64;
        let feature = |index: u8| {
            0.7 * (angle + 1.1 * f64::from(index)).sin()
                + self.random.sample::<f64, _>(StandardNormal)
        };
        (0..6).map(feature).collect()
    }

    /// Rows whose circle turns by so many radians with each.
    pub fn rows(mut self, count: u32, turn: f64) -> Vec<Row> {
        let row = |tick: u32| {
            let class = self.any_class();
            (self.features(class, turn * f64::from(tick)), Label::Number(class as f64))
        };
        (0..count).map(row).collect()
    }
}

#[track_caller]
pub fn assert_close(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance, "found {found}, wanted {wanted}");
}
