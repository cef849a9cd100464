use jadeflow_learn::{BuildModel, Label, Model, Prediction, Refused, Ridge, encode};
use nalgebra::{DMatrix, DVector};
use rand::RngExt;

use crate::support::{assert_close, random};

type Rows = Vec<(Vec<f64>, f64)>;

fn rows(seed: u64, count: usize) -> Rows {
    let mut random = random(seed);
    let row = |_| {
        let x = Vec::from_iter((0..3).map(|_| random.random_range(-1.0..1.0)));
        let label = 7.0 + 2.0 * x[0] - x[1] + random.random_range(-0.1..0.1);
        (x, label)
    };
    (0..count).map(row).collect()
}

fn trained(rows: &[(Vec<f64>, f64)]) -> Ridge {
    let mut model = Ridge::build(rows[0].0.len()).unwrap();
    rows.iter().for_each(|(x, label)| model.learn(x, &Label::Number(*label)).unwrap());
    model
}

#[track_caller]
fn estimate(model: &Ridge, features: &[f64]) -> f64 {
    model.predict(features).unwrap().label().unwrap().number().unwrap()
}

/// Least squares on the raw rows, with one more row for each feature's penalty.
fn brute_force(rows: &Rows, probe: &[f64]) -> f64 {
    let (count, width) = (rows.len(), probe.len());
    let features = DMatrix::from_fn(count, width, |row, column| rows[row].0[column]);
    let design = DMatrix::from_fn(count + width, width + 1, |row, column| match row < count {
        true if column < width => features[(row, column)],
        true => 1.0,
        false if column == row - count => features.column(column).variance().sqrt(),
        false => 0.0,
    });
    let labels = DVector::from_fn(count + width, |row, _| rows.get(row).map_or(0.0, |row| row.1));
    let solution = design.svd(true, true).solve(&labels, 1e-12).unwrap();
    probe.iter().chain([&1.0]).zip(&solution).map(|(x, slope)| x * slope).sum()
}

const PROBE: [f64; 3] = [0.3, -0.8, 0.5];

#[test]
fn it_agrees_with_penalised_least_squares() {
    for count in [2, 3, 10, 200] {
        let rows = rows(count as u64, count);
        assert_close(estimate(&trained(&rows), &PROBE), brute_force(&rows, &PROBE), 1e-9);
    }
}

#[test]
fn units_and_offsets_do_not_matter() {
    let convert = |x: &[f64]| vec![x[0] * 1e-40, x[1] + 1.7e9, x[2] * 1e90];
    let rows = rows(1, 100);
    let converted = Rows::from_iter(rows.iter().map(|(x, label)| (convert(x), *label)));
    let expected = estimate(&trained(&rows), &PROBE);
    assert_close(estimate(&trained(&converted), &convert(&PROBE)), expected, 1e-6);
}

#[test]
fn constant_and_collinear_features_and_single_rows_give_sensible_estimates() {
    assert_eq!(Ridge::build(1).unwrap().predict(&[1.0]), Ok(Prediction::Unknown));
    assert_eq!(estimate(&trained(&[(vec![5.0], 42.0)]), &[-9.0]), 42.0);
    assert_eq!(estimate(&trained(&[(vec![], 1.0), (vec![], 3.0)]), &[]), 2.0);
    let rows = Rows::from_iter((0..500).map(f64::from).map(|x| (vec![x, 2.0 * x, 0.1], 3.0 * x)));
    assert_close(estimate(&trained(&rows), &[400.0, 800.0, 77.0]), 1200.0, 1e-3);
}

#[test]
fn merging_equals_training_on_the_union_and_fading_changes_weights() {
    let (rows, mut merged) = (rows(2, 90), Ridge::build(3).unwrap());
    for part in rows.chunks(37) {
        merged.merge(&merged.load(&trained(part).save()).unwrap());
        merged.merge(&Ridge::build(3).unwrap());
    }
    let expected = estimate(&trained(&rows), &PROBE);
    assert_close(estimate(&merged, &PROBE), expected, 1e-12);

    let mut twice = trained(&[rows.clone(), rows].concat());
    twice.fade(0.5);
    assert_close(estimate(&twice, &PROBE), expected, 1e-12);
    twice.fade(0.0);
    assert_eq!(twice.predict(&PROBE), Ok(Prediction::Unknown));
}

#[test]
fn bad_rows_and_statistics_are_refused() {
    let mut model = trained(&[(vec![1.0], 2.0)]);
    let before = model.save();
    assert_eq!(model.learn(&[1.0], &"high".into()), Err(Refused::Label));
    assert_eq!(model.learn(&[1.0], &f64::NAN.into()), Err(Refused::Label));
    assert_eq!(model.learn(&[f64::INFINITY], &1.0.into()), Err(Refused::Feature(0)));
    assert_eq!(model.learn(&[1.0, 2.0], &1.0.into()), Err(Refused::Shape));
    assert_eq!(model.save(), before);

    let load = |weight: f64, means: &[f64], products: &[f64]| {
        model.load(&encode(&(weight, means, products))).map(drop)
    };
    assert_eq!(load(2.0, &[0.0, 1.0], &[1.0, 0.5, 1.0]), Ok(()));
    for refused in [
        load(2.0, &[0.0], &[1.0]),
        load(2.0, &[0.0, 1.0], &[1.0, 0.5]),
        load(-2.0, &[0.0, 1.0], &[1.0, 0.5, 1.0]),
        load(2.0, &[f64::NAN, 1.0], &[1.0, 0.5, 1.0]),
        load(2.0, &[0.0, 1.0], &[1.0, f64::INFINITY, 1.0]),
        load(2.0, &[0.0, 1.0], &[-1.0, 0.5, 1.0]),
    ] {
        assert_eq!(refused, Err(Refused::Shape));
    }
}
