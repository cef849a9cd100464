//! A precision on one line, and then a write in InfluxDB's line protocol.

#![no_main]

use std::{path::Path, sync::LazyLock};

use jadeflow_connectors::{
    SensorSource,
    influx::{Origin, Reader, Subscriber},
};
use jadeflow_flow::{Zone, reading::Kind};
use jadeflow_fuzz::{NOW, configure, first_line, rows};
use serde_json::json;

static SENSORS: LazyLock<[(SensorSource, Kind); 3]> = LazyLock::new(|| {
    let sensors = [
        (json!({ "field": "w" }), Kind::Gauge),
        (json!({ "field": "w", "key": "a", "tags": { "b": "2" } }), Kind::Gauge),
        (json!({ "field": "k w", "interval": "15m", "stamp": "end" }), Kind::IntervalEnergy),
    ];
    sensors.map(|(mut settings, kind)| {
        (settings["type"], settings["measurement"]) = ("influx".into(), "m".into());
        let source = configure(&settings, |it| SensorSource::read(it, Path::new(""), &Zone::UTC));
        (source.expect("its settings are right"), kind)
    })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input);
});

fn read(input: &[u8]) -> Option<()> {
    let (precision, body) = first_line(input)?;
    let origin = Origin {
        sender: String::new(),
        database: String::new(),
        precision: precision.parse().ok()?,
        arrival: NOW,
        is_estimate: body.len() % 2 == 1,
    };
    let mut reader = Reader::new(SENSORS.iter().filter_map(|(source, kind)| {
        let (kind, interval) = (*kind, source.interval());
        Some(Subscriber { source: source.influx()?.clone(), kind, interval })
    }));
    let mut write = || {
        let (tally, sensors) = (reader.read(body, &origin), reader.take());
        let batches = sensors.iter().flat_map(|sensor| [&sensor.readings, &sensor.estimated]);
        let readings = Vec::from_iter(batches.flat_map(rows));
        assert_eq!(tally.readings, readings.len() as u64);
        (readings, tally.rejected, tally.ignored)
    };
    // The second time, the reader knows the series and guesses which comes next.
    assert_eq!(write(), write());
    Some(())
}
