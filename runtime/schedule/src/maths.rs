//! The special functions and the search that the models share.

use std::{
    f64::consts::{EULER_GAMMA, PI},
    time::Duration,
};

/// Terms summed one by one before an asymptotic series is exact to 14 digits.
const EXACT_TERMS: u32 = 20;

/// H(a) = ψ(a + 1) − ψ(1), which for a whole number is Σ 1/k.
pub(crate) fn harmonic(a: f64) -> f64 {
    // ψ(z), by Stirling's series.
    let z = a + f64::from(EXACT_TERMS) + 1.0;
    let w = (z * z).recip();
    let digamma =
        z.ln() - 0.5 / z - w * (1.0 / 12.0 - w * (1.0 / 120.0 - w * (1.0 / 252.0 - w / 240.0)));
    EULER_GAMMA + digamma - (1..=EXACT_TERMS).map(|k| (a + f64::from(k)).recip()).sum::<f64>()
}

/// H₂(a) = ψ′(1) − ψ′(a + 1), which for a whole number is Σ 1/k².
pub(crate) fn harmonic_squares(a: f64) -> f64 {
    // ψ′(z), by the derivative of Stirling's series.
    let z = a + f64::from(EXACT_TERMS) + 1.0;
    let w = (z * z).recip();
    let trigamma =
        (1.0 + 0.5 / z + w * (1.0 / 6.0 - w * (1.0 / 30.0 - w * (1.0 / 42.0 - w / 30.0)))) / z;
    PI * PI / 6.0 - trigamma - (1..=EXACT_TERMS).map(|k| (a + f64::from(k)).powi(-2)).sum::<f64>()
}

/// 1 − p^(1/parts): how often each independent part may be late, if all must be in time with
/// probability p.
pub(crate) fn allowance(probability: f64, parts: f64) -> f64 {
    -(probability.ln() / parts).exp_m1()
}

/// The number nearest to `bad` at which `holds` is still true, or none if it is false at `good`.
///
/// Neither end may be negative. Such floats sort as their bits do, so halving the range of bits
/// reaches neighbouring floats within 64 steps at any scale.
pub(crate) fn boundary(good: f64, bad: f64, holds: impl Fn(f64) -> bool) -> Option<f64> {
    if holds(bad) {
        return Some(bad);
    }
    if !holds(good) {
        return None;
    }
    // An empty sum is −0, whose bits sort last.
    let (mut good, mut bad) = (good.abs().to_bits(), bad.abs().to_bits());
    while good.abs_diff(bad) > 1 {
        let middle = good.midpoint(bad);
        *(if holds(f64::from_bits(middle)) { &mut good } else { &mut bad }) = middle;
    }
    Some(f64::from_bits(good))
}

/// Seconds as a duration, saturating at both ends.
pub(crate) fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)
}
