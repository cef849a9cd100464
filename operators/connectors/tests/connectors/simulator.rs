//! Simulated meters.

use std::{path::Path, time::Duration};

use jadeflow_flow::{OpenSource, Polled, Rejects, Source, Timestamp, reading};
use serde_json::{Value, json};

use crate::support::{drain, lines, sensor};

fn open(mut settings: Value) -> Box<dyn Source> {
    settings["type"] = json!("simulator");
    sensor(Path::new(""), &settings).unwrap().open().unwrap()
}

fn rows(settings: Value) -> Vec<String> {
    drain(open(settings).as_mut()).unwrap().0
}

#[test]
fn a_value_depends_only_on_seed_meter_and_time() {
    let few = rows(json!({ "seed": 7, "meters": 2, "history": "10m" }));
    let many = rows(json!({ "seed": 7, "meters": 5, "history": "1h", "interval": "30s" }));
    let reseeded = rows(json!({ "seed": 8, "meters": 2, "history": "1h" }));
    assert!(few.iter().all(|row| many.contains(row)));
    assert!(!few.iter().all(|row| reseeded.contains(row)));
    assert!(few[0].starts_with("meter-001 ") && few[1].starts_with("meter-002 "));
}

#[test]
fn readings_are_aligned_and_never_ahead() {
    const HOUR: Duration = Duration::from_hours(1);
    let mut source = open(json!({ "interval": "1h", "history": "1d" }));
    let mut times = Vec::new();
    let pause = loop {
        match source.poll(&mut Rejects::default()).unwrap() {
            Polled::Rows(batch) => times.extend_from_slice(reading::columns(&batch).1),
            Polled::Idle(pause) => break pause,
            Polled::End => panic!("a simulator never ends"),
        }
    };
    assert!(times.len() >= 25 && times.is_sorted() && pause <= HOUR);
    assert!(times.iter().all(|t| *t <= Timestamp::now() && t.0 % HOUR.as_nanos() as i64 == 0));
}

#[test]
fn it_resumes_between_two_meters() {
    let settings = json!({ "meters": 7, "history": "1d" });
    let mut first = open(settings.clone());
    let next = |source: &mut dyn Source| match source.poll(&mut Rejects::default()).unwrap() {
        Polled::Rows(batch) => lines(&batch),
        other => panic!("expected rows, found {other:?}"),
    };
    next(first.as_mut());
    assert!(!open(json!({ "meters": 8 })).seek(&first.position()).unwrap());
    let mut second = open(settings);
    assert!(second.seek(&first.position()).unwrap());
    assert_eq!(next(second.as_mut()), next(first.as_mut()));
}

#[test]
fn the_next_move_can_be_learned_but_not_by_repeating_the_last() {
    let value = |row: &String| row.rsplit(' ').next().unwrap().parse().unwrap();
    let values: Vec<f64> = rows(json!({ "history": "7d" })).iter().map(value).collect();
    let accuracy = |predict: fn(&[f64]) -> bool| {
        let hits = values.windows(6).filter(|run| predict(&run[..5]) == (run[5] > run[4]));
        hits.count() as f64 / values.len() as f64
    };
    assert!(accuracy(|past| past[4] < past.iter().sum::<f64>() / 5.0) > 0.65);
    assert!(accuracy(|past| past[4] > past[3]) < 0.5);
}
