//! A file's bytes, which can be read any number of times, and are unpacked if they are gzip.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::SystemTime,
};

use flate2::read::MultiGzDecoder;

pub const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
/// Tables of readings pack 5 to 30 times. Any file may unpack to the floor.
const MAX_PACKING: u64 = 200;
const UNPACKED_FLOOR_BYTES: u64 = 64 << 20;

/// A file up to the length that it had when it was opened.
#[derive(Clone)]
pub struct Bytes {
    pub length: u64,
    pub modified: Option<SystemTime>,
    home: Home,
    is_gzip: bool,
}

#[derive(Clone)]
enum Home {
    /// Opened for each pass, since a pattern may match more files than a process may hold open.
    Named(PathBuf),
    /// It has no name, or may lose it. Passes share it, so each keeps its own offset.
    Held(Arc<File>),
}

/// A pass over some bytes, which may have been decoded since.
pub struct Stream {
    pub reader: Box<dyn Read + Send>,
    /// The share of the file that has been read.
    pub progress: Box<dyn Fn() -> f64 + Send>,
}

impl Bytes {
    pub fn named(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not an ordinary file"));
        }
        Ok(Self { home: Home::Named(path.into()), ..Self::held(File::open(path)?.into())? })
    }

    pub fn held(file: Arc<File>) -> io::Result<Self> {
        let (metadata, mut magic) = (file.metadata()?, [0; 2]);
        let is_gzip = file.read_exact_at(&mut magic, 0).is_ok() && magic == GZIP_MAGIC;
        let (length, modified) = (metadata.len(), metadata.modified().ok());
        Ok(Self { length, modified, home: Home::Held(file), is_gzip })
    }

    pub fn is_gzip(&self) -> bool {
        self.is_gzip
    }

    /// How many bytes it may come to when it is unpacked.
    pub fn max_unpacked(&self) -> u64 {
        self.length.saturating_mul(MAX_PACKING).max(UNPACKED_FLOOR_BYTES)
    }

    pub fn file(&self) -> io::Result<Arc<File>> {
        match &self.home {
            Home::Named(path) => File::open(path).map(Arc::new),
            Home::Held(file) => Ok(file.clone()),
        }
    }

    pub fn read(&self) -> io::Result<Stream> {
        let (file, length) = (self.file()?, self.length);
        let share = move |offset: u64| offset as f64 / length.max(1) as f64;
        let mut stream = match self.home {
            Home::Named(_) => Stream {
                reader: Box::new(file.clone().take(length)),
                progress: Box::new(move || share((&*file).stream_position().unwrap_or(0))),
            },
            Home::Held(_) => {
                let reader = ReadAt::new(file, 0);
                let offset = reader.offset.clone();
                let progress = Box::new(move || share(offset.load(Relaxed)));
                Stream { reader: Box::new(reader.take(length)), progress }
            }
        };
        if self.is_gzip {
            let unpacked = MultiGzDecoder::new(stream.reader);
            stream.reader = Box::new(Limited { unpacked, left: self.max_unpacked() });
        }
        Ok(stream)
    }
}

/// Reads a file without moving the offset that its other readers share.
pub struct ReadAt {
    file: Arc<File>,
    offset: Arc<AtomicU64>,
}

impl ReadAt {
    pub fn new(file: Arc<File>, offset: u64) -> Self {
        Self { file, offset: Arc::new(offset.into()) }
    }
}

impl Read for ReadAt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset.load(Relaxed))?;
        self.offset.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

struct Limited<R> {
    unpacked: R,
    left: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.unpacked.read(buffer).map_err(|cause| {
            io::Error::new(cause.kind(), format!("its gzip data is damaged or cut off: {cause}"))
        })?;
        self.left = self.left.checked_sub(count as u64).ok_or_else(too_tightly_packed)?;
        Ok(count)
    }
}

pub fn too_tightly_packed() -> io::Error {
    let floor = UNPACKED_FLOOR_BYTES >> 20;
    over_limit(format!(
        "it unpacks to over {MAX_PACKING} times its size, and over {floor} MiB; unpack it first"
    ))
}

/// The file passes one of the stated limits.
pub fn over_limit(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, cause)
}

/// The file's content is wrong, so trying again will not help.
pub fn malformed(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
