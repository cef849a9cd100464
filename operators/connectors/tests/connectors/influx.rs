//! Line protocol.

use std::path::Path;

use jadeflow_connectors::influx::{Gathered, MAX_LINE_BYTES, Origin, Reader, Subscriber, Tally};
use jadeflow_flow::{Rejects, Timestamp, reading, reading::Kind};
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::support::{seeded, sensor};

const ARRIVAL: Timestamp = Timestamp(1_700_000_000_000_000_000);

/// A key, a time and a value.
type Row = (String, i64, f64);

/// It takes the field `w` of `power`, unless `more` says otherwise.
fn subscriber(mut more: Value) -> Subscriber {
    for (key, value) in [("type", "influx"), ("measurement", "power"), ("field", "w")] {
        more.as_object_mut().unwrap().entry(key).or_insert(json!(value));
    }
    let source = sensor(Path::new(""), &more).unwrap();
    let (kind, interval) = (Kind::Gauge, source.interval());
    Subscriber { source: source.influx().unwrap().clone(), kind, interval }
}

fn write(reader: &mut Reader, precision: &str, body: &[u8]) -> (Tally, Vec<(Vec<Row>, Rejects)>) {
    let (sender, database, precision) = ("here".into(), "town".into(), precision.parse().unwrap());
    let tally = reader
        .read(body, &Origin { sender, database, precision, arrival: ARRIVAL, is_estimate: false });
    let sensors = reader.take().into_iter().map(|Gathered { readings: batch, rejects, .. }| {
        let (keys, times, values) = reading::columns(&batch);
        let rows = keys.iter().zip(times).zip(values).map(|((k, t), v)| (k.into(), t.0, *v));
        (rows.collect(), rejects)
    });
    (tally, sensors.collect())
}

fn read(sensor: Subscriber, precision: &str, body: &str) -> (Vec<Row>, Rejects) {
    write(&mut Reader::new([sensor]), precision, body.as_bytes()).1.remove(0)
}

#[test]
fn every_form_of_line_gives_its_reading() {
    for (line, key, time, value) in [
        ("power w=1.5 7", "", 7, 1.5),
        ("power,b=2,a=1 w=-3i -7", "a=1,b=2", -7, -3.0),
        ("power w=18u 7\r\n", "", 7, 18.0),
        ("\u{feff}# export\n\n\t power  x=1,w=1e3   7 \n\n", "", 7, 1e3),
        ("power w=TRUE 7", "", 7, 1.0),
        ("power w=9,w=f", "", ARRIVAL.0, 0.0),
        (r"power,a\ b=x\,y\=z\\ w=1 7", r"a\ b=x\,y\=z\\", 7, 1.0),
        (r"power,path=C:\temp w=1 7", r"path=C:\\temp", 7, 1.0),
        ("power,é=ü note=\"a \\\"b\\\",\nw=5 \\\\\",w=.5 7", "é=ü", 7, 0.5),
    ] {
        let wanted = (vec![(key.to_owned(), time, value)], Rejects::default());
        assert_eq!(read(subscriber(json!({})), "", line), wanted, "{line}");
    }
    let spaced = subscriber(json!({ "measurement": "a b,c", "field": "d=e", "key": "k" }));
    assert_eq!(read(spaced, "", r"a\ b\,c,k=x\ y d\=e=1 7").0, [("x y".to_owned(), 7, 1.0)]);
}

#[test]
fn each_precision_scales_times() {
    let units = ["n", "ns", "u", "us", "ms", "s", "m", "h"];
    let times = units.map(|unit| read(subscriber(json!({})), unit, "power w=1 2").0[0].1 as f64);
    assert_eq!(times, [2.0, 2.0, 2e3, 2e3, 2e6, 2e9, 120e9, 7200e9]);
}

