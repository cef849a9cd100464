//! Graphs as jobs: what runs on the nodes, and what may leave them.

use std::fs;

use jadeflow::{
    Client, Error, File, Graph, Host, Join, Key, Row, Sensor, Setback, Stream, Timestamp, Topology,
    count,
    flow::{self, Batch, Build, BuildOperator, Operator, Output, Placement, Schema, Settings},
    minutes, sum,
};
use serde_json::json;

use crate::support::{Site, assert_mentions};

const POWER: &str = "sources.power = { type = 'sensor', sensor = 'power' }";

fn write_job(site: &Site, lines: &[&str]) {
    site.write("job.toml", &lines.join("\n"));
}

#[test]
fn prices_and_a_table_go_along_and_the_master_runs_what_follows_the_cut() {
    let mut site = Site::with_two_nodes("");
    site.write("prices.csv", "ts,price\n2024-01-01T02:00:00Z,10\n2024-01-01T00:00:00Z,1\n");
    site.write("taxes.csv", "area,tax\nnorth/hill,1\nnorth/port,2\n");
    write_job(
        &site,
        &[
            POWER,
            "sources.prices = { type = 'file', path = 'prices.csv' }",
            "sources.taxes = { type = 'table', path = 'taxes.csv', key = 'area' }",
            "steps.priced = { type = 'asof-join', input = ['power', 'prices'] }",
            "steps.taxed = { type = 'lookup-join', input = ['priced', 'taxes'] }",
            "steps.bills = { type = 'aggregate', input = 'taxed', by = 'area', aggregate.cost = 'sum(value * price * tax)' }",
            "steps.halves = { type = 'map', input = 'bills', set.half = 'cost / 2' }",
            "sinks.out = { type = 'file', input = 'halves', path = 'out.csv' }",
        ],
    );
    assert_mentions(&site.run("check job.toml").succeeded().stdout, &["a job"]);
    site.spawn("all", "up");
    site.whole_answer("--graph job.toml");
    assert_eq!(site.read("out.csv"), "area,cost,half\nnorth/hill,33,16.5\nnorth/port,330,165\n");
    assert_eq!(
        site.whole_answer("--graph job.toml --area north/port --to 2024-01-01T01:00Z"),
        json!([{ "area": "north/port", "cost": 10, "half": 5 }])
    );
}

#[test]
fn a_lookup_takes_more_readings_than_a_step_may_hold() {
    let mut site = Site::with_two_nodes(
        "[nodes.school.sensors.rooms]\nsource = { type = 'simulator', meters = 100, history = '7d' }",
    );
    site.write("taxes.csv", "area,tax\nnorth/hill,1\n");
    write_job(
        &site,
        &[
            "sources.rooms = { type = 'sensor', sensor = 'rooms' }",
            "sources.taxes = { type = 'table', path = 'taxes.csv', key = 'area' }",
            "steps.taxed = { type = 'lookup-join', input = ['rooms', 'taxes'] }",
            "steps.all = { type = 'aggregate', input = 'taxed', by = [], aggregate.n = 'count(tax)' }",
        ],
    );
    site.spawn("all", "up");
    let is_all = |rows: &serde_json::Value| rows[0]["n"].as_u64() > Some(flow::Job::LIMIT.0 as u64);
    site.until("query --graph job.toml --timeout 1m --format json", |outcome| {
        assert_ne!(outcome.code, 2, "{outcome:?}");
        outcome.code == 0 && is_all(&outcome.json()["rows"])
    });
}

