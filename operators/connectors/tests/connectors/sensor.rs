//! Files as a sensor's readings.

use std::{assert_matches, fs, path::Path};

use jadeflow_flow::{Error, Rejects};
use serde_json::{Value, json};

use crate::support::{assert_mentions, drain, folder_with, open_file, read, readings, sensor};

fn paths(error: Error) -> Vec<String> {
    let Error::Invalid(mistakes) = error else { panic!("expected mistakes, found {error}") };
    mistakes.0.iter().map(|mistake| mistake.path.join(".")).collect()
}

#[test]
fn all_wrong_settings_are_listed() {
    let wrong = |settings: Value| paths(sensor(Path::new(""), &settings).unwrap_err().into());
    let file =
        json!({ "type": "file", "stamp": "middle", "tz": "Paris", "decimal": ";", "vaue": "v" });
    assert_eq!(wrong(file), ["stamp", "tz", "decimal", "vaue", ""]);
    assert_eq!(wrong(json!({ "type": "fiel", "path": "in.csv" })), ["type"]);
    let simulator =
        json!({ "type": "simulator", "meters": 0, "interval": "0s", "history": "9999d" });
    assert_eq!(wrong(simulator), ["meters", "interval", "history"]);
}

#[test]
fn opening_reports_wrong_columns_and_missing_files() {
    let folder = folder_with("t,a,b\n2024-01-01,1,2\n");
    let refusal = |settings| open_file(folder.path(), settings).err().unwrap();
    let wrong = json!({ "time": "ts", "key": "k", "value": "v", "where": "c > 1" });
    assert_eq!(paths(refusal(wrong)), ["key", "time", "value", "where"]);
    assert_mentions(refusal(json!({ "value": "v" })), &["known: t, a, b"]);
    assert_mentions(refusal(json!({})), &["value: say which column", "t, a, b"]);
    assert_eq!(paths(refusal(json!({ "value": "t" }))), ["value"]);
    assert_eq!(paths(refusal(json!({ "path": "absent.csv" }))), ["path"]);
}

#[test]
fn a_column_that_is_empty_so_far_could_be_the_value() {
    assert_eq!(paths(read("t,id,kwh\n2024-01-01,17,\n", json!({})).unwrap_err()), ["value"]);
}

#[test]
fn missing_values_are_readings_without_a_value() {
    for word in [
        "",
        "MISSING",
        "NaN",
        "Null",
        "NA",
        "n/a",
        "n/e",
        "None",
        "?",
        "-",
        "--",
        "unavailable",
        "Unknown",
    ] {
        let file = format!("t,v\n2024-01-01,{word}\n2024-01-02,-0.5\n");
        assert_eq!(
            readings(file, json!({})),
            ["2024-01-01T00:00:00Z", "2024-01-02T00:00:00Z -0.5"]
        );
    }
}

#[test]
fn two_values_for_one_time_are_refused_before_any_reading() {
    let rows = (0..10_000).map(|second| format!("{},import,1\n", 1_700_000_000 + second));
    let rows: String = rows.collect();
    for (time, line) in
        [(1_700_009_999, "lines 10001 and 10002"), (1_700_000_000, "lines 2 and 10002")]
    {
        let folder = folder_with(format!("t,register,v\n{rows}{time},export,2\n"));
        let mut source = open_file(folder.path(), json!({})).unwrap();
        let refusal = source.poll(&mut Rejects::default()).unwrap_err();
        assert_matches!(refusal, Error::Input(_));
        assert_mentions(refusal, &[line, "column \"register\" tells them apart", "`key`"]);
    }
}

#[test]
fn unsorted_readings_come_in_order_and_once() {
    let file = "t,v\n2024-01-02,2\n2024-01-01,1\n2024-01-02,2.0\nnever,3\n";
    let (rows, rejects) = read(file, json!({})).unwrap();
    assert_eq!(rows, ["2024-01-01T00:00:00Z 1", "2024-01-02T00:00:00Z 2"]);
    assert_eq!(rejects.count, 1);
}

#[test]
fn rows_outside_the_condition_are_not_judged() {
    let file = "entity,state,t\nlamp,on,2024-01-01\npower,5,2024-01-01\n";
    let only = |entity| json!({ "value": "state", "where": format!("entity = '{entity}'") });
    assert_eq!(readings(file, only("power")), ["2024-01-01T00:00:00Z 5"]);
    assert_mentions(read(file, only("powr")).unwrap_err(), &["no row", "`where`"]);
}

