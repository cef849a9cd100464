//! Keys come and go in such numbers that steps forget idle ones, and files span many chunks.

use std::sync::LazyLock;

use jadeflow::{Timestamp, seconds};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::{
    aggregates::assert_weighs,
    joins::{Matching, Rule},
    process::Watchdog,
    steps::Step,
    support::{AREAS, By, Reading, SECOND},
    windows::Cut,
};

static ROWS: LazyLock<Vec<Reading>> = LazyLock::new(|| churn(1));

/// A hundred rows a second, of some 20,000 keys. Most last for seconds, some return after a long
/// time, and a few never leave.
fn churn(seed: u64) -> Vec<Reading> {
    let mut dice = Pcg64::seed_from_u64(seed);
    let reading = |number: usize| {
        let key = match dice.random_range(0..20) {
            0 => dice.random_range(0..30),
            1 => dice.random_range(0..=number),
            _ => number + dice.random_range(0..200),
        };
        Reading {
            area: AREAS[key % AREAS.len()].into(),
            key: key.to_string().into(),
            time: Timestamp((number as i64 / 100 - 100) * SECOND),
            value: Some(dice.random_range(1..5).into()),
        }
    };
    (0..30_000).map(reading).collect()
}

fn assert_joins(rule: Rule, on: By, seed: u64) {
    Matching { rule, on, is_inner: false }.assert_joins(&ROWS, churn(2), seed);
}

#[test]
fn tumbling_windows() {
    Step::Sum(Cut::Tumbling { size: 3 }).assert_is_right(&ROWS, 1);
}

#[test]
fn sliding_windows() {
    Step::Sum(Cut::Sliding { size: 3, every: 2 }).assert_is_right(&ROWS, 2);
}

#[test]
fn sessions() {
    Step::Sum(Cut::Session { gap: 2 }).assert_is_right(&ROWS, 3);
}

#[test]
fn count_windows() {
    Step::Sum(Cut::Count { rows: 2 }).assert_is_right(&ROWS, 4);
}

#[test]
fn values_that_hold() {
    assert_weighs(&ROWS, Cut::Tumbling { size: 10 }, By::Key, seconds(4), 5);
}

#[test]
fn deduplicate() {
    Step::DropRepeats { within: Some(1) }.assert_is_right(&ROWS, 6);
}

#[test]
fn lag() {
    Step::Difference { rows: 1 }.assert_is_right(&ROWS, 7);
}

#[test]
fn timers() {
    Step::Watch(Watchdog { silence: seconds(2) }).assert_is_right(&ROWS, 8);
}

#[test]
fn as_of_join() {
    assert_joins(Rule::AsOf { within: Some(2) }, By::Key, 9);
}

#[test]
fn overlap_join() {
    assert_joins(Rule::Overlap { lengths: [None, None] }, By::Series, 10);
}

#[test]
fn lookup_join() {
    // A small table, so that most of the keys looked up are not worth remembering.
    let table = churn(2).into_iter().step_by(20).collect();
    Matching { rule: Rule::Lookup, on: By::Key, is_inner: false }.assert_joins(&ROWS, table, 11);
}
