//! The defaults, on streams that are unlike Elec2.

use std::ops::Range;

use jadeflow_learn::{Label, Policy};
use rand::RngExt;

use crate::support::{Clouds, fleet, gaussian};

const SEEDS: u64 = 3;

struct Stream {
    name: &'static str,
    rows: u32,
    classes: usize,
    /// Radians per row, during the rows in `turning`.
    turn: f64,
    turning: Range<u32>,
    /// The share of labels that are drawn at random.
    noise: f64,
    /// The share of each node's rows that are of its own favourite class.
    skew: f64,
    /// How many times as many ticks an upload takes.
    slower: f64,
}

const STILL: Stream = Stream {
    name: "no drift",
    rows: 45_000,
    classes: 2,
    turn: 0.0,
    turning: 0..u32::MAX,
    noise: 0.0,
    skew: 0.0,
    slower: 1.0,
};
const FAST: Stream = Stream { name: "fast drift", turn: 0.01, noise: 0.1, ..STILL };

impl Stream {
    /// The points of accuracy that syncing gains, and the bytes that it sends for each row.
    fn effect_of_syncing(&self) -> (f64, f64) {
        let [(alone, _), (synced, bytes)] = [Policy::None, Policy::Adaptive].map(|policy| {
            let runs = (0..SEEDS).map(|seed| self.replay(policy, seed));
            runs.fold((0.0, 0.0), |sum, run| {
                (sum.0 + run.0 / SEEDS as f64, sum.1 + run.1 / SEEDS as f64)
            })
        });
        println!("{}: {alone:.2}% alone, {synced:.2}% synced, {bytes:.1} bytes a row", self.name);
        (synced - alone, bytes)
    }

    fn replay(&self, policy: Policy, seed: u64) -> (f64, f64) {
        let mut fleet = fleet(&gaussian(6), policy, 5, self.slower, seed);
        let (mut clouds, mut angle) = (Clouds::new(self.classes, seed), 0.0);
        for row in 0..self.rows {
            angle += if self.turning.contains(&row) { self.turn } else { 0.0 };
            let node = clouds.random.random_range(0..5);
            let is_favourite = clouds.random.random_bool(self.skew);
            let class = if is_favourite { node % self.classes } else { clouds.any_class() };
            let label =
                if clouds.random.random_bool(self.noise) { clouds.any_class() } else { class };
            fleet.give(node, &clouds.features(class, angle), &Label::Number(label as f64)).unwrap();
        }
        let outcome = fleet.outcome();
        (100.0 * outcome.scores.accuracy().unwrap(), outcome.bytes as f64 / f64::from(self.rows))
    }
}

#[test]
fn where_syncing_cannot_help_it_costs_no_accuracy_and_little_traffic() {
    let (gain, busy_bytes) = FAST.effect_of_syncing();
    assert!(gain > 1.5);
    for stream in [
        STILL,
        Stream { name: "slow drift, noisy labels", turn: 2e-4, noise: 0.3, ..STILL },
        Stream { name: "two skewed classes", skew: 0.8, ..STILL },
        Stream { name: "three skewed classes", classes: 3, skew: 0.8, ..STILL },
        Stream {
            name: "three skewed classes, slow drift",
            classes: 3,
            skew: 0.8,
            turn: 2e-4,
            ..STILL
        },
        Stream {
            name: "a hundred times the rate",
            rows: 200_000,
            turn: 1e-4,
            slower: 100.0,
            ..FAST
        },
    ] {
        let (gain, bytes) = stream.effect_of_syncing();
        assert!(gain >= -0.2 && bytes < busy_bytes / 10.0, "{}: {gain}, {bytes}", stream.name);
    }
}

#[test]
fn a_fleet_that_has_gone_quiet_wakes_when_drift_begins() {
    let stream = Stream { name: "drift after calm", rows: 90_000, turning: 30_000..90_000, ..FAST };
    assert!(stream.effect_of_syncing().0 > 0.5);
}
