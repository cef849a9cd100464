//! Where a live source's bytes come from.

use std::{io::Read, time::Duration};

use crossbeam_channel::RecvTimeoutError;
use jadeflow_flow::Error;

use super::tail::{Mark, Tail};
use crate::file::{
    input::{
        bytes::{Bytes, malformed},
        chunks::CHUNK_BYTES,
        pipe::{Pieces, Pipe},
        text::{TextFile, cannot_open, cannot_read},
    },
    options::Options,
    parts::Part,
    table::Table,
};

/// How long a poll waits for a pipe.
const WAIT: Duration = Duration::from_millis(100);

pub enum Inflow {
    Followed(Tail),
    /// A pipe that has not been polled. If it cannot stream, all of it has been kept.
    Unclaimed {
        can_stream: bool,
    },
    /// What was kept of a pipe, and then the rest.
    Piped {
        kept: Option<Box<dyn Read + Send>>,
        rest: Pieces,
    },
}

pub enum Arrival {
    /// The bytes that follow are this file's, from its top.
    File {
        part: Box<Part>,
        is_decoded: bool,
        is_first: bool,
    },
    /// At most [`CHUNK_BYTES`].
    Bytes(Vec<u8>),
    Nothing,
    End,
}

impl Inflow {
    /// Also gives what there is so far, from which to learn the columns.
    pub fn open(options: &Options) -> Result<(TextFile, Self), Error> {
        let (name, path) = (&options.location.name, &options.location.path);
        let refuse = |cause| cannot_open(name, cause);
        if !options.location.is_pipe {
            let top = TextFile::open(name, Bytes::named(path).map_err(refuse)?, options)?;
            if !top.can_stream() {
                let cause = "only CSV and JSON Lines can be followed, and not as gzip or UTF-16";
                return Err(refuse(malformed(cause)));
            }
            return Ok((top, Self::Followed(Tail::new(path))));
        }
        let pipe = Pipe::open(path).map_err(refuse)?;
        let (top, can_stream) = match TextFile::streaming(&pipe, options).map_err(refuse)? {
            Some(top) => (top, true),
            None => (TextFile::open(name, pipe.whole(false).map_err(refuse)?, options)?, false),
        };
        Ok((top, Self::Unclaimed { can_stream }))
    }

    pub fn is_pipe(&self) -> bool {
        !matches!(self, Self::Followed(_))
    }

    pub fn next(&mut self, table: &Table) -> Result<Arrival, Error> {
        let fail = |cause| cannot_read(table.name(), cause);
        match self {
            Self::Followed(tail) => tail.next(table),
            &mut Self::Unclaimed { can_stream } => {
                let part = Box::new(table.parts[0].clone());
                let kept = match can_stream {
                    true => part.file.bytes.read().map_err(fail)?,
                    false => part.file.read()?,
                };
                let rest = Pipe::claim(&table.options.location.path).map_err(fail)?;
                *self = Self::Piped { kept: Some(kept.reader), rest };
                Ok(Arrival::File { part, is_decoded: !can_stream, is_first: true })
            }
            Self::Piped { kept, rest } => {
                if let Some(reader) = kept {
                    let mut bytes = Vec::new();
                    if reader.take(CHUNK_BYTES as u64).read_to_end(&mut bytes).map_err(fail)? > 0 {
                        return Ok(Arrival::Bytes(bytes));
                    }
                    *kept = None;
                }
                match rest.recv_timeout(WAIT) {
                    Ok(piece) => piece.map(Arrival::Bytes).map_err(fail),
                    Err(RecvTimeoutError::Timeout) => Ok(Arrival::Nothing),
                    Err(RecvTimeoutError::Disconnected) => Ok(Arrival::End),
                }
            }
        }
    }

    /// What identifies the file that is being read. A pipe has nothing to return to.
    pub fn mark(&self) -> Option<Mark> {
        if let Self::Followed(tail) = self { Some(tail.mark()) } else { None }
    }

    /// Starts with the file that bears `mark`, if that can still be found.
    pub fn return_to(&mut self, mark: Mark, table: &Table) -> bool {
        if let Self::Followed(tail) = self { tail.return_to(mark, table) } else { false }
    }
}
