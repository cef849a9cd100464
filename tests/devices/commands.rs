//! The command feed, what messages mean, and `tap`.

use std::fs;

use serde_json::json;

use super::House;
use crate::support::{Site, assert_mentions, eventually};

/// The sensor `power` gets the lines of the file `lines`, from a program that keeps running.
pub fn printing(lines: &str, settings: &str, more: &str) -> House {
    let house = House::new(&format!(
        "tz = 'Europe/Berlin'\nsensors.power.source = {{ type = 'command', \
         command = ['tail', '-n', '+1', '-s', '0.1', '-f', 'lines'], {settings} }}\n{more}"
    ));
    house.site.write("lines", lines);
    house
}

#[test]
fn null_and_unavailable_are_missing_and_neither_zero_nor_a_reset() {
    let values = ["3.737", "null", "\"unavailable\"", "NaN", "\"3.746\""];
    let line =
        |(minute, value)| format!("{{\"t\":\"2024-01-01T01:0{minute}:00\",\"kwh\":{value}}}\r\n");
    let lines = String::from_iter(values.iter().enumerate().map(line));
    let lines = format!("\u{feff}{{\"rssi\":-60}}\n\noffline\n{lines}");
    let more = "sensors.power.kind = 'counter'\nsensors.power.unit = 'kWh'";
    let house = printing(&lines, "value = 'kwh', time = 't'", more).started();
    let status = house.sensor("power", |it| it["read"] == 5);
    assert_eq!(
        (&status["rejected"], &status["latest"]),
        (&0.into(), &"2024-01-01T00:04:00Z".into())
    );
    assert_eq!(house.readings("power", 5), ["=3.737", "=null", "=null", "=null", "=3.746"]);
    let energy = house.site.whole_answer("power --agg energy")[0]["energy"].as_f64().unwrap();
    assert!((energy - 0.009).abs() < 1e-9, "{energy}");
}

#[test]
fn a_line_that_is_too_long_or_has_no_key_is_rejected_and_the_rest_flows() {
    let lines = format!(
        "{}\n{{\"kw\":1}}\n{{\"kw\":2,\"id\":12345678901234567890}}\n",
        "1".repeat(5 << 20)
    );
    let house = printing(&lines, "value = 'kw', key = 'id'", "").started();
    assert_eq!(house.readings("power", 1), ["12345678901234567890=2"]);
    let rejects = json!(house.tap("power.rejected", 2)).to_string();
    assert_mentions(&rejects, &["over the limit of 4 MiB", "to key its series"]);
}

#[test]
fn a_program_that_fails_or_hangs_is_reported_and_ended_with_its_children() {
    let house = House::new(
        "sensors.fails.source = { type = 'command', command = ['sh', '-c', 'echo s3cret >&2; exit 3'], every = '50ms' }
         sensors.slow.source = { type = 'command', command = ['sh', '-c', 'sleep 300 & echo $! >> pids; wait'], every = '50ms', timeout = '1h' }
         sensors.absent.source = { type = 'command', command = ['./meter', 's3cret'] }
         sensors.hangs.source = { type = 'command', command = ['sh', '-c', 'sleep 300 & echo $! >> pids; wait'], timeout = '1s' }",
    );
    let mut house = house.started();
    for (sensor, cause) in
        [("fails", "exit status: 3"), ("absent", "cannot run ./meter"), ("hangs", "nothing for 1s")]
    {
        house.sensor(sensor, |it| {
            it["state"] == "failing" && it["error"].to_string().contains(cause)
        });
    }
    house.assert_never_shows("s3cret");
    house.site.terminate("pi");
    for pid in house.site.read("pids").lines() {
        let command = || fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        eventually(|| if command().starts_with("sleep") { Err(command()) } else { Ok(()) });
    }
}

#[test]
fn tap_shows_the_latest_whole_rows_of_a_step_and_writes_no_sink() {
    let line = |minute: u64| format!("{{\"t\":{},\"kw\":1}}\n", 1_704_067_200 + minute * 60);
    let house =
        printing(&String::from_iter((0..600).map(line)), "value = 'kw', time = 't'", "").started();
    house.site.write(
        "graph.toml",
        "sources.power = { type = 'sensor', sensor = 'power' }
         steps.hourly = { type = 'window', input = 'power', size = '1h', aggregate = { n = 'count(*)' } }
         sinks.out = { type = 'webhook', input = 'hourly', url = '${NOT_SET_HERE}' }",
    );
    house.sensor("power", |it| it["read"] == 600);
    let rows =
        house.site.run("tap hourly --graph graph.toml -n 2 --format json").succeeded().json();
    assert_eq!((&rows[0]["n"], &rows[1]["n"]), (&60.into(), &60.into()));
    assert_mentions(&rows[1]["start"].to_string(), &["T09:00:00"]);
    house.site.run("tap hourli --graph graph.toml").assert_refused(2, &["hourly"]);
    house.site.run("tap powr").assert_refused(2, &["power"]);
}

#[test]
fn tap_shows_the_first_rows_of_a_graph_of_files() {
    let site = Site::empty();
    site.write("meters.csv", "ts,kw\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n2024-01-04,4\n");
    for follows in [false, true] {
        let graph = format!(
            "sources.meters = {{ type = 'file', path = 'meters.csv', follow = {follows} }}
             steps.high = {{ type = 'filter', input = 'meters', where = 'kw > 1' }}
             sinks.out = {{ type = 'file', input = 'high', path = 'out.csv' }}"
        );
        site.write("graph.toml", &graph);
        let rows = site.run("tap high --graph graph.toml -n 2 --format csv").succeeded().stdout;
        assert_eq!(rows, "ts,kw\n2024-01-02T00:00:00Z,2\n2024-01-03T00:00:00Z,3\n");
    }
    assert_eq!(site.files(), ["graph.toml", "meters.csv"]);
}
