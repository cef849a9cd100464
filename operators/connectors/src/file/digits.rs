//! Reads the usual readings, of up to eight characters, several at a time and with no branches.
//!
//! The number of digits varies from row to row, so a loop over them would often be mispredicted.
//! A mask here has all bits set in each byte that it picks.

use fearless_simd::{Level, dispatch, prelude::*};

use super::{block::Words, number::Decimal};

/// Reads digits, perhaps with a minus and a decimal mark. Gives NaN for any other cell, and for one
/// that may be a code.
pub fn parse(mut words: Words, decimal: Option<Decimal>) -> Vec<f64> {
    const MOST_LANES: usize = 8;
    // A digit is never taken for the mark, so this one finds none.
    let mark = decimal.map_or(b'0', Decimal::mark);
    let count = words.tails.len();
    words.tails.resize(count.next_multiple_of(MOST_LANES), 0);
    words.masks.resize(words.tails.len(), 0);
    dispatch!(Level::new(), simd => parse_in_place(simd, &mut words, mark));
    words.tails.truncate(count);
    words.tails.into_iter().map(f64::from_bits).collect()
}

#[inline(always)]
fn parse_in_place<S: Simd>(simd: S, words: &mut Words, mark: u8) {
    let masks = words.masks.chunks_exact(S::u64s::LEN);
    for (tails, masks) in words.tails.chunks_exact_mut(S::u64s::LEN).zip(masks) {
        let characters = S::u64s::from_slice(simd, tails).bitcast();
        to_numbers(simd, characters, S::u64s::from_slice(simd, masks), mark).store_slice(tails);
    }
}

/// The bits of each cell's number.
#[inline(always)]
fn to_numbers<S: Simd>(simd: S, characters: S::u8s, cell: S::u64s, mark: u8) -> S::u64s {
    const ONES: u64 = 0x0101_0101_0101_0101;
    const LAST: u64 = 0xff << 56;
    let values = characters - b'0';
    let first = cell & !(cell << 8);
    let is_digit = cell & to_mask(simd, values.simd_lt(10));
    let is_minus = first & to_mask(simd, characters.simd_eq(b'-'));
    let is_mark = cell & to_mask(simd, characters.simd_eq(mark)) & !is_digit;

    let one_at_mark = is_mark & ONES;
    let below_mark = one_at_mark - 1;
    let is_whole = is_zero(simd, one_at_mark);
    let second_mark = one_at_mark & below_mark;
    let leading_zero = first & to_mask(simd, characters.simd_eq(b'0')) & !LAST & is_whole;
    let others = cell & !(is_digit | is_minus | is_mark) | !is_digit & LAST;
    let is_plain = is_zero(simd, others | second_mark | leading_zero);

    // The whole part moves up over the mark, so the mark's place is worth the divisor.
    let (digits, moved) = (values.bitcast::<S::u64s>() & is_digit, below_mark & !is_whole);
    let digits = (digits & moved) << 8 | digits & !moved;
    let divisors = one_at_mark | is_whole & (ONES & LAST);
    // Both are exact as floats, so the division rounds correctly. Any other cell gives 0 / 0.
    let magnitudes = join::<S>(digits & is_plain) / join::<S>(divisors & is_plain);
    magnitudes.bitcast::<S::u64s>() | !is_zero(simd, is_minus) & (-0_f64).to_bits()
}

/// The numbers that each eight digits make.
#[inline(always)]
fn join<S: Simd>(digits: S::u64s) -> S::f64s {
    /// The last bits of this float count ones, which makes a conversion that every CPU has.
    const UNITS: f64 = (1_u64 << 52) as f64;
    let twos = (digits.bitcast::<S::u16s>() * (10 << 8 | 1)) >> 8;
    let fours = ((twos.bitcast::<S::u32s>() * (100 << 16 | 1)) >> 16).bitcast::<S::u64s>();
    let leading = (fours & 0xffff).bitcast::<S::u32s>() * 10_000;
    let eights = leading.bitcast::<S::u64s>() + (fours >> 32);
    (eights | UNITS.to_bits()).bitcast::<S::f64s>() - UNITS
}

#[inline(always)]
fn to_mask<S: Simd>(simd: S, bytes: S::mask8s) -> S::u64s {
    bytes.select(S::u8s::splat(simd, !0), S::u8s::splat(simd, 0)).bitcast()
}

#[inline(always)]
fn is_zero<S: Simd>(simd: S, words: S::u64s) -> S::u64s {
    words.simd_eq(0).select(S::u64s::splat(simd, !0), S::u64s::splat(simd, 0))
}
