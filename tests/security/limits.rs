//! What a plan from the network may use of a node.

use crate::support::{Site, assert_mentions};

const SENSOR: &str = "sources.power = { type = 'sensor', sensor = 'power', area = 'north/hill' }\n";

fn limited(limits: &str) -> Site {
    let mut site =
        Site::with_two_nodes("[nodes.school.sensors.safe]\nshare = false\nsource.type = 'input'\n");
    site.edit(
        "topology.toml",
        "[hosts.school]\n",
        &format!("[hosts.school]\nlimits = {{ {limits} }}\n"),
    );
    site.spawn("all", "up");
    site.until("query power --area north/port", |it| it.code == 0);
    site
}

#[test]
fn a_hosts_limits_bound_each_subtasks_state_result_and_time() {
    for (limits, parts) in
        [("state = 2", "too large"), ("result = '1B'", "too large"), ("time = '1ns'", "timed out")]
    {
        let site = limited(limits);
        site.until("query power --area north/hill --every 1h", |it| {
            it.code != 0 && it.stderr.contains(parts)
        });
    }
}

#[test]
fn a_plan_names_no_command_url_or_private_sensor_and_fills_no_disk() {
    let site = limited("outputs = '1B'");
    for (sink, cause) in [
        ("type = 'webhook', url = 'http://127.0.0.1:9/'", "a sink is a file"),
        ("type = 'file', path = '/tmp/out.csv'", "a sink is a file"),
        ("type = 'store', sensor = 'safe'", "a sink is a file"),
    ] {
        site.write("graph.toml", &format!("{SENSOR}sinks.out = {{ input = 'power', {sink} }}"));
        site.run("submit graph.toml").assert_refused(2, &[cause]);
    }
    site.run("query safe").assert_refused(2, &["unknown sensor"]);

    site.write(
        "graph.toml",
        &format!("{SENSOR}sinks.out = {{ input = 'power', type = 'file', path = 'out.csv' }}"),
    );
    site.until("submit graph.toml --name first", |it| it.code == 0);
    site.until("status --format json", |it| it.code == 0 && it.json()["graphs"][0]["written"] == 3);
    site.run("submit graph.toml --name second");
    site.logged("all", "is at its limit of 1 B");
}

#[test]
fn steps_that_would_multiply_rows_or_text_without_end_are_stopped() {
    let site = Site::empty();
    site.write("one.csv", "ts,name\n2024-01-01T00:00:00Z,ab\n");
    let chain = |step: &dyn Fn(usize) -> String| {
        let steps =
            String::from_iter((1..=40).map(|at| format!("steps.s{at} = {{ {} }}\n", step(at - 1))));
        let ends = "sources.s0 = { type = 'file', path = 'one.csv' }\nsinks.out = { type = 'file', input = 's40', path = '-' }\n";
        site.write("graph.toml", &(steps + ends));
        site.run("run graph.toml")
    };
    chain(&|at| format!("type = 'union', input = ['s{at}', 's{at}']"))
        .assert_refused(2, &["steps.s15", "at most 16384"]);
    let doubled =
        chain(&|at| format!("type = 'map', input = 's{at}', set.name = 'concat(name, name)'"));
    assert_mentions(&doubled.succeeded().stdout, &["2024-01-01T00:00:00Z,\n"]);
}
