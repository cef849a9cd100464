//! Quantiles, from a sketch that is exact while it is small.
//!
//! The sketch counts values by their leading bits. When it has too many distinct ones, it drops a bit
//! from all of them. How many it drops depends only on the set of values, so the result is the same
//! however they were split, ordered and merged.

use serde::{Deserialize, Serialize};

use crate::{
    Aggregate, Timestamp,
    scalar::{from_ordinal, ordinal},
};

const MAX_BUCKETS: usize = 2048;
/// This leaves seven bits of mantissa, so a bucket's middle is within 2^-8 of each value in it.
const MAX_DROPPED_BITS: u8 = 45;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Quantile {
    share: f64,
    /// Ordinals of values that are in no bucket yet.
    loose: Vec<u64>,
    /// Ordinals without their dropped bits, ascending, each with its count.
    buckets: Vec<(u64, u64)>,
    dropped_bits: u8,
}

impl Aggregate for Quantile {
    const NAME: &'static str = "quantile";
    type Output = f64;

    fn new(parameters: &[f64]) -> Result<Self, String> {
        match *parameters {
            [share @ 0.0..=1.0] => Ok(Self { share, ..Self::default() }),
            _ => Err("write quantile(VALUE, SHARE), with a share from 0 to 1".to_owned()),
        }
    }

    fn add(&mut self, _: Timestamp, value: f64) {
        self.loose.push(ordinal(value));
        if self.is_crowded() {
            self.compact(&[], 0);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.loose.extend(&other.loose);
        if self.is_crowded() || !other.buckets.is_empty() {
            self.compact(&other.buckets, other.dropped_bits);
        }
    }

    /// Interpolates between the two nearest ranks, as NumPy and SQL's `percentile_cont` do.
    fn finish(&self) -> Option<f64> {
        let counts = self.buckets.iter().map(|(_, count)| *count);
        let last = counts.fold(self.loose.len() as u64, u64::saturating_add).checked_sub(1)?;
        let position = self.share * last as f64;
        let rank = (position as u64).min(last);
        let (low, high) = self.clone().neighbours(rank)?;
        Some(low + (position - rank as f64) * (high.unwrap_or(low) - low))
    }
}

impl Quantile {
    fn is_crowded(&self) -> bool {
        self.loose.len() > MAX_BUCKETS.max(self.buckets.len())
    }

    /// The values at `rank` and after it.
    fn neighbours(mut self, rank: u64) -> Option<(f64, Option<f64>)> {
        if self.buckets.is_empty() {
            let (_, low, above) = self.loose.select_nth_unstable(rank as usize);
            return Some((from_ordinal(*low), above.iter().min().copied().map(from_ordinal)));
        }
        if !self.loose.is_empty() {
            self.compact(&[], 0);
        }
        let at = |rank: u64| {
            let mut seen = 0_u64;
            let mut passes = |count| {
                seen = seen.saturating_add(count);
                seen > rank
            };
            let (bucket, _) = self.buckets.iter().find(|(_, count)| passes(*count))?;
            let middle = from_ordinal(bucket << self.dropped_bits | (1 << self.dropped_bits) >> 1);
            // Zero shares its bucket only with subnormals.
            Some(if middle.is_normal() { middle } else { 0.0 })
        };
        Some((at(rank)?, at(rank + 1)))
    }

    /// Sorts the loose values, and `more` buckets that have dropped `their_bits`, into the buckets.
    fn compact(&mut self, more: &[(u64, u64)], their_bits: u8) {
        let their_bits = their_bits.min(MAX_DROPPED_BITS);
        self.drop_bits(their_bits.saturating_sub(self.dropped_bits));
        let bits = self.dropped_bits;
        self.loose.sort_unstable();
        self.buckets.extend(self.loose.drain(..).map(|value| (value >> bits, 1)));
        self.buckets.extend(more.iter().map(|(bucket, n)| (bucket >> (bits - their_bits), *n)));
        self.buckets.sort_by_key(|(bucket, _)| *bucket);
        self.drop_bits(0);
        if self.buckets.len() > MAX_BUCKETS {
            self.drop_bits(self.excess_bits().min(MAX_DROPPED_BITS.saturating_sub(bits)));
        }
    }

    /// The fewest bits whose loss leaves few enough buckets.
    fn excess_bits(&self) -> u8 {
        // Two neighbours become one when the highest bit in which they differ is dropped.
        let mut merged_by_bit = [0; 64];
        for [(low, _), (high, _)] in self.buckets.array_windows() {
            merged_by_bit[(low ^ high).ilog2() as usize] += 1;
        }
        let mut left = self.buckets.len();
        let is_too_many = |merged: &usize| {
            let before = left;
            left -= merged;
            before > MAX_BUCKETS
        };
        merged_by_bit.into_iter().take_while(is_too_many).count() as u8
    }

    fn drop_bits(&mut self, bits: u8) {
        self.dropped_bits += bits;
        self.buckets.iter_mut().for_each(|(bucket, _)| *bucket >>= bits);
        self.buckets.dedup_by(|next, kept| {
            kept.1 = kept.1.saturating_add(if next.0 == kept.0 { next.1 } else { 0 });
            next.0 == kept.0
        });
    }
}
