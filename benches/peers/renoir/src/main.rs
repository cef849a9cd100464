//! Renoir's side of `windows`: `renoir-peer ROWS KEYS SIZE EVERY THREADS`.
//!
//! With one thread it keys the stream in place, which spares it the exchange.

#[path = "../../../src/meters.rs"]
mod meters;

use std::sync::{Arc, Mutex};

use renoir::{operator::Operator, prelude::*};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    time: i64,
    meter: SmolStr,
    kwh: f64,
    voltage: f64,
}

type Totals = Arc<Mutex<[f64; 6]>>;

fn main() {
    let numbers = Vec::from_iter(std::env::args().skip(1).map(|n| n.parse().expect("a number")));
    let [rows, keys, size, every, threads]: [usize; 5] = numbers.try_into().expect("five numbers");
    let names = Vec::from_iter((0..keys).map(|meter| SmolStr::from(meters::name(meter))));
    let readings = meters::samples(rows, keys).map(move |sample| Reading {
        time: sample.time,
        meter: names[sample.meter].clone(),
        kwh: sample.kwh,
        voltage: sample.voltage,
    });

    // A watermark visits every key, so there is only one for each window.
    let mut marked = 0;
    let watermark = move |_: &Reading, time: &i64| {
        let is_due = *time > marked + every as i64;
        is_due.then(|| {
            marked = time - 1;
            marked
        })
    };
    let context = StreamContext::new(RuntimeConfig::local(threads as u64).expect("some threads"));
    let healthy = context
        .stream_iter(readings)
        .batch_mode(BatchMode::fixed(4096))
        .add_timestamps(|reading| reading.time, watermark)
        .filter(|reading| reading.voltage > 200.0);
    let (totals, key) = (Totals::default(), |reading: &Reading| reading.meter.clone());
    let window = EventTimeWindow::sliding(size as i64, every as i64);
    match threads {
        1 => summarise(healthy.key_by(key), window, totals.clone()),
        _ => summarise(healthy.group_by(key), window, totals.clone()),
    }
    context.execute_blocking();
    println!("{:?}", totals.lock().expect("no panic"));
}

fn summarise(
    readings: renoir::KeyedStream<impl Operator<Out = (SmolStr, Reading)> + 'static>,
    window: EventTimeWindow,
    totals: Totals,
) {
    readings
        .window(window)
        .fold([0.0, 0.0, f64::MAX, f64::MIN], |[count, sum, min, max], reading| {
            (*count, *sum) = (*count + 1.0, *sum + reading.kwh);
            (*min, *max) = (min.min(reading.kwh), max.max(reading.kwh));
        })
        .for_each(move |(_, [count, sum, min, max])| {
            let mut totals = totals.lock().expect("no panic");
            totals.iter_mut().zip([1.0, count, sum, min, max, sum / count]).for_each(|(t, v)| *t += v);
        });
}
