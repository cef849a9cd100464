//! Both jobs of a fleet's forecast, with no network.

use jadeflow_flow::{
    BuildOperator, Job, Plan, Registry, Step, Table, Texts, Value, Zone,
    reading::{self, Kind},
};
use jadeflow_learn::forecast::{Outlook, Survey, register};
use serde_json::json;

use crate::support::*;

/// A node's series.
type Node = Vec<Points>;

fn run(
    operator: &str,
    settings: &serde_json::Value,
    nodes: &[Node],
    kind: Kind,
    zone: &Zone,
) -> Table {
    let plan = Plan {
        sources: vec![Step::new("in", "sensor", &json!({ "sensor": "power" }))],
        steps: vec![Step::new("step", operator, settings).after("in")],
        sinks: vec![Step::new("out", "answer", &json!({})).after("step")],
        ..Plan::default()
    };
    let job = || Job::new(&plan, &register(Registry::default())).unwrap();
    let (mut top, area) = (job(), "north".parse().unwrap());
    assert!(!top.reads_keys(0));
    for node in nodes {
        let mut own = job();
        let meaning = jadeflow_flow::reading::Meaning { kind, ..Default::default() };
        own.begin(0, (&area, zone), meaning, jadeflow_flow::Timestamp::MAX).unwrap();
        for (key, points) in node.iter().enumerate() {
            let (times, values) = points.iter().map(|(at, value)| (time(*at), *value)).unzip();
            let keys = Texts::repeat(&key.to_string(), points.len());
            own.push(0, &reading::batch(keys, times, values), &area).unwrap();
        }
        top.merge(&own.into_partial().unwrap()).unwrap();
    }
    top.finish().unwrap().remove(0)
}

fn forecast_in(zone: &Zone, nodes: &[Node], kind: Kind) -> Table {
    let survey = run(Survey::NAME, &json!({}), nodes, kind, zone);
    run(Outlook::NAME, &Outlook::settings(request("4h", 0.9), &survey).0, nodes, kind, zone)
}

fn forecast(nodes: &[Node], kind: Kind) -> Table {
    forecast_in(&Zone::UTC, nodes, kind)
}

fn numbers(table: &Table, column: &str) -> Vec<f64> {
    table.column(column).unwrap().into_iter().filter_map(Value::number).collect()
}

/// The same value at every step of three days.
fn steady(value: f64, step: i64) -> Points {
    mapped(&demand(0, 3, step), |_, _| value)
}

#[test]
fn a_node_forecasts_just_what_a_backtest_would_on_its_own_clock() {
    let (points, zone) = (demand(1, 20, HOUR), "Asia/Tokyo".parse().unwrap());
    let node = [vec![points[..points.len() - 4].to_vec()]];
    let table = forecast_in(&zone, &node, Kind::Gauge);
    let series = [readings(&points).series(Kind::Gauge, None, &zone).unwrap()];
    for (row, horizon) in [(0, "1h"), (1, "2h"), (2, "4h"), (3, "4h")] {
        let trials = trials(&series, request(horizon, 0.9));
        let trial = trials[trials.len() - 4 + row];
        let [lower, upper] = trial.forecast.bounds.unwrap();
        let found = ["value", "lower", "upper"].map(|column| numbers(&table, column)[row]);
        assert_eq!(found, [trial.forecast.value, lower, upper]);
        assert_eq!(table.column("start").unwrap()[row], Value::Time(trial.time));
    }
    assert_ne!(numbers(&table, "value"), numbers(&forecast(&node, Kind::Gauge), "value"));
}

#[test]
fn values_and_bounds_of_nodes_add_up() {
    let nodes = [vec![demand(2, 10, HOUR)], vec![demand(3, 10, HOUR)]];
    let [both, one, other] = [&nodes, &nodes[..1], &nodes[1..]].map(|n| forecast(n, Kind::Gauge));
    for column in ["value", "lower", "upper"] {
        let sum = |row: usize| numbers(&one, column)[row] + numbers(&other, column)[row];
        assert_eq!(numbers(&both, column), [0, 1, 2, 3].map(sum));
    }
}

#[test]
fn nodes_that_lag_or_read_faster_forecast_the_same_steps() {
    let nodes = [vec![steady(1.0, 15)], vec![steady(10.0, HOUR)[..40].to_vec()]];
    for (kind, sum) in [(Kind::MeanPower, 11.0), (Kind::IntervalEnergy, 14.0)] {
        let table = forecast(&nodes, kind);
        assert_eq!(numbers(&table, "value"), [sum; 4]);
        assert_eq!(table.column("start").unwrap()[0], Value::Time(time(3 * DAY)));
    }
}

#[test]
fn a_nodes_sum_does_not_dip_while_one_series_is_silent() {
    let node = vec![steady(1.0, HOUR), steady(2.0, HOUR), steady(4.0, HOUR)[..30].to_vec()];
    assert_eq!(numbers(&forecast(&[node], Kind::Gauge), "value"), [7.0; 4]);
}

#[test]
fn counters_give_their_growth() {
    let counter = |offset: f64| mapped(&steady(0.0, HOUR), |minute, _| offset + minute as f64);
    let table = forecast(&[vec![counter(5e6), counter(0.0)]], Kind::Counter);
    assert_eq!(numbers(&table, "value"), [120.0; 4]);
}

#[test]
fn little_history_gives_a_bare_baseline_and_none_is_counted() {
    let table = forecast(&[vec![vec![(0, 1.0), (HOUR, 3.0)]], vec![]], Kind::Gauge);
    assert_eq!(numbers(&table, "value"), [3.0; 4]);
    assert_eq!(table.column("lower").unwrap(), [Value::Null; 4]);
    assert_eq!(table.column("method").unwrap(), [Value::Text("baseline"); 4]);
    assert_eq!(numbers(&table, "share"), [0.5; 4]);
}
