//! Which end of its interval a time marks, and in which zone.

use jadeflow_flow::{Step, Timestamp};
use serde_json::json;

use crate::support::{assert_mentions, findings, read, readings, through};

const HOURS: [&str; 2] = ["2024-01-13T23:00:00Z 1", "2024-01-14T00:00:00Z 2"];

#[test]
fn a_range_in_one_cell_counts_from_its_start() {
    for (one, next) in [
        ("13.01.2024 23:00 - 14.01.2024 00:00", "14.01.2024 00:00 - 14.01.2024 01:00"),
        ("2024-01-13T23:00Z/2024-01-14T00:00Z", "2024-01-14T00:00Z/2024-01-14T01:00Z"),
        ("2024-01-13 23:00-00:00", "2024-01-14 00:00-01:00"),
        ("2024-01-13 23:00 – 24:00", "2024-01-14 00:00 – 01:00"),
        ("1/13/2024 11:00 PM to 1/14/2024 12:00 AM", "1/14/2024 12:00 AM to 1/14/2024 1:00 AM"),
        ("13/01/2024 23:00:00 (CET) - 14/01/2024 00:00:00 (CET)", "14/01/2024 - 15/01/2024"),
    ] {
        let file = format!("Prices\nt;v\n{one};1\n{next};2\n");
        for settings in [json!({}), json!({ "time": "t", "stamp": "end" })] {
            assert_eq!(readings(&file, settings.clone()), HOURS, "{one}");
            assert!(findings(&file, settings).settles_stamp(), "{one}");
        }
    }
    let two_columns = "day,hour,v\n2024-01-13,23:00-24:00,1\n2024-01-14,00:00 - 01:00,2\n";
    assert_eq!(readings(two_columns, json!({})), HOURS);
}

#[test]
fn an_offset_is_not_taken_for_a_range() {
    let file = "t,v\n2024-01-13T04:00-05:00,1\n";
    assert_eq!(readings(file, json!({})), ["2024-01-13T09:00:00Z 1"]);
    assert!(!findings(file, json!({})).settles_stamp());
}

#[test]
fn columns_for_a_start_and_an_end_settle_the_time() {
    for file in [
        "periodEnd,periodStart,v\n2024-01-14 00:00,2024-01-13 23:00,1\n2024-01-14 01:00,2024-01-14 00:00,2",
        "DATE,START TIME,END TIME,v\n2024-01-13,23:00,23:59,1\n2024-01-14,00:00,00:59,2",
        "Van (datum);Van (tijd);Tot (datum);Tot (tijd);v\n\
         13-01-2024;23:00;14-01-2024;00:00;1\n14-01-2024;00:00;14-01-2024;01:00;2",
    ] {
        assert_eq!(readings(file, json!({})), HOURS, "{file}");
        assert_eq!(readings(file, json!({ "stamp": "end" })), HOURS, "{file}");
        assert!(findings(file, json!({})).settles_stamp());
    }
    let file =
        "from,to,v\n2024-01-13 23:00,2024-01-14 00:00,1\n2024-01-14 00:00,2024-01-14 01:00,2";
    assert!(!findings(file, json!({ "time": "to" })).settles_stamp());
    assert_eq!(readings(file, json!({ "time": "to", "stamp": "end" })), HOURS);
    let two_clocks = file.replace("from,to", "measured,received");
    assert_mentions(read(two_clocks, json!({})).unwrap_err(), &["time: say which column"]);
}

fn stamped(minutes: impl IntoIterator<Item = u32>) -> String {
    let row = |minute| format!("{},1\n", 1_704_067_200 + minute * 60);
    format!("t,v\n{}", String::from_iter(minutes.into_iter().map(row)))
}

