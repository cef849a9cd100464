//! Requests from another host, while they wait in a mailbox.

use std::sync::Arc;

use bytes::Bytes;

use super::Link;
use crate::{
    reply::RemoteSender,
    wire::frame::{self, Failure, Lane, Request},
};

/// The requests for one actor that arrived together. They share one envelope.
///
/// Dropping it refuses those that are left, and gives the sender its credits back.
pub(crate) struct Run {
    link: Arc<Link>,
    lane: Lane,
    /// Whole frames that are known to parse, in the order sent. There is at least one.
    frames: Bytes,
    handled_bytes: usize,
    credited_bytes: usize,
}

impl Run {
    pub(super) fn new(link: Arc<Link>, lane: Lane, frames: Bytes) -> Self {
        Self { link, lane, frames, handled_bytes: 0, credited_bytes: 0 }
    }

    #[inline]
    pub(crate) fn next_request(&mut self) -> Option<(Request<'_>, RemoteSender)> {
        let (request, end) = frame::request_at(&self.frames, self.handled_bytes)?;
        self.handled_bytes = end;
        Some((request, RemoteSender { link: self.link.clone(), lane: self.lane, ask: request.ask }))
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.handled_bytes == self.frames.len()
    }

    /// Lets the sender replace the requests that have been handled so far.
    pub(crate) fn return_credits(&mut self) {
        let bytes = self.handled_bytes - self.credited_bytes;
        if let Some((first, _)) = frame::request_at(&self.frames, 0).filter(|_| bytes > 0) {
            self.link.return_credits(self.lane, first.actor, bytes);
            self.credited_bytes = self.handled_bytes;
        }
    }

    pub(super) fn refuse(&mut self, failure: Failure) {
        while let Some((request, sender)) = self.next_request() {
            sender.turn_away(request, failure);
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.refuse(Failure::NoSuchActor);
        self.return_credits();
    }
}
