//! Windows over generated events, through the Rust API: `windows ROWS KEYS SIZE EVERY`, in seconds.
//!
//! It prints the number of windows and the sum of each aggregate.

use std::{
    error::Error,
    sync::{Arc, Mutex},
};

use jadeflow::{Graph, Key, Row, Rows, Sliding, Timestamp, avg, count, max, min, seconds, sum};
use jadeflow_benches::meters::{START, name, samples};

const SECOND: i64 = 1_000_000_000;

#[derive(Row)]
struct Reading {
    ts: Timestamp,
    meter: Key,
    kwh: f64,
    voltage: f64,
}

#[derive(Row)]
struct Summary {
    start: Timestamp,
    count: f64,
    sum: f64,
    min: f64,
    max: f64,
    avg: f64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Result<Vec<usize>, _> = std::env::args().skip(1).map(|n| n.parse()).collect();
    let [rows, keys, size, every] = numbers?[..] else {
        return Err("windows ROWS KEYS SIZE EVERY".into());
    };
    let names: Arc<[Key]> = (0..keys).map(|meter| name(meter).into()).collect();
    let readings = samples(rows, keys).map(move |sample| Reading {
        ts: Timestamp(sample.time * SECOND),
        meter: names[sample.meter].clone(),
        kwh: sample.kwh,
        voltage: sample.voltage,
    });

    let (graph, totals) = (Graph::new(), Arc::new(Mutex::new([0.0; 6])));
    let shared = totals.clone();
    graph
        .source(Rows::of(readings).time("ts").key("meter"))
        .filter(|reading| reading.voltage > 200.0)
        .window(Sliding::of(seconds(size as u64), seconds(every as u64)))
        .aggregate([count(), sum("kwh"), min("kwh"), max("kwh"), avg("kwh")])
        .typed()
        .for_each(move |Summary { start, count, sum, min, max, avg }| {
            // Renoir gives no window that starts before the first row.
            if let (true, Ok(mut totals)) = (start.0 >= START * SECOND, shared.lock()) {
                totals.iter_mut().zip([1.0, count, sum, min, max, avg]).for_each(|(t, v)| *t += v);
            }
        });
    graph.run_blocking()?;
    println!("{:?}", totals.lock().map_err(|_| "the sink panicked")?);
    Ok(())
}
