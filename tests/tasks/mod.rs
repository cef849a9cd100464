//! Task graphs.

mod links;
mod pods;
mod routines;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Site, assert_mentions, free_address};

/// Each site's total, joined, and priced from a file. It gives 6 + 30 at a price of 2.
const BILL: &str = "
[task]
class = 'time-sensitive'
deadline = '10m'

[sources]
school = { type = 'sensor', sensor = 'power', run_on = 'school' }
bakery = { type = 'sensor', sensor = 'power', run_on = 'bakery' }
prices = { type = 'table', path = 'prices.csv' }

[steps]
hill = { type = 'aggregate', input = 'school', by = ['area'], aggregate.kw = 'sum(value)' }
port = { type = 'aggregate', input = 'bakery', by = ['area'], aggregate.kw = 'sum(value)' }
both = { type = 'union', input = ['hill', 'port'] }
priced = { type = 'lookup-join', input = ['both', 'prices'], on = ['area'] }
bill = { type = 'aggregate', input = 'priced', by = [], aggregate.cost = 'sum(kw * price)', hints.time = '1m' }
";

/// Two nodes, and the server `rack`, which is fifty times as fast.
fn plant(more_topology: &str) -> Site {
    let rack = format!(
        "[hosts.rack]\naddress = '{}'\n[clusters.north.compute.rack]\nspeed = 50\n",
        free_address()
    );
    let site = Site::with_two_nodes(&(rack + more_topology));
    site.write("prices.csv", "area,price\nnorth/hill,2\nnorth/port,2\n");
    site.write("bill.toml", BILL);
    site
}

fn started(mut site: Site) -> Site {
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "rack", "school", "bakery"]);
    site.whole_answer("power");
    site
}

fn subtask<'a>(placement: &'a Value, name: &str) -> &'a Value {
    let found = placement["subtasks"]
        .as_array()
        .and_then(|all| all.iter().find(|it| it["subtask"] == name));
    found.unwrap_or(&Value::Null)
}

/// The placement of a task, once one of its subtasks is on `node`.
#[track_caller]
fn placed(site: &Site, file: &str, name: &str, node: &str) -> Value {
    let explain = format!("submit {file} --explain --format json");
    site.until(&explain, |it| it.code == 0 && subtask(&it.json(), name)["node"] == node).json()
}

#[test]
fn a_graph_is_spread_over_nodes_and_a_server_and_says_why() {
    let mut site = started(plant(""));
    let placement = placed(&site, "bill.toml", "bill", "rack");
    let (scan, bill) = (subtask(&placement, "school+hill"), subtask(&placement, "bill"));
    assert_eq!((&scan["node"], &bill["runs"]), (&json!("school"), &json!(0)));
    assert_mentions(&scan["passed_over"].to_string(), &["cannot move", "reads sensor"]);
    assert!(bill["finish_ms"].as_f64().unwrap() >= 1200.0, "{bill}");
    assert_eq!(bill["passed_over"].as_object().unwrap().len(), 2);
    let table = site.run("submit bill.toml --explain").succeeded().stdout;
    assert_mentions(&table, &["passed_over", "Expected to finish in"]);

    assert_eq!(site.run("submit bill.toml --format csv").succeeded().stdout, "cost\n72\n");
    // What it has measured takes the place of the hint.
    let placement = site.run("submit bill.toml --explain --format json").succeeded().json();
    assert_eq!(subtask(&placement, "bill")["runs"], 1);
    let status = site.until("status --format json", |it| it.stdout.contains("free_memory")).json();
    let nodes = status["clusters"][0]["nodes"].as_array().unwrap();
    assert!(
        nodes.iter().all(|node| node["load"]["reserved"].as_u64().unwrap_or(0) == 0),
        "{status}"
    );

    site.kill("rack");
    assert_eq!(site.run("submit bill.toml --format csv").succeeded().stdout, "cost\n72\n");
    site.kill("bakery");
    site.run("submit bill.toml").assert_refused(1, &["bakery+port", "lost with its node"]);
}

