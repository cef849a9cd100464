//! Services, and what nodes register, through the commands.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::support::{Site, assert_mentions, eventually, free_address};

const TOTAL: &str = "sources.power = { type = 'sensor', sensor = 'power' }\n\
    steps.total = { type = 'aggregate', input = 'power', by = [], aggregate.kw = 'sum(value)' }";
const CALL: &str = "--service total";

/// A node in a cluster of its own, whose `power` sums to 6.
fn mill(node_settings: &str) -> String {
    format!(
        "[hosts.mill]\naddress = '{}'\n[clusters.south]\nhost = 'mill'\n\
         [nodes.mill]\nhost = 'mill'\ncluster = 'south'\narea = 'south/river'\n{node_settings}\n\
         sensors.power = {{ unit = 'kW', source = {{ type = 'file', path = 'school.csv' }} }}\n",
        free_address()
    )
}

fn write_service(site: &Site, settings: &str) {
    site.write("total.toml", TOTAL);
    site.write("service.toml", &format!("[services.total]\ngraph = 'total.toml'\n{settings}"));
}

/// Waits until the service's row in `status` has `value` under `key`.
#[track_caller]
fn until_service(site: &Site, key: &str, value: Value) -> Value {
    let status = site
        .until("status --format json", |o| o.code == 0 && o.json()["services"][0][key] == value);
    status.json()["services"][0].take()
}

#[test]
fn a_declared_service_is_measured_answers_and_shows_in_status_and_metrics() {
    let http = free_address();
    let service = "[services.total]\ngraph = 'total.toml'\nrate = 1\nslo = 'p99=1m'";
    let mut site = Site::with_two_nodes(service);
    site.edit("topology.toml", "[hosts.cloud]", &format!("[hosts.cloud]\nhttp = '{http}'"));
    site.write("total.toml", TOTAL);
    site.run("check").succeeded();
    site.spawn("all", "up");
    until_service(&site, "state", json!("running"));

    assert_eq!(site.whole_answer(CALL), json!([{ "kw": 36 }]));
    assert_eq!(site.whole_answer(&format!("{CALL} --area north/hill")), json!([{ "kw": 6 }]));
    let load =
        site.run(&format!("load {CALL} --rate 20 --for 1s --format json")).succeeded().json();
    let jobs = load["sent"].as_u64().unwrap() + 3;
    assert!(jobs > 10 && load["misses"] == 0 && load["p99_ms"].is_number(), "{load}");
    let row = until_service(&site, "jobs", json!(jobs));
    assert!(row["misses"] == 0 && row["p999_ms"].is_number() && row["basis"] == "model", "{row}");
    site.run("undeploy total").assert_refused(2, &["topology"]);
    site.run("query --service totl").assert_refused(2, &["totl", "total"]);

    eventually(|| {
        let (mut stream, mut page) = (TcpStream::connect(&http).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).unwrap();
        assert!(!page.contains("school") && !page.contains("pods"), "{page}");
        let line = format!("jadeflow_service_jobs_total{{service=\"total\"}} {jobs}\n");
        if page.contains(&line) { Ok(()) } else { Err(page) }
    });
}

#[test]
fn a_declined_service_holds_no_pods_and_each_counter_offer_is_then_accepted() {
    let mut site = Site::with_two_nodes(&mill("pods = 1"));
    site.edit("topology.toml", "cluster = 'north'", "cluster = 'north'\npods = 8");
    site.spawn("all", "up");
    site.whole_answer("power");
    let deploy = |rate: &str, slo: &str| {
        write_service(
            &site,
            &format!("rate = {rate}\nslo = 'p99={slo}'\npods.small.service_time = '1s'"),
        );
        site.run("deploy service.toml")
    };
    // One pod meets a quantile of 5.296 service times over 1 - load, since two clusters are asked.
    let declined = deploy("0.7", "10s");
    assert_eq!(declined.code, 1);
    assert_mentions(&declined.stderr, &["cannot promise", "a rate of 0.47, or a latency of 18s"]);
    let status = site.run("status --format json").json();
    assert_eq!((&status["services"], &status["clusters"][0]["services"]), (&json!([]), &json!([])));
    assert_mentions(&deploy("5", "1s").stderr, &["a rate of", "with a latency of"]);

    deploy("0.47", "10s").succeeded();
    deploy("0.7", "18s").succeeded();
    assert_eq!(deploy("5", "1s").code, 1);
    assert_eq!(site.whole_answer(CALL), json!([{ "kw": 42 }]));
    until_service(&site, "rate", json!(0.7));
    site.run("undeploy total").succeeded();
    site.run("query --service total").assert_refused(2, &["total"]);
}

