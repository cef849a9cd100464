//! The file that a standing graph appends to.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use jadeflow_flow::{Appender, Batch, Error, Position, Schema, codec};

use crate::{format::Format, sink::cannot_write, writer::RowWriter};

/// Its position is its length. One that was moved away, as by log rotation, is begun again.
pub struct Growing {
    path: PathBuf,
    header: Vec<u8>,
    rows: RowWriter<Vec<u8>>,
}

impl Growing {
    pub fn open(
        path: &Path,
        schema: &Schema,
        format: Format,
        resume: Option<&Position>,
    ) -> io::Result<Self> {
        let length = path.metadata().map_or(0, |file| file.len());
        match resume.and_then(|resume| codec::decode::<u64>(&resume.0).ok()) {
            Some(kept) if kept < length => File::options().write(true).open(path)?.set_len(kept)?,
            None if length > 0 => fs::rename(path, path.with_added_extension("previous"))?,
            _ => {}
        }
        let mut rows = RowWriter::new(Vec::new(), schema, format)?;
        Ok(Self { path: path.into(), header: std::mem::take(rows.output()), rows })
    }

    fn write(&mut self, batches: &[Batch]) -> io::Result<u64> {
        if batches.is_empty() {
            return Ok(self.path.metadata().map_or(0, |file| file.len()));
        }
        let mut file = File::options().create(true).append(true).open(&self.path)?;
        let is_new = file.metadata()?.len() == 0;
        self.rows.output().clear();
        if is_new {
            self.rows.output().extend(&self.header);
        }
        batches.iter().try_for_each(|batch| self.rows.write(batch))?;
        file.write_all(self.rows.output())?;
        file.sync_data()?;
        if is_new {
            File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()?;
        }
        Ok(file.metadata()?.len())
    }
}

impl Appender for Growing {
    fn append(&mut self, batches: &[Batch]) -> Result<Position, Error> {
        let length = self.write(batches);
        let length = length.map_err(|cause| cannot_write(&self.path.to_string_lossy(), cause))?;
        codec::encode(&length).map(Position)
    }
}