#[test]
fn a_bad_line_is_rejected_with_its_place_and_spoils_no_other() {
    let long = format!("power,meter={} w=1 1", "x".repeat(MAX_LINE_BYTES));
    for (line, reason) in [
        (&*long, "longer than 64 KiB"),
        (",meter=a w=1", "no measurement"),
        ("power,meter w=1", "NAME=VALUE"),
        ("power,meter= w=1", "NAME=VALUE"),
        ("power,meter=a,meter=b w=1", "same tag twice"),
        ("power,meter=a", "lacks a field"),
        ("time,meter,w", "lacks a field"),
        ("power,meter=a w=1,5 1", "lacks a field"),
        ("power,meter=a w= 1", "no number"),
        ("power,meter=a w=NaN 1", "no number"),
        ("power,meter=a w=1e999 1", "no number"),
        ("power,meter=a w=1.5i 1", "no number"),
        ("power,meter=a w=-1u 1", "no number"),
        ("power,meter=a w=\"open 1", "never closed"),
        ("power,meter=a w=\"1\" 1", "a string in place"),
        ("power,meter=a w=1 2024-01-01", "not a whole number"),
        ("power,meter=a w=1 -", "not a whole number"),
        ("power,meter=a w=1 1700000000000", "outside the years"),
        ("power,meter=a w=1 1700001000", "in the future"),
        ("power,site=a w=1 1", "no tag \"meter\""),
    ] {
        let body = format!("power,meter=a n=\"two\nlines\",w=1 1\n{line}\npower,meter=b w=2 2");
        let (rows, rejects) = read(subscriber(json!({ "key": "meter" })), "s", &body);
        assert_eq!((rows.len(), rejects.count), (2, 1), "{line}");
        let reject = &rejects.first[0];
        assert_eq!(reject.place, "line 3 of a write from here at 2023-11-14T22:13:20Z");
        assert!(reject.reason.contains(reason) && line.starts_with(&reject.text), "{reject:?}");
    }
}

#[test]
fn a_line_goes_to_each_sensor_that_asks_for_it() {
    let sensors = [
        json!({ "key": ["site", "phase"] }),
        json!({ "field": "v", "key": [], "tags": { "site": "b" } }),
        json!({ "database": "elsewhere" }),
        json!({ "measurement": "heat", "database": "town" }),
    ];
    let body = "power,site=a,phase=1,host=h w=1,v=2 1\npower,site=b,phase=1 w=3,v=4 1\n\
                cpu idle=1 1\npower,site=a,phase=1 other=1 1\nheat w=";
    let (tally, sensors) = write(&mut Reader::new(sensors.map(subscriber)), "", body.as_bytes());
    assert_eq!((tally.readings, tally.ignored, tally.rejected.count), (3, 2, 1));
    let row = |key: &str, value| (key.to_owned(), 1, value);
    let wanted = [
        (vec![row("phase=1,site=a", 1.0), row("phase=1,site=b", 3.0)], 0),
        (vec![row("", 4.0)], 0),
        (vec![], 0),
        (vec![], 1),
    ];
    assert_eq!(Vec::from_iter(sensors.into_iter().map(|it| (it.0, it.1.count))), wanted);
}

#[test]
fn energy_needs_a_time_which_may_end_its_interval() {
    let sensor = subscriber(json!({ "stamp": "end", "interval": "1s" }));
    let (rows, rejects) =
        read(Subscriber { kind: Kind::IntervalEnergy, ..sensor }, "s", "power w=1 3\npower w=2");
    assert_eq!(rows, [(String::new(), 2_000_000_000, 1.0)]);
    assert!(rejects.first[0].reason.contains("has no time"));
}

#[test]
fn keys_stay_right_while_old_ones_are_forgotten() {
    let mut reader = Reader::new([subscriber(json!({ "key": "k" }))]);
    let key = |number: i64| format!("{number:01000}");
    for round in 0..4 {
        let numbers = || (round * 3000..(round + 1) * 3000).chain([0]);
        let body = String::from_iter(numbers().map(|n| format!("power,k={} w=1 {n}\n", key(n))));
        let rows = write(&mut reader, "", body.as_bytes()).1.remove(0).0;
        assert!(rows.into_iter().eq(numbers().map(|n| (key(n), n, 1.0))));
    }
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn no_bytes_panic_or_give_a_reading_that_cannot_be_stored(parts in vec(select(vec![
        &b"power"[..], b"power w=1", b",", b" ", b"=", b"w=", b"\\", b"\"", b"\n", b"\r", b"#", b"-",
        b"1", b"i", b"t", b"e999", b"9223372036854775807", b"\xff",
    ]), 0..16)) {
        let (tally, sensors) = write(&mut Reader::new([subscriber(json!({}))]), "", &parts.concat());
        prop_assert_eq!(tally.readings as usize, sensors[0].0.len());
        prop_assert!(sensors[0].0.iter().all(|row| row.2.is_finite() && row.1 > Timestamp::MIN.0));
    }
}
