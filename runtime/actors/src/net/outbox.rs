//! Frames on their way to one stream.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::waiting::until;

/// Senders wait once this much is queued. The frame that crosses the line may be of any size.
const CAPACITY_BYTES: usize = 256 << 10;

/// What a host writes in one lane.
#[derive(Default)]
pub(crate) struct Outboxes {
    pub(crate) requests: Outbox,
    pub(crate) replies: Outbox,
}

/// Any thread appends frames; one writer takes all that have gathered, with no timer.
#[derive(Default)]
pub(crate) struct Outbox {
    frames: Mutex<Vec<u8>>,
    /// Both flags change only while `frames` is locked, and are read without the lock.
    full: AtomicBool,
    closed: AtomicBool,
    filled: Notify,
    emptied: Notify,
}

impl Outbox {
    /// Waits until there is room, or until there never will be.
    pub(crate) async fn room(&self) {
        until(&self.emptied, || self.has_room()).await;
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        !self.full.load(Ordering::Acquire)
    }

    /// Lets `write` append frames, whether or not there is room. `None` if the outbox is closed.
    pub(crate) fn push<T>(&self, write: impl FnOnce(&mut Vec<u8>) -> T) -> Option<T> {
        let mut frames = self.frames.lock();
        if self.is_closed() {
            return None;
        }
        let was_empty = frames.is_empty();
        let written = write(&mut frames);
        self.full.store(frames.len() >= CAPACITY_BYTES, Ordering::Release);
        drop(frames);
        if was_empty {
            self.filled.notify_one();
        }
        Some(written)
    }

    /// Waits for frames and takes them all. `None` once the outbox is closed and empty.
    pub(crate) async fn take(&self) -> Option<Vec<u8>> {
        loop {
            {
                let mut frames = self.frames.lock();
                if !frames.is_empty() {
                    self.make_room();
                    // The next batch is likely to be of about this size.
                    let next = Vec::with_capacity(frames.len().min(2 * CAPACITY_BYTES));
                    return Some(std::mem::replace(&mut frames, next));
                }
                if self.is_closed() {
                    return None;
                }
                frames.shrink_to_fit();
            }
            self.filled.notified().await;
        }
    }

    /// Refuses further frames. Those already queued can still be taken.
    pub(crate) fn close(&self) {
        let _frames = self.frames.lock();
        self.closed.store(true, Ordering::Release);
        self.make_room();
        self.filled.notify_one();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    fn make_room(&self) {
        self.full.store(false, Ordering::Release);
        self.emptied.notify_waiters();
    }
}
