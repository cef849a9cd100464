//! An example: every `jadeflow` command, with one more aggregate.
//!
//! Run each host with this binary, and queries and graphs can name `load_factor`:
//!
//! ```sh
//! load-factor up
//! load-factor query power --by area --every 1d --agg load_factor
//! ```

use std::process::ExitCode;

use jadeflow::{
    Aggregate, App, Timestamp,
    serde::{Deserialize, Serialize},
};

fn main() -> ExitCode {
    App::new().aggregate::<LoadFactor>().main()
}

/// The mean reading as a share of the highest. Ratios cannot be merged, so it keeps their parts.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(crate = "jadeflow::serde")]
struct LoadFactor {
    total: f64,
    count: u64,
    peak: f64,
}

impl Aggregate for LoadFactor {
    const NAME: &'static str = "load_factor";
    type Output = f64;

    fn add(&mut self, _: Timestamp, value: f64) {
        self.merge(&Self { total: value, count: 1, peak: value });
    }

    fn merge(&mut self, other: &Self) {
        self.total += other.total;
        self.count += other.count;
        self.peak = self.peak.max(other.peak);
    }

    fn finish(&self) -> Option<f64> {
        (self.peak > 0.0).then(|| self.total / self.count as f64 / self.peak)
    }
}
