//! The readings of the flow benchmarks. Renoir's side includes this file, so it has no dependencies.

/// 2024-01-01T00:00:00Z, in seconds.
pub const START: i64 = 1_704_067_200;
/// The seconds between two readings of one meter.
pub const INTERVAL: i64 = 10;

/// One reading.
pub struct Sample {
    /// In seconds.
    pub time: i64,
    /// The meter's number.
    pub meter: usize,
    /// From 0 to 5, with three decimals.
    pub kwh: f64,
    /// From 195 to 245, with one decimal.
    pub voltage: f64,
}

/// The name of a meter.
pub fn name(meter: usize) -> String {
    format!("meter-{meter:05}")
}

/// So many readings, from meters that take turns.
pub fn samples(rows: usize, meters: usize) -> impl Iterator<Item = Sample> + Clone + Send + Sync {
    let (mut random, mut time, mut next_meter) = (1_u64, START, 0);
    (0..rows).map(move |_| {
        if next_meter == meters {
            (time, next_meter) = (time + INTERVAL, 0);
        }
        next_meter += 1;
        // Knuth's linear congruential generator, which costs next to nothing.
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let below = |bits: u64, limit: u64| f64::from((((bits & 0xffff) * limit) >> 16) as u32);
        // Renoir starts a key's windows at its first row, so that one must pass the filter.
        let tenths = if time == START { 2300.0 } else { 1950.0 + below(random >> 32, 500) };
        let kwh = below(random >> 48, 5000) * 0.001;
        Sample { time, meter: next_meter - 1, kwh, voltage: tenths * 0.1 }
    })
}
