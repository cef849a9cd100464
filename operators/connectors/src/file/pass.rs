//! A pass over a table's blocks, which are split and parsed on several threads.
//!
//! Each chunk is split as if it began with a row. That is wrong only if a quoted cell reaches into
//! it, and then the work is done again in order.

use std::{iter, sync::Arc, vec};

use jadeflow_flow::Error;

use super::{
    input::chunks::{Chunk, Unreadable},
    parser::{Parsed, Parser},
    pool::Pool,
    records::{Cursor, Records, Syntax},
};

/// Short rows under a wide header make many large blocks. The rest of such a chunk waits its turn.
const MAX_BLOCKS_AHEAD: usize = 4;

/// Parsed blocks, in the order of the file.
pub struct Pass {
    parser: Arc<Parser>,
    threads: usize,
    cursor: Cursor,
    pool: Pool<Prepared>,
    /// The blocks that come before what the cursor holds.
    ready: vec::IntoIter<Parsed>,
}

/// A chunk's first blocks, and what is left of it.
type Prepared = (Vec<Parsed>, Result<Chunk, Unreadable>);

impl Pass {
    pub fn new(parser: Arc<Parser>, threads: usize) -> Result<Self, Error> {
        Self::from_part(parser, threads, 0)
    }

    fn from_part(parser: Arc<Parser>, threads: usize, part: usize) -> Result<Self, Error> {
        let Records { cursor, chunks } = parser.table.records(part)?;
        let (shared, syntax) = (parser.clone(), parser.table.syntax(part));
        let pool = Pool::new(chunks, threads, move |chunk| prepare(&shared, &syntax, chunk));
        Ok(Self { parser, threads, cursor, pool, ready: Vec::new().into_iter() })
    }

    /// The next block that has rows, or `None` at the end of the file.
    pub fn next(&mut self) -> Result<Option<Parsed>, Error> {
        loop {
            if let Some(parsed) = self.ready.find(|parsed| parsed.block.len() > 0) {
                return Ok(Some(self.parser.refresh(parsed)));
            }
            if let Some(block) = self.cursor.split() {
                return Ok(Some(self.parser.parse(block)));
            }
            let Some((mut blocks, rest)) = self.pool.next() else {
                let next_part = self.cursor.part + 1;
                if next_part == self.parser.table.parts.len() {
                    return Ok(None);
                }
                *self = Self::from_part(self.parser.clone(), self.threads, next_part)?;
                continue;
            };
            if self.cursor.is_between_chunks() {
                blocks.iter_mut().for_each(|parsed| self.cursor.pass(&mut parsed.block));
                self.ready = blocks.into_iter();
            }
            self.cursor.feed(rest)?;
        }
    }

    /// The share of the file that has been handed on, to within a chunk.
    pub fn progress(&self) -> f64 {
        (self.cursor.part as f64 + self.cursor.progress()) / self.parser.table.parts.len() as f64
    }
}

fn prepare(parser: &Parser, syntax: &Syntax, mut chunk: Result<Chunk, Unreadable>) -> Prepared {
    let blocks = iter::from_fn(|| syntax.split(chunk.as_mut().ok()?));
    (blocks.take(MAX_BLOCKS_AHEAD).map(|block| parser.parse(block)).collect(), chunk)
}
