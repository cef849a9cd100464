use std::f64::consts::TAU;

use jadeflow_flow::{Length, Timestamp, Zone, reading::Kind};
use jadeflow_learn::forecast::{Readings, Request, Score, Series, Trial, backtest};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// In minutes.
pub const HOUR: i64 = 60;
pub const DAY: i64 = 24 * HOUR;

/// Values by their minute since Monday, 1 January 2024.
pub type Points = Vec<(i64, f64)>;

pub fn time(minute: i64) -> Timestamp {
    Timestamp((1_704_067_200 + minute * 60) * 1_000_000_000)
}

pub fn random(seed: u64) -> Pcg64Mcg {
    Pcg64Mcg::seed_from_u64(seed)
}

/// Demand with a daily curve, quiet weekends and noise.
pub fn demand(seed: u64, days: i64, step: i64) -> Points {
    let mut random = random(seed);
    let point = |minute: i64| {
        let curve = 100.0 + 30.0 * (TAU * minute as f64 / DAY as f64).sin();
        let activity = if minute / DAY % 7 >= 5 { 0.8 } else { 1.0 };
        (minute, curve * activity + random.random_range(-5.0..5.0))
    };
    (0..days * DAY).step_by(step as usize).map(point).collect()
}

pub fn mapped(points: &Points, mut change: impl FnMut(i64, f64) -> f64) -> Points {
    points.iter().map(|(minute, value)| (*minute, change(*minute, *value))).collect()
}

pub fn readings(points: &Points) -> Readings {
    let mut readings = Readings::default();
    points.iter().for_each(|(minute, value)| readings.push(time(*minute), *value));
    readings
}

pub fn series(points: &Points) -> Series {
    readings(points).series(Kind::Gauge, None, &Zone::UTC).unwrap()
}

pub fn request(horizon: &str, level: f64) -> Request {
    Request::new(horizon.parse::<Length>().unwrap(), level).unwrap()
}

pub fn trials(all: &[Series], request: Request) -> Vec<Trial> {
    let mut trials = Vec::new();
    backtest(all, request, |trial| trials.push(trial));
    trials
}

pub fn day_ahead(points: &Points) -> Vec<Trial> {
    trials(&[series(points)], request("24h", 0.9))
}

pub fn score<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> Score {
    let mut score = Score::default();
    trials.into_iter().for_each(|trial| score.add(trial));
    score
}

/// The error, as a share of the baseline's.
pub fn error_ratio<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> f64 {
    let score = score(trials);
    score.mae().unwrap() / score.baseline_mae().unwrap()
}

#[track_caller]
pub fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    let is_close = (actual - expected).abs() <= tolerance * expected.abs().max(1.0);
    assert!(is_close, "{actual} is not {expected}");
}
