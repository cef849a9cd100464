//! `backtest` on files, and `forecast` on a fleet.

use std::{env, fs, path::PathBuf};

use jadeflow::{Client, Timestamp, Topology, hours};
use serde_json::{Value, json};

use crate::{
    grid::grid,
    support::{Site, assert_mentions},
};

/// Hourly rows from 1 January 2024, with a daily ramp and quiet weekends.
fn demand(days: u64, suffix: &str) -> String {
    let start: Timestamp = "2024-01-01".parse().unwrap();
    let row = |hour: u64| {
        let usual = if hour / 24 % 7 >= 5 { 60 } else { 100 } + hour % 24;
        format!("{},{}{suffix}\n", start + hours(hour), usual + hour * hour % 101 % 5)
    };
    (0..days * 24).map(row).collect()
}

fn figure(value: &Value, name: &str) -> f64 {
    value[name].as_f64().unwrap_or_else(|| panic!("no {name} in {value}"))
}

#[test]
fn a_backtest_scores_each_file_and_key() {
    let site = Site::empty();
    site.write("east.csv", &format!("ts,kw,id\n{}{}", demand(28, ",a"), demand(3, ",b")));
    site.write("west.csv", &format!("ts,kw,id\n{}2024-03-01T00:00:00Z,oops,c\n", demand(28, ",c")));
    let command = "backtest east.csv west.csv --key id --value kw --tz UTC,Europe/London";
    let outcome = site.run(&format!("{command} --horizon 24h --format json")).succeeded();
    assert_mentions(&outcome.stderr, &["rejected west.csv:674", "east/b has too little history"]);

    let report = outcome.json();
    let [a, b, c] = &report["series"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([a, b, c].map(|series| &series["name"]), ["east/a", "east/b", "west/c"]);
    assert_eq!((&a["scored"], &b["mape"]), (&json!(21 * 24), &Value::Null));
    assert_eq!(figure(&report, "mape"), (figure(a, "mape") + figure(c, "mape")) / 2.0);
    assert!(figure(&report, "mape") < 0.7 * figure(&report, "baseline_mape"), "{report}");
    assert!(figure(&report, "coverage") > 0.85, "{report}");
    assert_mentions(&site.run(command).succeeded().stdout, &["baseline_mape", "west/c"]);
}

#[test]
fn a_backtest_refuses_bad_input_in_the_words_of_its_flags() {
    let site = Site::empty();
    site.write("short.csv", &format!("ts,kw,volts\n{}", demand(3, ",230")));
    site.write("twice.csv", &format!("ts,kw,id\n{}{}", demand(1, ",a"), demand(1, "0,b")));
    for (arguments, parts) in [
        ("short.csv", &["--value", "short.csv", "volts"][..]),
        ("short.csv --value kW2", &["--value", "short.csv", "kW2"]),
        ("short.csv --value kw", &["too little history"]),
        ("short.csv --tz UTC,UTC", &["2 zones for 1 file"]),
        ("short.csv --horizon 0h", &["horizon"]),
        ("short.csv --level 90", &["0.99"]),
        ("twice.csv --value kw", &["twice.csv", "--key or --where"]),
        ("absent.csv", &["absent.csv"]),
    ] {
        site.run(&format!("backtest {arguments}")).assert_refused(2, parts);
    }
}

#[tokio::test]
async fn a_fleet_forecasts_each_area_and_says_what_it_lacks() {
    let mut site = Site::with_two_nodes(
        "[nodes.school.sensors.rooms]\nsource = { type = 'simulator', meters = 3, history = '1h' }",
    );
    site.write("school.csv", &format!("ts,kw\n{}", demand(21, "")));
    site.log_filter = "debug,jadeflow_actors::frames=trace";
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "school", "bakery"]);

    let outcome = site.until("forecast power --horizon 2h --format json", |o| o.code == 0);
    assert_mentions(&outcome.stderr, &["north/port has too little history"]);
    let answer = outcome.json();
    let [hill, _, port, _] = &answer["rows"].as_array().unwrap()[..] else { panic!("{answer}") };
    assert_eq!([&answer["unit"], &hill["start"]], ["kW", "2024-01-22T00:00:00Z"]);
    let [lower, value, upper] = ["lower", "value", "upper"].map(|name| figure(hill, name));
    assert!(hill["method"] == "model" && lower < value && value < upper, "{hill}");
    let baseline = json!({
        "area": "north/port", "start": "2024-01-01T03:00:00Z", "end": "2024-01-01T04:00:00Z",
        "value": 15, "lower": null, "upper": null, "method": "baseline",
    });
    assert_eq!(*port, baseline);

    let client = Client::connect(&Topology::load(site.path("topology.toml")).unwrap()).await;
    let north = client.unwrap().forecast("power").by_area_depth(1).horizon(hours(2)).await.unwrap();
    let sum = north.table.column("value").unwrap()[0].number().unwrap();
    assert_eq!(sum, value + 5.0);

    // Its keys are private, and a forecast has no need of them.
    site.until("forecast rooms --horizon 5m", |outcome| outcome.code == 0);
    site.run("forecast power --to 2020-01-01").assert_refused(2, &["too few readings"]);
    site.run("forecast powr").assert_refused(2, &["did you mean"]);

    site.kill("bakery");
    let command = "forecast power --horizon 1h --timeout 4s --format json";
    let answer = site.until(command, |outcome| outcome.code == 3).json();
    assert_eq!(answer["missing"], json!(["north/port"]));
    assert_eq!(answer["rows"][0]["area"], "north/hill");
    site.until(&format!("{command} --allow-partial"), |outcome| outcome.code == 0);
    let log = site.read("cloud.log");
    assert!(log.contains("north/hill") && !log.contains("school") && !log.contains("bakery"));
}

