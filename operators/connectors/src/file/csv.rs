//! Splits CSV into rows and cells.
//!
//! CSV libraries let one stray quote swallow the rows after it. Here it costs only its own line.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*, u8x64};
use memchr::memchr;

use super::{
    block::{Block, narrow},
    input::chunks::{Chunk, MAX_LINE_BYTES, count_breaks, line_length, past_break},
    layout::MAX_COLUMNS,
};

/// Moves rows from `chunk` to `block`, up to one that may end in a later chunk.
pub fn split(chunk: &mut Chunk, delimiter: u8, block: &mut Block) {
    let text = chunk.text.as_slice();
    loop {
        chunk.start =
            dispatch!(Level::new(), simd => split_plain(simd, text, chunk.start, delimiter, block));
        if chunk.start == text.len() || block.is_full() {
            return;
        }
        let first_cell = block.cells.len();
        let Some(end) = untangle(chunk, chunk.start, delimiter, block) else { return };
        end_row(text, chunk.start..end, first_cell..block.cells.len(), block);
        block.lines += count_breaks(&text[chunk.start..end]) as u32;
        chunk.start = past_break(text, end);
    }
}

/// Adds rows while each is on one line and its quotes enclose whole cells. Returns where it stopped.
#[inline(always)]
fn split_plain<S: Simd>(
    simd: S,
    text: &[u8],
    start: usize,
    delimiter: u8,
    block: &mut Block,
) -> usize {
    let (mut base, mut row_start, mut cell_start) = (start, start, start as u32);
    let (cells_before, mut quoting) = (block.cells.len(), Quoting::default());
    let mut first_cell = cells_before;
    while base < text.len() && !block.is_full() {
        let mut marks = Marks::find(simd, &text[base..], delimiter);
        let next = text.get(base + Marks::BYTES).copied().unwrap_or_default();
        let mut strays = 0;
        if marks.quotes != 0 || quoting.is_open {
            let may_open = cell_start as usize == base || text[base - 1] == b'"';
            strays = quoting.pass(&mut marks, may_open, next == b'"' || is_end(next, delimiter));
        }
        let lone_returns = marks.returns & !(marks.feeds >> 1 | u64::from(next == b'\n') << 63);
        let before_strays = strays.wrapping_sub(1) & !strays;
        let mut breaks = (marks.feeds | lone_returns) & before_strays;
        let ends = marks.delimiters & before_strays | breaks;

        let mut left = ends;
        block.cells.extend((0..ends.count_ones()).map(|_| {
            let cell = cell_start..base as u32 + left.trailing_zeros();
            (cell_start, left) = (cell.end + 1, left & left.wrapping_sub(1));
            cell
        }));
        while breaks != 0 {
            let (bit, later_breaks) = (breaks.trailing_zeros(), breaks & (breaks - 1));
            let next_cell = block.cells.len() + 1 - (ends >> bit).count_ones() as usize;
            let mut written = row_start..base + bit as usize;
            row_start = written.end + 1;
            if !written.is_empty() && text[written.end - 1] == b'\r' {
                written.end -= 1;
                block.cells[next_cell - 1].end -= 1;
            }
            end_row(text, written, first_cell..next_cell, block);
            (first_cell, breaks) = (next_cell, later_breaks);
        }
        if strays != 0 {
            break;
        }
        base += Marks::BYTES;
    }
    block.cells.truncate(first_cell);
    if quoting.has_doubled {
        (cells_before..first_cell).for_each(|cell| unescape(text, cell, block));
    }
    row_start
}

#[inline(always)]
fn end_row(text: &[u8], written: Range<usize>, cells: Range<usize>, block: &mut Block) {
    let is_filled = |at: usize| matches!(text[at], b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z');
    let start = written.start;
    if is_filled(start)
        || text[start] == b'"' && is_filled(start + 1)
        || !block.skip_blanks(cells.clone())
    {
        block.push_row(written, cells);
    }
    block.lines += 1;
}

/// Bit `i` of each mask stands for byte `i` of some text.
struct Marks {
    delimiters: u64,
    quotes: u64,
    feeds: u64,
    returns: u64,
}

impl Marks {
    const BYTES: usize = 64;

    #[inline(always)]
    fn find<S: Simd>(simd: S, text: &[u8], delimiter: u8) -> Self {
        let mut padded;
        let bytes = match text.first_chunk() {
            Some(bytes) => bytes,
            None => {
                padded = [0; Self::BYTES];
                padded[..text.len()].copy_from_slice(text);
                &padded
            }
        };
        let bytes = u8x64::from_slice(simd, bytes);
        Self {
            delimiters: bytes.simd_eq(delimiter).to_bitmask(),
            quotes: bytes.simd_eq(b'"').to_bitmask(),
            feeds: bytes.simd_eq(b'\n').to_bitmask(),
            returns: bytes.simd_eq(b'\r').to_bitmask(),
        }
    }
}

/// What the quotes so far have shown.
#[derive(Default)]
struct Quoting {
    is_open: bool,
    /// Whether the last byte that was passed is a closing quote.
    has_just_closed: bool,
    has_doubled: bool,
}

impl Quoting {
    /// Drops the delimiters inside quotes. Returns the quotes that do not enclose a whole cell, and
    /// the line breaks inside those that do. The flags are for a quote in the first and last byte.
    #[inline(always)]
    fn pass(&mut self, marks: &mut Marks, may_open: bool, may_close: bool) -> u64 {
        let quoted = running_parity(marks.quotes) ^ if self.is_open { u64::MAX } else { 0 };
        let (opening, closing) = (marks.quotes & quoted, marks.quotes & !quoted);
        let breaks = marks.feeds | marks.returns;
        marks.delimiters &= !quoted;
        // A doubled quote closes its cell and opens it again.
        let edges = marks.delimiters | breaks | marks.quotes;
        self.has_doubled |= opening & (closing << 1 | u64::from(self.has_just_closed)) != 0;
        (self.is_open, self.has_just_closed) = (quoted >> 63 == 1, closing >> 63 == 1);
        opening & !(edges << 1 | u64::from(may_open))
            | closing & !(edges >> 1 | u64::from(may_close) << 63)
            | breaks & quoted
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
