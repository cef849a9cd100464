//! Splits CSV into rows and cells.
//!
//! CSV libraries let one stray quote swallow the rows after it. Here it costs only its own line.

use std::ops::Range;

use memchr::memchr;
use wide::u8x16;

use super::{
    block::{Block, narrow},
    chunks::{Chunk, MAX_LINE_BYTES, count_breaks, line_length, past_break},
    layout::MAX_COLUMNS,
};

/// Moves rows from `chunk` to `block`, up to one that may end in a later chunk.
pub fn split(chunk: &mut Chunk, delimiter: u8, block: &mut Block) {
    let text = chunk.text.as_slice();
    loop {
        chunk.start = split_plain(text, chunk.start, delimiter, block);
        if chunk.start == text.len() || block.is_full() {
            return;
        }
        let first_cell = block.cells.len();
        let Some(end) = untangle(chunk, chunk.start, delimiter, block) else { return };
        end_row(text, chunk.start..end, first_cell, block);
        block.lines += count_breaks(&text[chunk.start..end]) as u32;
        chunk.start = past_break(text, end);
    }
}

/// Adds rows while each is on one line and its quotes enclose whole cells. Returns where it stopped.
#[inline(never)]
fn split_plain(text: &[u8], start: usize, delimiter: u8, block: &mut Block) -> usize {
    let (mut base, mut row_start, mut cell_start) = (start, start, start);
    let (mut first_cell, mut is_in_quotes) = (block.cells.len(), false);
    while base < text.len() && !block.is_full() {
        let Marks { mut delimiters, quotes, breaks } = Marks::find(&text[base..], delimiter);
        let mut strays = 0;
        if quotes != 0 || is_in_quotes {
            let quoted = running_parity(quotes) ^ if is_in_quotes { u64::MAX } else { 0 };
            delimiters &= !quoted;
            let may_open = (delimiters | breaks) << 1 | u64::from(cell_start == base);
            let ends_next = text.get(base + Marks::BYTES).is_some_and(|b| is_end(*b, delimiter));
            let may_close = (delimiters | breaks) >> 1 | u64::from(ends_next) << 63;
            strays = quotes & (quoted & !may_open | !quoted & !may_close) | breaks & quoted;
            is_in_quotes = quoted >> 63 == 1;
        }
        // The first byte may be the LF of a CRLF that has been passed.
        let ahead = !u64::from(cell_start > base);
        let mut ends = (delimiters | breaks) & ahead & strays.wrapping_sub(1) & !strays;
        while ends != 0 {
            let bit = ends.trailing_zeros();
            let end = base + bit as usize;
            block.cells.push(narrow(cell_start..end));
            (cell_start, ends) = (end + 1, ends & (ends - 1));
            if breaks >> bit & 1 == 1 {
                end_row(text, row_start..end, first_cell, block);
                if text.get(end..end + 2) == Some(b"\r\n") {
                    (cell_start, ends) = (end + 2, ends & ends.wrapping_sub(1));
                }
                (row_start, first_cell) = (cell_start, block.cells.len());
            }
        }
        if strays != 0 {
            break;
        }
        base += Marks::BYTES;
    }
    block.cells.truncate(first_cell);
    row_start
}

#[inline(always)]
fn end_row(text: &[u8], written: Range<usize>, first_cell: usize, block: &mut Block) {
    let is_filled = |at: usize| text[at].is_ascii_digit() || text[at].is_ascii_alphabetic();
    let start = written.start;
    if is_filled(start)
        || text[start] == b'"' && is_filled(start + 1)
        || !block.drop_blanks(first_cell)
    {
        block.push_row(written, first_cell);
    }
    block.lines += 1;
}

/// Bit `i` of each mask stands for byte `i` of some text.
#[derive(Default)]
struct Marks {
    delimiters: u64,
    quotes: u64,
    breaks: u64,
}

impl Marks {
    const BYTES: usize = 64;