#[test]
fn the_papers_rule_can_be_chosen_and_sinks_are_written_here_or_on_a_node() {
    let site = plant("");
    site.edit("topology.toml", "[clusters.north]\n", "[clusters.north]\nscheduler = 'tstss'\n");
    let sinks = "[sinks]\nhere = { type = 'file', input = 'bill', path = 'bill.csv' }\n\
                 there = { type = 'file', input = 'school', path = 'raw.csv', run_on = 'school' }";
    site.write("bill.toml", &format!("{BILL}{sinks}"));
    let site = started(site);
    let run = site.until("submit bill.toml --format json", |it| it.code == 0).json();
    assert_eq!(run["placement"]["scheduler"], "tstss");
    assert_eq!(site.read("bill.csv"), "cost\n72\n");
    assert_eq!(site.read(".jadeflow/hosts/school/outputs/task.bill/raw.csv").lines().count(), 4);
}

#[test]
fn readings_leave_their_node_only_if_their_owner_shares_them() {
    let site = plant("");
    site.edit(
        "topology.toml",
        "source = { type = 'file', path = 'bakery",
        "share_rows = true\nsource = { type = 'file', path = 'bakery",
    );
    let site = started(site);
    site.edit("bill.toml", "'sum(value)' }", "'sum(value)', hints.time = '1m' }");
    let placement = placed(&site, "bill.toml", "port", "rack");
    assert_eq!(subtask(&placement, "school+hill")["node"], "school");
    assert_eq!(site.run("submit bill.toml --format csv").succeeded().stdout, "cost\n72\n");

    site.edit("bill.toml", "input = 'school',", "input = 'school', run_on = 'rack',");
    site.run("submit bill.toml").assert_refused(2, &["bill.toml:12", "share_rows", "school"]);
    site.write("raw.toml", "task.class = 'batch'\nsources.a = { type = 'sensor', sensor = 'power', run_on = 'school' }");
    site.run("submit raw.toml").assert_refused(2, &["raw.toml:2", "cannot leave their node"]);
}

#[test]
fn bad_tasks_are_refused_with_their_place_and_cause() {
    let site = started(plant(""));
    placed(&site, "bill.toml", "bill", "rack");
    for (old, new, code, parts) in [
        ("['hill', 'port']", "['hill', 'bill']", 2, &["a cycle"][..]),
        ("'union'", "'onion'", 2, &["bad.toml:14", "unknown step type \"onion\""]),
        ("'10m'", "'100ms'", 2, &["deadline of 100ms", "the best achievable time is"]),
        ("deadline = '10m'", "", 2, &["bad.toml:3", "needs a `deadline`"]),
        ("'time-sensitive'", "'urgent'", 2, &["bad.toml:3", "control"]),
        ("hints.time = '1m'", "hints.memory = 'lots'", 2, &["bad.toml:16", "not a size"]),
        (
            "hints.time = '1m'",
            "hints.memory = '900TB'",
            1,
            &["no node can run subtask bill", "memory"],
        ),
        (", run_on = 'bakery'", "", 2, &["bad.toml:8", "several nodes"]),
        ("run_on = 'bakery'", "run_on = 'bakry'", 2, &["bad.toml:8", "did you mean \"bakery\""]),
        ("deadline = '10m'", "deadline = '10m'\nevery = '1s'", 2, &["give each a sink"]),
    ] {
        site.write("bad.toml", &BILL.replace(old, new));
        site.run("submit bad.toml").assert_refused(code, parts);
    }
    site.write("bad.toml", &format!("{BILL}[sinks]\nout = {{ type = 'file', input = 'bill', path = '../x.csv', run_on = 'rack' }}"));
    site.run("submit bad.toml").assert_refused(2, &["sinks.out", "relative path"]);
    assert_mentions(&site.run("check bill.toml").succeeded().stdout, &["a task"]);
}

#[test]
fn the_example_runs_its_loop_in_each_company() {
    let output = Command::new(env!("CARGO_BIN_EXE_control-loop")).arg("1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    assert_mentions(&printed, &["nothing", "batch work", "time-sensitive work"]);
}
