//! Splits JSON Lines into rows and cells.
//!
//! A cell is a value as it was written, so it is typed and parsed like one of CSV. The fields of an
//! inner object are called `outer.inner`.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, Peek};

use super::document::Numbered;
use crate::file::{
    block::{Block, narrow},
    input::chunks::{Chunk, line_length, past_break},
};

/// An object that lies deeper is one value, as an array is.
const MAX_DEPTH: usize = 8;

/// The fields that have columns, in order of first sight.
#[derive(Default)]
pub struct Fields {
    names: Vec<String>,
    columns: foldhash::HashMap<Vec<u8>, usize>,
    /// Whether the lines were made from a document, and so are [`Numbered`].
    is_numbered: bool,
}

/// Why a line is not a row.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("expected a JSON object")]
    NotObject,
    #[error("not valid JSON: {0} at byte {1}")]
    Invalid(JiterErrorType, usize),
    #[error("field {0:?} comes twice")]
    Repeated(String),
    #[error("{0}")]
    Stated(String),
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Invalid(error.error_type, error.index + 1)
    }
}

impl Fields {
    pub fn new(is_numbered: bool) -> Self {
        Self { is_numbered, ..Self::default() }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Adds the new fields of `line`, unless it is not a row.
    pub fn learn(&mut self, line: &[u8]) -> Result<(), Fault> {
        let mut new = Vec::new();
        visit_line(self.record(line)?, &mut String::new(), &mut |name, _, _| {
            new.extend((!self.columns.contains_key(name.as_bytes())).then(|| name.to_owned()));
            Ok(())
        })?;
        for name in new {
            self.columns.entry(name.clone().into_bytes()).or_insert_with(|| {
                self.names.push(name);
                self.names.len() - 1
            });
        }
        Ok(())
    }

    /// Moves rows from `chunk` to `block`. A line that is not a row gets no cells.
    pub fn split(&self, chunk: &mut Chunk, block: &mut Block) {
        let (text, mut name) = (chunk.text.as_slice(), String::new());
        while chunk.start < text.len() && !block.is_full() {
            let line = chunk.start..chunk.start + line_length(&text[chunk.start..]);
            chunk.start = past_break(text, line.end);
            if !text[line.clone()].trim_ascii_start().is_empty() {
                let first_cell = block.cells.len();
                if self.add_cells(text, line.clone(), &mut name, block).is_err() {
                    block.cells.truncate(first_cell);
                }
                block.push_row(line, first_cell..block.cells.len());
            }
            block.lines += 1;
        }
    }

    /// Why `split` gave `line` no cells.
    pub fn fault(&self, line: &[u8]) -> Option<Fault> {
        let mut scratch = Block::new(&Chunk::default(), 0);
        self.add_cells(line, 0..line.len(), &mut String::new(), &mut scratch).err()
    }

    fn add_cells(
        &self,
        text: &[u8],
        line: Range<usize>,
        name: &mut String,
        block: &mut Block,
    ) -> Result<(), Fault> {
        const ABSENT: Range<u32> = 0..0;
        let record = self.record(&text[line.clone()])?;
        let (first_cell, start) = (block.cells.len(), line.end - record.len());
        block.cells.resize(first_cell + self.names.len(), ABSENT);
        let mut likely = 0;
        visit_line(record, name, &mut |name, place, unescaped| {
            let Some(column) = self.find(name.as_bytes(), likely) else { return Ok(()) };
            likely = column + 1;
            if block.cells[first_cell + column] != ABSENT {
                return Err(Fault::Repeated(name.to_owned()));
            }
            block.cells[first_cell + column] = match unescaped {
                Some(content) => block.keep_unescaped([content.as_bytes()]),
                None => narrow(start + place.start..start + place.end),
            };
            Ok(())
        })
    }

    /// The end of `line` that should be an object.
    #[inline]
    fn record<'a>(&self, line: &'a [u8]) -> Result<&'a [u8], Fault> {
        match self.is_numbered.then(|| Numbered::read(line)) {
            None => Ok(line),
            Some(Numbered { fault: None, record, .. }) => Ok(record),
            Some(Numbered { fault: Some(fault), .. }) => {
                Err(Fault::Stated(String::from_utf8_lossy(fault).into_owned()))
            }
        }
    }

    /// Most lines have their fields in the same order, which saves hashing.
    #[inline]
    fn find(&self, name: &[u8], likely: usize) -> Option<usize> {
        let is_likely = self.names.get(likely).is_some_and(|at| at.as_bytes() == name);
        if is_likely { Some(likely) } else { self.columns.get(name).copied() }
    }
}

/// Takes a field's name, the place of its value in the line, and a string's content if it had
/// escapes. The place of `null` is empty.
trait Visit: FnMut(&str, Range<usize>, Option<&str>) -> Result<(), Fault> {}
impl<F: FnMut(&str, Range<usize>, Option<&str>) -> Result<(), Fault>> Visit for F {}

/// `name` is only room in which to build names.
fn visit_line(line: &[u8], name: &mut String, visit: &mut impl Visit) -> Result<(), Fault> {
    // Python writes a missing number as NaN.
    let mut json = Jiter::new(line).with_allow_inf_nan();
    if json.peek()? != Peek::Object {
        return Err(Fault::NotObject);
    }
    name.clear();
    visit_object(&mut json, name, 1, visit)?;
    Ok(json.finish()?)
}

fn visit_object(
    json: &mut Jiter<'_>,
    name: &mut String,
    depth: usize,
    visit: &mut impl Visit,
) -> Result<(), Fault> {
    let outer = name.len();
    let mut next = json.known_object()?;
    while let Some(key) = next {
        name.truncate(outer);
        name.push_str(key);
        let kind = json.peek()?;
        let start = json.current_index();
        match kind {
            Peek::Object if depth < MAX_DEPTH => {
                name.push('.');
                visit_object(json, name, depth + 1, visit)?;
            }
            Peek::String => {
                let length = json.known_str()?.len();
                let place = start..json.current_index();
                // Every escape is longer than what it stands for.
                if length + 2 == place.len() {
                    visit(name, place, None)?;
                } else {
                    visit(name, place, Some(Jiter::new(json.slice_to_current(start)).next_str()?))?;
                }
            }
            Peek::Null => {
                json.known_null()?;
                visit(name, start..start, None)?;
            }
            number if number.is_num() => {
                let length = json.known_number_bytes(number)?.len();
                visit(name, start..start + length, None)?;
            }
            other => {
                json.known_skip(other)?;
                visit(name, start..json.current_index(), None)?;
            }
        }
        next = json.next_key()?;
    }
    Ok(())
}
