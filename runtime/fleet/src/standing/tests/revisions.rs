//! Windows that close without a site, and that late readings and corrections change.

use std::collections::BTreeMap;

use jadeflow_flow::{Job, Registry, Step, Timestamp, Value as Cell, Zone, reading::Kind};
use jadeflow_run::JobFeed;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{Fleet, NODES, Reading, SEATS, batch, offer, plan};

/// Each row's `n`, by its start and its key.
type Totals = BTreeMap<(String, String), f64>;
type History = BTreeMap<(&'static str, &'static str, i64), f64>;

fn window(id: &str, input: &str, size: &str, call: &str) -> Value {
    json!([id, "window", input, { "size": size, "by": ["key"], "aggregate": { "n": call } }])
}

fn hourly_sums() -> Fleet {
    let steps = json!([window("hourly", "power", "1h", "sum(value)")]);
    Fleet::new(plan(&steps), Kind::Gauge, Registry::default())
}

/// Each row's hour, sum, revision and status.
fn written(fleet: &Fleet) -> Vec<String> {
    let show = |row: &Value| {
        let hour = &row["start"].as_str().unwrap()[11..13];
        format!("{hour} {} {} {}", row["n"], row["revision"], row["status"].as_str().unwrap())
    };
    fleet.rows("out.jsonl").iter().map(show).collect()
}

#[test]
fn a_window_that_closes_without_a_site_is_partial_until_its_backlog_revises_it() {
    let mut fleet = hourly_sums();
    NODES.iter().for_each(|node| fleet.commit(node, &[("m", 0, 1.0), ("m", 60, 1.0)]));
    fleet.settle();
    ["a", "c"].iter().for_each(|node| fleet.commit(node, &[("m", 120, 1.0), ("m", 180, 1.0)]));
    fleet.settle();
    assert_eq!(written(&fleet), ["00 3 1 whole"], "a site that can be reached is waited for");

    fleet.away.insert("b".to_owned());
    fleet.commit("b", &[("m", 70, 10.0), ("m", 180, 1.0)]);
    fleet.settle();
    assert_eq!(written(&fleet)[1..], ["01 2 1 partial", "02 2 1 partial"]);
    fleet.away.clear();
    fleet.settle();
    assert_eq!(written(&fleet)[3..], ["01 13 2 whole", "02 2 2 whole"]);
}

#[test]
fn a_correction_or_a_late_reading_revises_only_its_own_row() {
    let mut fleet = hourly_sums();
    let readings = [("m", 0, 1.0), ("n", 1, 5.0), ("m", 60, 1.0), ("m", 120, 1.0)];
    NODES.iter().for_each(|node| fleet.commit(node, &readings));
    fleet.settle();
    for change in [("m", 0, 4.0), ("m", 0, 4.0), ("m", 61, 0.5)] {
        fleet.commit("b", &[change]);
        fleet.settle();
    }
    assert_eq!(written(&fleet)[3..], ["00 6 2 whole", "01 3.5 3 whole"]);
}

#[test]
fn an_outage_revises_nothing_in_a_sink_of_shorter_windows_that_were_whole() {
    let mut plan = plan(&json!([
        window("long", "power", "4h", "sum(value)"),
        window("hourly", "power", "1h", "sum(value)")
    ]));
    plan.sinks.push(Step::new("long", "file", &json!({ "path": "long.jsonl" })).after("long"));
    let mut fleet = Fleet::new(plan, Kind::Gauge, Registry::default());
    NODES
        .iter()
        .for_each(|node| fleet.commit(node, &[0, 60, 120, 180].map(|minute| ("m", minute, 1.0))));
    fleet.settle();
    fleet.away.insert("b".to_owned());
    NODES.iter().for_each(|node| fleet.commit(node, &[("m", 240, 1.0)]));
    fleet.settle();
    fleet.away.clear();
    fleet.settle();
    assert_eq!((written(&fleet).len(), fleet.rows("long.jsonl").len()), (5, 2));
}

#[test]
fn a_counter_that_comes_back_has_its_growth_spread_over_its_silence() {
    let steps = json!([["used", "energy", "power", { "size": "1h" }], window("w", "used", "1h", "sum(energy)")]);
    let mut fleet = Fleet::new(plan(&steps), Kind::Counter, Registry::default());
    let mut history = History::new();
    for (minute, node) in (0..1200).step_by(10).flat_map(|minute| NODES.map(|node| (minute, node)))
    {
        let keys =
            ["m", "n"].into_iter().filter(|key| *key == "m" || !(100..900).contains(&minute));
        let readings = Vec::from_iter(keys.map(|key| (key, minute, minute as f64)));
        history.extend(readings.iter().map(|it| ((node, it.0, it.1), it.2)));
        fleet.commit(node, &readings);
        fleet.step(node);
    }
    fleet.end_streams();
    assert_same(&last_revisions(&fleet), &answer(&steps, Kind::Counter, &history), "a gap");
    assert!(fleet.workers["top"].1.status().revised > 0);
}

