//! A file's text in runs of whole lines, which are the same however many threads share them.

use std::{
    io::{self, Read},
    sync::Arc,
};

use memchr::{memchr2, memrchr2};

use super::bytes::Stream;

pub const MAX_LINE_BYTES: usize = 1 << 20;
/// Small enough to stay in the CPU's cache while each column is parsed in turn.
pub const CHUNK_BYTES: usize = 128 << 10;

/// Whole lines, each with its line break.
#[derive(Default)]
pub struct Chunk {
    pub text: Arc<Vec<u8>>,
    /// Where the text that has not been split into rows starts.
    pub start: usize,
    pub is_last: bool,
    /// The share of the file that ends with this chunk.
    pub progress: f64,
}

/// Why there is no next chunk. Only whoever counts the lines can say where.
pub enum Unreadable {
    LongLine,
    Io(io::Error),
}

/// A pass over a file.
pub struct Chunks {
    input: Stream,
    /// The start of a line whose end has not been read.
    unfinished: Vec<u8>,
    has_ended: bool,
}

impl Chunk {
    pub fn rest(&self) -> &[u8] {
        &self.text[self.start..]
    }
}

impl Chunks {
    pub fn new(input: Stream) -> Self {
        Self { input, unfinished: Vec::new(), has_ended: false }
    }

    fn read(&mut self) -> Result<Chunk, Unreadable> {
        let mut text = Vec::with_capacity(self.unfinished.len() + CHUNK_BYTES + 1);
        text.append(&mut self.unfinished);
        let is_last = loop {
            let read = self.input.reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut text);
            let is_last = read.map_err(Unreadable::Io)? < CHUNK_BYTES;
            if let Some(unfinished) = end_lines(&mut text, is_last)? {
                self.unfinished = unfinished;
                break is_last;
            }
        };
        let progress = (self.input.progress)();
        Ok(Chunk { text: Arc::new(text), start: 0, is_last, progress })
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk, Unreadable>;

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = (!self.has_ended).then(|| self.read())?;
        self.has_ended = chunk.as_ref().map_or(true, |chunk| chunk.is_last);
        Some(chunk)
    }
}

/// Leaves only whole lines in `text`, if it has any, and returns what followed them.
///
/// At most [`CHUNK_BYTES`] may have been added since the last call, so only the first can be long.
pub fn end_lines(text: &mut Vec<u8>, is_last: bool) -> Result<Option<Vec<u8>>, Unreadable> {
    if line_length(text) > MAX_LINE_BYTES {
        return Err(Unreadable::LongLine);
    }
    if is_last {
        text.push(b'\n');
    }
    // A CR at the very end may be half of a CRLF.
    let end = memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text));
    Ok(end.map(|end| text.split_off(end + 1)))
}

/// The length of the first line, without its break.
#[inline]
pub fn line_length(text: &[u8]) -> usize {
    memchr2(b'\n', b'\r', text).unwrap_or(text.len())
}

/// Where the next line starts, after the break at `end`.
#[inline]
pub fn past_break(text: &[u8], end: usize) -> usize {
    if text[end..].starts_with(b"\r\n") { end + 2 } else { end + 1 }
}

/// The number of line breaks: LF, CRLF or CR.
pub fn count_breaks(text: &[u8]) -> usize {
    let breaks = memchr::memchr2_iter(b'\n', b'\r', text);
    breaks.filter(|at| !text[*at..].starts_with(b"\r\n")).count()
}
