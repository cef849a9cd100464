//! JSON Lines, in and out.

use std::fs;

use jadeflow_flow::Step;
use serde_json::{Value, json};

use crate::support::{assert_mentions, folder_with, read, readings, run, through};

fn jsonl(mut settings: Value) -> Value {
    settings["format"] = json!("jsonl");
    settings
}

#[test]
fn fields_become_typed_columns_in_any_order() {
    let file = r#"{"t":"2024-01-13T00:00:00Z","id":"Z\u00fcrich \"1\"","on":true,"energy":{"kwh":1.234}}

        { "energy" : { "kwh" : "2.5" }, "on" : null, "t" : 1705104060, "tags" : [1, "a"] }
        {"t":"2024-01-13T00:02:00Z","id":"007","energy":{"kwh":NaN},"gr\u00f6\u00dfe":-1e3}"#;
    assert_eq!(
        through(file, jsonl(json!({ "time": "t" })), &[]).0,
        "t,id,on,energy.kwh,tags,größe\n\
        2024-01-13T00:00:00Z,\"Zürich \"\"1\"\"\",true,1.234,,\n\
        2024-01-13T00:01:00Z,,,2.5,\"[1, \"\"a\"\"]\",\n\
        2024-01-13T00:02:00Z,007,,,,-1000\n"
    );
}

#[test]
fn a_bad_line_costs_only_itself() {
    let deep = format!("{}1{}", "{\"v\":".repeat(50_000), "}".repeat(50_000));
    let bad = [
        (r#"{"t":"2024-01-14","v":"#, "not valid JSON"),
        (r#"{"t":"2024-01-14,"v":1}"#, "at byte 19"),
        (r#"{"t":"2024-01-14","v":1} x"#, "trailing"),
        (r#"{"t":"2024-01-14","v":1,"v":2}"#, "\"v\" comes twice"),
        (r#"{"t":"2024-01-14","v":"1,234"}"#, "`decimal`"),
        (r#"{"t":"2024-01-14","v":Infinity}"#, "not a number"),
        (r#"{"t":"2024-01-14","v":[1]}"#, "not a number"),
        (r#"{"v":1}"#, "not a time"),
        ("[1]", "expected a JSON object"),
        (&deep, "recursion limit"),
    ];
    for (line, cause) in bad {
        let file = format!(
            "{{\"t\":\"2024-01-13\",\"v\":1}}\r\n{line}\r\n{{\"t\":\"2024-01-15\",\"v\":2}}"
        );
        let (rows, rejects) = read(file, jsonl(json!({ "time": "t", "value": "v" }))).unwrap();
        assert_eq!((rows.len(), rejects.first[0].place.as_str()), (2, "in.csv:2"), "{cause}");
        assert_mentions(&rejects.first[0].reason, &[cause]);
        assert!(line.starts_with(&rejects.first[0].text));
    }
}

#[test]
fn the_decimal_mark_applies_only_to_strings() {
    let file = "{\"t\":\"2024-01-13\",\"v\":1.234}\n{\"t\":\"2024-01-14\",\"v\":\"1.234,5\"}";
    assert_eq!(
        readings(file, jsonl(json!({ "decimal": "," }))),
        ["2024-01-13T00:00:00Z 1.234", "2024-01-14T00:00:00Z 1234.5"]
    );
}

#[test]
fn a_field_that_a_setting_names_may_first_come_late() {
    let top = "{\"t\":\"2024-01-13T00:00:00Z\"}\n".repeat(50_000);
    let file = format!("{top}{{\"t\":\"2024-01-14\",\"v\":1}}");
    let filter = [Step::new("some", "filter", &json!({ "where": "v > 0" }))];
    let (output, _) = through(file, jsonl(json!({ "types": { "v": "number" } })), &filter);
    assert_eq!(output, "t,v\n2024-01-14T00:00:00Z,1\n");
}

#[test]
fn other_json_is_not_taken_for_lines() {
    let row = r#"{"t":"2024-01-13","v":1}"#;
    let indented = "{\n  \"t\": \"2024-01-13\"\n}";
    for file in [&format!("[{row}]"), &format!("[\n{row},\n{row}\n]"), indented, "t,v\n"] {
        assert_mentions(read(file, jsonl(json!({}))).unwrap_err(), &["not JSON Lines", "line 1"]);
    }
    assert_mentions(read("\n", jsonl(json!({}))).unwrap_err(), &["is empty"]);
    assert_mentions(read(row, json!({ "format": "xml" })).unwrap_err(), &["csv", "jsonl"]);
    let wide = Value::from_iter((0..5000).map(|field| (field.to_string(), 1)));
    assert_mentions(read(wide.to_string(), jsonl(json!({}))).unwrap_err(), &["in.csv:1", "4096"]);
}

#[test]
fn the_extension_picks_the_format_and_what_is_written_reads_back() {
    let file = "t,\"a\"\"b\",v,on,until\n\
        2024-01-13T00:00:00.5Z,\"=1\n\\é\",1e300,true,2024-01-14\n\
        2024-01-13T00:00:01Z,,,,\n";
    let expected = concat!(
        r#"{"t":"2024-01-13T00:00:00.5Z","a\"b":"=1\n\\é","v":1e+300,"on":true,"#,
        r#""until":"2024-01-14T00:00:00Z"}"#,
        "\n",
        r#"{"t":"2024-01-13T00:00:01Z","a\"b":null,"v":null,"on":null,"until":null}"#,
        "\n",
    );
    let folder = folder_with(file);
    for (input, output) in [("in.csv", "one.jsonl"), ("one.jsonl", "two.NDJSON")] {
        run(folder.path(), json!({ "path": input, "time": "t" }), &[], output).unwrap();
        assert_eq!(fs::read_to_string(folder.path().join(output)).unwrap(), expected);
    }
}

#[test]
fn two_columns_with_one_name_are_not_written() {
    let folder = folder_with("t,v,v\n2024-01-13,1,2\n");
    let error = run(folder.path(), json!({}), &[], "out.jsonl").unwrap_err();
    assert_mentions(error, &["sinks.out", "two columns are called \"v\""]);
}
