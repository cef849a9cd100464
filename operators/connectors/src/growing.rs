//! The file that a standing graph appends to.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use jadeflow_flow::{Appender, Batch, Error, Position, Schema, codec};

use crate::{format::Format, sink::cannot_write, writer::RowWriter};

/// So many of a file's last bytes tell whether it is the one that was written.
const TAIL_BYTES: u64 = 256;

/// Its position is its length and its last bytes. One that was moved away, as by log rotation, is
/// begun again. Any other file at its path is set aside, and never cut or overwritten.
pub struct Growing {
    path: PathBuf,
    header: Vec<u8>,
    rows: RowWriter<Vec<u8>>,
}

type End = (u64, Vec<u8>);

impl Growing {
    pub fn open(
        path: &Path,
        schema: &Schema,
        format: Format,
        resume: Option<&Position>,
    ) -> io::Result<Self> {
        let mut rows = RowWriter::new(Vec::new(), schema, format)?;
        let (header, length) = (std::mem::take(rows.output()), length_of(path));
        let saved = resume.and_then(|resume| codec::decode::<End>(&resume.0).ok());
        match saved.filter(|(kept, _)| (1..=length).contains(kept)) {
            Some(end) if end == end_at(path, end.0)? => {
                File::options().write(true).open(path)?.set_len(end.0)?
            }
            _ if length == 0 => {}
            _ if resume.is_some_and(|it| it.0.is_empty()) && can_go_on(path, &header)? => {}
            _ => set_aside(path)?,
        }
        Ok(Self { path: path.into(), header, rows })
    }

    fn write(&mut self, batches: &[Batch]) -> io::Result<()> {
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
        Ok(())
    }
}

impl Appender for Growing {
    fn append(&mut self, batches: &[Batch]) -> Result<Position, Error> {
        let written = if batches.is_empty() { Ok(()) } else { self.write(batches) };
        let end = written.and_then(|()| end_at(&self.path, length_of(&self.path)));
        let end = end.map_err(|cause| cannot_write(&self.path.to_string_lossy(), cause))?;
        codec::encode(&end).map(Position)
    }
}

fn length_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

fn end_at(path: &Path, length: u64) -> io::Result<End> {
    let mut tail = vec![0; length.min(TAIL_BYTES) as usize];
    if length > 0 {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(length - tail.len() as u64))?;
        file.read_exact(&mut tail)?;
    }
    Ok((length, tail))
}

/// Whether a file has these columns, and ends with a whole line.
fn can_go_on(path: &Path, header: &[u8]) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(header.len() as u64).read_to_end(&mut start)?;
    Ok(start == header && end_at(path, length_of(path))?.1.ends_with(b"\n"))
}

/// Renames a file to `NAME.previous` or, where that is taken, to `NAME.previous-2` and so on.
fn set_aside(path: &Path) -> io::Result<()> {
    let endings = (2_u64..).map(|number| format!("previous-{number}"));
    let mut names =
        ["previous".to_owned()].into_iter().chain(endings).map(|it| path.with_added_extension(it));
    names.find(|name| !name.exists()).map_or(Ok(()), |name| fs::rename(path, name))
}