/// The values, in time order, that `stamps` on the autumn night in Paris give to rows 1, 2, 3…
fn autumn(stamps: &str) -> Vec<String> {
    let rows = stamps.split(' ').zip(1..).map(|(stamp, row)| format!("2024-10-27 {stamp},{row}\n"));
    let rows =
        readings(format!("t,v\n{}", rows.collect::<String>()), json!({ "tz": "Europe/Paris" }));
    rows.iter().map(|row| row.replace("2024-10-27T", "").replace(":00Z ", "=")).collect()
}

#[test]
fn the_repeated_hour_is_kept_twice() {
    assert_eq!(autumn("02:00 02:30 02:00 02:30"), ["00:00=1", "00:30=2", "01:00=3", "01:30=4"]);
    assert_eq!(autumn("02:00 02:00 02:30 02:30"), ["00:00=1", "00:30=3", "01:00=2", "01:30=4"]);
    assert_eq!(autumn("02:10 02:40 02:05 02:50"), ["00:10=1", "00:40=2", "01:05=3", "01:50=4"]);
    assert_eq!(
        autumn("03:00 02:30 02:00 02:30 02:00"),
        ["00:00=5", "00:30=4", "01:00=3", "01:30=2", "02:00=1"]
    );
}

#[test]
fn each_series_has_its_own_repeated_hour() {
    let rows = ["a,1", "b,2", "a,3", "b,4"].map(|row| format!("2024-10-27 02:00,{row}\n"));
    let file = format!("t,k,v\n{}", rows.concat());
    let hours = |settings| readings(&file, settings).join(" ").replace("2024-10-27T", "");
    assert_eq!(
        hours(json!({ "tz": "Europe/Paris", "key": "k" })),
        "a 00:00:00Z 1 b 00:00:00Z 2 a 01:00:00Z 3 b 01:00:00Z 4"
    );
    assert_eq!(
        hours(json!({ "tz": "Europe/Paris", "where": "k = 'b'" })),
        "00:00:00Z 2 01:00:00Z 4"
    );
}

#[test]
fn end_stamps_move_back_on_the_wall_clock() {
    let starts = |day: &str, stamps: &[&str]| {
        let rows: String = stamps.iter().map(|stamp| format!("{day} {stamp},1\n")).collect();
        let settings = json!({ "tz": "America/New_York", "stamp": "end", "interval": "1h" });
        let rows = readings(format!("t,v\n{rows}"), settings);
        rows.iter().map(|row| &row[11..13]).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(starts("2024-11-03", &["01:00", "02:00", "02:00", "03:00"]), "04 05 06 07");
    // Exporters label the hour before the spring change either way.
    assert_eq!(starts("2024-03-10", &["01:00", "02:00", "04:00"]), "05 06 07");
    assert_eq!(starts("2024-03-10", &["01:00", "03:00", "04:00"]), "05 06 07");
}

#[test]
fn a_time_that_the_clocks_skipped_is_rejected() {
    let file = "t,v\n2024-03-31 01:30,1\n2024-03-31 02:30,2\n";
    let (rows, rejects) = read(file, json!({ "tz": "Europe/Paris" })).unwrap();
    assert_eq!(rows, ["2024-03-31T00:30:00Z 1"]);
    assert_mentions(&rejects.first[0].reason, &["`tz`"]);
}

#[test]
fn a_position_holds_only_for_the_same_file_and_mapping() {
    let folder = folder_with("t,a,b\n2024-01-01,1,2\n");
    let open = |settings| open_file(folder.path(), settings).unwrap();
    let mut first = open(json!({ "value": "a" }));
    drain(first.as_mut()).unwrap();
    let resume = |settings| {
        let mut source = open(settings);
        (source.seek(&first.position()).unwrap(), drain(source.as_mut()).unwrap().0.len())
    };
    assert_eq!(resume(json!({ "value": "a" })), (true, 0));
    assert_eq!(resume(json!({ "value": "b" })), (false, 1));
    assert_eq!(resume(json!({ "value": "a", "tz": "Asia/Tokyo" })), (false, 1));
    assert_eq!(resume(json!({ "value": "a", "where": "a > 0" })), (false, 1));
    fs::write(folder.path().join("in.csv"), "t,a,b\n2024-01-01,7,2\n").unwrap();
    assert_eq!(resume(json!({ "value": "a" })), (false, 1));
}
