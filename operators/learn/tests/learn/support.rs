//! What several of the tests share.

use jadeflow_learn::{Learner, Slot};
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Predicts a row and then learns it. Returns whether the prediction was right.
pub fn teach(
    learner: &mut Learner,
    tick: i64,
    features: &[f64],
    previous: Option<bool>,
    label: bool,
) -> bool {
    let prediction = learner.predict(tick, features.to_vec(), previous).unwrap();
    learner.learn(tick, &prediction, label).unwrap();
    prediction.label() == label
}

#[track_caller]
pub fn assert_close(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance, "found {found}, wanted {wanted}");
}

/// Compares two-class slots whose features are no larger than about 100.
#[track_caller]
pub fn assert_same_statistics(found: &Slot, wanted: &Slot) {
    for class in 0..2 {
        let ((found_weight, found), (weight, wanted)) = (found.class(class), wanted.class(class));
        assert_close(found_weight, weight, weight * 1e-9);
        for (found, wanted) in found.into_iter().zip(wanted).filter(|_| weight > 0.0) {
            assert_close(found.0, wanted.0, 1e-9);
            assert_close(found.1, wanted.1, 1e-7);
        }
    }
}
