//! Keeps the files that submitted graphs and tasks write from filling a host's disk.

use std::{
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use jadeflow_flow::{Appender, Batch, Error, OpenSink, Position, Schema};

/// A sink or its appender, which takes no more rows while `folder` holds `limit` bytes.
pub(super) struct Capped<T> {
    inner: T,
    folder: Arc<Path>,
    limit: u64,
    /// When there last was room.
    checked: Option<Instant>,
}

const CHECK_EVERY: Duration = Duration::from_secs(1);

impl<T> Capped<T> {
    pub fn new(inner: T, folder: Arc<Path>, limit: u64) -> Self {
        Self { inner, folder, limit, checked: None }
    }
}

impl OpenSink for Capped<Box<dyn OpenSink>> {
    fn open_appender(
        &self,
        schema: &Schema,
        resume: Option<&Position>,
    ) -> Result<Box<dyn Appender>, Error> {
        Ok(Box::new(Capped::new(
            self.inner.open_appender(schema, resume)?,
            self.folder.clone(),
            self.limit,
        )))
    }

    fn takes_back(&self) -> bool {
        self.inner.takes_back()
    }
}

impl Appender for Capped<Box<dyn Appender>> {
    fn append(&mut self, batches: &[Batch]) -> Result<Position, Error> {
        if !batches.is_empty() && self.checked.is_none_or(|then| then.elapsed() > CHECK_EVERY) {
            if size_of(&self.folder) >= self.limit {
                let (folder, limit) = (self.folder.display(), ByteSize(self.limit));
                return Err(Error::Failed(format!(
                    "{folder} is at its limit of {limit}; move some files away"
                )));
            }
            self.checked = Some(Instant::now());
        }
        self.inner.append(batches)
    }
}

fn size_of(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { size_of(&entry.path()) } else { metadata.len() })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(size).sum()
}
