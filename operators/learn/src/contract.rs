//! What every [`Model`] must keep to, as checks for its tests. Each panics at a breach.
//!
//! They take a model that has seen nothing, and some dozens of rows that it can learn.

use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_pcg::Pcg64;

use crate::{Label, Model, Prediction, Slot};

type Row = (Vec<f64>, Label);

/// All of the contract.
pub fn check(empty: &impl Model, rows: &[Row]) {
    check_rows(empty, rows);
    check_storage(empty, rows);
    check_merging(empty, rows);
}

/// It predicts soundly from its first row on, and a row that it refuses changes nothing.
pub fn check_rows(empty: &impl Model, rows: &[Row]) {
    let mut model = empty.clone();
    for (count, (features, label)) in (0..).zip(rows) {
        assert_close(model.weight(), count.into(), 1e-9, "the weight is the count of rows");
        assert_sound(&model.predict(features).expect("a sound row is predicted"));
        model.learn(features, label).expect("a sound row is learned");
    }
    let (saved, (sound, label)) = (model.save(), &rows[0]);
    let spoilt = [f64::NAN, f64::INFINITY, -1e300].map(|bad| [&sound[1..], &[bad]].concat());
    for features in spoilt.into_iter().chain([sound[1..].to_vec(), [sound, &[0.0][..]].concat()]) {
        assert!(model.predict(&features).is_err(), "{features:?} was predicted");
        assert!(model.learn(&features, label).is_err(), "{features:?} was learned");
    }
    assert!(model.learn(sound, &Label::Number(f64::NAN)).is_err(), "a label of NaN was learned");
    assert!(model.save() == saved, "a refused row changed the model");

    model.fade(0.25);
    assert_close(model.weight(), rows.len() as f64 / 4.0, 1e-9, "fading scales the weight");
    model.fade(0.0);
    assert_sound(&model.predict(sound).expect("a model that has faded away predicts"));
    model.learn(sound, label).expect("a model that has faded away learns");
    assert_close(model.weight(), 1.0, 1e-9, "a model that has faded away starts afresh");
}

/// It is the same after saving, nearly so after packing, and refuses bytes that are cut short.
pub fn check_storage<M: Model>(empty: &M, rows: &[Row]) {
    let mut model = empty.clone();
    assert_same(&empty.load(&empty.pack()).expect("an empty model travels"), empty, rows, 0.0);
    rows.iter().for_each(|(x, label)| model.learn(x, label).expect("a sound row is learned"));
    for (bytes, tolerance) in [(model.save(), 0.0), (model.pack(), 0.02)] {
        assert_same(&empty.load(&bytes).expect("its own bytes load"), &model, rows, tolerance);
        for length in [0, 1, bytes.len() / 2, bytes.len() - 1] {
            assert!(empty.load(&bytes[..length]).is_err(), "its first {length} bytes loaded");
        }
    }
}

/// Rows that are split in any way, forgotten at any rate, and merged in any order, give the model
/// that learning them all does.
pub fn check_merging<M: Model>(empty: &M, rows: &[Row]) {
    let mut random = Pcg64::seed_from_u64(1);
    for half_life in [16.0, 512.0, f64::INFINITY].repeat(4) {
        let mut whole = Slot::new(empty.clone(), half_life);
        let (mut parts, mut tick) = (vec![whole.clone(); random.random_range(2..8)], 0);
        let mut merged = whole.clone();
        for (features, label) in rows {
            tick += random.random_range(0..3);
            let part = random.random_range(0..parts.len());
            for slot in [&mut whole, &mut parts[part]] {
                slot.age_to(tick);
                slot.model.learn(features, label).expect("a sound row is learned");
            }
        }
        parts.shuffle(&mut random);
        parts.iter_mut().chain([&mut merged]).for_each(|slot| slot.age_to(tick));
        parts[1..].iter().for_each(|part| merged.merge(part));
        for (features, _) in rows {
            let beside = parts[0].model.predict_beside(&merged.model, features);
            assert_agree(beside.ok(), whole.model.predict(features).ok(), 1e-6);
        }
        merged.merge(&parts[0]);
        assert_same(&merged.model, &whole.model, rows, 1e-6);
    }
}

fn assert_sound(prediction: &Prediction) {
    let classes = prediction.classes();
    assert!(classes.is_sorted_by(|a, b| a.0 < b.0), "the classes are out of order: {classes:?}");
    match prediction {
        Prediction::Unknown => {}
        Prediction::Number(estimate) => assert!(estimate.is_finite(), "it estimated {estimate}"),
        Prediction::Classes(_) => {
            let total = classes.iter().map(|(_, probability)| probability.abs()).sum();
            assert_close(total, 1.0, 1e-9, "probabilities add up to 1");
        }
    }
}

fn assert_same<M: Model>(found: &M, wanted: &M, rows: &[Row], tolerance: f64) {
    assert_close(found.weight(), wanted.weight(), tolerance, "the weights are the same");
    for (features, _) in rows {
        assert_agree(found.predict(features).ok(), wanted.predict(features).ok(), tolerance);
    }
}

fn assert_agree(found: Option<Prediction>, wanted: Option<Prediction>, tolerance: f64) {
    match (&found, &wanted) {
        (Some(Prediction::Number(found)), Some(Prediction::Number(wanted))) => {
            assert_close(*found, *wanted, tolerance, "the estimates are the same");
        }
        (Some(found @ Prediction::Classes(_)), Some(Prediction::Classes(wanted))) => {
            for (label, wanted) in wanted.iter() {
                assert_close(found.probability(label), *wanted, tolerance, "probabilities agree");
            }
        }
        _ => assert_eq!(found, wanted),
    }
}

#[track_caller]
fn assert_close(found: f64, wanted: f64, tolerance: f64, rule: &str) {
    let is_close = (found - wanted).abs() <= tolerance * wanted.abs().max(1.0);
    assert!(is_close, "{rule}, but {found} is not {wanted}");
}