#[test]
fn services_share_a_pod_as_far_as_each_keeps_its_slo() {
    let mut site = Site::with_two_nodes("");
    site.edit("topology.toml", "cluster = 'north'", "cluster = 'north'\npods = 1");
    site.write("total.toml", TOTAL);
    site.spawn("all", "up");
    site.whole_answer("power");
    let deploy = |name: &str, rate: f64, slo: &str| {
        let contract = format!("rate = {rate}\nslo = 'p99={slo}'\npods.small.service_time = '1s'");
        site.write("service.toml", &format!("[services.{name}]\ngraph = 'total.toml'\n{contract}"));
        site.run("deploy service.toml")
    };
    // Two nodes need 5.296 service times, over the share of the pod that all load leaves idle.
    deploy("tight", 0.1, "10s").succeeded();
    assert_mentions(&deploy("lax", 0.5, "10m").stderr, &["a rate of 0.37"]);
    deploy("lax", 0.37, "10m").succeeded();
}

#[test]
fn a_node_may_refuse_and_then_the_offer_is_a_coverage_whose_answers_are_partial() {
    let mut site = Site::with_two_nodes("");
    site.edit("topology.toml", "[nodes.school]", "[nodes.school]\nreservable = 0");
    site.spawn("all", "up");
    site.whole_answer("power");
    write_service(&site, "rate = 0.1\nslo = 'p99=1m'");
    assert_mentions(&site.run("deploy service.toml").stderr, &["it can offer a coverage of 0.5"]);

    write_service(&site, "rate = 0.1\nslo = 'p99=1m'\ncoverage = 0.5");
    site.run("deploy service.toml").succeeded();
    let outcome = site.run("query --service total --format json");
    let answer = outcome.json();
    assert_eq!((outcome.code, &answer["rows"]), (3, &json!([{ "kw": 30 }])));
    assert_eq!((&answer["missing"], &answer["within_slo"]), (&json!(["north/hill"]), &json!(true)));
    site.run("query --service total --area north/hill").assert_refused(2, &["coverage"]);
}

#[test]
fn a_deployed_service_outlasts_its_master_and_follows_clusters_that_join_and_leave() {
    let mut site = Site::with_two_nodes("");
    site.write("grown.toml", &(site.read("topology.toml") + &mill("")));
    site.run("certs -t grown.toml").succeeded();
    site.start(&["cloud", "north", "school", "bakery"]);
    site.whole_answer("power");
    write_service(&site, "rate = 0.1\nslo = 'p99=1m'");
    site.run("deploy service.toml").succeeded();
    site.kill("cloud");
    site.start(&["cloud"]);
    until_service(&site, "state", json!("running"));

    site.spawn("mill", "up --host mill -t grown.toml");
    site.until("status -t grown.toml --format json", |o| {
        o.code == 0 && o.json()["services"][0]["pods"] == 3
    });
    assert_eq!(site.whole_answer(CALL), json!([{ "kw": 42 }]));

    site.kill("school");
    until_service(&site, "state", json!("at risk"));
    site.start(&["school"]);
    until_service(&site, "state", json!("running"));

    site.kill("mill");
    until_service(&site, "state", json!("at risk"));
    site.until("retire south", |outcome| outcome.code == 0);
    until_service(&site, "state", json!("running"));
    assert_eq!(site.whole_answer(CALL), json!([{ "kw": 36 }]));
}

#[test]
fn jobs_select_on_what_owners_publish() {
    let secret = "[nodes.school.sensors.secret]\nshare = false\nsource = { type = 'file', path = 'school.csv' }";
    let mut site = Site::with_two_nodes(secret);
    site.edit("topology.toml", "[nodes.school]", "[nodes.school]\npublish_depth = 1");
    site.edit(
        "topology.toml",
        "[nodes.school.sensors.power]",
        "[nodes.school.sensors.power]\nfidelity = 0.99\ninterval = '1h'",
    );
    site.edit(
        "topology.toml",
        "[nodes.bakery.sensors.power]",
        "[nodes.bakery.sensors.power]\ninterval = '1m'",
    );
    site.spawn("all", "up");
    let by_area =
        |options: &str| site.whole_answer(&format!("power --by area --agg sum {options}"));
    assert_eq!(by_area("--min-fidelity 0.9"), json!([{ "area": "north", "sum": 6 }]));
    assert_eq!(by_area("--max-interval 5m"), json!([{ "area": "north/port", "sum": 30 }]));
    site.run("query power --min-fidelity 0.999").assert_refused(2, &["fidelity"]);
    site.run("query power --min-fidelity 99").assert_refused(2, &["from 0 to 1"]);
    site.run("query power --area north/hill").assert_refused(2, &["north/hill"]);
    site.run("query secret").assert_refused(2, &["secret"]);
}

#[test]
fn a_wrong_contract_is_refused_with_its_line() {
    let site = Site::with_two_nodes("");
    for (settings, parts) in [
        ("rate = 0", ["service.toml:3", "above zero"]),
        ("rate = 1\nslo = 'p100=1s'", ["service.toml:4", "below 100"]),
        ("rate = 1\nslo = 'p99=2h'", ["service.toml:4", "an hour"]),
        ("rate = 1\ncoverage = 2", ["service.toml:4", "at most 1"]),
    ] {
        write_service(&site, settings);
        site.run("deploy service.toml").assert_refused(2, &parts);
    }
}
