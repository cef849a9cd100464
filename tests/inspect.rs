//! `inspect`, and the `source` table that it prints.

use std::{env, fs, io::Write, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{Site, assert_mentions, eventually};

const EXPORT: &str = "Export\nDatum;Zeit;Zähler;kWh\n13.01.2024;00:15;a;1,5\n13.01.2024;00:30;a;-\n\
    13.01.2024;00:45;a;oops\n13.01.2024;01:00;a;2\n";

#[test]
fn it_reports_on_standard_input() {
    let site = Site::empty();
    site.write("export.csv", EXPORT);
    let arguments = "inspect - --tz Europe/Berlin --stamp end --interval 15m --format json";
    let input = fs::File::open(site.path("export.csv")).unwrap();
    let outcome = site.run_with(arguments, |command| command.stdin(input)).succeeded();
    assert_mentions(&outcome.stderr, &["standard input:5", "\"oops\""]);
    let expected = json!({
        "valid": 2, "missing": 1, "rejected": 1, "repeated": 0, "series": 1,
        "min": 1.5, "max": 2.0, "avg": 1.75, "sum": 3.5,
        "first": "2024-01-13T00:00:00+01:00", "last": "2024-01-13T00:45:00+01:00",
        "source": {
            "type": "file", "path": "-", "time": ["Datum", "Zeit"], "value": "kWh",
            "tz": "Europe/Berlin", "stamp": "end", "interval": "15m",
            "date_order": "day-first", "decimal": ",",
        },
    });
    assert_eq!(outcome.json(), expected);
}

#[test]
fn an_endless_line_on_standard_input_is_refused() {
    let zeros = fs::File::open("/dev/zero").unwrap();
    Site::empty()
        .run_with("inspect -", |command| command.stdin(zeros))
        .assert_refused(2, &["1 MiB"]);
}

#[test]
fn an_open_question_names_its_flag() {
    let site = Site::empty();
    for (file, flag, answer) in [
        ("t,v\n01/02/2024,1\n", "--date-order", "day-first"),
        ("t,v,v\n2024-01-13,1,2\n", "--value", "column 3"),
        ("t,v\n2024-10-27 02:00,1\n2024-10-27 02:00,2\n", "--file-tz", "Europe/Paris"),
        (r#"{"a":[{"t":"2024-01-13","v":1}],"b":[{"t":"2024-01-13","v":2}]}"#, "--records", "a"),
    ] {
        site.write("export", file);
        site.run("inspect export").assert_refused(2, &[flag]);
        site.run_with("inspect export", |command| command.args([flag, answer])).succeeded();
    }
}

#[test]
fn the_pasted_table_feeds_a_sensor_that_can_follow_its_file() {
    let mut site = Site::with_two_nodes("");
    site.write("export.csv", EXPORT);
    let shown = site.run("inspect export.csv --tz Asia/Tokyo --kind counter --unit kWh").stdout;
    let pasted = shown[shown.find('#').unwrap()..].replace(" }", ", follow = true }");
    let topology = site.read("topology.toml") + "[nodes.school.sensors.meter]\n" + &pasted;
    site.write("topology.toml", &topology);
    site.spawn("all", "up");
    let rows = site.whole_answer("meter --agg count,sum --to 2024-01-12T15:20:00Z");
    assert_eq!(rows, json!([{ "count": 1, "sum": 1.5 }]));

    let mut file = fs::File::options().append(true).open(site.path("export.csv")).unwrap();
    file.write_all(b"13.01.2024;01:15;a;4\n").unwrap();
    site.until("query meter --agg sum --format csv", |outcome| outcome.stdout == "sum\n7.5\n");
}

#[test]
fn a_graph_that_follows_a_file_writes_each_window_as_it_closes() {
    let mut site = Site::empty();
    site.write("log.csv", "t,v\n2024-01-13 00:00,1\n2024-01-13 01:05,2\n2024-01-13 00:55,4\n");
    site.write(
        "graph.toml",
        "[sources.log]\ntype = 'file'\npath = 'log.csv'\nfollow = true\nlateness = '10m'\n\
         [steps.hours]\ntype = 'window'\ninput = 'log'\nsize = '1h'\naggregate = { v = 'sum(v)' }\n\
         [sinks.out]\ntype = 'file'\ninput = 'hours'\npath = 'out.csv'\n",
    );
    site.spawn("run", "run graph.toml");
    let mut log = fs::File::options().append(true).open(site.path("log.csv")).unwrap();
    log.write_all(b"2024-01-13 01:10,8\n").unwrap();
    let expected = "start,end,v\n2024-01-13T00:00:00Z,2024-01-13T01:00:00Z,5\n";
    eventually(|| match fs::read_to_string(site.path("out.csv")).unwrap_or_default() {
        written if written == expected => Ok(()),
        written => Err(written),
    });
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn real_exports_give_their_figures() {
    let data = env::var_os("JADEFLOW_TEST_DATA").expect("JADEFLOW_TEST_DATA is set");
    let folder = PathBuf::from(data).join("meters");
    let expected = fs::read(folder.join("expected.json")).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    let load = "Gesamt (Netzlast) [MWh] Berechnete Auflösungen";
    let offtake = "Register like 'Offtake%'";
    let mappings: [(&str, &[&str]); 9] = [
        ("uci_household_power.txt", &["--file-tz=Europe/Paris", "--value=Global_active_power"]),
        ("london_lcl_excerpt.csv", &[]),
        ("pjm_ekpc_hourly.csv", &["--file-tz=America/New_York", "--stamp=end"]),
        ("smard_load_forecast_2024.csv", &["--file-tz=Europe/Berlin", "--value", load]),
        ("entsoe_prices_pl_2022.csv", &[]),
        ("enedis_load_curve.csv", &["--stamp=end"]),
        ("fluvius_15min.csv", &["--file-tz=Europe/Brussels", "--value=Volume", "--where", offtake]),
        ("home_assistant_history.csv", &[]),
        ("senml_rfc8428.json", &["--where=unit = '%RH'"]),
    ];
    for (file, mapping) in mappings {
        let path = folder.join(file);
        let outcome =
            Site::empty().run_with("inspect --format json", |c| c.arg(path).args(mapping));
        let (found, wanted) = (outcome.succeeded().json(), &expected["files"][file]);
        let figure = |report: &Value, name: &str| report[name].as_f64().unwrap();
        let rows = figure(&found, "valid") + figure(&found, "missing");
        assert_eq!((rows, figure(&found, "rejected")), (figure(wanted, "rows"), 0.0), "{file}");
        for name in ["valid", "min", "max", "sum", "avg"] {
            let wanted = figure(wanted, if name == "avg" { "mean" } else { name });
            assert!((figure(&found, name) - wanted).abs() <= wanted * 1e-7, "{file}: {name}");
        }
        for name in ["first", "last"] {
            let time = |text: &Value| text.as_str().unwrap().parse::<jadeflow::Timestamp>();
            assert_eq!(time(&found[name]), time(&wanted[format!("{name}_utc")]), "{file}");
        }
    }
}
