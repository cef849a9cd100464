//! Follows a file as it grows, and as it is rotated by renaming or by copying and truncating.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use jadeflow_flow::Error;
use serde::{Deserialize, Serialize};

use super::inflow::Arrival;
use crate::{
    file::{
        input::{
            bytes::{Bytes, ReadAt},
            chunks::{CHUNK_BYTES, count_breaks},
            text::{TextFile, cannot_read},
        },
        layout::Layout,
        parts::Part,
        table::Table,
    },
    position::digest,
};

/// Enough to take in some stamps, which no other file has at the same place.
const MARKED_BYTES: usize = 1024;

pub struct Tail {
    path: PathBuf,
    /// `None` until some file has been begun.
    file: Option<Arc<File>>,
    /// The file to begin with, if it is not the one at the path.
    first: Option<Arc<File>>,
    offset: u64,
    /// The bytes just before the offset.
    recent: Vec<u8>,
}

/// Knows a file by its content, since names change, and inodes are copied from and used again.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mark {
    offset: u64,
    recent: u64,
}

impl Tail {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), file: None, first: None, offset: 0, recent: Vec::new() }
    }

    pub fn mark(&self) -> Mark {
        Mark { offset: self.offset, recent: digest(&self.recent) }
    }

    /// Will begin with the file that bears `mark`, if it is still there and has the table's columns.
    pub fn return_to(&mut self, mark: Mark, table: &Table) -> bool {
        self.first = self.find(mark).filter(|file| lay_out(file, table).is_ok());
        self.first.is_some()
    }

    pub fn next(&mut self, table: &Table) -> Result<Arrival, Error> {
        let fail = |cause| cannot_read(table.name(), cause);
        if let Some(first) = self.first.take() {
            return self.begin(first, table);
        }
        // This is looked for before the last read, so that no row is written between the two.
        let successor = self.successor(table).map_err(fail)?;
        if let Some(file) = &self.file {
            let mark = self.mark();
            let file = if mark.is_on(file) { Some(file.clone()) } else { self.find(mark) };
            // A successor that bears the mark was rewritten with more at its end.
            for file in file.into_iter().chain(successor.clone().filter(|next| mark.is_on(next))) {
                let bytes = chunk_at(&file, self.offset).map_err(fail)?;
                self.file = Some(file);
                if !bytes.is_empty() {
                    self.offset += bytes.len() as u64;
                    self.recent
                        .extend_from_slice(&bytes[bytes.len().saturating_sub(MARKED_BYTES)..]);
                    self.recent.drain(..self.recent.len().saturating_sub(MARKED_BYTES));
                    return Ok(Arrival::Bytes(bytes));
                }
            }
        }
        match successor.filter(|next| self.file.is_none() || !self.mark().is_on(next)) {
            Some(next) => self.begin(next, table),
            None => Ok(Arrival::Nothing),
        }
    }

    /// The file at the path, unless it is the one being read, or does not have a whole row yet.
    fn successor(&self, table: &Table) -> io::Result<Option<Arc<File>>> {
        let named = match File::open(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            named => Arc::new(named?),
        };
        let identity = |file: &File| file.metadata().map(|found| (found.dev(), found.ino()));
        if let Some(file) = &self.file
            && identity(file)? == identity(&named)?
            && self.mark().is_on(file)
        {
            return Ok(None);
        }
        let top = chunk_at(&named, 0)?;
        let has_row = count_breaks(&top) as u64 >= table.parts[0].layout.first_line;
        Ok((has_row || top.len() == CHUNK_BYTES).then_some(named))
    }

    /// Looks at the path, and beside it for names such as `meter.csv.1` or `meter-old.csv`.
    fn find(&self, mark: Mark) -> Option<Arc<File>> {
        let (path, stem) = (std::path::absolute(&self.path).ok()?, self.path.file_stem()?);
        let beside = path.parent()?.read_dir().ok()?.flatten().filter(|entry| {
            entry.file_name().as_encoded_bytes().starts_with(stem.as_encoded_bytes())
        });
        let paths = [path.clone()].into_iter().chain(beside.map(|entry| entry.path()));
        let files = paths.filter(|path| path.is_file()).filter_map(|path| File::open(path).ok());
        files.map(Arc::new).find(|file| mark.is_on(file))
    }

    fn begin(&mut self, file: Arc<File>, table: &Table) -> Result<Arrival, Error> {
        let part = Box::new(lay_out(&file, table)?);
        let is_first = self.file.replace(file).is_none();
        (self.offset, self.recent) = (0, Vec::new());
        Ok(Arrival::File { part, is_decoded: false, is_first })
    }
}

impl Mark {
    fn is_on(self, file: &File) -> bool {
        let mut recent = vec![0; self.offset.min(MARKED_BYTES as u64) as usize];
        let start = self.offset - recent.len() as u64;
        file.read_exact_at(&mut recent, start).is_ok() && digest(&recent) == self.recent
    }
}

fn chunk_at(file: &Arc<File>, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ReadAt::new(file.clone(), offset).take(CHUNK_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A file that was truncated goes on with no header, and keeps the columns that it had.
fn lay_out(file: &Arc<File>, table: &Table) -> Result<Part, Error> {
    let (first, options) = (&table.parts[0], &table.options);
    let examine = |bytes| TextFile::examine(table.name(), bytes, options);
    let file = Bytes::held(file.clone()).and_then(examine);
    let file = file.map_err(|cause| cannot_read(table.name(), cause))?;
    let found = (!table.is_json()).then(|| Layout::detect(&file, &options.expected_names(), true));
    let layout = found.and_then(Result::ok);
    let part =
        Part { layout: layout.unwrap_or(Layout { first_line: 1, ..first.layout.clone() }), file };
    part.check_against(first).map(|()| part)
}
