//! Each built-in model: the shared contract, and what is its own.

use jadeflow_learn::{
    Availability, Blended, BuildModel, CategoricalNb, GaussianNb, Label, Model, Prediction,
    Refused, Ridge, Slot, contract,
};
use proptest::{collection::vec, prelude::*, sample::select};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::{Clouds, Row, assert_close, seeded};

/// Labels of text, with a class that comes late, and a feature that never varies.
fn awkward_rows() -> Vec<Row> {
    let mut rows = Clouds::new(2, 1).rows(120, 0.0);
    for (index, (features, label)) in rows.iter_mut().enumerate() {
        features[5] = 0.1;
        *label = if index > 100 { "late".into() } else { format!("class {label}").as_str().into() };
    }
    rows
}

fn mapped(rows: Vec<Row>, map: impl Fn(f64) -> f64) -> Vec<Row> {
    rows.into_iter().map(|(x, label)| (x.into_iter().map(&map).collect(), label)).collect()
}

fn trained<M: Model>(mut model: M, rows: &[Row]) -> M {
    rows.iter().for_each(|(features, label)| model.learn(features, label).unwrap());
    model
}

#[test]
fn every_model_keeps_the_contract() {
    let clouds = || Clouds::new(2, 1).rows(120, 0.0);
    contract::check(&GaussianNb::new(6), &awkward_rows());
    contract::check(&CategoricalNb::new(6), &mapped(awkward_rows(), f64::round));
    contract::check(&Availability::build(6).unwrap(), &mapped(clouds(), |x| (x > 0.0).into()));
    contract::check(&Ridge::new(6), &clouds());
    // A blend depends on the order of rows, so only its statistics merge exactly.
    contract::check_rows(&Blended::new(GaussianNb::new(6)), &awkward_rows());
    contract::check_storage(&Blended::new(GaussianNb::new(6)), &awkward_rows());
}

#[test]
fn a_gaussian_model_travels_whatever_the_scale_of_its_features() {
    for (scale, offset) in [(1e-60, 0.0), (1e90, 0.0), (1.0, 1.7e9), (1e-6, -230.0)] {
        let rows = mapped(Clouds::new(3, 1).rows(120, 0.0), |x| x * scale + offset);
        contract::check_storage(&GaussianNb::new(6), &rows);
        let (plain, model) = (Clouds::new(3, 1).rows(120, 0.0), trained(GaussianNb::new(6), &rows));
        let wanted = trained(GaussianNb::new(6), &plain).predict(&plain[0].0).unwrap();
        let found = model.predict(&rows[0].0).unwrap();
        assert_close(found.probability(&rows[0].1), wanted.probability(&rows[0].1), 1e-5);
    }
}

#[test]
fn no_model_loads_one_of_another_width() {
    fn check<M: BuildModel>() {
        let wider = trained(M::build(2).unwrap(), &[(vec![0.0, 1.0], 1.0.into())]);
        for bytes in [wider.save(), wider.pack()] {
            assert_eq!(
                M::build(1).unwrap().load(&bytes).err(),
                Some(Refused::Shape),
                "{}",
                M::NAME
            );
        }
    }
    check::<GaussianNb>();
    check::<CategoricalNb>();
    check::<Availability>();
    check::<Ridge>();
}

#[test]
fn one_row_makes_a_model_that_is_sure_of_its_class() {
    assert_eq!(GaussianNb::new(1).predict(&[1.0]), Ok(Prediction::Unknown));
    let model = trained(GaussianNb::new(1), &[(vec![3.0], "on".into())]);
    assert_eq!(model.predict(&[1e9]).unwrap().classes(), [("on".into(), 1.0)]);
}

#[test]
fn a_tie_goes_to_the_lowest_class() {
    let model = trained(GaussianNb::new(1), &[(vec![3.0], true.into()), (vec![3.0], false.into())]);
    assert_eq!(model.predict(&[3.0]).unwrap().label(), Some(false.into()));
}

#[test]
fn a_class_too_many_is_refused() {
    let rows = Vec::from_iter((0..256).map(|class| (vec![1.0], f64::from(class).into())));
    let mut model = trained(Blended::new(GaussianNb::new(1)), &rows);
    let before = model.save();
    assert_eq!(model.learn(&[1.0], &256.0.into()), Err(Refused::Classes));
    assert!(model.save() == before);
}

