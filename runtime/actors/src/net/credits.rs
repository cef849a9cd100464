//! How much each actor at the other end of a link has been sent and has not yet handled.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::waiting::until;

/// Senders wait once an actor owes this much. The frame that crosses the line may be of any size.
const WINDOW_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Credits {
    /// Bytes by actor. One that owes nothing has no entry.
    owed: Mutex<HashMap<Arc<str>, usize>>,
    /// How many owe a whole window. While none does, senders need not take the lock to know.
    exhausted: AtomicUsize,
    returned: Notify,
}

impl Credits {
    #[inline]
    pub(super) fn are_left_for(&self, actor: &str) -> bool {
        self.exhausted.load(Ordering::Acquire) == 0
            || self.owed.lock().get(actor).is_none_or(|owed| *owed < WINDOW_BYTES)
    }

    pub(super) async fn until_left_for(&self, actor: &str) {
        until(&self.returned, || self.are_left_for(actor)).await;
    }

    #[inline]
    pub(super) fn spend(&self, actor: &Arc<str>, bytes: usize) {
        let mut accounts = self.owed.lock();
        let owed = match accounts.get_mut(actor) {
            Some(owed) => owed,
            None => accounts.entry(actor.clone()).or_default(),
        };
        if *owed < WINDOW_BYTES && *owed + bytes >= WINDOW_BYTES {
            self.exhausted.fetch_add(1, Ordering::AcqRel);
        }
        *owed += bytes;
    }

    pub(super) fn take_back(&self, actor: &str, bytes: usize) {
        let mut accounts = self.owed.lock();
        let Some(owed) = accounts.get_mut(actor) else { return };
        let was_exhausted = *owed >= WINDOW_BYTES;
        *owed = owed.saturating_sub(bytes);
        if was_exhausted && *owed < WINDOW_BYTES {
            self.exhausted.fetch_sub(1, Ordering::AcqRel);
            self.returned.notify_waiters();
        }
        if *owed == 0 {
            accounts.remove(actor);
        }
    }

    /// Releases every waiting sender, because the link has ended.
    pub(super) fn forgive_all(&self) {
        let mut accounts = self.owed.lock();
        accounts.clear();
        self.exhausted.store(0, Ordering::Release);
        self.returned.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_actor_has_its_own_window_and_leaves_nothing_behind() {
        let credits = Credits::default();
        credits.spend(&"slow".into(), WINDOW_BYTES + 1);
        assert!(!credits.are_left_for("slow") && credits.are_left_for("quick"));
        credits.take_back("slow", 2);
        assert!(credits.are_left_for("slow"));
        credits.take_back("slow", WINDOW_BYTES - 1);
        assert!(credits.owed.lock().is_empty());
    }
}
