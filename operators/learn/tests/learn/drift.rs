//! Drift metrics, on streams whose drift is known.

use std::num::NonZero;

use jadeflow_learn::{Drift, Study};

use crate::support::{Clouds, assert_close, gaussian};

fn study(oldest: usize) -> Study {
    Study { window: NonZero::new(50).unwrap(), oldest: NonZero::new(oldest).unwrap() }
}

fn drift(turn: f64, oldest: usize) -> Drift {
    study(oldest).of_model(&gaussian(6), &Clouds::new(2, 1).rows(12_000, turn)).unwrap()
}

/// A model is as good as a coin after a quarter turn. Its rows are 25 ticks old when it is frozen.
#[test]
fn the_time_of_inflection_is_that_of_a_quarter_turn() {
    let (slow, fast) = (drift(0.005, 600), drift(0.01, 290));
    assert_close(slow.curve.midpoint, 314.0 - 25.0, 40.0);
    assert_close(fast.curve.midpoint, 157.0 - 25.0, 20.0);
    assert!(fast.contribution_of_updates > 1.5 * slow.contribution_of_updates);
    assert!(fast.depreciation_by_stale_data > slow.depreciation_by_stale_data.max(0.01));
}

#[test]
fn with_no_drift_old_rows_help_and_updates_do_not() {
    let still = drift(0.0, 200);
    assert!(still.depreciation_by_stale_data < 0.0);
    assert_close(still.contribution_of_updates, 0.0, 0.001);
}

#[test]
fn a_forecast_of_a_wave_stays_accurate_until_its_level_moves() {
    let wave = |trend: f64| {
        let value = |tick: u32| 10.0 + (f64::from(tick) / 3.0).sin() + trend * f64::from(tick);
        let drift =
            study(100).of_forecast(&Vec::from_iter((0..330).map(value)), NonZero::<usize>::MIN);
        drift.unwrap().points.last().unwrap().1
    };
    assert!(wave(0.0) > 0.99 && wave(0.05) < 0.9, "{}, {}", wave(0.0), wave(0.05));
}

#[test]
fn too_few_rows_are_refused() {
    let error = study(200).of_model(&gaussian(6), &Clouds::new(2, 1).rows(399, 0.0)).unwrap_err();
    assert!(error.contains("399 usable rows") && error.contains("need 400"), "{error}");
}
