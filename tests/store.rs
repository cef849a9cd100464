//! What a host keeps, and the commands that look at it.

use std::{fs, io, process::Command};

use serde_json::{Value, json};

use crate::{
    support::{Site, assert_mentions},
    writes::Edge,
};

const START: u32 = 1_704_067_200;

/// Two meters' readings, one a minute.
fn minutes(range: std::ops::Range<u32>) -> String {
    let line = |n, meter| format!("power,meter={meter} watts={} {}\n", n % 7, START + 60 * n);
    range.flat_map(|n| ["a", "b"].map(|meter| line(n, meter))).collect()
}

fn holdings(site: &Site, more: &str) -> Value {
    site.run(&format!("store info --format json{more}")).succeeded().json()[0]["sensors"][0].take()
}

#[test]
fn a_backup_of_a_running_host_restores_its_readings() {
    let mut edge = Edge::new("");
    edge.site.run("store info").assert_refused(2, &["no host has a store here"]);
    edge.site.run("store info --host edge").assert_refused(1, &["cannot open the store"]);
    edge = edge.started();
    assert_eq!([edge.write(&minutes(0..1500)), edge.write(&minutes(1500..1505))], [204; 2]);
    let (before, totals) = (holdings(&edge.site, ""), edge.totals());
    assert_eq!([&before["series"], &before["readings"]], [2, 3010]);
    edge.site.run("store verify").succeeded();
    edge.site.run("store backup copy.sqlite").succeeded();
    edge.site.run("store backup copy.sqlite").assert_refused(1, &["copy.sqlite", "exists"]);
    assert_eq!(holdings(&edge.site, " --store copy.sqlite"), before);

    edge.site.kill("edge");
    assert_eq!(holdings(&edge.site, ""), before);
    let folder = edge.site.path(".jadeflow/hosts/edge");
    fs::remove_dir_all(&folder).and_then(|()| fs::create_dir(&folder)).unwrap();
    fs::copy(edge.site.path("copy.sqlite"), folder.join("store.sqlite")).unwrap();
    assert_eq!(edge.started().totals(), totals);
}

#[test]
fn a_damaged_store_is_reported_and_left_as_it_is() {
    let mut edge = Edge::new("").started();
    assert_eq!(edge.write(&minutes(0..1500)), 204);
    edge.site.run("store backup copy.sqlite").succeeded();
    edge.site.kill("edge");
    let whole = fs::read(edge.site.path("copy.sqlite")).unwrap();
    let (folder, damaged) = (edge.site.path(".jadeflow/hosts/edge"), &whole[..whole.len() / 2]);
    fs::remove_dir_all(&folder).and_then(|()| fs::create_dir(&folder)).unwrap();
    fs::write(folder.join("store.sqlite"), damaged).unwrap();
    edge.site.run("up").assert_refused(1, &["store.sqlite", "damaged or cut short"]);
    let verdict = edge.site.run("store verify --format json");
    assert_eq!((verdict.code, verdict.json().as_array().unwrap().len()), (1, 1));
    assert!(fs::read(folder.join("store.sqlite")).unwrap() == damaged);
}