#[test]
fn end_stamps_take_the_usual_step_where_that_is_clear() {
    let ends = json!({ "stamp": "end" });
    let with_gap = stamped([60, 15, 30, 45, 180, 195]);
    assert_eq!(readings(&with_gap, ends.clone())[0], "2024-01-01T00:00:00Z 1");
    assert_eq!(findings(&with_gap, ends.clone()).interval(), "15m".parse().ok());
    assert_eq!(findings(&with_gap, json!({})).interval(), None);

    let staggered = "t,k,v\n2024-01-01 01:00,a,1\n2024-01-01 01:01,b,1\n\
        2024-01-01 02:00,a,1\n2024-01-01 02:01,b,1\n";
    let by_key = json!({ "stamp": "end", "key": "k" });
    assert_eq!(findings(staggered, by_key).interval(), "1h".parse().ok());

    let finer_later = stamped((0..20).map(|n| n * 60).chain((80..999).map(|n| n * 15)));
    let months = "t,v\n2024-07-01,1\n2024-08-01,1\n2024-09-01,1\n".to_owned();
    for (file, doubt) in [
        (finer_later, "both 15m and 1h"),
        (stamped([0, 7, 20, 50]), "no usual step"),
        (stamped([0]), "no usual step"),
        (months, "no usual step"),
    ] {
        assert_mentions(read(file, ends.clone()).unwrap_err(), &[doubt, "`interval`"]);
    }
}

#[test]
fn a_graph_takes_end_stamps_and_a_condition() {
    let file =
        "t,register,kwh\n2024-01-01 01:00,in,1\n2024-01-01 01:00,out,oops\n2024-01-01 02:00,in,2\n";
    let source = json!({ "stamp": "end", "where": "register = 'in'" });
    let total = json!({ "size": "1h", "aggregate": { "kwh": "sum(kwh)" } });
    let (output, report) = through(file, source, &[Step::new("hours", "window", &total)]);
    let hours = output.replace("2024-01-01T", "").replace(":00:00Z", "");
    assert_eq!((hours.as_str(), report.rejected.count), ("start,end,kwh\n00,01,1\n01,02,2\n", 0));
}

#[test]
fn an_empty_row_for_the_skipped_hour_is_no_mistake() {
    let file = "t,v\n2024-03-31 01:00,1\n2024-03-31 02:00,\n2024-03-31 03:00,2\n";
    let paris = json!({ "tz": "Europe/Paris" });
    assert_eq!(readings(file, paris.clone()), ["2024-03-31T00:00:00Z 1", "2024-03-31T01:00:00Z 2"]);
    assert_eq!(findings(file, paris).omitted().voids, 1);
    let ends = json!({ "tz": "Europe/Paris", "stamp": "end", "interval": "1h" });
    assert_eq!(readings(file, ends), ["2024-03-30T23:00:00Z 1", "2024-03-31T00:00:00Z 2"]);
}

#[test]
fn a_header_may_name_the_zone() {
    let noon = |header: &str, settings| read(format!("{header},v\n2024-07-01 12:00,1\n"), settings);
    assert_eq!(noon("MTU (CET/CEST)", json!({})).unwrap().0, ["2024-07-01T10:00:00Z 1"]);
    for header in ["Time (EST)", "Time (UTC+1)"] {
        assert_mentions(noon(header, json!({})).unwrap_err(), &[header, "tz = "]);
        assert_eq!(
            noon(header, json!({ "tz": "Etc/GMT-1" })).unwrap().0,
            ["2024-07-01T11:00:00Z 1"]
        );
    }
    let with_offset = "cet_timestamp,v\n2024-07-01T12:00+02:00,1\n";
    assert_eq!(readings(with_offset, json!({})), ["2024-07-01T10:00:00Z 1"]);
}

#[test]
fn a_reading_far_in_the_future_is_set_aside() {
    let in_days = |days: i64| Timestamp::now().shifted(days * 86_400_000_000_000);
    let file = format!("t,v\n{},1\n{},2\n{},3\n", in_days(-1), in_days(30), in_days(1));
    let (rows, rejects) = read(&file, json!({})).unwrap();
    assert_eq!((rows.len(), rejects.count, rejects.first[0].place.as_str()), (2, 1, "in.csv:3"));
    assert_mentions(&rejects.first[0].reason, &["future", "`ahead`"]);
    assert_eq!(readings(&file, json!({ "ahead": "31d" })).len(), 3);
}
