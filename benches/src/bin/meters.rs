//! Writes the flow benchmarks' input: `meters ROWS KEYS`, as CSV on standard output.

use std::{
    error::Error,
    io::{self, BufWriter, Write},
};

use jadeflow::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const START: Timestamp = Timestamp(1_704_067_200_000_000_000);
const INTERVAL_NANOS: i64 = 10_000_000_000;

fn main() -> Result<(), Box<dyn Error>> {
    let counts: Result<Vec<i64>, _> = std::env::args().skip(1).map(|count| count.parse()).collect();
    let [rows, keys] = counts?[..] else { return Err("usage: meters ROWS KEYS".into()) };
    let mut out = BufWriter::new(io::stdout().lock());
    let mut random = Pcg64Mcg::seed_from_u64(1);
    writeln!(out, "ts,meter,kwh,voltage")?;
    for round in 0..rows / keys {
        let time = START.shifted(round * INTERVAL_NANOS).to_string();
        for key in 0..keys {
            let kwh = f64::from(random.random_range(0..5000)) / 1e3;
            let voltage = f64::from(random.random_range(1950..2450)) / 10.0;
            writeln!(out, "{time},meter-{key:05},{kwh:.3},{voltage:.1}")?;
        }
    }
    Ok(out.flush()?)
}
