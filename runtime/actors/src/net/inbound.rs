//! Reads frames, and hands them to the actors and askers that they are for.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use foldhash::HashMap;
use quinn::{Connection, RecvStream};

use super::{Link, endpoint::plain};
use crate::{
    Peer, System,
    mailbox::Run,
    wire::frame::{self, BadFrame, Request, Response},
};

/// A chunk is about one packet. A receiver that lags reads more at once, and so catches up.
const CHUNKS_PER_READ: usize = 512;

/// Posts requests to their actors until the stream ends. While it waits for a full mailbox it
/// reads nothing, so QUIC's flow control holds the sender back.
pub(super) async fn deliver_requests(
    mut reader: FrameReader<'_>,
    link: &Arc<Link>,
    system: &System,
) -> Result<(), BadFrame> {
    while let Some(batch) = reader.next_batch().await? {
        // A peer that does not read its replies must not be able to pile up more of them.
        link.replies.room().await;
        for (actor, frames) in batch.group_by_actor()? {
            let run = Run { link: link.clone(), batch: batch.bytes.clone(), frames };
            match system.mailbox(actor) {
                Ok(mailbox) => mailbox.post_run(run).await,
                Err(failure) => run.refuse(failure),
            }
        }
    }
    Ok(())
}

/// Hands replies to their askers until the stream ends. It waits for nothing else, so two hosts
/// that ask each other cannot deadlock.
pub(super) async fn settle_asks(mut reader: FrameReader<'_>, link: &Link) -> Result<(), BadFrame> {
    while let Some(Batch { bytes, frames }) = reader.next_batch().await? {
        for frame in frames {
            let Response { ask, outcome } = Response::parse(&bytes[frame])?;
            link.settle(ask, outcome.map(|payload| bytes.slice_ref(payload)));
        }
    }
    Ok(())
}

/// Cuts a stream into frames. Its memory grows with what arrives, never with a claimed length.
pub(super) struct FrameReader<'a> {
    stream: RecvStream,
    connection: &'a Connection,
    sender: &'a Peer,
    chunks: Vec<Bytes>,
    /// Starts at a frame boundary.
    unread: Vec<u8>,
}

impl<'a> FrameReader<'a> {
    pub(super) fn new(stream: RecvStream, connection: &'a Connection, sender: &'a Peer) -> Self {
        let chunks = vec![Bytes::new(); CHUNKS_PER_READ];
        Self { stream, connection, sender, chunks, unread: Vec::new() }
    }

    /// All the whole frames that have arrived, or `None` once the stream or connection has ended.
    async fn next_batch(&mut self) -> Result<Option<Batch>, BadFrame> {
        loop {
            let chunks = match self.stream.read_chunks(&mut self.chunks).await {
                Ok(Some(count)) => &mut self.chunks[..count],
                Ok(None) if !self.unread.is_empty() => return Err(BadFrame::Truncated),
                Ok(None) | Err(_) => return Ok(None),
            };
            self.unread.reserve(chunks.iter().map(Bytes::len).sum());
            for chunk in chunks {
                self.unread.extend_from_slice(&std::mem::take(chunk));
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
        let (sender, remote) = (self.sender, plain(self.connection.remote_address()));
        for frame in &batch.frames {
            let payload = batch.bytes[frame.clone()].escape_ascii();
            tracing::trace!(target: TARGET, %sender, %remote, %payload, "received a frame");
        }
    }
}

struct Batch {
    bytes: Bytes,
    /// Where each frame's body lies in `bytes`.
    frames: Vec<Range<usize>>,
}

impl Batch {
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

    /// Each actor's frames stay in order, even if they were interleaved with those of others.
    fn group_by_actor(&self) -> Result<HashMap<&[u8], Vec<Range<usize>>>, BadFrame> {
        let mut runs = HashMap::<_, Vec<_>>::default();
        for frame in &self.frames {
            let actor = Request::parse(&self.bytes[frame.clone()])?.actor;
            runs.entry(actor).or_default().push(frame.clone());
        }
        Ok(runs)
    }
}
