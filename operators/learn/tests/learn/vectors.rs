//! The reference values that need no data. Those that do are in `elec2`.

use jadeflow_learn::{Curve, Label, Outlook, Prediction, Straggler};
use serde_json::Value;

use crate::support::{assert_close, numbers, vectors};

fn curve(case: &Value) -> Curve {
    let [stale, fresh, midpoint, steepness] = numbers(&case["abcd"])[..] else { panic!() };
    Curve { stale, fresh, midpoint, steepness }
}

fn points(case: &Value) -> Vec<(f64, f64)> {
    numbers(&case["x"]).into_iter().zip(numbers(&case["y"])).collect()
}

#[track_caller]
fn assert_fits(found: Curve, case: &Value) {
    let tolerance = |name| case["tol"][name].as_f64().unwrap();
    let parameters = [found.stale, found.fresh, found.midpoint, found.steepness];
    for (found, wanted) in parameters.into_iter().zip(numbers(&case["abcd"])) {
        assert_close(found, wanted, wanted * tolerance("abcd_rel"));
    }
    let wanted = case["sse"].as_f64().unwrap();
    assert_close(found.squared_error(&points(case)), wanted, wanted * tolerance("sse_rel"));
}

#[test]
fn curves_fit_as_in_scipy() {
    let cases = &vectors()["four_pl"];
    let (hard, easy) = (&cases["fit"], &cases["easy_fit"]);
    assert_fits(Curve::fit_unbounded(&points(hard)).unwrap(), hard);
    assert_fits(Curve::fit_unbounded(&points(easy)).unwrap(), easy);
    assert_fits(Curve::fit(&points(easy)).unwrap(), easy);

    let bounded = Curve::fit(&points(hard)).unwrap();
    assert!(
        bounded.fresh <= 1.0 && bounded.explained_variance(&points(hard)) > 0.99,
        "{bounded:?}"
    );
}

#[test]
fn the_inflection_is_not_the_midpoint() {
    let case = &vectors()["four_pl"]["shape"];
    assert_close(curve(case).inflection().unwrap(), case["inflection"].as_f64().unwrap(), 1e-8);
    assert_close(curve(case).slope_at_midpoint(), case["slope_at_c"].as_f64().unwrap(), 1e-11);
    assert_eq!(Curve { steepness: 1.0, ..curve(case) }.inflection(), None);
}

#[test]
fn the_controller_weighs_each_wait_as_scipy_does() {
    let number = |table: &Value, name| table[name].as_f64().unwrap();
    for case in vectors()["controller"]["cases"].as_array().unwrap() {
        let straggler =
            |s| Straggler { remaining: number(s, "remaining"), rate: number(s, "rate") };
        let outlook = Outlook {
            curve: curve(case),
            stale_accuracy: number(case, "stale_accuracy"),
            stale_age: number(case, "stale_age"),
            merged_accuracy: number(case, "merged_accuracy"),
            horizon: number(case, "horizon"),
            stragglers: case["stragglers"].as_array().unwrap().iter().map(straggler).collect(),
        };
        let (found, wanted) = (outlook.mean_accuracies(), numbers(&case["mean_accuracy"]));
        assert_eq!(found.len(), wanted.len());
        found.into_iter().zip(wanted).for_each(|(found, wanted)| assert_close(found, wanted, 1e-6));
        assert_eq!(outlook.stragglers_to_wait_for(), case["wait_for"], "{}", case["name"]);
    }
}

#[test]
fn an_estimate_is_right_by_one_minus_its_smape() {
    let case = &vectors()["smape_accuracy"];
    let pairs = numbers(&case["predicted"]).into_iter().zip(numbers(&case["actual"]));
    let credits = pairs.map(|(said, was)| Prediction::Number(said).credit(&Label::Number(was)));
    assert_close(100.0 * credits.sum::<f64>() / 5.0, case["percent"].as_f64().unwrap(), 1e-9);
}