    #[inline(always)]
    fn find(text: &[u8], delimiter: u8) -> Self {
        let mut padded;
        let bytes = match text.first_chunk() {
            Some(bytes) => bytes,
            None => {
                padded = [0; Self::BYTES];
                padded[..text.len()].copy_from_slice(text);
                &padded
            }
        };
        bytes.as_chunks().0.iter().rfold(Self::default(), |later, lane| {
            let is = |byte| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
            let join = |later: u64, found: u8x16| later << 16 | u64::from(found.to_bitmask());
            Self {
                delimiters: join(later.delimiters, is(delimiter)),
                quotes: join(later.quotes, is(b'"')),
                breaks: join(later.breaks, is(b'\n') | is(b'\r')),
            }
        })
    }
}

/// Sets each bit up to which an odd number are set: from an opening quote to before its closing one.
#[inline]
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

/// Adds the cells of any row, or none if a quote has strayed. Returns its end, if `chunk` shows it.
fn untangle(chunk: &Chunk, start: usize, delimiter: u8, block: &mut Block) -> Option<usize> {
    let (text, first_cell) = (chunk.text.as_slice(), block.cells.len());
    let first_break = start + line_length(&text[start..]);
    match split_any(text, start, delimiter, &mut block.cells) {
        Ok(end) => {
            let cells = first_cell..block.cells.len();
            if end == first_break || !is_rows(&text[start..end], delimiter, cells.len()) {
                cells.for_each(|cell| unescape(text, cell, block));
                return Some(end);
            }
        }
        Err(Tangle::Unclosed) if !chunk.is_last && text.len() - start <= MAX_LINE_BYTES => {
            block.cells.truncate(first_cell);
            return None;
        }
        Err(_) => {}
    }
    block.cells.truncate(first_cell);
    Some(first_break)
}

enum Tangle {
    /// The text ends inside quotes.
    Unclosed,
    /// A quote closes in the middle of a cell, or quotes pair up over more cells than a row has.
    Unbalanced,
}

fn split_any(
    text: &[u8],
    start: usize,
    delimiter: u8,
    cells: &mut Vec<Range<u32>>,
) -> Result<usize, Tangle> {
    let end_from = |from: usize| {
        from + text[from..].iter().take_while(|byte| !is_end(**byte, delimiter)).count()
    };
    let mut from = start;
    for _ in 0..=MAX_COLUMNS {
        let mut end = end_from(from);
        let mut cell = from..end;
        // Spreadsheets write ="007" to keep a code as text. Any other quote is just a character.
        if let Some(quote) = text[from..end].iter().position(|byte| *byte == b'"')
            && matches!(text[from..from + quote].trim_ascii(), b"" | b"=")
        {
            cell = from + quote..past_closing_quote(text, from + quote).ok_or(Tangle::Unclosed)?;
            end = end_from(cell.end);
            if !text[cell.end..end].trim_ascii().is_empty() {
                return Err(Tangle::Unbalanced);
            }
        }
        cells.push(narrow(cell));
        if text.get(end) != Some(&delimiter) {
            return Ok(end);
        }
        from = end + 1;
    }
    Err(Tangle::Unbalanced)
}

fn past_closing_quote(text: &[u8], mut quote: usize) -> Option<usize> {
    loop {
        quote += 2 + memchr(b'"', &text[quote + 1..])?;
        if text.get(quote) != Some(&b'"') {
            return Some(quote);
        }
    }
}

/// Whether each line is as wide as a whole row. Then two stray quotes have met, and it is not one
/// row with line breaks in a cell.
fn is_rows(text: &[u8], delimiter: u8, width: usize) -> bool {
    let lines = text.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
    let widths = lines.map(|line| line.split(|byte| *byte == delimiter).count());
    widths.min().is_some_and(|narrowest| narrowest >= width.max(2))
}

/// Halves the doubled quotes of a quoted cell.
fn unescape(text: &[u8], cell: usize, block: &mut Block) {
    let Range { start, end } = block.cells[cell];
    if let [b'"', content @ .., _] = &text[start as usize..end as usize]
        && content.contains(&b'"')
    {
        let pieces = content.split_inclusive(|byte| *byte == b'"').step_by(2);
        block.cells[cell] = block.keep_unescaped(pieces);
    }
}

#[inline]
fn is_end(byte: u8, delimiter: u8) -> bool {
    byte == delimiter || matches!(byte, b'\n' | b'\r')
}