#[test]
fn a_step_that_needs_other_nodes_rows_and_a_result_of_raw_readings_are_refused() {
    let site = Site::empty();
    let total = "steps.all = { type = 'aggregate', input = 's', aggregate.n = 'count(*)' }";
    let raw = "readings stay on their node";
    for (lines, parts) in [
        (&[][..], ["toml:1: sources.power", raw]),
        (&["steps.s = { type = 'filter', input = 'power', where = 'true' }"], ["toml:2", raw]),
        (
            &[
                "steps.s = { type = 'window', input = 'power', size = '1h', aggregate.n = 'count(*)' }",
                "sinks.out = { type = 'file', input = 's.late', path = 'out.csv' }",
            ],
            ["\"s.late\"", raw],
        ),
        (
            &[
                "steps.s = { type = 'lag', input = 'power', by = 'area', set.d = 'lag(value)' }",
                total,
            ],
            ["toml:2: steps.s", "needs rows of other nodes"],
        ),
        (
            &["steps.s = { type = 'deduplicate', input = 'power', by = 'value' }", total],
            ["toml:2: steps.s", "put it after an aggregate"],
        ),
        (
            &["steps.s = { type = 'filter', input = 'powr', where = 'true' }", total],
            ["toml:2", "did you mean \"power\""],
        ),
    ] {
        write_job(&site, &[&[POWER], lines].concat());
        // A standing graph may keep raw readings, since its sinks can run on the nodes.
        let code = if lines.concat().contains("sinks.") { 0 } else { 2 };
        site.run("check job.toml").assert_refused(code, &parts);
    }
}

#[test]
fn no_graph_learns_keys_that_are_not_shared() {
    let source = "source = { type = 'file', path = 'rooms.csv', key = 'room' }";
    let mut site = Site::with_two_nodes(&format!(
        "[nodes.school.sensors.private]\n{source}\n\
         [nodes.school.sensors.shared]\nshare_keys = true\n{source}"
    ));
    site.write("rooms.csv", "ts,room,kw\n2024-01-01,gym,1\n2024-01-01,lab,2\n");
    site.write("guesses.csv", "ts,area,key,value\n2024-01-01,north/hill,gym,1\n");
    site.spawn("all", "up");
    let write = |step: &str, by: &str| {
        write_job(
            &site,
            &[
                "sources.private = { type = 'sensor', sensor = 'private' }",
                "sources.shared = { type = 'sensor', sensor = 'shared' }",
                "sources.guesses = { type = 'file', path = 'guesses.csv', key = ['area', 'key'] }",
                &format!("steps.s = {{ {step} }}"),
                &format!(
                    "steps.all = {{ type = 'aggregate', input = 's', by = [{by}], aggregate.n = 'count(*)' }}"
                ),
                "sinks.out = { type = 'file', input = 'all', path = 'out.csv' }",
            ],
        );
    };
    let both_sensors = "type = 'asof-join', input = ['shared', 'private'], how = 'inner'";
    write(both_sensors, "");
    assert_eq!(site.whole_answer("--graph job.toml"), json!([{ "n": 2 }]));

    for (step, by) in [
        ("type = 'filter', input = 'private', where = 'true'", "'key'"),
        ("type = 'filter', input = 'private', where = \"key = 'gym'\"", ""),
        ("type = 'map', input = 'private', set.copy = 'upper(key)'", "'copy'"),
        ("type = 'asof-join', input = ['private', 'guesses'], how = 'inner'", ""),
        (both_sensors, "'key'"),
    ] {
        write(step, by);
        site.run("query --graph job.toml").assert_refused(2, &["\"private\"", "share_keys"]);
    }
}

#[test]
fn a_partial_answer_is_written_only_when_that_is_allowed() {
    let mut site = Site::with_two_nodes("");
    write_job(
        &site,
        &[
            POWER,
            "steps.all = { type = 'aggregate', input = 'power', by = [], aggregate.kw = 'sum(value)' }",
            "sinks.out = { type = 'file', input = 'all', path = 'out.csv' }",
        ],
    );
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "school"]);
    site.whole_answer("power --area north/hill");
    site.until("query --graph job.toml", |outcome| outcome.code == 3);
    assert!(!fs::exists(site.path("out.csv")).unwrap());
    site.until("query --graph job.toml --allow-partial", |outcome| {
        outcome.code == 0 && site.read("out.csv") == "kw\n6\n"
    });
}

