//! One connection as senders see it: its outboxes, its credits and the asks that await a reply.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    task::{Poll, Waker},
};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{Path, credits::Credits, handshake::Greeting, outbound::Pace, outbox::Outboxes};
use crate::{
    Capabilities, Credentials, MAX_FRAME_BYTES, Peer,
    faults::ThrottledWarning,
    stats::Tally,
    waiting::until,
    wire::frame::{self, Direction, Failure, Lane},
};

/// Requests are not read while this much from one link waits in mailboxes. It takes a peer that
/// ignores its credits, or over a hundred stalled actors.
const MAX_MAILBOX_BYTES: usize = 2 * MAX_FRAME_BYTES;

pub(crate) struct Link {
    pub(crate) credentials: Credentials,
    pub(crate) refusals: ThrottledWarning,
    pub(crate) tally: Tally,
    pub(super) greeting: Greeting,
    pub(super) path: Path,
    pub(super) dialled_by_us: bool,
    pub(super) superseded: Notify,
    /// Its requests are packets for the peer to relay, and its replies those that we relay to it.
    pub(super) relay: Outboxes,
    /// These two by [`Lane`].
    outboxes: [Outboxes; 2],
    credits: [Credits; 2],
    /// By [`Direction`].
    paces: [Pace; 2],
    mailbox_bytes: AtomicUsize,
    mailboxes_shrank: Notify,
    next_ask: AtomicU64,
    askers: Mutex<HashMap<u64, oneshot::Sender<Outcome>>>,
    /// The peer's asks that it still awaits, each with whoever wants to know when it no longer does.
    awaited: Mutex<HashMap<u64, Option<Waker>>>,
}

/// An encoded reply, or why there is none.
type Outcome = Result<Bytes, Failure>;

