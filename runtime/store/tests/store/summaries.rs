//! Jobs that take summaries, beside jobs that take readings and a reference that takes no shortcut.

use std::{collections::BTreeMap, ops::Range};

use jadeflow_flow::{Error, Job, Period, Plan, Registry, Step, Timestamp, Value, Zone};
use jadeflow_store::Sensor;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;
use tempfile::tempdir;

use crate::support::{Row, commit, file_in, open_sensor};

const SECOND: i64 = 1_000_000_000;
const HOUR: i64 = 3600 * SECOND;

/// By key and start: rows, count, sum, min, max and avg.
type Answer = BTreeMap<(String, i64), Vec<Option<f64>>>;

#[derive(Debug, Clone)]
struct Question {
    times: Range<i64>,
    size: Option<&'static str>,
    zone: &'static str,
    is_by_key: bool,
}

impl Question {
    fn job(&self, aggregate: serde_json::Value) -> Job {
        let [from, to] = [self.times.start, self.times.end].map(Timestamp).map(|it| it.to_string());
        let source = json!({ "sensor": "power", "from": from, "to": to, "tz": self.zone });
        let by = if self.is_by_key { ["key"] } else { ["area"] };
        let mut settings = json!({ "by": by, "aggregate": aggregate });
        self.size.inspect(|size| settings["size"] = json!(size));
        let operator = if self.size.is_some() { "window" } else { "aggregate" };
        let plan = Plan {
            sources: vec![Step::new("in", "sensor", &source)],
            steps: vec![Step::new("sums", operator, &settings).after("in")],
            sinks: vec![Step::new("out", "answer", &json!({})).after("sums")],
            ..Plan::default()
        };
        Job::new(&plan, &Registry::default()).unwrap()
    }

    fn ask(&self, sensor: &Sensor, takes_summaries: bool) -> Answer {
        let mut job = self.job(json!({
            "rows": "count(*)", "count": "count(value)", "sum": "sum(value)",
            "min": "min(value)", "max": "max(value)", "avg": "avg(value)",
        }));
        let (area, times) = ("hill".parse().unwrap(), job.selections()[0].times.clone());
        let outcome: Result<(), Error> = match job.grouping(0).unwrap() {
            grouping if takes_summaries => {
                sensor.summarize(&times, &grouping, |some| job.push_summaries(0, &some, &area))
            }
            _ => sensor.scan(&times, |batch| job.push(0, &batch, &area)),
        };
        outcome.unwrap();
        let row = |cells: Vec<Value<'_>>| {
            let start = cells[1].time().map_or(0, |start| start.0);
            let numbers = cells[cells.len() - 6..].iter().map(|cell| cell.number());
            ((cells[0].text().unwrap().to_owned(), start), numbers.collect())
        };
        job.finish().unwrap()[0].rows().map(row).collect()
    }

    fn work_out(&self, readings: &BTreeMap<(String, i64), Option<f64>>) -> Answer {
        let zone: Zone = self.zone.parse().unwrap();
        let size = self.size.map(|size| size.parse::<Period>().unwrap());
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((key, time), value) in readings.iter().filter(|(id, _)| self.times.contains(&id.1)) {
            let start = size.map_or(0, |size| size.window(Timestamp(*time), &zone).start.0);
            let label = if self.is_by_key { key } else { "hill" };
            groups.entry((label.to_owned(), start)).or_default().push(*value);
        }
        let numbers = |rows: Vec<Option<f64>>| {
            let values = || rows.iter().flatten().copied();
            let (count, sum) = (values().count() as f64, values().reduce(|a, b| a + b));
            let (min, max) = (values().reduce(f64::min), values().reduce(f64::max));
            vec![Some(rows.len() as f64), Some(count), sum, min, max, sum.map(|sum| sum / count)]
        };
        groups.into_iter().map(|(group, rows)| (group, numbers(rows))).collect()
    }
}

/// Values are quarters, whose sums are exact in any order. Runs overlap, and so correct each other.
fn run() -> impl Strategy<Value = Vec<Row>> {
    let value = prop::option::weighted(0.8, (-400..400).prop_map(|n| f64::from(n) / 4.0));
    let step = select(&[10, 10, 30, -20, 900][..]);
    (select(&["a", "b", "c"][..]), -2000..2000_i64, step, vec(value, 1..40), 1..1500_usize)
        .prop_map(|(key, start, step, values, length)| {
            let times = (0..).map(|n| (start * 10 + n * step) * SECOND);
            let rows = times.zip(values.into_iter().cycle()).take(length);
            rows.map(|(time, value)| (key.into(), time, value)).collect()
        })
}

fn question() -> impl Strategy<Value = Question> {
    let sizes = select(&[None, None, Some("1h"), Some("3h"), Some("1d"), Some("25m")][..]);
    let zones = select(&["UTC", "UTC", "Asia/Kolkata"][..]);
    let edge = |hours: Range<i64>| {
        let slip = select(&[0, 0, 1, -1, 1234 * SECOND][..]);
        (hours, slip).prop_map(|(hour, slip)| hour * HOUR + slip)
    };
    (edge(-16..1), edge(2..30), sizes, zones, any::<bool>()).prop_map(
        |(from, to, size, zone, is_by_key)| Question { times: from..to, size, zone, is_by_key },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    })]

    #[test]
    fn summaries_give_the_answers_of_the_readings_after_late_corrected_and_null_ones(
        steps in vec((vec(run(), 1..3), vec(question(), 3)), 15..25),
    ) {
        let folder = tempdir().unwrap();
        let (sensor, mut readings) = (open_sensor(&folder), BTreeMap::new());
        for (runs, questions) in steps {
            commit(&sensor, &runs.concat());
            readings.extend(runs.concat().into_iter().map(|(key, time, value)| ((key, time), value)));
            for question in questions {
                let wanted = question.work_out(&readings);
                prop_assert_eq!(&question.ask(&sensor, true), &wanted, "{:?}", question);
                prop_assert_eq!(&question.ask(&sensor, false), &wanted, "{:?}", question);
            }
        }
    }
}

const HOURLY: Question =
    Question { times: 0..9 * HOUR, size: Some("1h"), zone: "UTC", is_by_key: true };

#[test]
fn whole_hours_are_answered_without_the_readings() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    commit(&sensor, &Vec::from_iter((0..4000).map(|n| ("a".into(), n * 10 * SECOND, Some(1.0)))));
    let wanted = HOURLY.ask(&sensor, false);
    rusqlite::Connection::open(file_in(&folder)).unwrap().execute("DELETE FROM packs", []).unwrap();
    assert_eq!((HOURLY.ask(&sensor, true), wanted.len()), (wanted, 9));
}

#[test]
fn an_aggregate_that_summaries_cannot_give_gets_the_readings() {
    for call in
        ["sum(value * 2)", "sum(1)", "count(key)", "stddev(value)", "max(time)", "last(value)"]
    {
        assert!(HOURLY.job(json!({ "n": "count(*)", "x": call })).grouping(0).is_none(), "{call}");
    }
}
