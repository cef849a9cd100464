//! Following a sensor.

use std::iter;

use jadeflow_store::{Follower, Sensor};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use tempfile::tempdir;

use crate::support::{Row, commit, count_rows, open_sensor, rows, two_meters};

fn drain(follower: &mut Follower) -> Vec<Row> {
    iter::from_fn(|| follower.poll().unwrap()).flat_map(|news| rows(&news.readings)).collect()
}

fn commit_in_parts(sensor: &Sensor, rows: &[Row]) {
    rows.chunks(500).for_each(|part| assert_eq!(commit(sensor, part), part.len()));
}

#[test]
fn a_follower_resumes_from_its_place_and_lets_the_log_be_trimmed() {
    let folder = tempdir().unwrap();
    let (all, mut seen, mut place) = (two_meters(0..6000), Vec::new(), None);
    for part in all.chunks(3000) {
        let sensor = open_sensor(&folder);
        let mut follower = Follower::open(&sensor, place);
        seen.extend(drain(&mut follower));
        follower.release();
        commit_in_parts(&sensor, part);
        seen.extend(rows(&follower.poll().unwrap().unwrap().readings));
        place = Some(follower.place());
        assert!(follower.poll().unwrap().is_some(), "this batch is lost with the follower");
    }
    seen.extend(drain(&mut Follower::open(&open_sensor(&folder), place)));
    assert_eq!(seen, all);
    assert!(count_rows(&folder, "log") < 24, "the log was never trimmed");
}

#[test]
fn corrections_are_counted_and_repeats_are_not() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    let (mut follower, mut readings) = (Follower::open(&sensor, None), two_meters(0..3000));
    commit_in_parts(&sensor, &readings);
    assert_eq!(drain(&mut follower), readings);
    readings[7].2 = None;
    commit(&sensor, &readings);
    let news = follower.poll().unwrap().unwrap();
    assert_eq!((news.readings.len(), news.corrections.len()), (0, 1));
}

/// A device that boots with no clock stamps its first readings in 1970.
#[test]
fn history_comes_in_order_of_time_whatever_its_gaps() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    let parts = [0..5, 1 << 60..(1 << 60) + 3000, 1 << 61..(1 << 61) + 10].map(two_meters);
    parts.iter().rev().for_each(|part| commit_in_parts(&sensor, part));
    assert!(drain(&mut Follower::open(&sensor, None)) == parts.concat());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each step commits an hour's readings, polls some times, and may resume from the place reached.
    #[test]
    fn each_reading_is_seen_once_however_commits_polls_and_restarts_interleave(
        hours in Just(Vec::from_iter(0..12_i64)).prop_shuffle(),
        steps in vec((0..3, any::<bool>()), 12),
    ) {
        let folder = tempdir().unwrap();
        let sensor = open_sensor(&folder);
        let readings = |hour: i64| two_meters(hour * 3_600_000_000_000..hour * 3_600_000_000_000 + 200);
        let (mut follower, mut seen) = (Follower::open(&sensor, None), Vec::new());
        for (hour, (polls, restarts)) in hours.into_iter().zip(steps) {
            commit(&sensor, &readings(hour));
            for _ in 0..polls {
                seen.extend(follower.poll().unwrap().iter().flat_map(|news| rows(&news.readings)));
            }
            if restarts {
                follower = Follower::open(&sensor, Some(follower.place()));
            }
        }
        seen.extend(drain(&mut follower));
        seen.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
        prop_assert!(seen == Vec::from_iter((0..12).flat_map(readings)));
    }
}
