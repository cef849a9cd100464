//! A pass over a file's rows, a block at a time.

use std::sync::Arc;

use jadeflow_flow::Error;

use super::{
    block::Block,
    csv,
    input::{
        chunks::{Chunk, Chunks, Unreadable, count_breaks, line_length, past_break},
        text::{TextFile, cannot_read},
    },
    json::lines::{Fault, Fields},
    wide::Spread,
};

/// How text comes apart into rows and cells.
#[derive(Clone)]
pub enum Syntax {
    Csv {
        delimiter: u8,
        usual_width: usize,
    },
    Jsonl(Arc<Fields>),
    /// Each row of the other syntax makes several.
    Wide(Box<Self>, Arc<Spread>),
}

/// A pass on one thread.
pub struct Records {
    pub cursor: Cursor,
    pub chunks: Chunks,
}

/// How far a pass has come. It is given each chunk in turn, and numbers the lines.
pub struct Cursor {
    /// Which of its table's files it is in.
    pub part: usize,
    name: String,
    syntax: Syntax,
    chunk: Chunk,
    /// The line on which the rest of the chunk starts.
    pub line: u64,
    /// The lines before this one hold no rows.
    first_line: u64,
}

impl Syntax {
    /// Takes the next lines off `chunk`, if it holds a whole row. They may all be blank.
    pub fn split(&self, chunk: &mut Chunk) -> Option<Block> {
        if chunk.rest().is_empty() {
            return None;
        }
        let block = match self {
            Self::Wide(rows, spread) => {
                let (width, factor) = (rows.usual_width(), spread.readings.len());
                let block = Block::before_multiplying(chunk, width, spread.width(), factor);
                spread.apply(rows.fill(block, chunk), width)
            }
            _ => self.fill(Block::new(chunk, self.usual_width()), chunk),
        };
        (block.lines > 0).then_some(block)
    }

    /// Why a row that was written so has no cells.
    pub fn fault(&self, written: &[u8]) -> String {
        match self {
            Self::Csv { .. } => "a quote is not closed, or closes in the middle of a cell".into(),
            Self::Jsonl(fields) => fields.fault(written).unwrap_or(Fault::NotObject).to_string(),
            Self::Wide(rows, spread) => {
                let text = Arc::new([written, b"\n"].concat());
                let block = rows.split(&mut Chunk { text, is_last: true, ..Chunk::default() });
                match block.and_then(|block| block.rows().map(|row| row.width()).next()) {
                    None | Some(0) => rows.fault(written),
                    Some(found) => misaligned(spread.kept.len() + spread.readings.len(), found),
                }
            }
        }
    }

    /// How many cells most rows have.
    pub fn usual_width(&self) -> usize {
        match self {
            Self::Csv { usual_width, .. } => *usual_width,
            Self::Jsonl(fields) => fields.names().len(),
            Self::Wide(_, spread) => spread.width(),
        }
    }

    fn fill(&self, mut block: Block, chunk: &mut Chunk) -> Block {
        match self {
            Self::Csv { delimiter, .. } => csv::split(chunk, *delimiter, &mut block),
            Self::Jsonl(fields) => fields.split(chunk, &mut block),
            Self::Wide(rows, _) => return rows.fill(block, chunk),
        }
        block
    }
}

pub fn misaligned(expected: usize, found: usize) -> String {
    format!("expected {expected} cells, as in the header, but found {found}")
}

impl Records {
    /// Starts at `first_line`, counted from 1.
    pub fn open(file: &TextFile, syntax: Syntax, first_line: u64) -> Result<Self, Error> {
        let mut chunks = Chunks::new(file.read()?);
        let mut cursor = Cursor::new(&file.name, syntax, first_line);
        while cursor.line < first_line
            && let Some(chunk) = chunks.next()
        {
            cursor.feed(chunk)?;
        }
        Ok(Self { cursor, chunks })
    }

    /// The next rows, or `None` at the end of the file.
    pub fn next(&mut self) -> Result<Option<Block>, Error> {
        loop {
            if let Some(block) = self.cursor.split() {
                return Ok(Some(block));
            }
            let Some(chunk) = self.chunks.next() else { return Ok(None) };
            self.cursor.feed(chunk)?;
        }
    }
}

impl Cursor {
    pub fn new(name: &str, syntax: Syntax, first_line: u64) -> Self {
        Self { part: 0, name: name.into(), syntax, chunk: Chunk::default(), line: 1, first_line }
    }

    /// The next rows, or `None` if they need another chunk.
    pub fn split(&mut self) -> Option<Block> {
        loop {
            let mut block = self.syntax.split(&mut self.chunk)?;
            self.pass(&mut block);
            if block.len() > 0 {
                return Some(block);
            }
        }
    }

    /// Numbers the lines of the block that comes next.
    pub fn pass(&mut self, block: &mut Block) {
        (block.part, block.first_line) = (self.part, self.line);
        self.line += u64::from(block.lines);
    }

    /// Whether the next chunk starts with a row, not inside a quoted cell.
    pub fn is_between_chunks(&self) -> bool {
        self.chunk.rest().is_empty()
    }

    /// Goes on to the next chunk. If a row is unfinished, the whole chunk continues it.
    pub fn feed(&mut self, chunk: Result<Chunk, Unreadable>) -> Result<(), Error> {
        let mut chunk = chunk.map_err(|cause| self.explain(cause))?;
        if !self.is_between_chunks() {
            (chunk.text, chunk.start) = (Arc::new([self.chunk.rest(), &chunk.text].concat()), 0);
        }
        self.chunk = chunk;
        while self.line < self.first_line && !self.is_between_chunks() {
            self.skip_line();
        }
        Ok(())
    }

    /// The share of the file that it has been given.
    pub fn progress(&self) -> f64 {
        self.chunk.progress
    }

    fn skip_line(&mut self) {
        let rest = self.chunk.rest();
        self.chunk.start += past_break(rest, line_length(rest));
        self.line += 1;
    }

    fn explain(&self, cause: Unreadable) -> Error {
        match cause {
            Unreadable::Io(cause) => cannot_read(&self.name, cause),
            Unreadable::LongLine => {
                let line = self.line + count_breaks(self.chunk.rest()) as u64;
                Error::Limit(format!("{}:{line}: a line may be at most 1 MiB long", self.name))
            }
        }
    }
}
