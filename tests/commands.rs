//! A new user's first commands.

use serde_json::json;

use crate::support::{Site, assert_mentions, free_address};

#[test]
fn the_demo_shows_a_job_and_a_model_on_meters_that_it_calls_simulated() {
    let demo = Site::empty().run("demo --exit").succeeded();
    assert_mentions(
        &demo.stdout,
        &["simulated", "Complete answer", "the SLO of p99=50ms", "naive"],
    );
}

#[test]
fn the_starter_topology_is_valid_and_answers_a_job() {
    let mut site = Site::empty();
    site.run("init .").succeeded();
    site.run("init .").assert_refused(2, &["exists already"]);
    assert_mentions(&site.run("check").succeeded().stdout, &["4 hosts", "2 nodes", "1 model"]);

    let moved = |text: String, port| text.replace(&format!("127.0.0.1:{port}"), &free_address());
    site.write("topology.toml", &[7400, 7401].into_iter().fold(site.read("topology.toml"), moved));
    site.spawn("all", "up");
    let rows = site.whole_answer("power --by area,key --agg count");
    assert_eq!(rows.as_array().unwrap().len(), 10);
    assert_mentions(&site.run("status").succeeded().stdout, &["school", "(simulated)", "rising"]);
}

#[test]
fn queries_select_group_and_window() {
    let mut site = Site::with_two_nodes("");
    site.spawn("all", "up");
    assert_eq!(
        site.whole_answer("power"),
        json!([{ "count": 6, "sum": 36, "min": 1, "max": 15, "avg": 6 }])
    );
    assert_eq!(
        site.whole_answer("power --area north/port --from 2024-01-01T01:00Z --by area:1 --agg sum"),
        json!([{ "area": "north", "sum": 25 }])
    );
    // Midnight in the Azores is 01:00 UTC.
    let days = site.run("query power --every 1d --tz Atlantic/Azores --agg sum --format csv");
    assert_eq!(
        days.succeeded().stdout,
        "start,end,sum\n\
         2023-12-31T00:00:00-01:00,2024-01-01T00:00:00-01:00,6\n\
         2024-01-01T00:00:00-01:00,2024-01-02T00:00:00-01:00,30\n"
    );
}

#[test]
fn a_graph_file_runs_and_reports() {
    let site = Site::empty();
    site.write(
        "meters.csv",
        "ts,meter,kwh,voltage\n2024-01-01T00:00:00Z,a,1,230\n2024-01-01T00:05:00Z,a,2,190\n\
         yesterday,a,9,230\n2024-01-01T00:10:00Z,a,4,231\n2024-01-01T00:15:00Z,b,8,229\n",
    );
    site.write("graph.toml", include_str!("../topology/examples/quarter-hours.toml"));
    let report = site.run("run graph.toml --format json").succeeded();
    assert_eq!(report.json(), json!({ "read": 4, "written": 2, "late": 0, "rejected": 1 }));
    assert_mentions(&report.stderr, &["meters.csv:4", "yesterday"]);
    assert_eq!(
        site.read("out.csv"),
        "meter,start,end,n,total,low,high,mean\n\
         a,2024-01-01T00:00:00Z,2024-01-01T00:15:00Z,2,5,1,4,2.5\n\
         b,2024-01-01T00:15:00Z,2024-01-01T00:30:00Z,1,8,8,8,8\n"
    );
}

#[test]
fn times_with_no_offset_are_on_the_nodes_clock() {
    let mut site = Site::with_two_nodes("");
    let in_paris = site.read("topology.toml").replace("area =", "tz = 'Europe/Paris'\narea =");
    site.write("topology.toml", &in_paris);
    site.write("school.csv", "ts,kw\n2024-01-01 12:00,7\n");
    site.spawn("all", "up");
    let rows = site.whole_answer("power --area north/hill --every 1h --agg sum");
    assert_eq!(rows[0]["start"], "2024-01-01T11:00:00Z");
}