#[test]
fn the_last_revisions_are_what_a_job_over_the_final_readings_answers() {
    let hourly = || window("hourly", "power", "1h", "sum(value)");
    let graphs = [
        json!([hourly(), ["high", "filter", "hourly", { "where": "n > 60" }]]),
        json!([["some", "filter", "power", { "where": "value > 7" }], window("w", "some", "20m", "count(*)")]),
        json!([["w", "window", "power", { "size": "90m", "every": "1h", "by": ["key"], "aggregate": { "n": "max(value)" } }]]),
        json!([hourly(), window("longer", "hourly", "4h", "max(n)")]),
        json!([window("held", "power", "1h", "time_weighted_avg(value)")]),
        json!([hourly(), window("peak", "power", "2h", "max(value)"),
            ["top", "select", "peak", { "columns": { "key": "key", "start": "start", "top": "n" } }],
            ["both", "window-join", "hourly top", { "size": "2h" }],
            ["share", "map", "both", { "set": { "n": "n / top" } }]]),
        json!([["used", "energy", "power", { "size": "30m" }], window("w", "used", "1h", "sum(energy)")]),
    ];
    for (steps, seed) in graphs.iter().flat_map(|steps| (0..3).map(move |seed| (steps, seed))) {
        let kind = [Kind::Gauge, Kind::Counter][usize::from(steps[0][0] == "used" && seed > 0)];
        let mut fleet = Fleet::new(plan(steps), kind, Registry::default());
        let history = disturb(&mut fleet, kind, seed);
        fleet.end_streams();
        let wanted = answer(steps, kind, &history);
        assert_same(&last_revisions(&fleet), &wanted, &format!("{steps} with seed {seed}"));
        assert!(fleet.workers["top"].1.status().revised > 0, "{steps} revised nothing");
    }
}

#[track_caller]
fn assert_same(found: &Totals, wanted: &Totals, case: &str) {
    let is_close = |(id, n): &(_, &f64)| found.get(*id).is_some_and(|it| (it - *n).abs() < 1e-9);
    let wrong = wanted.iter().filter(|row| !is_close(row)).map(|row| (row, found.get(row.0)));
    assert_eq!((Vec::from_iter(wrong), found.len()), (vec![], wanted.len()), "{case}");
}

/// Feeds the nodes for some hours, while readings are held back and corrected, and seats go away and
/// restart. Returns the readings as they end up.
fn disturb(fleet: &mut Fleet, kind: Kind, seed: u64) -> History {
    let (mut dice, mut history) = (SmallRng::seed_from_u64(seed), History::new());
    let mut held_back: Vec<(&str, Reading)> = Vec::new();
    for minute in (0..600).step_by(10) {
        let mut value = |dice: &mut SmallRng, id: (_, _, i64)| {
            let base = if kind == Kind::Counter { id.2 as f64 } else { 0.0 };
            *history.entry(id).insert_entry(base + f64::from(dice.random_range(1..10))).get()
        };
        for node in NODES {
            let mut readings = Vec::from_iter(
                ["m", "n"].map(|key| (key, minute, value(&mut dice, (node, key, minute)))),
            );
            held_back
                .extend(readings.extract_if(.., |_| dice.random_ratio(1, 10)).map(|it| (node, it)));
            if dice.random_ratio(1, 8) {
                let then = dice.random_range(0..=minute / 10) * 10;
                held_back.retain(|(of, reading)| (*of, reading.0, reading.1) != (node, "m", then));
                readings.push(("m", then, value(&mut dice, (node, "m", then))));
            }
            let is_due = |(of, _): &mut (&str, _)| {
                *of == node && (minute == 590 || dice.random_ratio(1, 10))
            };
            readings.extend(held_back.extract_if(.., is_due).map(|(_, reading)| reading));
            fleet.commit(node, &readings);
        }
        for _ in 0..8 {
            let (name, _) = SEATS.choose(&mut dice).unwrap();
            match dice.random_range(0..30) {
                0 => fleet.restart(name),
                1 if !fleet.away.remove(*name) => _ = fleet.away.insert((*name).to_owned()),
                _ => _ = fleet.step(name),
            }
        }
    }
    history
}

fn last_revisions(fleet: &Fleet) -> Totals {
    let mut rows = BTreeMap::new();
    for row in fleet.rows("out.jsonl") {
        let id = ["start", "key"].map(|name| row[name].as_str().unwrap().to_owned());
        let revision = row["revision"].as_u64();
        let earlier = rows.insert(id.into(), row);
        assert!(earlier.and_then(|earlier| earlier["revision"].as_u64()) < revision);
    }
    rows.retain(|_, row| row["status"] != "withdrawn");
    assert!(rows.values().all(|row| row["status"] == "whole"));
    rows.into_iter().filter_map(|(id, row)| Some((id, row["n"].as_f64()?))).collect()
}

fn answer(steps: &Value, kind: Kind, history: &History) -> Totals {
    let job = || Job::new(&plan(steps), &Registry::default()).unwrap();
    let mut top = job();
    for node in NODES {
        let (mut job, offer) = (job(), offer(node, kind));
        let meaning =
            jadeflow_flow::reading::Meaning { kind, unit: offer.unit, ..Default::default() };
        let mut feed = JobFeed::new(&mut job, &offer.area);
        let mut intake = feed.begin(0, &Zone::UTC, meaning, Timestamp::now()).unwrap();
        let own = history.iter().filter(|(id, _)| id.0 == node).map(|(id, n)| (id.1, id.2, *n));
        feed.push(&mut intake, batch(&Vec::from_iter(own))).unwrap();
        feed.finish(vec![intake], || Ok::<_, jadeflow_flow::Error>(())).unwrap();
        top.merge(&job.into_partial().unwrap()).unwrap();
    }
    let table = top.finish().unwrap().remove(0);
    let [starts, keys, totals] = ["start", "key", "n"].map(|name| table.column(name).unwrap());
    let ids = starts.iter().zip(&keys).map(|(start, key)| (start.to_string(), key.to_string()));
    ids.zip(totals).filter_map(|(id, n)| Some((id, Cell::number(n)?))).collect()
}
