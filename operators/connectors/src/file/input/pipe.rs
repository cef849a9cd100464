//! Standard input and named pipes, which give their bytes only once.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, IsTerminal, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

use super::{
    bytes::{Bytes, over_limit},
    chunks::{CHUNK_BYTES, MAX_LINE_BYTES, count_breaks, line_length},
    location::STANDARD_INPUT,
    text::SAMPLE_BYTES,
};

const MAX_KEPT_BYTES: u64 = 4 << 30;
/// How long more rows are awaited after the first, since they help to tell the columns' types.
const PATIENCE: Duration = Duration::from_millis(500);

/// A source may be opened several times before it is read, as when it is checked.
static OPEN: Mutex<BTreeMap<PathBuf, Pipe>> = Mutex::new(BTreeMap::new());

/// A pipe's bytes as they come. The channel closes at its end.
pub type Pieces = Receiver<io::Result<Vec<u8>>>;

/// A pipe, with what has been read of it in a temporary file.
#[derive(Clone)]
pub struct Pipe {
    kept: Arc<File>,
    pieces: Pieces,
}

impl Pipe {
    /// Waits for its first rows, unless an earlier opening has.
    pub fn open(path: &Path) -> io::Result<Self> {
        if let Some(pipe) = OPEN.lock().get(path) {
            return Ok(pipe.clone());
        }
        let input: Box<dyn Read + Send> = match path == Path::new(STANDARD_INPUT) {
            true if io::stdin().is_terminal() => {
                return Err(io::Error::other("it is a terminal; pipe a file into the command"));
            }
            true => Box::new(io::stdin()),
            false => Box::new(File::open(path)?),
        };
        let (sender, pieces) = bounded(4);
        thread::Builder::new().name("file-pipe".into()).spawn(move || pump(input, &sender))?;
        let pipe = Self { kept: tempfile::tempfile()?.into(), pieces };
        (&*pipe.kept).write_all(&pipe.await_top()?)?;
        OPEN.lock().insert(path.into(), pipe.clone());
        Ok(pipe)
    }

    /// What has been read so far.
    pub fn top(&self) -> io::Result<Bytes> {
        Bytes::held(self.kept.clone())
    }

    /// Waits for its end. If it `has_lines`, one that is too long ends it, for the reader to refuse.
    pub fn whole(&self, has_lines: bool) -> io::Result<Bytes> {
        let (mut length, mut unbroken) = (self.top()?.length, 0);
        for piece in &self.pieces {
            let piece = piece?;
            length += piece.len() as u64;
            if length > MAX_KEPT_BYTES {
                let limit = MAX_KEPT_BYTES >> 30;
                return Err(over_limit(format!("it gives over {limit} GiB; save it as a file")));
            }
            (&*self.kept).write_all(&piece)?;
            let line = line_length(&piece);
            unbroken = if line < piece.len() { 0 } else { unbroken + line };
            if has_lines && unbroken > MAX_LINE_BYTES {
                break;
            }
        }
        self.top()
    }

    /// Gives what follows the top to one reader. The next opening of `path` starts afresh.
    pub fn claim(path: &Path) -> io::Result<Pieces> {
        let pipe = OPEN.lock().remove(path);
        Ok(pipe.ok_or_else(|| io::Error::other("another source reads it"))?.pieces)
    }

    fn await_top(&self) -> io::Result<Vec<u8>> {
        let (mut top, mut deadline) = (Vec::new(), None);
        while top.len() < SAMPLE_BYTES {
            let piece = match deadline {
                Some(deadline) => self.pieces.recv_deadline(deadline).ok(),
                None => self.pieces.recv().ok(),
            };
            let Some(piece) = piece else { break };
            top.extend(piece?);
            let header_lines = usize::from(!top.starts_with(b"{"));
            if deadline.is_none() && count_breaks(&top) > header_lines {
                deadline = Some(Instant::now() + PATIENCE);
            }
        }
        Ok(top)
    }
}

fn pump(mut input: impl Read, pieces: &Sender<io::Result<Vec<u8>>>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let piece = match input.read(&mut buffer) {
            Ok(0) => return,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            outcome => outcome.map(|count| buffer[..count].to_vec()),
        };
        let has_failed = piece.is_err();
        if pieces.send(piece).is_err() || has_failed {
            return;
        }
    }
}
