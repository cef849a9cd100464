//! From readings to scores.

use jadeflow_flow::{Batch, Mistakes, Registry, Settings, Texts, Timestamp, reading};
use jadeflow_learn::{Policy, Recipe, Trainer, register};
use proptest::{collection::vec, prelude::*, sample::select};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::json;

use crate::support::{assert_close, seeded};

const LABELS: [&str; 4] = [
    "value > 0",
    "CASE WHEN lead(value) > 0.5 THEN 'high' ELSE key END",
    "lead(value) > 0",
    "lead(value, 3) > lag(value)",
];
const PAST: [&str; 2] = ["lag(value)", "lag(value, 2)"];

/// A key, a time in seconds and a value.
type Row = (&'static str, i64, f64);

fn trainer(label: &str, features: &[&str]) -> Trainer {
    let table = json!({ "tick": "1s", "label": label, "features": features });
    let recipe = Settings::read(&table, &["model"], &mut Mistakes::default(), |settings| {
        Recipe::read(settings, &reading::schema())
    })
    .unwrap();
    let design = recipe.design(&register(Registry::empty())).unwrap();
    Trainer::new(&recipe, &design, Policy::None.into(), reading::schema()).unwrap()
}

fn batch(rows: &[Row]) -> Batch {
    reading::batch(
        Texts::from_iter(rows.iter().map(|row| row.0)),
        rows.iter().map(|row| Timestamp(row.1 * 1_000_000_000)).collect(),
        rows.iter().map(|row| row.2).collect(),
    )
}

fn trained(label: &str, features: &[&str], rows: &[Row]) -> Trainer {
    let mut trainer = trainer(label, features);
    trainer.observe(&batch(rows));
    trainer
}

/// Two series, with some nulls, gaps and readings out of order.
fn any_rows() -> impl Strategy<Value = Vec<Row>> {
    let value = prop_oneof![20 => -1.0..1.0, 1 => Just(f64::NAN)];
    let jitter = prop_oneof![20 => Just(0), 1 => -3..3_i64];
    vec((jitter, value), 100..200).prop_map(|rows| {
        let row = |(i, (jitter, value))| (["a", "b"][i as usize % 2], i / 2 + jitter, value);
        (0_i64..).zip(rows).map(row).collect()
    })
}

fn noise(length: i64) -> Vec<Row> {
    let mut random = Pcg64::seed_from_u64(1);
    (0..length).map(|time| ("", time, random.random_range(-1.0..1.0))).collect()
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn batch_sizes_and_restarts_change_nothing(
        rows in any_rows(),
        label in select(&LABELS[..]),
        size in 1..40_usize,
    ) {
        let (mut whole, mut pieced) = (trained(label, &PAST, &rows), trainer(label, &PAST));
        for piece in rows.chunks(size) {
            let snapshot = pieced.snapshot().unwrap();
            pieced = trainer(label, &PAST);
            prop_assert!(pieced.restore(&snapshot).unwrap());
            pieced.observe(&batch(piece));
        }
        prop_assert!(whole.learner().scores().rows > 0);
        prop_assert_eq!(pieced.learner().scores(), whole.learner().scores());
        prop_assert!(pieced.snapshot().unwrap() == whole.snapshot().unwrap());
    }

    #[test]
    fn a_replay_counts_once(rows in any_rows(), label in select(&LABELS[..]), seen in 0..100_usize) {
        let mut replayed = trained(label, &PAST, &rows[..seen]);
        replayed.observe(&batch(&rows));
        prop_assert_eq!(replayed.learner().scores(), trained(label, &PAST, &rows).learner().scores());
    }
}

#[test]
fn coin_flips_cannot_be_predicted() {
    let rows = noise(4000);
    for (label, features) in [
        ("value > 0", PAST),
        ("lead(value) > 0", ["value", "lag(value)"]),
        ("lead(value, 3) > 0", ["value", "lag(value)"]),
    ] {
        let scores = trained(label, &features, &rows).learner().scores();
        assert_close(scores.accuracy().unwrap(), 0.5, 0.03);
        assert_close(scores.naive_accuracy().unwrap(), 0.5, 0.03);
    }
}

/// Noise falls after a high value, which makes the best possible accuracy 75%.
#[test]
fn a_real_pattern_is_learned() {
    let scores = trained("lead(value) > value", &["value"], &noise(4000)).learner().scores();
    assert_close(scores.accuracy().unwrap(), 0.75, 0.03);
}

#[test]
fn lag_and_lead_do_not_reach_across_a_gap() {
    let mut rows = noise(10);
    let scored =
        |rows: &[Row]| trained("lead(value) > 0", &["lag(value)"], rows).learner().scores().rows;
    assert_eq!(scored(&rows), 8);
    rows.remove(5);
    assert_eq!(scored(&rows), 5);
}

#[test]
fn a_snapshot_of_another_model_is_turned_down() {
    let snapshot = trained("value > 0", &PAST, &noise(10)).snapshot().unwrap();
    let mut changed = trainer("value > 1", &PAST);
    assert!(!changed.restore(&snapshot).unwrap());
    assert!(changed.restore(&snapshot[..snapshot.len() - 1]).is_err());
    assert_eq!(changed.learner().scores().rows, 0);
}

#[test]
fn keys_that_come_and_go_do_not_stay_in_its_state() {
    let mut trainer = trainer("lead(value) > 0", &PAST);
    let mut size_after = |ticks: std::ops::Range<i64>| {
        for tick in ticks {
            let keys = Texts::from_iter((tick * 20..tick * 20 + 60).map(|key| format!("{key:09}")));
            trainer.observe(&reading::batch(
                keys,
                vec![Timestamp(tick * 1_000_000_000); 60],
                vec![1.0; 60],
            ));
        }
        trainer.snapshot().unwrap().len()
    };
    let (early, late) = (size_after(0..200), size_after(200..3000));
    assert!(late < 3 * early, "{early} bytes grew to {late}");
}
