//! A file that holds some of the disk back, for when the rest is full.

use std::{fs::File, io, path::Path};

use fs4::FileExt;

/// Enough for SQLite to fill its write-ahead log, and to move that into the store.
const BYTES: u64 = 8 << 20;

pub(crate) struct Reserve {
    file: File,
    is_held: bool,
}

impl Reserve {
    /// On a disk that is nearly full it starts spent, so that the store can open.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        if fs4::available_space(path)? < BYTES {
            file.set_len(0)?;
        }
        Ok(Self { file, is_held: false })
    }

    /// Returns whether it is held, or could be taken again.
    pub fn hold(&mut self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        if !self.is_held {
            // A file system that cannot set room aside has to do without.
            let is_full = |error: io::Error| matches!(error.kind(), StorageFull | QuotaExceeded);
            self.is_held = !self.file.allocate(BYTES).is_err_and(is_full);
            if !self.is_held {
                self.spend();
            }
        }
        self.is_held
    }

    /// Gives its room to the disk.
    pub fn spend(&mut self) {
        self.is_held &= self.file.set_len(0).is_err();
    }
}
