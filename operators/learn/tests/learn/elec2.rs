//! The Elec2 electricity-market stream, read from `elec2/elec.csv` under `JADEFLOW_TEST_DATA`.

use std::{env, fs, num::NonZero, path::PathBuf};

use jadeflow_learn::{
    Design, GaussianNb, Label, Model, Outcome, Policy, Slot, Smoothing, Study, Syncing,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use statrs::statistics::Statistics;

use crate::support::{Row, assert_close, fleet, gaussian, numbers, vectors};

const FEATURES: usize = 6;
const SEEDS: u64 = 5;

fn rows() -> Vec<Row> {
    let folder = env::var_os("JADEFLOW_TEST_DATA").expect("JADEFLOW_TEST_DATA is set");
    let row = |line: &str| {
        let mut cells: Vec<f64> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
        let label = Label::Number(cells.pop().unwrap());
        (cells, label)
    };
    let text = fs::read_to_string(PathBuf::from(folder).join("elec2/elec.csv")).unwrap();
    let rows: Vec<_> = text.lines().skip(1).map(row).collect();
    assert_eq!(rows.len(), vectors()["data"]["rows"]);
    rows
}

fn replay(
    rows: &[Row],
    design: &Design,
    sync: Syncing,
    size: usize,
    slower: f64,
    seed: u64,
) -> Outcome {
    let mut fleet = fleet(design, sync, size, slower, seed);
    rows.iter().for_each(|(features, label)| fleet.deal(features, label).unwrap());
    fleet.outcome().clone()
}

/// The default learner's accuracy in percent for each seed, and its mean traffic in megabytes.
fn percents(sync: impl Into<Syncing>, size: usize, slower: f64) -> (Vec<f64>, f64) {
    let (rows, sync) = (rows(), sync.into());
    let runs = (0..SEEDS).map(|seed| replay(&rows, &gaussian(FEATURES), sync, size, slower, seed));
    let (percents, megabytes): (Vec<_>, Vec<_>) =
        runs.map(|run| (100.0 * run.scores.accuracy().unwrap(), run.bytes as f64 / 1e6)).unzip();
    println!(
        "{size} learners, {}, delays × {slower}: {percents:.2?}, {megabytes:.2?} MB",
        sync.policy
    );
    (percents, megabytes.mean())
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn rows_split_at_random_and_merged_agree_with_scikit_learn() {
    let (rows, mut random) = (rows(), Pcg64::seed_from_u64(1));
    for case in vectors()["gaussian_nb"]["cases"].as_array().unwrap() {
        let empty = GaussianNb::new(FEATURES).with_smoothing(Smoothing::Largest);
        let mut whole = Slot::new(empty, case["half_life"].as_f64().unwrap_or(f64::INFINITY));
        let (mut parts, range) = (vec![whole.clone(); 7], numbers(&case["train"]));
        for (tick, (features, label)) in (0..).zip(&rows[range[0] as usize..range[1] as usize]) {
            let part = &mut parts[random.random_range(0..7)];
            part.age_to(tick);
            part.model.learn(features, label).unwrap();
            whole.age_to(tick);
        }
        parts.iter().for_each(|part| whole.merge(part));

        let assert_agrees = |found, wanted: f64| assert_close(found, wanted, wanted * 1e-9);
        let classes = [0, 1].map(|class| (class, Label::Number(class as f64)));
        for (class, label) in &classes {
            let (weight, moments) = whole.model.class(label).unwrap();
            assert_agrees(weight, numbers(&case["weight"])[*class]);
            for (feature, (mean, variance)) in moments.into_iter().enumerate() {
                assert_agrees(mean, numbers(&case["mean"][class])[feature]);
                let smoothed = variance + case["epsilon"].as_f64().unwrap();
                assert_agrees(smoothed, numbers(&case["variance"][class])[feature]);
            }
        }
        for (query, row) in numbers(&case["query_rows"]).into_iter().enumerate() {
            let prediction = whole.model.predict(&rows[row as usize].0).unwrap();
            for (class, label) in &classes {
                let found = prediction.probability(label);
                assert_close(found, numbers(&case["proba"][query])[*class], 1e-6);
                assert_close(found.ln(), numbers(&case["log_proba"][query])[*class], 1e-5);
            }
        }
    }
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn one_learner_scores_as_the_references_do() {
    let (rows, wanted) = (rows(), &vectors()["prequential"]);
    let scores = |design| replay(&rows, &design, Policy::None.into(), 1, 1.0, 0).scores;
    for (half_life, name) in
        [(f64::INFINITY, "own_no_forgetting"), (8.0, "own_half_life_8"), (16.0, "own_half_life_16")]
    {
        let accuracy = scores(gaussian(FEATURES).plain(half_life)).accuracy().unwrap();
        assert_close(accuracy, wanted[name].as_f64().unwrap(), wanted["tol_abs"].as_f64().unwrap());
    }
    let blended = scores(gaussian(FEATURES));
    assert_eq!(blended.naive_correct, wanted["no_change_correct"].as_f64().unwrap());
    assert!(blended.accuracy().unwrap() >= 0.915, "{blended:?}");
}

/// The manual says so, since it explains why forgetting gains so much here.
#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn the_label_is_a_price_above_its_trailing_mean() {
    let follows_rule = |rows: &&[Row]| {
        let mean = rows[..48].iter().map(|row| row.0[1]).sum::<f64>() / 48.0;
        rows[48].1 == Label::Number((rows[48].0[1] > mean).into())
    };
    let wanted = &vectors()["prequential"]["label_rule"]["correct"];
    assert_eq!(rows().windows(49).filter(follows_rule).count(), *wanted);
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn five_learners_gain_from_syncing_and_most_by_default() {
    let (alone, (adaptive, megabytes)) =
        (percents(Policy::None, 5, 1.0).0, percents(Policy::Adaptive, 5, 1.0));
    assert!(adaptive.as_slice().mean() >= 87.0 && megabytes <= 2.0);
    assert!(percents(Policy::Static, 5, 1.0).0.mean() < alone.as_slice().mean());
    for policy in [
        Policy::Fittest,
        Policy::All,
        Policy::Quorum,
        Policy::Deadline,
        Policy::Bounded,
        Policy::Async,
    ] {
        let percent = percents(policy, 5, 1.0).0.mean();
        assert!(
            (alone.as_slice().mean()..adaptive.as_slice().mean()).contains(&percent),
            "{policy}"
        );
    }
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn twenty_learners_gain_steadily() {
    let (alone, adaptive) =
        (percents(Policy::None, 20, 1.0).0, percents(Policy::Adaptive, 20, 1.0).0);
    assert!(adaptive.as_slice().std_dev() < 0.3);
    assert!(adaptive.mean() - alone.mean() >= 4.0);
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn on_slow_links_the_default_keeps_up_with_timed_rounds() {
    let rounds = Syncing::new(Policy::Deadline, NonZero::new(10), None, NonZero::new(8)).unwrap();
    assert!(
        percents(Policy::Adaptive, 5, 4.0).0.mean() >= percents(rounds, 5, 4.0).0.mean().max(86.0)
    );
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn frozen_models_go_stale() {
    let [window, oldest, points] = [100, 200, 5].map(|count| NonZero::new(count).unwrap());
    let (study, rows) = (Study { window, oldest }, rows());
    let demand = Vec::from_iter(rows.iter().map(|row| row.0[2]));
    let bayes = study.of_model(&gaussian(FEATURES), &rows).unwrap();
    for drift in [bayes, study.of_forecast(&demand, points).unwrap()] {
        assert!(drift.curve.fresh > drift.curve.stale + 0.005, "{drift:?}");
        assert!(drift.contribution_of_updates > 0.0, "{drift:?}");
    }
}
