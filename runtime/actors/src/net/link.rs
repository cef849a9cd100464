//! One connection as senders see it: two outboxes and the asks that await a reply.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Poll, Waker},
};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::outbox::Outbox;
use crate::{
    Peer,
    faults::ThrottledWarning,
    wire::frame::{self, Failure},
};

pub(crate) struct Link {
    /// Proven by its certificate.
    pub(crate) peer: Peer,
    pub(crate) requests: Outbox,
    pub(crate) replies: Outbox,
    pub(crate) refusals: ThrottledWarning,
    pub(super) peer_incarnation: u64,
    pub(super) dialled_by_us: bool,
    pub(super) superseded: Notify,
    next_ask: AtomicU64,
    askers: Mutex<HashMap<u64, oneshot::Sender<Outcome>>>,
    /// The peer's asks that it still awaits, each with whoever wants to know when it no longer does.
    awaited: Mutex<HashMap<u64, Option<Waker>>>,
}

/// An encoded reply, or why there is none.
type Outcome = Result<Bytes, Failure>;

impl Link {
    pub(super) fn new(peer: Peer, peer_incarnation: u64, dialled_by_us: bool) -> Self {
        Self {
            peer,
            requests: Outbox::default(),
            replies: Outbox::default(),
            refusals: ThrottledWarning::default(),
            peer_incarnation,
            dialled_by_us,
            superseded: Notify::new(),
            next_ask: AtomicU64::new(0),
            askers: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    /// Hands `outcome` to its asker, if that is still waiting.
    pub(super) fn settle(&self, ask: u64, outcome: Outcome) {
        if let Some(asker) = self.askers.lock().remove(&ask) {
            let _ = asker.send(outcome);
        }
    }

    /// Fails every pending ask. The outbox closes first, so that no ask can slip in and hang.
    pub(super) fn fail_asks(&self) {
        self.requests.close();
        self.askers.lock().clear();
    }

    pub(super) fn close_outboxes(&self) {
        self.requests.close();
        self.replies.close();
        let awaited = std::mem::take(&mut *self.awaited.lock());
        awaited.into_values().flatten().for_each(Waker::wake);
    }

    pub(crate) fn open_ask(&self, ask: u64) {
        self.awaited.lock().insert(ask, None);
    }

    /// Ends the peer's wait for an ask, because it was answered or withdrawn.
    pub(crate) fn close_ask(&self, ask: u64) {
        let watcher = self.awaited.lock().remove(&ask);
        watcher.into_iter().flatten().for_each(Waker::wake);
    }

    /// Ready once the peer no longer awaits `ask`. Until then, it keeps `waker` to say so.
    pub(crate) fn poll_abandoned(&self, ask: u64, waker: Option<&Waker>) -> Poll<()> {
        let mut awaited = self.awaited.lock();
        let Some(watcher) = awaited.get_mut(&ask).filter(|_| !self.replies.is_closed()) else {
            return Poll::Ready(());
        };
        *watcher = waker.cloned().or(watcher.take());
        Poll::Pending
    }
}

/// An ask's place in its link's table. Dropping it unanswered withdraws the ask.
pub(crate) struct PendingAsk<'a> {
    link: Arc<Link>,
    actor: &'a str,
    id: u64,
    outcome: oneshot::Receiver<Outcome>,
}

impl<'a> PendingAsk<'a> {
    pub(crate) fn new(link: Arc<Link>, actor: &'a str) -> Self {
        let id = link.next_ask.fetch_add(1, Ordering::Relaxed);
        let (asker, outcome) = oneshot::channel();
        link.askers.lock().insert(id, asker);
        Self { link, actor, id, outcome }
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// `None` if the link was lost first.
    pub(crate) async fn outcome(mut self) -> Option<Outcome> {
        (&mut self.outcome).await.ok()
    }
}

impl Drop for PendingAsk<'_> {
    fn drop(&mut self) {
        let is_unanswered = self.link.askers.lock().remove(&self.id).is_some();
        if is_unanswered {
            self.link.requests.push(|buffer| frame::write_withdrawal(buffer, self.actor, self.id));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_ask_leaves_nothing_behind() {
        let link = Arc::new(Link::new(Peer::Client, 0, false));
        let pending = PendingAsk::new(link.clone(), "probe");
        assert_eq!(link.askers.lock().len(), 1);
        drop(pending);
        assert!(link.askers.lock().is_empty());
    }
}
