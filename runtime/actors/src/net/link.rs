//! One connection as senders see it: two outboxes and the asks that await a reply.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::outbox::Outbox;
use crate::{Peer, faults::ThrottledWarning, wire::frame::Failure};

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
    }
}

/// An ask's place in its link's table, given up when this is dropped.
pub(crate) struct PendingAsk {
    link: Arc<Link>,
    id: u64,
    outcome: oneshot::Receiver<Outcome>,
}

impl PendingAsk {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        let id = link.next_ask.fetch_add(1, Ordering::Relaxed);
        let (asker, outcome) = oneshot::channel();
        link.askers.lock().insert(id, asker);
        Self { link, id, outcome }
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// `None` if the link was lost first.
    pub(crate) async fn outcome(mut self) -> Option<Outcome> {
        (&mut self.outcome).await.ok()
    }
}

impl Drop for PendingAsk {
    fn drop(&mut self) {
        self.link.askers.lock().remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_ask_leaves_nothing_behind() {
        let link = Arc::new(Link::new(Peer::Client, 0, false));
        let pending = PendingAsk::new(link.clone());
        assert_eq!(link.askers.lock().len(), 1);
        drop(pending);
        assert!(link.askers.lock().is_empty());
    }
}