impl Link {
    pub(super) fn new(
        credentials: Credentials,
        greeting: Greeting,
        path: Path,
        dialled_by_us: bool,
        tally: Tally,
    ) -> Self {
        Self {
            credentials,
            refusals: ThrottledWarning::default(),
            tally,
            greeting,
            path,
            dialled_by_us,
            superseded: Notify::new(),
            relay: Outboxes::default(),
            outboxes: Default::default(),
            credits: Default::default(),
            paces: Default::default(),
            mailbox_bytes: AtomicUsize::new(0),
            mailboxes_shrank: Notify::new(),
            next_ask: AtomicU64::new(0),
            askers: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    #[inline]
    pub(crate) fn peer(&self) -> &Peer {
        self.credentials.peer()
    }

    pub(crate) fn capabilities(&self) -> &Capabilities {
        &self.greeting.capabilities
    }

    #[inline]
    pub(crate) fn outboxes(&self, lane: Lane) -> &Outboxes {
        &self.outboxes[lane as usize]
    }

    #[inline]
    pub(super) fn credits(&self, lane: Lane) -> &Credits {
        &self.credits[lane as usize]
    }

    pub(super) fn pace(&self, direction: Direction) -> &Pace {
        &self.paces[direction as usize]
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        !self.outboxes(Lane::Control).requests.is_closed()
    }

    /// Whether a request for `actor` may be written now. A closed link always has room.
    #[inline]
    pub(super) fn has_room(&self, lane: Lane, actor: &str) -> bool {
        self.outboxes(lane).requests.has_room() && self.credits(lane).are_left_for(actor)
    }

    pub(super) async fn room(&self, lane: Lane, actor: &str) {
        while !self.has_room(lane, actor) {
            self.credits(lane).until_left_for(actor).await;
            self.outboxes(lane).requests.room().await;
        }
    }

    /// Lets `write` append a request for `actor`, and spends credits on it. `None` if the link has
    /// closed.
    #[inline]
    pub(crate) fn request<T>(
        &self,
        lane: Lane,
        actor: &Arc<str>,
        write: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> Option<T> {
        self.outboxes(lane).requests.push(|buffer| {
            let start = buffer.len();
            let written = write(buffer);
            if buffer.len() > start {
                self.credits(lane).spend(actor, buffer.len() - start);
            }
            written
        })
    }

    /// Counts requests that are about to go into mailboxes, once those have room.
    pub(super) async fn take_in(&self, bytes: usize) {
        let has_room = || self.mailbox_bytes.load(Ordering::Acquire) < MAX_MAILBOX_BYTES;
        until(&self.mailboxes_shrank, has_room).await;
        self.mailbox_bytes.fetch_add(bytes, Ordering::AcqRel);
        self.tally.update(|stats| stats.mailbox_bytes += bytes);
    }

    /// Tells the peer that `actor` has taken so many bytes of its requests from the mailbox.
    pub(super) fn return_credits(&self, lane: Lane, actor: &[u8], bytes: usize) {
        self.tally.update(|stats| stats.mailbox_bytes -= bytes);
        if self.mailbox_bytes.fetch_sub(bytes, Ordering::AcqRel) >= MAX_MAILBOX_BYTES {
            self.mailboxes_shrank.notify_waiters();
        }
        let replies = &self.outboxes(Lane::Control).replies;
        replies.push(|buffer| frame::write_credit(buffer, lane, actor, bytes));
    }

    /// Tells the peer that so many more bytes of one of its bulk streams have been read.
    pub(super) async fn report_progress(&self, direction: Direction, bytes: usize) {
        let replies = &self.outboxes(Lane::Control).replies;
        replies.room().await;
        replies.push(|buffer| frame::write_progress(buffer, direction, bytes));
    }

    /// Hands `outcome` to its asker, if that is still waiting.
    pub(super) fn settle(&self, ask: u64, outcome: Outcome) {
        if let Some(asker) = self.askers.lock().remove(&ask) {
            let _ = asker.send(outcome);
        }
    }

    /// Fails every pending ask. The outboxes close first, so that no ask can slip in and hang.
    pub(super) fn fail_asks(&self) {
        self.refuse_requests();
        self.askers.lock().clear();
    }

    pub(super) fn close_outboxes(&self) {
        self.refuse_requests();
        self.outboxes.iter().for_each(|lane| lane.replies.close());
        self.relay.requests.close();
        self.relay.replies.close();
        let awaited = std::mem::take(&mut *self.awaited.lock());
        awaited.into_values().flatten().for_each(Waker::wake);
    }

    fn refuse_requests(&self) {
        self.outboxes.iter().for_each(|lane| lane.requests.close());
        self.credits.iter().for_each(Credits::forgive_all);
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
        let can_reply = !self.outboxes(Lane::Control).replies.is_closed();
        let Some(watcher) = awaited.get_mut(&ask).filter(|_| can_reply) else {
            return Poll::Ready(());
        };
        *watcher = waker.cloned().or(watcher.take());
        Poll::Pending
    }
}

/// An ask's place in its link's table. Dropping it unanswered withdraws the ask.
pub(crate) struct PendingAsk<'a> {
    link: Arc<Link>,
    lane: Lane,
    actor: &'a Arc<str>,
    id: u64,
    outcome: oneshot::Receiver<Outcome>,
}

impl<'a> PendingAsk<'a> {
    pub(crate) fn new(link: Arc<Link>, lane: Lane, actor: &'a Arc<str>) -> Self {
        let id = link.next_ask.fetch_add(1, Ordering::Relaxed);
        let (asker, outcome) = oneshot::channel();
        link.askers.lock().insert(id, asker);
        Self { link, lane, actor, id, outcome }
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
            let withdraw = |buffer: &mut _| frame::write_withdrawal(buffer, self.actor, self.id);
            self.link.request(self.lane, self.actor, withdraw);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_ask_leaves_nothing_behind() {
        let dir = tempfile::tempdir().unwrap();
        crate::Authority::open_or_create(&dir, &dir).unwrap().issue(&Peer::Client).unwrap();
        let client = crate::Identity::load(&dir, &Peer::Client).unwrap().credentials();
        let link = Link::new(client, Greeting::default(), Path::Direct, false, Tally::default());
        let (link, actor) = (Arc::new(link), "probe".into());
        let pending = PendingAsk::new(link.clone(), Lane::Control, &actor);
        assert_eq!(link.askers.lock().len(), 1);
        drop(pending);
        assert!(link.askers.lock().is_empty());
    }
}
