//! Rows and cells, as places in a chunk's text.

use std::{borrow::Cow, ops::Range, sync::Arc};

use jadeflow_flow::BATCH_ROWS;

use super::input::chunks::{Chunk, count_breaks};

/// A splitter may add the rows of 64 more bytes before it sees that a block is full.
const FULL_ROWS: usize = BATCH_ROWS - 64;
/// Keeps a block of wide rows small.
const FULL_CELLS: usize = 1 << 17;

/// Some rows of a file, none of them blank.
pub struct Block {
    /// Which of its table's files it comes from.
    pub part: usize,
    /// The line on which the block starts, counted from 1.
    pub first_line: u64,
    /// How many lines it takes, blank ones included.
    pub lines: u32,
    /// Each cell with its quotes, if it has any. Places past the end of `text` lie in `unescaped`.
    pub cells: Vec<Range<u32>>,
    text: Arc<Vec<u8>>,
    unescaped: Vec<u8>,
    rows: Vec<Span>,
    usual_width: usize,
    is_ragged: bool,
    full_rows: usize,
}

struct Span {
    /// Counted from the block's first.
    line: u32,
    written: Range<u32>,
    first_cell: u32,
    width: u32,
}

/// One row of a block.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    block: &'a Block,
    span: &'a Span,
}

/// One column of a block, laid out for a quick pass.
pub struct Strip<'a> {
    block: &'a Block,
    /// Each row's cell is at `offset` in the next `stride` places.
    places: Cow<'a, [Range<u32>]>,
    stride: usize,
    offset: usize,
}

/// Short cells without their quotes, each as the end of a little-endian word.
pub struct Words {
    pub tails: Vec<u64>,
    /// The bytes of each tail that belong to its cell. None do if that is too long.
    pub masks: Vec<u64>,
}

impl Block {
    /// A block for the next rows of `chunk`, most of which have `usual_width` cells.
    pub fn new(chunk: &Chunk, usual_width: usize) -> Self {
        Self::before_multiplying(chunk, usual_width, 0, 1)
    }

    /// As [`Self::new`], with room for each row to become `factor` rows of `later_width` cells.
    pub fn before_multiplying(
        chunk: &Chunk,
        usual_width: usize,
        later_width: usize,
        factor: usize,
    ) -> Self {
        let cells = usual_width.max(later_width * factor).max(1);
        let full_rows = (FULL_ROWS / factor).min(FULL_CELLS / cells).max(1);
        let rows = full_rows.min(chunk.rest().len());
        Self {
            part: 0,
            first_line: 0,
            lines: 0,
            cells: Vec::with_capacity(rows * usual_width),
            text: chunk.text.clone(),
            unescaped: Vec::new(),
            rows: Vec::with_capacity(rows),
            usual_width,
            is_ragged: false,
            full_rows,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.len() >= self.full_rows
    }

    pub fn row(&self, index: usize) -> Row<'_> {
        Row { block: self, span: &self.rows[index] }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        self.rows.iter().map(|span| Row { block: self, span })
    }

    /// How many cells most rows of its file have.
    pub fn usual_width(&self) -> usize {
        self.usual_width
    }

    /// Replaces each row with about `factor` rows of `width` cells, whose places `add` gives. A row
    /// for which it gives none stays, with no cells.
    pub fn multiply(
        self,
        width: usize,
        factor: usize,
        mut add: impl FnMut(Row<'_>, &mut Vec<Range<u32>>),
    ) -> Self {
        let mut rows = Vec::with_capacity(self.len() * factor);
        let (mut cells, mut is_ragged) = (Vec::with_capacity(rows.capacity() * width), false);
        for row in self.rows() {
            let first = cells.len();
            add(row, &mut cells);
            let span = |first_cell: usize, width: usize| Span {
                line: row.span.line,
                written: row.span.written.clone(),
                first_cell: first_cell as u32,
                width: width as u32,
            };
            rows.extend((first..cells.len()).step_by(width).map(|first| span(first, width)));
            if cells.len() == first {
                is_ragged = true;
                rows.push(span(first, 0));
            }
        }
        Self { rows, cells, usual_width: width, is_ragged, ..self }
    }

    /// The width of its rows, if all have the usual one and no blank lines lie between.
    pub fn even_width(&self) -> Option<usize> {
        (!self.is_ragged).then_some(self.usual_width)
    }

    pub fn strip(&self, column: usize) -> Strip<'_> {
        let (places, stride, offset) = match self.even_width() {
            Some(width) if column < width => (Cow::from(&self.cells), width, column),
            _ => (self.rows().map(|row| row.place(column)).collect(), 1, 0),
        };
        Strip { block: self, places, stride, offset }
    }

    /// Makes a row of the `cells` after the last row's. It starts after the `lines` counted so far.
    #[inline(always)]
    pub fn push_row(&mut self, written: Range<usize>, cells: Range<usize>) {
        let (first_cell, width) = (cells.start as u32, (cells.end - cells.start) as u32);
        if width as usize != self.usual_width {
            self.is_ragged = true;
        }
        self.rows.push(Span { line: self.lines, written: narrow(written), first_cell, width });
    }

    /// Leaves `cells` out of any row, if there are some and all are empty.
    #[inline(never)]
    pub fn skip_blanks(&mut self, cells: Range<usize>) -> bool {
        let is_empty = |place| content(self.raw(&self.text, place)).is_empty();
        let are_blank = !cells.is_empty() && self.cells[cells].iter().all(is_empty);
        self.is_ragged |= are_blank;
        are_blank
    }

