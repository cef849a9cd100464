//! Sends 1,000 events a second through a live graph, and prints the p99 from source to sink, in ms.

use std::{
    error::Error,
    thread,
    time::{Duration, Instant},
};

use jadeflow::{Graph, Key, Row, Rows, Timestamp};
use jadeflow_benches::meters::{name, samples};

const EVENTS: usize = 10_000;

#[derive(Row)]
struct Reading {
    ts: Timestamp,
    meter: Key,
    kwh: f64,
    voltage: f64,
}

#[derive(Row)]
struct Power {
    ts: Timestamp,
    kw: f64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let (graph, (sender, source)) = (Graph::new(), Rows::<Reading>::live());
    let (report, latencies) = std::sync::mpsc::channel();
    graph
        .source(source.time("ts").key("meter"))
        .filter(|reading| reading.voltage > 200.0)
        .map(|reading| Power { ts: reading.ts, kw: reading.kwh * 360.0 })
        .for_each(move |power| _ = report.send(Timestamp::now().0 - power.ts.0));
    let prepared = graph.prepare()?;
    let run = thread::spawn(|| prepared.run_blocking());

    let started = Instant::now();
    for (sample, number) in samples(EVENTS, 100).zip(1..) {
        thread::sleep(Duration::from_millis(number).saturating_sub(started.elapsed()));
        let (meter, kwh, voltage) = (name(sample.meter).into(), sample.kwh, sample.voltage);
        sender.send_blocking(Reading { ts: Timestamp::now(), meter, kwh, voltage })?;
    }
    drop(sender);
    run.join().map_err(|_| "the graph panicked")??;

    let mut nanos = Vec::from_iter(latencies.try_iter());
    nanos.sort_unstable();
    println!("{}", nanos[nanos.len() * 99 / 100] as f64 / 1e6);
    Ok(())
}
