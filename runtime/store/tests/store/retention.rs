//! Deleting old readings.

use std::{ops::Range, path::Path, time::Duration};

use jadeflow_flow::Timestamp;
use jadeflow_store::{Follower, Retention, Sensor, Store};
use tempfile::tempdir;

use crate::support::{ALL_TIME, commit, count_rows, file_in, noise, scan, two_meters};

/// The sensors `power` and `heat`. The age is the first one's, in nanoseconds.
fn open(folder: impl AsRef<Path>, age: Option<u64>, size: Option<u64>) -> (Retention, [Sensor; 2]) {
    let store = Store::open(&file_in(folder)).unwrap();
    let both = ["power", "heat"].map(|name| Sensor::open(&store, "school", name).unwrap());
    let ages = [age.map(|nanos| Duration::from_nanos(nanos).into()), None];
    (Retention { store, sensors: both.clone().into_iter().zip(ages).collect(), size }, both)
}

/// Returns how many followers it overtook.
fn enforce(retention: &Retention, now: i64) -> usize {
    let mut overtaken = 0;
    retention.enforce(Timestamp(now), |expiry| overtaken += expiry.overtaken).unwrap();
    overtaken
}

fn fill(sensor: &Sensor, times: Range<i64>) {
    two_meters(times).chunks(700).for_each(|rows| _ = commit(sensor, rows));
}

#[track_caller]
fn assert_holds(sensor: &Sensor, times: Range<i64>) {
    let mut wanted = two_meters(times);
    wanted.sort_by_key(|row| row.0.clone());
    assert!(scan(sensor, ALL_TIME) == wanted);
}

#[test]
fn age_deletes_just_the_older_readings_of_a_sensor_that_has_one() {
    let folder = tempdir().unwrap();
    let (retention, [power, heat]) = open(&folder, Some(2000), None);
    [&power, &heat].into_iter().for_each(|sensor| fill(sensor, 0..6000));
    enforce(&retention, 4500);
    drop((retention, power, heat));

    let (_, [power, heat]) = open(&folder, None, None);
    assert_holds(&power, 2500..6000);
    assert_holds(&heat, 0..6000);
    assert_eq!([power.expired_before(), heat.expired_before()], [Timestamp(2500), Timestamp::MIN]);
}

#[test]
fn a_clock_that_jumps_ahead_ages_nothing_beyond_the_newest_reading() {
    let folder = tempdir().unwrap();
    let (retention, [power, _]) = open(&folder, Some(100), None);
    fill(&power, 0..301);
    enforce(&retention, i64::MAX);
    assert_holds(&power, 200..301);
}

#[test]
fn size_deletes_the_oldest_readings_of_all_sensors_and_shrinks_the_file() {
    const SIZE: u64 = 1_000_000;
    let folder = tempdir().unwrap();
    let (retention, sensors) = open(&folder, None, Some(SIZE));
    sensors.iter().for_each(|sensor| _ = commit(sensor, &noise("a", 0..150_000)));
    enforce(&retention, 0);
    assert!((SIZE * 3 / 4..=SIZE).contains(&retention.store.bytes()));
    let kept = sensors[0].expired_before().0..150_000;
    assert!(sensors.iter().all(|sensor| scan(sensor, ALL_TIME) == noise("a", kept.clone())));

    retention.store.save("a graph's state", &"long".repeat(SIZE as usize)).unwrap();
    enforce(&retention, 0);
    assert_eq!(sensors[0].expired_before().0, kept.start);
}

#[test]
fn retention_reports_the_followers_that_it_overtakes() {
    let folder = tempdir().unwrap();
    let (retention, [power, _]) = open(&folder, Some(1000), None);
    let [mut stuck, mut prompt] = [(); 2].map(|()| Follower::open(&power, None));
    fill(&power, 0..6000);
    while prompt.poll().unwrap().is_some() {}
    prompt.release();
    let entries = count_rows(&folder, "log");
    assert_eq!((enforce(&retention, 6000), power.holdings().unwrap().overtaken), (1, 1));
    assert!(count_rows(&folder, "log") < entries / 3);
    assert!(stuck.poll().unwrap().unwrap().is_overtaken);
    assert!(prompt.poll().unwrap().is_none());
}

#[test]
fn size_keeps_most_of_its_limit_though_all_chunks_end_together() {
    let folder = tempdir().unwrap();
    let (mut retention, [power, _]) = open(&folder, None, None);
    (0..200).for_each(|series| _ = commit(&power, &noise(&series.to_string(), 0..700)));
    power.tidy().and(retention.store.shrink()).unwrap();
    retention.size = Some(retention.store.bytes() * 95 / 100);
    enforce(&retention, 0);
    assert!(Some(retention.store.bytes()) <= retention.size);
    assert!((1..350).contains(&power.expired_before().0), "{}", power.expired_before().0);
}
