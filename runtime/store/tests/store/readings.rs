//! Commits and scans.

use std::{collections::BTreeMap, ops::Range, thread};

use jadeflow_flow::{Position, Timestamp};
use jadeflow_store::{Sensor, Store};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use tempfile::tempdir;

use crate::support::{Row, batch, commit, count_rows, file_in, open_sensor, scan, two_meters};

const ALL_TIME: Range<i64> = Timestamp::MIN.0..Timestamp::MAX.0;

type Reference = BTreeMap<(String, i64), Option<f64>>;

/// Readings of one series. Times and values are few, so that runs repeat and correct each other.
fn run() -> impl Strategy<Value = Vec<Row>> {
    let key = select(&["", "a", "é"][..]);
    let value = select(&[None, Some(0.1), Some(-7e300), Some(f64::INFINITY)][..]);
    (key, -2000..2000_i64, select(&[1, 1, -1, 3, 0][..]), vec(value, 1..4), 1..900_usize).prop_map(
        |(key, start, step, values, length)| {
            let values = values.into_iter().cycle().take(length);
            (0..).zip(values).map(|(i, value)| (key.into(), start + i * step, value)).collect()
        },
    )
}

/// Returns how many readings changed. Within a commit, the last of a series and time counts.
fn apply(reference: &mut Reference, rows: &[Row]) -> usize {
    let last: Reference = rows.iter().map(|row| ((row.0.clone(), row.1), row.2)).collect();
    last.into_iter().filter(|(id, v)| reference.insert(id.clone(), *v) != Some(*v)).count()
}

fn select_rows(reference: &Reference, times: Range<i64>) -> Vec<Row> {
    let within = reference.iter().filter(|((_, time), _)| times.contains(time));
    within.map(|((key, time), value)| (key.clone(), *time, *value)).collect()
}

proptest! {
    #![proptest_config(Config {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    })]

    #[test]
    fn a_sensor_behaves_like_a_sorted_map(
        steps in vec((vec(run(), 1..4), -2500..2500_i64, -10..3000_i64, prop::bool::weighted(0.2)), 20..30),
    ) {
        let folder = tempdir().unwrap();
        let (mut sensor, mut reference) = (open_sensor(&folder), Reference::new());
        for (step, (runs, start, length, reopens)) in (0..).zip(steps) {
            let (rows, position) = (runs.concat(), Position(vec![step]));
            let changed = sensor.commit(&batch(&rows), Some(&position)).unwrap();
            prop_assert_eq!(changed, apply(&mut reference, &rows));
            if reopens {
                drop(sensor);
                sensor = open_sensor(&folder);
                prop_assert_eq!(sensor.commit(&batch(&rows), Some(&position)).unwrap(), 0);
            }
            let times = start..start + length;
            prop_assert_eq!(scan(&sensor, times.clone()), select_rows(&reference, times));
            prop_assert_eq!(sensor.position().unwrap(), Some(position));
            prop_assert_eq!(sensor.latest(), reference.keys().map(|id| Timestamp(id.1)).max());
        }
        prop_assert_eq!(scan(&sensor, ALL_TIME), select_rows(&reference, ALL_TIME));
        prop_assert!(count_rows(&folder, "chunks") > 3, "too few readings to test sealing");
    }
}

#[test]
fn a_scan_during_commits_holds_every_earlier_reading_once() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    commit(&sensor, &two_meters(0..500));
    let before = scan(&sensor, 0..500);
    assert_eq!(before.len(), 1000);
    thread::scope(|scope| {
        scope.spawn(|| two_meters(500..5000).chunks(300).for_each(|r| _ = commit(&sensor, r)));
        (0..50).for_each(|_| assert_eq!(scan(&sensor, 0..500), before));
    });
}

#[test]
fn sensors_in_one_store_keep_apart() {
    let folder = tempdir().unwrap();
    let store = Store::open(&file_in(&folder)).unwrap();
    let open = |node| Sensor::open(&store, node, "power").unwrap();
    let lone = [("a".to_owned(), 5, Some(-1.0))];
    commit(&open("bakery"), &lone);
    let school = open("school");
    assert_eq!((school.position().unwrap(), school.latest()), (None, None));
    two_meters(0..3000).chunks(1000).for_each(|rows| assert_eq!(commit(&school, rows), 1000));
    assert_eq!(scan(&open("bakery"), ALL_TIME), lone);
}
