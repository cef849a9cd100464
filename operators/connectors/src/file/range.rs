//! A range of time in one cell, such as `13.01.2024 00:00 - 13.01.2024 01:00` or `00:00-00:15`.

use memchr::{memmem, memrchr};

use super::stamp::{is_clock, is_stamp, time_of_day};
use crate::day::{DAY, SECOND};

const SEPARATORS: [&str; 7] = [" - ", "–", " to ", " bis ", " à ", "~", " / "];
/// `2024-01-13 00:00-05:00` is likelier to have an offset than to last five hours.
const LONGEST_TIGHT_RANGE: i64 = 3600 * SECOND;

/// Where a range starts. Any other cell is returned as it is.
#[inline]
pub fn start(cell: &[u8]) -> &[u8] {
    split(cell).map_or(cell, |(start, _)| start)
}

/// Whether a cell is a range that starts with a date.
pub fn is_range(cell: &[u8]) -> bool {
    let is_one = |(start, end)| is_stamp(start) && (is_stamp(end) || is_clock(end));
    !is_stamp(cell) && split(cell).is_some_and(is_one)
}

/// Whether a cell is a range of two times of day.
pub fn is_clock_range(cell: &[u8]) -> bool {
    !is_clock(cell) && split(cell).is_some_and(|(start, end)| is_clock(start) && is_clock(end))
}

fn split(cell: &[u8]) -> Option<(&[u8], &[u8])> {
    let around = |at: usize, width: usize| (bare(&cell[..at]), bare(&cell[at + width..]));
    let middle = cell.len() / 2;
    if cell.len() % 2 == 1 && matches!(cell[middle], b'-' | b'/') && cell[0].is_ascii_digit() {
        let (start, end) = around(middle, 1);
        // The hyphen of a date may happen to lie in the middle.
        if start.len() == end.len() && start.iter().zip(end).all(is_alike) {
            return Some((start, end));
        }
    }
    let spelt_out = |word: &&str| Some(around(memmem::find(cell, word.as_bytes())?, word.len()));
    SEPARATORS.iter().find_map(spelt_out).or_else(|| {
        let (start, end) = around(memrchr(b'-', cell)?, 1);
        let clock = start.rsplit(|byte| *byte == b' ').next()?;
        let length = (time_of_day(end)? - time_of_day(clock)?).rem_euclid(DAY);
        (length <= LONGEST_TIGHT_RANGE || clock == start).then_some((start, end))
    })
}

fn is_alike((one, other): (&u8, &u8)) -> bool {
    one.is_ascii_digit() == other.is_ascii_digit()
}

/// Without a remark such as `(CEST)`, which some exports add only where the clocks change.
fn bare(half: &[u8]) -> &[u8] {
    let half = half.trim_ascii();
    let remark = half.ends_with(b")").then(|| memrchr(b'(', half)).flatten();
    half[..remark.unwrap_or(half.len())].trim_ascii_end()
}
