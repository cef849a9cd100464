//! Files as a graph's rows.

use jadeflow_flow::Step;
use serde_json::json;

use crate::support::{assert_mentions, through};

fn daily_sum() -> [Step; 1] {
    [Step::new("days", "window", &json!({ "size": "1d", "aggregate": { "total": "sum(kwh)" } }))]
}

#[test]
fn types_come_from_the_cells() {
    let file = "t;id;zip;serial;kwh;on;until;note\n\
        13.01.2024;1.0;01234;1234567890123456789;1,50;TRUE;14.01.2024;NA\n\
        14.01.2024;2;12345;1;NA;false;;a,b\n";
    assert_eq!(
        through(file, json!({ "time": "t", "key": "id" }), &[]).0,
        "t,id,zip,serial,kwh,on,until,note\n\
        2024-01-13T00:00:00Z,1.0,01234,1234567890123456789,1.5,true,2024-01-14T00:00:00Z,NA\n\
        2024-01-14T00:00:00Z,2,12345,1,,false,,\"a,b\"\n"
    );
}

#[test]
fn a_column_that_starts_empty_takes_the_type_of_its_later_cells() {
    let file = format!("t,a,b\n{}2024-01-02,007,1.50\n", "2024-01-01,,\n".repeat(30_000));
    let (output, report) = through(file, json!({ "time": "t" }), &[]);
    assert_eq!(output.lines().last(), Some("2024-01-02T00:00:00Z,007,1.5"));
    assert_eq!(report.rejected.count, 0);
}

#[test]
fn a_late_code_is_not_taken_for_a_number() {
    let file = format!("t,zip\n{}2024-01-02,01234\n", "2024-01-01,12345\n".repeat(2000));
    let (_, report) = through(&file, json!({ "time": "t" }), &[]);
    assert_mentions(&report.rejected.first[0].reason, &["01234", "`types`"]);
    let (output, _) = through(&file, json!({ "time": "t", "types": { "zip": "text" } }), &[]);
    assert!(output.ends_with(",01234\n"));
}

#[test]
fn only_the_columns_in_use_can_reject_a_row() {
    let file = "t,volts,kwh\n2024-01-01,230,1\n2024-01-01,oops,2\n2024-01-01,231,oops\n";
    let (output, report) = through(file, json!({ "time": "t" }), &daily_sum());
    assert_eq!(output, "start,end,total\n2024-01-01T00:00:00Z,2024-01-02T00:00:00Z,3\n");
    assert_eq!((report.rejected.count, report.rejected.first[0].place.as_str()), (1, "in.csv:4"));
}

#[test]
fn a_date_and_a_time_of_day_join_in_the_zone() {
    let source = json!({ "time": ["day", "at"], "tz": "Europe/Paris" });
    let (output, _) = through("day,at,kwh\n2024-07-01,12:00,1\n", source, &[]);
    assert_eq!(output, "day,at,kwh\n2024-07-01T12:00:00+02:00,12:00,1\n");
}

#[test]
fn a_row_may_lack_its_closing_note() {
    let file = "t,kwh,note\n2024-01-01,1,read\n2024-01-01,2\n2024-01-01,3,read\n";
    assert_eq!(through(file, json!({ "time": "t" }), &[]).1.read, 3);
}
