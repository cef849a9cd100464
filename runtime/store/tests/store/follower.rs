//! Following a sensor's log.

use std::{iter, time::Duration};

use jadeflow_store::{Error, Follower, Sensor};
use tempfile::tempdir;

use crate::support::{Row, commit, count_rows, open_sensor, rows, two_meters};

/// The follower, and the state that it was offered.
fn follow(sensor: &Sensor, accepts_state: bool) -> (Follower, Option<Vec<u8>>) {
    let mut offered = None;
    let follower = Follower::open(sensor, "model", Duration::from_nanos(700).into(), |state| {
        offered = Some(state.to_vec());
        Ok::<_, Error>(accepts_state)
    });
    (follower.unwrap(), offered)
}

fn drain(follower: &mut Follower) -> Vec<Row> {
    iter::from_fn(|| follower.poll().unwrap()).flat_map(|batch| rows(&batch)).collect()
}

fn commit_in_parts(sensor: &Sensor, rows: &[Row]) {
    rows.chunks(500).for_each(|part| assert_eq!(commit(sensor, part), part.len()));
}

#[test]
fn a_follower_resumes_from_its_checkpoint_and_sees_each_reading_once() {
    let folder = tempdir().unwrap();
    let (all, mut seen) = (two_meters(0..6000), Vec::new());
    for (round, part) in (0_u8..).zip(all.chunks(3000)) {
        let sensor = open_sensor(&folder);
        let (mut follower, state) = follow(&sensor, true);
        assert_eq!(state, round.checked_sub(1).map(|before| vec![before]));
        commit_in_parts(&sensor, part);
        for _ in 0..3 {
            seen.extend(rows(&follower.poll().unwrap().unwrap()));
        }
        follower.checkpoint(&[round]).unwrap();
        assert!(follower.poll().unwrap().is_some(), "this batch is lost with the follower");
    }
    seen.extend(drain(&mut follow(&open_sensor(&folder), true).0));
    assert_eq!(seen, all);
    assert!(count_rows(&folder, "log") < 24, "the log was never trimmed");
}

#[test]
fn a_follower_gets_corrections_but_not_repeats() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    let (mut follower, _) = follow(&sensor, true);
    let mut readings = two_meters(0..3000);
    commit_in_parts(&sensor, &readings);
    assert_eq!(drain(&mut follower), readings);
    readings[7].2 = None;
    commit(&sensor, &readings);
    assert_eq!(drain(&mut follower), readings[7..8]);
}

#[test]
fn a_late_follower_replays_history_in_order_of_time_and_then_follows() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    commit_in_parts(&sensor, &two_meters(1000..4000));
    commit_in_parts(&sensor, &two_meters(0..1000));
    commit_in_parts(&sensor, &two_meters(4000..6000));
    let (mut follower, _) = follow(&sensor, true);
    let mut seen = rows(&follower.poll().unwrap().unwrap());
    commit_in_parts(&sensor, &two_meters(6000..9000));
    seen.extend(drain(&mut follower));
    assert_eq!(seen, two_meters(0..9000));
}

#[test]
fn a_checkpoint_during_a_replay_skips_nothing() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    commit_in_parts(&sensor, &two_meters(0..4000));
    let (mut follower, _) = follow(&sensor, true);
    follower.poll().unwrap();
    follower.checkpoint(b"one page").unwrap();
    assert_eq!(drain(&mut follow(&sensor, true).0), two_meters(0..4000));
}

#[test]
fn a_follower_that_turns_down_its_state_starts_again() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    let (mut follower, _) = follow(&sensor, true);
    commit_in_parts(&sensor, &two_meters(0..2000));
    drain(&mut follower);
    follower.checkpoint(b"another model").unwrap();
    commit_in_parts(&sensor, &two_meters(2000..4000));
    assert_eq!(drain(&mut follow(&sensor, false).0), two_meters(0..4000));
}

/// A device that boots with no clock stamps its first readings in 1970.
#[test]
fn a_replay_leaps_over_a_gap() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    let all = [two_meters(0..5), two_meters(1 << 60..(1 << 60) + 3000)].concat();
    commit_in_parts(&sensor, &all);
    let (mut follower, _) = follow(&sensor, true);
    let pages = iter::from_fn(|| follower.poll().unwrap()).take(100);
    let seen: Vec<_> = pages.flat_map(|page| rows(&page)).collect();
    assert!(seen == all, "saw {} of {} readings", seen.len(), all.len());
}
