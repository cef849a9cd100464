//! Several readings in a row.

use serde_json::json;

use crate::support::{assert_mentions, findings, read, readings, through};

const METERS: &str = "t;site;Flat 1;Flat 2\n2024-01-13;a;1,5;2\n2024-01-14;a;;oops\n2024-01-15;a;3\n2024-01-16;a;4;5\n";

#[test]
fn each_column_of_numbers_may_be_a_series() {
    assert_mentions(read(METERS, json!({})).unwrap_err(), &["value = \"*\""]);
    for value in [json!("*"), json!("flat *"), json!("Flat 1,Flat 2"), json!(["Flat 2", "Flat 1"])]
    {
        let (rows, rejects) = read(METERS, json!({ "value": value })).unwrap();
        let rows = rows.join("|").replace("2024-01-", "").replace("T00:00:00Z", "");
        assert_eq!(rows, "Flat 1 13 1.5|Flat 2 13 2|Flat 1 14|Flat 1 16 4|Flat 2 16 5", "{value}");
        assert_mentions(&rejects.first[0].reason, &["\"oops\" in column \"Flat 2\""]);
        assert_mentions(&rejects.first[1].reason, &["expected 4 cells", "found 3"]);
        assert_eq!(rejects.first[1].place, "in.csv:4");
    }
    assert_mentions(read(METERS, json!({ "value": "*", "key": "site" })).unwrap_err(), &["`key`"]);
}

#[test]
fn a_graph_gets_a_row_for_each_meter() {
    let (output, _) = through("t,a,b\n2024-01-13,1,2\n", json!({ "value": "*" }), &[]);
    assert_eq!(output, "t,series,value\n2024-01-13T00:00:00Z,a,1\n2024-01-13T00:00:00Z,b,2\n");
}

#[test]
fn a_row_may_hold_a_day() {
    let day = |header: &str, settings| {
        let file = format!("Usage\nmeter,date,{header},total\nm,13/01/2024,1,2,3,6\n");
        readings(file, settings).join("|").replace("2024-01-", "").replace(":00:00Z", "")
    };
    let expected = "13T00 1|13T08 2|13T16 3";
    assert_eq!(day("00:00,08:00,16:00", json!({})), expected);
    assert_eq!(day("12:00 AM,8:00 AM,4:00 PM", json!({ "time": "date" })), expected);
    assert_eq!(day("00:00-08:00,08:00-16:00,16:00-00:00", json!({})), expected);
    assert_eq!(day("8:00,16:00,0:00", json!({ "stamp": "end" })), expected);
    assert_eq!(day("08:00,16:00,24:00", json!({ "stamp": "end" })), expected);
    assert_eq!(day("00:00,08:00,16:00", json!({ "value": "total" })), "13T00 6");
    assert_eq!(day("16:00,08:00,00:00", json!({})), "13T00 3|13T08 2|13T16 1");
    let gas_day = "date,06:00,18:00,02:00\n2024-01-13,1,2,3\n";
    assert_mentions(read(gas_day, json!({})).unwrap_err(), &["past midnight"]);
}

#[test]
fn a_days_row_keeps_to_the_clocks() {
    let file =
        "date,01:00,02:00,02:00b,03:00\n2024-03-31,1,,,2\n2024-07-01,3,4,,\n2024-10-27,5,6,7,8\n";
    let paris = json!({ "tz": "Europe/Paris" });
    assert_eq!(
        readings(file, paris.clone()).join("|").replace("2024-", "").replace(":00:00Z", ""),
        "03-31T00 1|03-31T01 2|06-30T23 3|07-01T00 4|07-01T01|\
         10-26T23 5|10-27T00 6|10-27T01 7|10-27T02 8"
    );
    assert_eq!(findings(file, paris).omitted().voids, 1);
}

#[test]
fn two_rows_for_one_day_are_told_apart() {
    let file = "date,register,00:00,12:00\n2024-01-13,in,1,2\n2024-01-13,out,3,4\n";
    assert_mentions(read(file, json!({})).unwrap_err(), &["lines 2 and 3", "\"register\""]);
    let by_register = json!({ "key": "register", "types": { "value": "text" } });
    assert_eq!(readings(file, by_register).len(), 4);
    assert_mentions(read(file, json!({ "key": "value" })).unwrap_err(), &["cannot also be"]);
}

#[test]
fn a_column_is_also_called_by_its_place() {
    let file = "t,kWh,kWh\n2024-01-13,1,2\n";
    let refusal = read(file, json!({ "value": "kWh" })).unwrap_err();
    assert_mentions(refusal, &["column 2 and column 3", "value = \"column 2\""]);
    assert_eq!(readings(file, json!({ "value": "column 3" })), ["2024-01-13T00:00:00Z 2"]);
    assert_mentions(read(file, json!({ "value": "*" })).unwrap_err(), &["both called"]);
}
