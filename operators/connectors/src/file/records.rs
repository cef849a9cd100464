//! Splits text into rows and cells, a block at a time.
//!
//! CSV libraries let one stray quote swallow the rows after it. Here it costs only its own line.

use std::{io::Read, ops::Range};

use jadeflow_flow::{BATCH_ROWS, Error};
use wide::u8x16;

use super::text::{TextFile, cannot_read};

const MAX_LINE_BYTES: usize = 1 << 20;
/// Small enough to stay in the CPU's cache while each column is parsed in turn.
const BLOCK_BYTES: usize = 128 << 10;

/// Some rows of a file, none of them blank.
#[derive(Default)]
pub struct Block {
    text: Vec<u8>,
    cells: Vec<Range<u32>>,
    rows: Vec<Span>,
}

struct Span {
    line: u64,
    cells: Range<u32>,
}

/// One row of a block.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// Where it starts, counted from 1.
    pub line: u64,
    text: &'a [u8],
    cells: &'a [Range<u32>],
}

/// A pass over a file.
pub struct Records {
    name: String,
    input: Box<dyn Read + Send>,
    has_ended: bool,
    delimiter: u8,
    /// Rows above this line are passed over.
    first_line: u64,
    block: Block,
    /// Where the next row starts in the block's text, and on which line.
    start: usize,
    line: u64,
}

impl Block {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, index: usize) -> Row<'_> {
        self.view(&self.rows[index])
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        self.rows.iter().map(|span| self.view(span))
    }

    pub fn lines(&self) -> impl Iterator<Item = u64> {
        self.rows.iter().map(|span| span.line)
    }

    #[inline]
    fn view(&self, span: &Span) -> Row<'_> {
        Row { line: span.line, text: &self.text, cells: &self.cells[widen(&span.cells)] }
    }
}

impl<'a> Row<'a> {
    /// The number of cells. A row with an unbalanced quote has none.
    pub fn width(self) -> usize {
        self.cells.len()
    }

    /// A cell without its quotes and padding. It is empty past the end of the row.
    #[inline]
    pub fn cell(self, column: usize) -> &'a [u8] {
        match self.cells.get(column).map_or(&[][..], |cell| &self.text[widen(cell)]) {
            bare @ [b'!'..=u8::MAX, .., b'!'..=u8::MAX] => bare,
            padded => padded.trim_ascii(),
        }
    }

    pub fn cells(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.width()).map(move |column| self.cell(column))
    }

    /// The number of cells up to the last that holds something.
    #[inline]
    pub fn filled_width(self) -> usize {
        (0..self.width()).rfind(|column| !self.cell(*column).is_empty()).map_or(0, |last| last + 1)
    }
}

impl Records {
    pub fn open(file: &TextFile, delimiter: u8, first_line: u64) -> Result<Self, Error> {
        let (name, input, block) = (file.name.clone(), file.read()?, Block::default());
        Ok(Self { name, input, has_ended: false, delimiter, first_line, block, start: 0, line: 1 })
    }

    /// The next rows, or `None` at the end of the file.
    pub fn next(&mut self) -> Result<Option<&Block>, Error> {
        self.block.cells.clear();
        self.block.rows.clear();
        loop {
            while self.block.len() < BATCH_ROWS && self.take_row() {}
            if self.block.len() > 0 {
                return Ok(Some(&self.block));
            }
            if self.has_ended {
                return Ok(None);
            }
            self.refill()?;
        }
    }

    /// Returns false if the text at hand holds no further whole row.
    #[inline]
    fn take_row(&mut self) -> bool {
        let first_cell = self.block.cells.len();
        let Block { text, cells, .. } = &mut self.block;
        let (end, lines) = match split(text, self.start, self.delimiter, cells) {
            Some(Split::Plain { end }) => (end, 1),
            other => match self.untangle(other, first_cell) {
                Some(found) => found,
                None => return false,
            },
        };
        let span =
            Span { line: self.line, cells: first_cell as u32..self.block.cells.len() as u32 };
        let row = self.block.view(&span);
        let is_blank = row.width() > 0 && row.cells().all(<[u8]>::is_empty);
        if is_blank || self.line < self.first_line {
            self.block.cells.truncate(first_cell);
        } else {
            self.block.rows.push(span);
        }
        // If the LF of a CRLF has not been read yet, `refill` drops it.
        self.start = end + if self.block.text[end..].starts_with(b"\r\n") { 2 } else { 1 };
        self.line += lines;
        true
    }

    /// Finishes a row that is not plain. Returns where it ends and how many lines it takes.
    #[cold]
    fn untangle(&mut self, split: Option<Split>, first_cell: usize) -> Option<(usize, u64)> {
        let Block { text, cells, .. } = &mut self.block;
        if let Some(Split::Intricate { end }) = split {
            let row = &text[self.start..end];
            let lines = line_count(row);
            if lines == 1 || !is_rows(row, self.delimiter, cells.len() - first_cell) {
                cells[first_cell..].iter_mut().for_each(|cell| unescape(text, cell));
                return Some((end, lines));
            }
        }
        cells.truncate(first_cell);
        let rest = &text[self.start..];
        if split.is_none() && !self.has_ended && rest.len() <= MAX_LINE_BYTES {
            return None;
        }
        Some((self.start + rest.iter().position(is_line_break)?, 1))
    }