#[test]
fn a_node_with_no_values_makes_the_forecast_partial() {
    let mut site = Site::with_two_nodes("");
    site.write("bakery.csv", "ts,kw\n2024-01-01T00:00:00Z,1\n");
    site.spawn("all", "up");
    site.whole_answer("power");
    let outcome = site.run("forecast power --horizon 1h --format json");
    assert_eq!((outcome.code, figure(&outcome.json(), "coverage")), (3, 0.5));
    assert_eq!(outcome.json()["rows"].as_array().unwrap().len(), 1);
    assert_mentions(&outcome.stderr, &["north/port is missing (too few recent readings"]);
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn a_day_ahead_nine_zones_beat_the_same_hour_yesterday() {
    let data = PathBuf::from(env::var_os("JADEFLOW_TEST_DATA").expect("JADEFLOW_TEST_DATA is set"));
    let read = |name: &str| fs::read_to_string(data.join("grid").join(name)).unwrap();
    let expected: Value = serde_json::from_str(&read("expected.json")).unwrap();
    let (site, mut files, mut zones) = (Site::empty(), Vec::new(), Vec::new());
    for line in read("zones.csv").lines().skip(1) {
        let [name, _, zone] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let file = format!("{name}.csv");
        site.write(&file, &read(&file).replace("cleaned demand (MW)", "cleaned"));
        files.push(file);
        zones.push(zone.to_owned());
    }
    let (files, zones) = (files.join(" "), zones.join(","));
    let mapping = "--value cleaned --file-tz UTC --stamp end --interval 1h";
    let report = site.run(&format!("backtest {files} --tz {zones} {mapping} --format json")).json();

    assert!(figure(&report, "mape") <= 0.84 * figure(&report, "baseline_mape"), "{report}");
    assert!((figure(&report, "coverage") - 0.9).abs() < 0.02, "{report}");
    assert_eq!(report["series"].as_array().unwrap().len(), 9);
    for series in report["series"].as_array().unwrap() {
        let zones = &expected["forecast_baselines_mape_percent"]["zones"];
        let baseline = figure(&zones[series["name"].as_str().unwrap()], "same_hour_yesterday");
        assert!((figure(series, "baseline_mape") - baseline).abs() <= 0.005, "{series}");
        assert!(figure(series, "mape") < baseline, "{series}");
    }
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn a_fleets_forecast_of_a_past_day_is_near_what_then_happened() {
    let (mut site, ..) = grid();
    site.spawn("all", "up");
    let day = "--from 2021-03-10 --to 2021-03-11";
    let actual = site.whole_answer(&format!("demand {day} --by area:1 --agg sum"));
    let command = "forecast demand --depth 1 --to 2021-03-10 --timeout 2m --format json";
    let answer = site.run(command).succeeded().json();
    let areas = answer["rows"].as_array().unwrap().chunks(24);
    assert_eq!(areas.len(), 3);
    for (rows, actual) in areas.zip(actual.as_array().unwrap()) {
        let sum = |name| rows.iter().map(|row| figure(row, name)).sum::<f64>();
        assert_eq!(rows[0]["area"], actual["area"]);
        assert!((sum("lower")..sum("upper")).contains(&figure(actual, "sum")), "{actual}");
        assert!((sum("value") / figure(actual, "sum") - 1.0).abs() < 0.1, "{actual}");
    }
}
