//! Cuts a stream into frames.

use std::ops::Range;

use bytes::Bytes;
use quinn::{Connection, RecvStream};

use super::{Link, endpoint::plain};
use crate::wire::frame::{self, BadFrame, Direction};

/// A chunk is about one packet. A receiver that lags reads more at once, and so catches up.
const CHUNKS_PER_READ: usize = 512;

/// Bulk is read in small pieces, so that its sender soon hears of it. So are relayed packets.
const CHUNKS_PER_SMALL_READ: usize = 16;

/// What a stream carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Traffic {
    Control,
    Packets,
    Bulk(Direction),
}

/// Its memory grows with what arrives, never with a claimed length.
pub(super) struct FrameReader<'a> {
    pub(super) link: &'a Link,
    pub(super) connection: &'a Connection,
    stream: RecvStream,
    traffic: Traffic,
    chunks: Vec<Bytes>,
    /// Starts at a frame boundary.
    unread: Vec<u8>,
}

impl<'a> FrameReader<'a> {
    pub(super) fn new(
        stream: RecvStream,
        traffic: Traffic,
        connection: &'a Connection,
        link: &'a Link,
    ) -> Self {
        let count =
            if traffic == Traffic::Control { CHUNKS_PER_READ } else { CHUNKS_PER_SMALL_READ };
        let chunks = vec![Bytes::new(); count];
        Self { link, connection, stream, traffic, chunks, unread: Vec::new() }
    }

    /// All the whole frames that have arrived, or `None` once the stream or connection has ended.
    pub(super) async fn next_batch(&mut self) -> Result<Option<Batch>, BadFrame> {
        loop {
            let chunks = match self.stream.read_chunks(&mut self.chunks).await {
                Ok(Some(count)) => &mut self.chunks[..count],
                Ok(None) if !self.unread.is_empty() => return Err(BadFrame::Truncated),
                Ok(None) | Err(_) => return Ok(None),
            };
            let bytes = chunks.iter().map(Bytes::len).sum();
            self.unread.reserve(bytes);
            for chunk in chunks {
                self.unread.extend_from_slice(&std::mem::take(chunk));
            }
            if let Traffic::Bulk(direction) = self.traffic {
                self.link.report_progress(direction, bytes).await;
            }
            if let Some(batch) = Batch::split_from(&mut self.unread)? {
                self.trace(&batch);
                return Ok(Some(batch));
            }
        }
    }

    fn trace(&self, batch: &Batch) {
        const TARGET: &str = "jadeflow_actors::frames";
        if !tracing::enabled!(target: TARGET, tracing::Level::TRACE) {
            return;
        }
        let (sender, remote) = (self.link.peer(), plain(self.connection.remote_address()));
        for payload in batch.bodies().map(<[u8]>::escape_ascii) {
            tracing::trace!(target: TARGET, %sender, %remote, %payload, "received a frame");
        }
    }
}

/// One whole frame or more.
pub(super) struct Batch {
    pub(super) bytes: Bytes,
    /// Where each frame's body lies in `bytes`.
    pub(super) frames: Vec<Range<usize>>,
}

impl Batch {
    pub(super) fn bodies(&self) -> impl Iterator<Item = &[u8]> {
        self.frames.iter().map(|body| &self.bytes[body.clone()])
    }

    /// Takes the whole frames from the front of `unread`, if there are any.
    fn split_from(unread: &mut Vec<u8>) -> Result<Option<Self>, BadFrame> {
        let (mut frames, mut end) = (Vec::new(), 0);
        while let Some(body) = frame::body_at(unread, end)? {
            end = body.end;
            frames.push(body);
        }
        if frames.is_empty() {
            return Ok(None);
        }
        let rest = unread.split_off(end);
        Ok(Some(Self { bytes: std::mem::replace(unread, rest).into(), frames }))
    }
}