    fn refill(&mut self) -> Result<(), Error> {
        let text = &mut self.block.text;
        let follows_cr = self.start == text.len() && text.ends_with(b"\r");
        text.drain(..self.start);
        if text.len() > MAX_LINE_BYTES {
            let place = format!("{}:{}", self.name, self.line);
            return Err(Error::Limit(format!("{place}: a line may be at most 1 MiB long")));
        }
        let wanted = BLOCK_BYTES.min(MAX_LINE_BYTES + 1 - text.len());
        let read = self.input.by_ref().take(wanted as u64).read_to_end(text);
        self.has_ended = read.map_err(|cause| cannot_read(&self.name, cause))? < wanted;
        if self.has_ended {
            text.push(b'\n');
        }
        self.start = usize::from(follows_cr && text.starts_with(b"\n"));
        Ok(())
    }
}

/// How a row came apart. `end` is where its line break stands.
#[derive(Clone, Copy)]
enum Split {
    Plain {
        end: usize,
    },
    /// A quoted cell holds a line break or a doubled quote.
    Intricate {
        end: usize,
    },
    /// A quote closes in the middle of a cell.
    Unbalanced,
}

/// Adds the cells of the row at `start`. Returns `None` if the text ends first.
#[inline]
fn split(text: &[u8], start: usize, delimiter: u8, cells: &mut Vec<Range<u32>>) -> Option<Split> {
    let mut marks = Marks::new(text, start, delimiter);
    let (mut from, mut is_plain) = (start, true);
    loop {
        let mut end = marks.next()?;
        let mut cell = from..end;
        if text[end] == b'"' {
            // Spreadsheets write ="007" to keep a code as text. Any other quote is just a character.
            if !matches!(text[from..end].trim_ascii(), b"" | b"=") {
                continue;
            }
            cell.start = end + 1;
            loop {
                cell.end = marks.next()?;
                match text[cell.end..] {
                    [b'"', b'"', ..] => (is_plain, _) = (false, marks.next()),
                    [b'"', ..] => break,
                    _ => is_plain &= text[cell.end] == delimiter,
                }
            }
            end = marks.next()?;
            if text[end] == b'"' || !text[cell.end + 1..end].trim_ascii().is_empty() {
                return Some(Split::Unbalanced);
            }
        }
        cells.push(cell.start as u32..cell.end as u32);
        if text[end] != delimiter {
            return Some(if is_plain { Split::Plain { end } } else { Split::Intricate { end } });
        }
        from = end + 1;
    }
}

/// The places of delimiters, quotes and line breaks, found 64 bytes at a time.
struct Marks<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// Bit `i` of `found` stands for the byte at `base + i`.
    base: usize,
    found: u64,
}

impl<'a> Marks<'a> {
    const STEP: usize = 64;

    #[inline]
    fn new(text: &'a [u8], base: usize, delimiter: u8) -> Self {
        Self { text, delimiter, base, found: Self::search(&text[base..], delimiter) }
    }

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while self.found == 0 {
            self.base += Self::STEP;
            self.found = Self::search(self.text.get(self.base..)?, self.delimiter);
        }
        let place = self.base + self.found.trailing_zeros() as usize;
        self.found &= self.found - 1;
        Some(place)
    }

    #[inline]
    fn search(text: &[u8], delimiter: u8) -> u64 {
        let bytes = text.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; Self::STEP];
            padded[..text.len()].copy_from_slice(text);
            padded
        });
        bytes.as_chunks().0.iter().rfold(0, |found, lane| {
            let is = |byte| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
            let marks = is(delimiter) | is(b'"') | is(b'\n') | is(b'\r');
            found << 16 | u64::from(marks.to_bitmask())
        })
    }
}

/// Whether each line is as wide as a whole row. Then two stray quotes have met, and it is not one
/// row with line breaks in a cell.
fn is_rows(text: &[u8], delimiter: u8, width: usize) -> bool {
    let widths = (text.split(is_line_break).filter(|line| !line.is_empty()))
        .map(|line| line.split(|byte| *byte == delimiter).count());
    widths.min().is_some_and(|narrowest| narrowest >= width.max(2))
}

fn line_count(text: &[u8]) -> u64 {
    let breaks = text.iter().filter(|byte| is_line_break(byte)).count();
    (1 + breaks - text.windows(2).filter(|pair| pair == b"\r\n").count()) as u64
}

/// Halves the doubled quotes of a quoted cell, in place.
fn unescape(text: &mut [u8], cell: &mut Range<u32>) {
    let Range { start: mut from, end } = widen(cell);
    if text[..from].ends_with(b"\"") {
        cell.end = cell.start;
        while from < end {
            let byte = text[from];
            text[cell.end as usize] = byte;
            cell.end += 1;
            from += if byte == b'"' { 2 } else { 1 };
        }
    }
}

fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

#[inline]
fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