#[test]
fn an_export_imports_as_the_same_readings() {
    let edge = Edge::new("").started();
    let keys = ["007", "1.50", r#"a\,\ "b""#, "é", "null", "1e3", "true", "-3", "'q"];
    let values = ["0.1", "-1e-7", "1.234", "123456789012345678", "1e300", "0", "1", "2", "3"];
    let lines = keys.iter().zip(values).zip(1..).map(|((key, value), nanos)| {
        format!("power,meter={key} watts={value} {START}00000000{nanos}\n")
    });
    assert_eq!(edge.post("/write", crate::writes::TOKEN, String::from_iter(lines)).0, 204);
    edge.site
        .write("null.csv", "key,time,value\na,2024-01-02T00:00:00Z,\na,2024-01-03T00:00:00Z,1");
    let own = "--node school --sensor power";
    edge.site.run(&format!("import null.csv {own} --key key")).succeeded();
    for file in ["all.jsonl", "all.csv"] {
        edge.site.run(&format!("store export {file} {own}")).succeeded();
        let counts = edge.site.run(&format!("import {file} {own} --key key --format json")).json();
        assert_eq!(counts, json!({ "read": 11, "changed": 0, "rejected": 0 }), "{file}");
    }
    assert_eq!(edge.write(r"power,meter=\=1+1 watts=1 1"), 204);
    assert_mentions(&edge.site.run(&format!("store export {own}")).stderr, &["such as \"=1+1\""]);
    let last = edge.site.run(&format!("store export {own} --from 2024-01-03")).succeeded();
    assert_eq!(last.stdout, "key,time,value\na,2024-01-03T00:00:00Z,1\n");
    edge.site.run("store export --node school --sensor powr").assert_refused(2, &["school/power"]);
}

#[test]
fn a_replay_gives_the_rows_that_a_job_does_with_no_host_running() {
    let edge = Edge::new("");
    edge.site.edit("topology.toml", "share_keys = true", "share_keys = true\nunit = 'kW'");
    let mut edge = edge.started();
    assert_eq!(edge.write(&minutes(0..6000)), 204);
    let graph = "sources.power = { type = 'sensor', sensor = 'power', unit = 'W' }\n\
        steps.metered = { type = 'energy', input = 'power', size = '15m' }\n\
        steps.hours = { type = 'window', input = 'metered', size = '1h', by = 'area', \
                        aggregate = { kwh = 'sum(round(energy * 600))' } }\n\
        sinks.hours = { type = 'file', input = 'hours', path = 'hours.csv' }\n";
    edge.site.write("graph.toml", graph);
    let range = "--from 2024-01-01T03:20:00Z --to 2024-01-04T05:10:00Z";
    edge.site.until(&format!("query --graph graph.toml {range}"), |outcome| outcome.code == 0);
    let wanted = edge.site.read("hours.csv");
    edge.site.kill("edge");

    fs::remove_file(edge.site.path("hours.csv")).unwrap();
    let rows = "sinks.rows = { type = 'file', input = 'power', path = 'rows.csv' }";
    edge.site.write("graph.toml", &format!("{graph}{rows}"));
    let report = edge.site.run(&format!("replay graph.toml --node school {range} --format json"));
    assert_eq!(report.json(), json!({ "read": 8860, "written": 8935, "late": 0, "rejected": 0 }));
    assert_eq!(edge.site.read("hours.csv"), wanted);
    let first = "key,time,value,area\na,2024-01-01T03:20:00Z,4000,hill\nb,2024-01-01T03:20:00Z,";
    assert!(edge.site.read("rows.csv").starts_with(first));
}

#[test]
fn retention_deletes_what_the_topology_says_and_reports_it() {
    let edge = Edge::new("retention.age = '1d'").started();
    assert_eq!(edge.write(&minutes(0..2881)), 204);
    let report = edge.site.logged("edge", "retention deleted");
    assert_mentions(&report, &["sensor power on node school before 2024-01-02T00:00:00Z"]);
    assert_eq!(edge.totals()["count"], 2 * 1441);
    assert_eq!(holdings(&edge.site, "")["expired_before"], "2024-01-02T00:00:00Z");
    edge.site.edit("topology.toml", "age = '1d'", "size = '12'");
    edge.site.run("check").assert_refused(2, &["topology.toml:", "such as 500MB"]);
}

#[tokio::test]
async fn a_clean_stop_commits_the_polled_readings_that_were_gathered() {
    let site = Site::empty();
    let topology = "master.host = 'edge'\nclusters.north.host = 'edge'\n\
        nodes.school = { host = 'edge', cluster = 'north', area = 'hill', sensors.power.source = \
        { type = 'simulator', interval = '10ms' } }\nhosts.edge.address = ";
    site.write("topology.toml", &format!("{topology}'{}'", crate::support::free_address()));
    let topology = jadeflow::Topology::load(site.path("topology.toml")).unwrap();
    let host = jadeflow::Host::builder(topology).start().await.unwrap();
    site.whole_answer("power");
    let stopped = jadeflow::Timestamp::now();
    host.shutdown().await;
    let latest: jadeflow::Timestamp =
        holdings(&site, "")["latest"].as_str().unwrap().parse().unwrap();
    assert!(latest >= stopped - std::time::Duration::from_millis(20), "{latest} {stopped}");
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_gets_503_until_there_is_room_again() {
    let edge = Edge::new("");
    let disk = edge.site.path(".jadeflow/hosts");
    fs::create_dir_all(&disk).unwrap();
    let mount = ["-t", "tmpfs", "-o", "size=16m", "tmpfs"];
    assert!(Command::new("mount").args(mount).arg(&disk).status().unwrap().success());
    let edge = edge.started();
    let mut filler = fs::File::create(disk.join("filler")).unwrap();
    io::copy(&mut io::repeat(0), &mut filler).unwrap_err();
    let statuses = [0..100, 100..200].map(|range| edge.write(&minutes(range)));
    let kept = edge.totals()["count"].take();
    filler.set_len(0).unwrap();
    let later = (edge.write(&minutes(0..200)), edge.totals()["count"].take());
    assert!(Command::new("umount").arg("--lazy").arg(&disk).status().unwrap().success());
    assert_eq!((statuses, kept, later), ([503; 2], json!(0), (204, json!(400))));
    edge.site.logged("edge", "refused for now: the disk is full");
}

#[test]
fn energy_is_the_same_for_any_number_of_series_and_a_replay_invents_no_silence() {
    let mut edge = Edge::new("");
    edge.site.edit(
        "topology.toml",
        "share_keys = true",
        "share_keys = true\nunit = 'kW'\nkind = 'mean-power'",
    );
    edge = edge.started();
    let line =
        |at: u64| format!("power,meter=m{} watts=2 {}\n", at / 4, 1_704_067_200 + at % 4 * 3600);
    assert_eq!(edge.write(&String::from_iter((0..40_000).map(line))), 204);
    assert_eq!(edge.site.whole_answer("power --agg energy --timeout 60s")[0]["energy"], 80_000.0);

    let graph = "sources.power = { type = 'sensor', sensor = 'power' }
        steps.quiet = { type = 'silence', input = 'power', after = '90m' }
        sinks.alerts = { type = 'file', input = 'quiet', path = 'alerts.csv' }";
    edge.site.write("alerts.toml", graph);
    edge.site.run("replay alerts.toml --node school --to 2024-01-01T01:30").succeeded();
    assert_eq!(edge.site.read("alerts.csv").lines().count(), 1);
}
