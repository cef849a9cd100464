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

use crate::support::{
    ALL_TIME, Row, batch, commit, count_rows, file_in, open_sensor, rows, scan, two_meters,
};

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
            prop_assert_eq!(sensor.position(), Some(position));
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
    assert_eq!((school.position(), school.latest()), (None, None));
    two_meters(0..3000).chunks(1000).for_each(|rows| assert_eq!(commit(&school, rows), 1000));
    assert_eq!(scan(&open("bakery"), ALL_TIME), lone);
}

#[test]
fn readings_at_the_ends_of_time_and_of_any_value_are_sealed_as_they_are() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    let times = [Timestamp::MIN.0 + 1, -1_000_000_000, 1, Timestamp::MAX.0 - 1];
    let mut all = Vec::new();
    for (key, values) in [("a", [0.1, -0.0, 1e-9, 3.0]), ("b", [9.3e18, -9.3e18, 5.0, f64::MAX])] {
        all.extend(times.into_iter().zip(values).map(|(time, v)| (key.to_owned(), time, Some(v))));
    }
    commit(&sensor, &all);
    sensor.tidy().unwrap();
    assert_eq!(format!("{:?}", scan(&sensor, ALL_TIME)), format!("{all:?}"));
    assert!(sensor.commit(&batch(&[("a".into(), Timestamp::MAX.0, None)]), None).is_err());
}

#[test]
fn a_scan_of_many_steps_misses_nothing_while_its_chunks_are_rewritten() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    let meters = |times: Range<i64>, keys: Range<i64>| {
        let series =
            |key| times.clone().map(move |time| (format!("{key:04}"), 2 * time, Some(1.0)));
        Vec::from_iter(keys.flat_map(series))
    };
    let mut all = [meters(0..60_000, 0..1), meters(0..3, 1..1500)].concat();
    commit(&sensor, &all);
    sensor.tidy().unwrap();
    let unsealed = [meters(3..4, 700..3000), meters(60_000..60_002, 0..1)].concat();
    commit(&sensor, &unsealed);
    all.extend(unsealed);
    all.sort_by(|one, other| (&one.0, one.1).cmp(&(&other.0, other.1)));

    let mut seen = Vec::new();
    let visit = |found| {
        seen.extend(rows(&found));
        let (key, time, _) = seen.last().unwrap().clone();
        commit(&sensor, &Vec::from_iter((0..700).map(|n| (key.clone(), time + 1 - 2 * n, None))));
        sensor.tidy()
    };
    sensor.scan(&(Timestamp::MIN..Timestamp::MAX), visit).unwrap();
    assert!(seen.is_sorted_by(|one, next| (&one.0, one.1) < (&next.0, next.1)));
    seen.retain(|row| row.2.is_some());
    assert!(seen == all);
}

#[test]
fn a_recent_range_finds_the_few_live_series_among_many_that_have_gone() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    let row = |key: i64, time| (format!("{key:05}"), time, Some(key as f64));
    let mut all = Vec::from_iter((0..9000).map(|key| row(key, key % 10)));
    all.extend((0..9000).step_by(97).map(|key| row(key, 100)));
    commit(&sensor, &all);
    sensor.tidy().unwrap();
    let unsealed = Vec::from_iter((0..9100).step_by(89).map(|key| row(key, 101)));
    commit(&sensor, &unsealed);
    all.extend(unsealed);
    all.sort_by(|one, other| (&one.0, one.1).cmp(&(&other.0, other.1)));
    for times in [5..200, 9..101, 100..102, 101..102] {
        let wanted = Vec::from_iter(all.iter().filter(|row| times.contains(&row.1)).cloned());
        assert!(scan(&sensor, times) == wanted);
    }
}
