//! Batches that wait on disk.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    sync::Arc,
};

use jadeflow_flow::{Batch, Error, codec};

/// A temporary file with no name, so that nothing is left behind however the process ends.
/// Clones share it, and are for one thread at a time.
#[derive(Clone)]
pub struct Spool(Arc<File>);

/// The bytes that one batch takes up.
pub type Place = Range<u64>;

impl Spool {
    /// An empty one.
    pub fn new() -> Result<Self, Error> {
        tempfile::tempfile().map(|file| Self(file.into())).map_err(failed)
    }

    /// Adds a batch.
    pub fn write(&mut self, batch: &Batch) -> Result<Place, Error> {
        let bytes = codec::encode(batch)?;
        let start = self.0.seek(SeekFrom::End(0)).map_err(failed)?;
        self.0.write_all(&bytes).map_err(failed)?;
        Ok(start..start + bytes.len() as u64)
    }

    /// The batch that was written there.
    pub fn read(&mut self, place: Place) -> Result<Batch, Error> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        self.0.seek(SeekFrom::Start(place.start)).map_err(failed)?;
        self.0.read_exact(&mut bytes).map_err(failed)?;
        codec::decode(&bytes)
    }
}

fn failed(cause: io::Error) -> Error {
    let folder = tempfile::env::temp_dir();
    Error::Failed(format!(
        "cannot keep rows in {}: {cause}; TMPDIR names another folder",
        folder.display()
    ))
}