#[test]
fn weight_halves_every_half_life_and_never_grows_back() {
    let mut slot = Slot::new(GaussianNb::new(1), 8.0);
    slot.age_to(0);
    slot.model.learn(&[3.0], &true.into()).unwrap();
    for (tick, weight) in [(8, 0.5), (0, 0.5), (24, 0.125), (1000, 0.0)] {
        slot.age_to(tick);
        assert_close(slot.model.weight(), weight, weight * 1e-12);
    }
}

#[test]
fn the_blend_follows_three_drifting_classes_that_a_model_which_never_forgets_loses() {
    fn accuracy(mut model: impl Model) -> f64 {
        let score = |(features, label): Row| {
            let credit = model.predict(&features).unwrap().credit(&label);
            model.learn(&features, &label).unwrap();
            credit / 6000.0
        };
        Clouds::new(3, 1).rows(6000, 0.005).into_iter().map(score).sum()
    }
    let (plain, blended) =
        (accuracy(GaussianNb::new(6)), accuracy(Blended::new(GaussianNb::new(6))));
    assert!(plain < 0.45 && blended > 0.68, "{plain}, {blended}");
}

#[test]
fn the_blend_gets_over_a_wild_reading() {
    let mut rows = Clouds::new(2, 1).rows(9000, 0.0);
    rows[100].0.fill(u32::MAX.into());
    let model = trained(Blended::new(GaussianNb::new(6)), &rows[..8000]);
    let right = rows[8000..].iter().map(|(x, label)| model.predict(x).unwrap().credit(label));
    assert!(right.sum::<f64>() > 850.0);
}

#[test]
fn merging_blends_adds_their_rows() {
    let (rows, empty) = (Clouds::new(2, 1).rows(400, 0.0), Blended::new(GaussianNb::new(6)));
    let (newcomer, veteran) = (trained(empty.clone(), &rows[..1]), trained(empty, &rows[1..200]));
    let merged = newcomer.merged(&veteran);
    let right = rows[200..].iter().map(|(x, label)| merged.predict(x).unwrap().credit(label));
    assert!(right.sum::<f64>() > 160.0);
    assert_eq!(merged.weight(), 200.0);
}

/// The machine is up next if exactly one of two others is up now, which naive Bayes cannot learn.
#[test]
fn availability_learns_how_parents_act_together() {
    let (mut model, mut random) = (Availability::build(2).unwrap(), Pcg64::seed_from_u64(1));
    let chance = |[a, b]: [bool; 2]| if a != b { 0.95 } else { 0.2 };
    for _ in 0..20_000 {
        let parents: [bool; 2] = random.random();
        model.learn(&parents.map(f64::from), &random.random_bool(chance(parents)).into()).unwrap();
    }
    for parents in [[false, false], [false, true], [true, false], [true, true]] {
        let up = model.predict(&parents.map(f64::from)).unwrap().probability(&true.into());
        assert_close(up, chance(parents), 0.02);
    }
    assert!(model.learn(&[0.0, 2.0], &true.into()).is_err());
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn categorical_bayes_agrees_with_counting(
        rows in vec(([0..4_u8, 0..3_u8], select(&["a", "b", "c"])), 1..60),
        query in [0..5_u8, 0..3_u8],
    ) {
        let count = |class: Option<&str>, feature: Option<usize>| {
            let matches = |(x, label): &&([u8; 2], &str)| {
                class.is_none_or(|c| c == *label) && feature.is_none_or(|f| x[f] == query[f])
            };
            rows.iter().filter(matches).count() as f64
        };
        let joint = |class| {
            let seen = (0..2).filter(|feature| count(None, Some(*feature)) > 0.0);
            let shares = seen.map(|feature| {
                let overall = count(None, Some(feature)) / count(None, None);
                (count(Some(class), Some(feature)) + overall) / (count(Some(class), None) + 1.0)
            });
            count(Some(class), None) * shares.product::<f64>()
        };
        let learned = rows.iter().map(|(x, label)| (x.map(f64::from).into(), Label::from(*label)));
        let model = trained(CategoricalNb::new(2), &Vec::from_iter(learned));
        let prediction = model.predict(&query.map(f64::from)).unwrap();
        for class in ["a", "b", "c"] {
            let wanted = joint(class) / (joint("a") + joint("b") + joint("c"));
            assert_close(prediction.probability(&class.into()), wanted, 1e-12);
        }
    }
}
