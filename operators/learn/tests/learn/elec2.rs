//! The Elec2 electricity-market stream, read from `elec2/elec.csv` under `JADEFLOW_TEST_DATA`.

use std::{env, fs, path::PathBuf};

use jadeflow_learn::{Learner, Slot};
use serde::Deserialize;

use crate::{
    scenario::{self, Example, Policy},
    support::{assert_close, teach},
};

const FEATURES: usize = 6;
const SEEDS: u64 = 5;

/// A `GaussianNB` of scikit-learn 1.9.1. Its variances include `epsilon`.
#[derive(Deserialize)]
struct Reference {
    train: (usize, usize),
    half_life: Option<f64>,
    epsilon: f64,
    weight: [f64; 2],
    mean: [[f64; FEATURES]; 2],
    variance: [[f64; FEATURES]; 2],
    query_rows: Vec<usize>,
    proba: Vec<[f64; 2]>,
}

fn examples() -> Vec<Example> {
    let folder =
        PathBuf::from(env::var_os("JADEFLOW_TEST_DATA").expect("JADEFLOW_TEST_DATA is set"));
    let example = |line: &str| {
        let (features, class) = line.rsplit_once(',').unwrap();
        (features.split(',').map(|field| field.parse().unwrap()).collect(), class == "1")
    };
    let text = fs::read_to_string(folder.join("elec2/elec.csv")).unwrap();
    let examples: Vec<_> = text.lines().skip(1).map(example).collect();
    assert_eq!(examples.len(), 45_312);
    examples
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn a_slot_agrees_with_scikit_learn() {
    let examples = examples();
    let references: [Reference; 4] =
        serde_json::from_str(include_str!("scikit_learn.json")).unwrap();
    for wanted in references {
        let mut slot = Slot::new(wanted.half_life.unwrap_or(f64::INFINITY), 2, FEATURES);
        for (tick, (features, label)) in (0..).zip(&examples[wanted.train.0..wanted.train.1]) {
            slot.age_to(tick);
            slot.learn(features, usize::from(*label)).unwrap();
        }
        let assert_agrees = |found, wanted: f64| assert_close(found, wanted, wanted * 1e-9);
        for class in 0..2 {
            let (weight, moments) = slot.class(class);
            assert_agrees(weight, wanted.weight[class]);
            for (feature, (mean, variance)) in moments.into_iter().enumerate() {
                assert_agrees(mean, wanted.mean[class][feature]);
                assert_agrees(variance + wanted.epsilon, wanted.variance[class][feature]);
            }
        }
        for (row, probabilities) in wanted.query_rows.into_iter().zip(wanted.proba) {
            let found = slot.probabilities(&examples[row].0, &[wanted.epsilon; FEATURES]);
            (0..2).for_each(|class| assert_close(found[class], probabilities[class], 1e-6));
        }
    }
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn one_learner_beats_repeating_the_last_label() {
    let (examples, mut learner) = (examples(), Learner::new(FEATURES));
    let (mut previous, mut correct, mut naive_correct) = (None, 0.0, 0.0);
    for (tick, (features, label)) in (0..).zip(&examples) {
        correct += f64::from(teach(&mut learner, tick, features, previous, *label));
        naive_correct += f64::from(previous.replace(*label) == Some(*label));
    }
    let [percent, naive] = [correct, naive_correct].map(|n| 100.0 * n / examples.len() as f64);
    println!("one learner: {percent:.2}%; repeating the last label: {naive:.2}%");
    assert!(percent >= 91.5);
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn five_learners_gain_from_syncing() {
    let examples = examples();
    let mean_percent = |name, policy| {
        let runs: Vec<_> = (0..SEEDS).map(|seed| scenario::run(&examples, policy, seed)).collect();
        let percents: Vec<_> = runs.iter().map(|run| 100.0 * run.accuracy).collect();
        let mean = percents.iter().sum::<f64>() / SEEDS as f64;
        let megabytes = runs.iter().map(|run| run.bytes as f64 / 1e6).sum::<f64>() / SEEDS as f64;
        println!("five learners, {name}: {mean:.2}% {percents:.2?}, {megabytes:.2} MB");
        mean
    };
    assert_close(mean_percent("no sync", Policy::NoSync), 85.1, 0.3);
    assert!(mean_percent("adaptive", Policy::Adaptive) >= 87.0);
}