    /// Keeps a quoted cell whose content is not as it was written, and returns its place.
    pub fn keep_unescaped<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> Range<u32> {
        let start = self.text.len() + self.unescaped.len();
        self.unescaped.push(b'"');
        pieces.into_iter().for_each(|piece| self.unescaped.extend_from_slice(piece));
        self.unescaped.push(b'"');
        narrow(start..self.text.len() + self.unescaped.len())
    }

    /// `text` is the block's own, which a loop keeps at hand.
    #[inline(always)]
    fn raw<'a>(&'a self, text: &'a [u8], place: &Range<u32>) -> &'a [u8] {
        text.get(widen(place)).unwrap_or_else(|| self.unescaped(widen(place)))
    }

    #[cold]
    fn unescaped(&self, cell: Range<usize>) -> &[u8] {
        &self.unescaped[cell.start - self.text.len()..cell.end - self.text.len()]
    }
}

impl<'a> Row<'a> {
    /// Where it starts, counted from 1.
    pub fn line(self) -> u64 {
        self.block.first_line + u64::from(self.span.line)
    }

    /// Which of its table's files it comes from.
    pub fn part(self) -> usize {
        self.block.part
    }

    /// Rises from each line of a table to the next, through all its files.
    pub fn ordinal(self) -> u64 {
        (self.part() as u64) << 40 | self.line()
    }

    /// The line after its last.
    pub fn next_line(self) -> u64 {
        self.line() + count_breaks(self.written()) as u64 + 1
    }

    /// The row as it stands in the file, without the line break that ends it.
    pub fn written(self) -> &'a [u8] {
        &self.block.text[widen(&self.span.written)]
    }

    /// The number of cells. A row that cannot be split has none.
    pub fn width(self) -> usize {
        self.span.width as usize
    }

    /// A cell without its quotes and padding. It is empty past the end of the row.
    pub fn cell(self, column: usize) -> &'a [u8] {
        content(self.raw(column))
    }

    pub fn cells(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.width()).map(move |column| self.cell(column))
    }

    /// The number of cells up to the last that holds something.
    pub fn filled_width(self) -> usize {
        (0..self.width()).rfind(|column| !self.cell(*column).is_empty()).map_or(0, |last| last + 1)
    }

    fn raw(self, column: usize) -> &'a [u8] {
        self.block.raw(&self.block.text, &self.place(column))
    }

    /// Where a cell is, with its quotes and padding.
    #[inline]
    pub fn place(self, column: usize) -> Range<u32> {
        let cells = &self.block.cells[self.span.first_cell as usize..][..self.width()];
        cells.get(column).cloned().unwrap_or_default()
    }
}

impl Strip<'_> {
    /// Each row's cell, with its quotes and padding.
    #[inline(always)]
    pub fn raw(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.raw_from(0)
    }

    /// One row's cell, with its quotes and padding.
    #[inline(always)]
    pub fn get(&self, row: usize) -> &[u8] {
        self.block.raw(&self.block.text, &self.places[row * self.stride + self.offset])
    }

    /// The first row after `row` whose cell is not written just like its own.
    #[inline(never)]
    pub fn end_of_run(&self, row: usize) -> usize {
        let cell = self.get(row);
        row + 1 + self.raw_from(row + 1).take_while(|later| *later == cell).count()
    }

    #[inline(never)]
    pub fn words(&self) -> Words {
        const MASKS: [u64; 9] =
            [0, !0 << 56, !0 << 48, !0 << 40, !0 << 32, !0 << 24, !0 << 16, !0 << 8, !0];
        let text = self.block.text.as_slice();
        let tail = move |end: usize| Some(u64::from_le_bytes(*text.get(..end)?.last_chunk()?));
        let word = move |Range { start, end }| match tail(end)? {
            quoted if (quoted >> 56) as u8 == b'"' && text.get(start) == Some(&b'"') => {
                Some((tail(end - 1)?, *MASKS.get((end - start).wrapping_sub(2))?))
            }
            tail => Some((tail, *MASKS.get(end - start)?)),
        };
        let words = self.places(0).map(move |place| word(widen(place)).unwrap_or_default());
        // With room for the widest vector, so that filling it out does not move them.
        let room = || Vec::with_capacity(words.len() + 8);
        let mut columns = (room(), room());
        columns.extend(words);
        Words { tails: columns.0, masks: columns.1 }
    }

    #[inline(always)]
    fn raw_from(&self, row: usize) -> impl ExactSizeIterator<Item = &[u8]> {
        let (block, text) = (self.block, self.block.text.as_slice());
        self.places(row).map(move |place| block.raw(text, place))
    }

    #[inline(always)]
    fn places(&self, first_row: usize) -> impl ExactSizeIterator<Item = &Range<u32>> {
        let (places, stride, offset) = (&*self.places, self.stride, self.offset);
        (first_row..self.block.len()).map(move |row| &places[row * stride + offset])
    }
}

/// A cell without its quotes and padding.
#[inline(always)]
pub fn content(raw: &[u8]) -> &[u8] {
    match raw {
        [b'#'..=u8::MAX, .., b'!'..=u8::MAX] => raw,
        [b'"', padded @ .., _] | padded => padded.trim_ascii(),
    }
}

/// No chunk comes near 4 GiB.
#[inline]
pub fn narrow(range: Range<usize>) -> Range<u32> {
    range.start as u32..range.end as u32
}

#[inline]
fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
