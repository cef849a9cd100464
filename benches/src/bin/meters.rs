//! Writes the flow benchmarks' input to standard output: `meters ROWS KEYS SHAPE`.

use std::{
    error::Error,
    io::{self, BufWriter, Write},
};

use jadeflow::Timestamp;
use jadeflow_benches::meters::{INTERVAL, START, Sample, name, samples};

const SECOND: i64 = 1_000_000_000;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [rows, keys, shape] = &arguments[..] else { return Err("meters ROWS KEYS SHAPE".into()) };
    let (rows, keys, shape): (_, usize, _) = (rows.parse()?, keys.parse()?, shape.as_str());
    let mut out = BufWriter::new(io::stdout().lock());
    match shape {
        "jsonl" => {}
        "prices" => writeln!(out, "ts,meter,price")?,
        _ => writeln!(out, "ts,meter,kwh,voltage")?,
    }
    for Sample { time, meter, kwh, voltage } in samples(rows, keys) {
        let (ts, name) = (Timestamp(time * SECOND), name(meter));
        match shape {
            "plain" => writeln!(out, "{ts},{name},{kwh:.3},{voltage:.1}"),
            "quoted" => writeln!(out, r#""{ts}","{name}","{kwh:.3}","{voltage:.1}""#),
            "long-keys" => writeln!(
                out,
                "{ts},europe/france/occitanie/substation-{}/feeder-{}/{name},{kwh:.3},{voltage:.1}",
                meter / 500,
                meter / 50,
            ),
            "distinct-stamps" => {
                let micros = meter as i64 * INTERVAL * 1_000_000 / keys as i64;
                let second = Timestamp((time + micros / 1_000_000) * SECOND).to_string();
                let (second, micros) = (second.trim_end_matches('Z'), micros % 1_000_000);
                writeln!(out, "{second}.{micros:06}Z,{name},{kwh:.3},{voltage:.1}")
            }
            "jsonl" => writeln!(
                out,
                r#"{{"ts":"{ts}","meter":"{name}","kwh":{kwh:.3},"voltage":{voltage:.1}}}"#
            ),
            "prices" if (time - START) % 300 == 0 => writeln!(out, "{ts},{name},{kwh:.3}"),
            "prices" => Ok(()),
            _ => return Err(format!("no shape is called {shape}").into()),
        }?;
    }
    Ok(out.flush()?)
}