#[test]
fn a_job_that_outgrows_its_limit_says_what_to_change() {
    let mut site = Site::with_two_nodes("");
    write_job(
        &site,
        &[
            POWER,
            "steps.all = { type = 'window', input = 'power', size = '1ms', max_gap = '1h', by = [], aggregate.kw = 'time_weighted_avg(value)' }",
        ],
    );
    site.spawn("all", "up");
    let refusal = site.until("query --graph job.toml --timeout 1m", |outcome| outcome.code == 2);
    refusal.assert_refused(2, &["too large", "larger windows"]);
}

/// Passes each row on twice.
struct Twice(Schema);

impl BuildOperator for Twice {
    const NAME: &'static str = "twice";

    fn build(_: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        Some(Self(build.input.clone()))
    }
}

impl Operator for Twice {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), flow::Error> {
        output.emit(batch.clone())?;
        output.emit(batch)
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}

#[derive(Row)]
struct Reading {
    value: f64,
}

#[derive(Row)]
struct Tax {
    area: Key,
    tax: f64,
}

#[derive(Row, Debug, PartialEq)]
struct Total {
    sum: f64,
}

fn power(graph: &Graph) -> Stream<Reading> {
    graph.source(Sensor::named("power"))
}

/// Runs the hosts with `graph`'s code, and waits until they all answer.
async fn start(site: &Site, graph: &Graph) -> (Host, Client) {
    let topology = Topology::load(site.path("topology.toml")).unwrap();
    let host = Host::builder(topology.clone()).registry(graph.registry()).start().await.unwrap();
    site.whole_answer("power");
    (host, Client::connect(&topology).await.unwrap())
}

#[tokio::test]
async fn a_client_runs_its_own_operator_and_closures_on_hosts_that_have_them() {
    let site = Site::with_two_nodes("");
    site.write("taxes.csv", "area,tax\nnorth/hill,100\nnorth/port,1\n");
    let graph = Graph::new().operator::<Twice>();
    let taxes = graph.source(File::<Tax>::table(site.path("taxes.csv")).key("area"));
    let taxed = power(&graph).filter(|reading| reading.value > 2.0).join(&taxes, Join::lookup());
    let total = taxed.step("twice", ()).key_by([]).aggregate([sum("value * tax")]);
    let total = total.typed::<Total>().collect();

    let (_host, client) = start(&site, &graph).await;
    client.job(&graph).timeout(minutes(3)).await.unwrap();
    assert_eq!(total.take(), [Total { sum: 660.0 }]);

    let refusal = async |filter: &dyn Fn(Stream<Reading>) -> Stream<Reading>| {
        let graph = Graph::new();
        _ = filter(power(&graph)).aggregate([sum("value")]);
        let Err(Error::Invalid(message)) = client.job(&graph).await else { panic!("it ran") };
        message
    };
    let unknown = refusal(&|power| power.filter(|reading| reading.value > 3.0)).await;
    assert_mentions(&unknown, &["lacks this graph's code", "jobs.rs"]);
    let least = 3.0;
    let capturing = refusal(&|power| power.filter(move |reading| reading.value > least)).await;
    assert_mentions(&capturing, &["captures values"]);
}

#[derive(Row)]
struct Stamped {
    area: Key,
    key: Key,
    time: Timestamp,
}

#[tokio::test]
async fn rows_that_a_closure_makes_late_are_not_lost_in_silence() {
    let site = Site::with_two_nodes(
        "[nodes.school.sensors.rooms]\nshare_keys = true\nsource = { type = 'simulator', history = '7d' }",
    );
    let graph = Graph::new();
    let rooms = graph.source(Sensor::<Stamped>::named("rooms"));
    let earlier = rooms.map(|row| Stamped { time: row.time - minutes(15), ..row });
    _ = earlier.deduplicate().aggregate([count()]);
    let (_host, client) = start(&site, &graph).await;
    site.until("query rooms --format json", |o| {
        o.code == 0 && o.json()["rows"][0]["count"].as_u64() > Some(10_000)
    });
    let answer = client.job(&graph).timeout(minutes(3)).await.unwrap();
    assert_eq!(answer.missing[0].reason, Setback::Failed);
}
