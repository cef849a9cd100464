//! Reads the usual readings, of up to eight characters, two at a time and with no branches.
//!
//! The number of digits varies from row to row, so a loop over them would often be mispredicted.
//! A mask here has all bits set in each byte that it picks.

use wide::{bytemuck::cast, i16x8, i32x4, i64x2, u8x16, u16x8, u64x2};

use super::{block::Word, number::Decimal};

/// Reads digits, perhaps with a minus and a decimal mark. Gives NaN for any other cell, and for one
/// that may be a code.
pub fn parse(words: &[Word], decimal: Option<Decimal>) -> Vec<f64> {
    // A digit is never taken for the mark, so this one finds none.
    let mark = decimal.map_or(b'0', Decimal::mark);
    let (pairs, odd) = words.as_chunks();
    let mut fractions = vec![[0; 4]; words.len().div_ceil(2)];
    for (fractions, pair) in fractions.iter_mut().zip(pairs) {
        *fractions = to_fractions(*pair, mark);
    }
    if let [word] = odd {
        fractions[pairs.len()] = to_fractions([*word; 2], mark);
    }
    // Both parts are exact as floats, so the division rounds correctly. In a loop of its own, it
    // holds up nothing else.
    let divide = |parts: [i32; 4]| {
        let [a, b, a_divisor, b_divisor] = parts.map(f64::from);
        [a / a_divisor, b / b_divisor]
    };
    let mut numbers = Vec::from_iter(fractions.into_iter().map(divide)).into_flattened();
    numbers.truncate(words.len());
    numbers
}

/// Two cells' digits as whole numbers, and then what to divide each by. Any other cell gives 0 / 0.
#[inline(always)]
fn to_fractions(words: [Word; 2], mark: u8) -> [i32; 4] {
    let cell = u64x2::from_array(words.map(|word| word.mask));
    let characters: u8x16 = cast(u64x2::from_array(words.map(|word| word.tail)));
    let values = characters - u8x16::splat(b'0');
    let is = |character| cell & cast::<_, u64x2>(characters.simd_eq(u8x16::splat(character)));
    let (first, last) = (cell & !(cell << 8_u32), u64x2::splat(0xff << 56));
    let is_digit = cell & cast::<_, u64x2>(values.min(u8x16::splat(9)).simd_eq(values));
    let (is_minus, is_mark) = (is(b'-') & first, is(mark) & !is_digit);

    let one_at_mark = is_mark & cast::<_, u64x2>(u8x16::splat(1));
    let below_mark = one_at_mark - u64x2::ONE;
    let is_whole = is_zero(one_at_mark);
    let second_mark = one_at_mark & below_mark;
    let leading_zero = is(b'0') & first & !last & is_whole;
    let others = cell & !(is_digit | is_minus | is_mark) | last & !is_digit;
    let is_plain = is_zero(others | second_mark | leading_zero);

    // The whole part moves up over the mark, so the mark's place is worth the divisor.
    let (digits, moved) = (cast::<_, u64x2>(values) & is_digit, below_mark & !is_whole);
    let digits = (digits & moved) << 8_u32 | digits & !moved;
    let divisors = one_at_mark | is_whole & u64x2::splat(1 << 56);
    let is_negative: i32x4 = cast(!is_zero(is_minus));
    let signed_divisors = (join_fours(divisors & is_plain) ^ is_negative) - is_negative;
    let fours = cast([join_fours(digits & is_plain), signed_divisors]);
    i16x8::from_i32x8_saturate(fours).dot(weights(10_000)).to_array()
}

/// The numbers that each four digits make.
#[inline(always)]
fn join_fours(digits: u64x2) -> i32x4 {
    let twos = (cast::<_, u16x8>(digits) * u16x8::splat(10 << 8 | 1)) >> 8_u32;
    cast::<_, i16x8>(twos).dot(weights(100))
}

#[inline(always)]
fn weights(left: i16) -> i16x8 {
    i16x8::from_array([left, 1, left, 1, left, 1, left, 1])
}

#[inline(always)]
fn is_zero(words: u64x2) -> u64x2 {
    cast(cast::<_, i64x2>(words).simd_eq(i64x2::ZERO))
}
