//! JSON documents and SenML.

use serde_json::json;

use crate::support::{assert_mentions, read, readings};

const ONE: &str = r#"{"TIME":"2024-01-13 00:00:39","note":"a \"],{\\","Temperature":21.5}"#;
const TWO: &str = r#"{"TIME":"2024-01-13 00:01:06","Temperature":null}"#;
const READINGS: [&str; 2] = ["2024-01-13T00:00:39Z 21.5", "2024-01-13T00:01:06Z"];

#[test]
fn records_are_found_in_any_document() {
    let indented = |record: &str| {
        serde_json::to_string_pretty(&record.parse::<serde_json::Value>().unwrap()).unwrap()
    };
    for file in [
        format!("[{ONE},{TWO}]"),
        format!("\u{feff}[\r\n{ONE},\r\n{TWO}\r\n]\r\n"),
        format!("[[{ONE}],[{TWO}]]"),
        format!("{ONE}\n{TWO}"),
        format!("{}\n{}", indented(ONE), indented(TWO)),
        indented(&format!("[{ONE},{TWO}]")),
        format!(
            r#"{{"links":[{{"rel":"next"}}],"ids":[1,2],"data":{{"rows":[{ONE},{TWO}]}},"n":2}}"#
        ),
        indented(&format!(r#"{{"results":[{ONE},{TWO}]}}"#)),
    ] {
        assert_eq!(readings(&file, json!({})), READINGS, "{file}");
    }
}

#[test]
fn several_arrays_of_readings_are_not_mixed() {
    let file = format!(r#"{{"import":[{ONE}],"export":[{TWO}]}}"#);
    assert_mentions(read(&file, json!({})).unwrap_err(), &["export, import", "records = "]);
    assert_eq!(readings(&file, json!({ "records": "import" })), READINGS[..1]);
    assert_mentions(read(&file, json!({ "records": "in" })).unwrap_err(), &["`records`"]);
}

#[test]
fn a_bad_record_costs_only_itself() {
    for (bad, cause) in [
        (r#"{"TIME":"2024-01-13 00:00:50","Temperature":oops}"#, "not valid JSON"),
        (r#"{"TIME":"2024-01-13 00:00:50","Temperature":1"#, "not valid JSON"),
        (r#"{"TIME":"2024-01-13 00:00:50,"Temperature":1}"#, "not valid JSON"),
        (r#"{"TIME":"soon","Temperature":1}"#, "not a time"),
        ("null", "expected a JSON object"),
    ] {
        let (rows, rejects) = read(format!("[\n{ONE},\n\n{bad},\n{TWO}]"), json!({})).unwrap();
        assert_eq!(rows, READINGS, "{bad}");
        assert_eq!((rejects.count, rejects.first[0].place.as_str()), (1, "in.csv:4"), "{bad}");
        assert_mentions(&rejects.first[0].reason, &[cause]);
        assert!(rejects.first[0].text.starts_with(bad));
    }
    let (rows, rejects) = read(format!("[{ONE},\n{TWO},"), json!({})).unwrap();
    assert_eq!(rows, READINGS);
    assert_mentions(&rejects.first[0].reason, &["ends before its closing bracket"]);
}

#[test]
fn documents_have_limits() {
    assert_mentions(read("[".repeat(100_000), json!({})).unwrap_err(), &["64 deep"]);
    let long = format!("[{ONE},\n{{\"v\":\"{}\"}}]", "x".repeat(2 << 20));
    assert_mentions(read(long, json!({})).unwrap_err(), &["line 2", "1 MiB"]);
}

#[test]
fn senml_base_fields_hold_to_the_end_of_their_pack() {
    let file = r#"[{"bn":"home/","bt":1.7051040005e9,"bu":"W","bv":100,"n":"a","v":1},
        {"n":"b","u":"Wh","v":2,"t":-0.5},
        {"bn":"shed/"},
        {"n":"a","v":3,"t":60}]
        [{"n":"c","t":1705104120,"v":4},
        {"n":"c","t":-5,"v":5},
        {"n":"c","t":1705104180,"v":"six"}]"#;
    let (rows, rejects) = read(file, json!({ "key": "name" })).unwrap();
    assert_eq!(
        rows.join("|").replace("2024-01-13T00:", ""),
        "home/a 00:00.5Z 101|home/b 00:00Z 102|shed/a 01:00.5Z 103|c 02:00Z 4"
    );
    assert_eq!(rejects.first[0].place, "in.csv:6");
    assert_mentions(&rejects.first[0].reason, &["relative"]);
    assert_mentions(&rejects.first[1].reason, &["not a SenML record"]);
    assert_eq!(read(file, json!({ "where": "unit = 'Wh'" })).unwrap().0.len(), 1);
    assert_mentions(read(file, json!({})).unwrap_err(), &["several series", "\"name\""]);
}

#[test]
fn senml_that_cannot_be_resolved_is_refused() {
    for (record, cause) in [
        (r#"{"bver":11,"v":1}"#, "version 11"),
        (r#"{"scale_":10,"v":1}"#, "\"scale_\" must be understood"),
        (r#"{"bt":"noon","v":1}"#, "base fields"),
    ] {
        let file = format!("[{{\"bn\":\"a\",\"bt\":1705104000,\"v\":1}},\n{record}]");
        assert_mentions(read(file, json!({})).unwrap_err(), &["line 2", cause]);
    }
}

#[test]
fn senml_with_no_numbers_does_not_take_its_unit_for_the_readings() {
    let file = r#"[{"bn":"door","bt":1705104000,"vb":true}]"#;
    assert_mentions(read(file, json!({})).unwrap_err(), &["which column", "boolean"]);
    assert_eq!(readings(file, json!({ "value": "unit" })), ["2024-01-13T00:00:00Z"]);
}
