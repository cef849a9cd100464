//! Whether an actor takes messages now, and whether it ever will again.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::stats::Tally;

/// Keeps an actor from taking messages until it is dropped, which any thread may do.
#[must_use = "the pause ends when this is dropped"]
pub struct Pause(Arc<Vitals>);

impl Pause {
    pub(crate) fn new(vitals: Arc<Vitals>) -> Self {
        vitals.pauses.fetch_add(1, Ordering::AcqRel);
        Self(vitals)
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.pauses.fetch_sub(1, Ordering::AcqRel);
        self.0.changed.notify_waiters();
    }
}

/// Shared by an actor's mailbox, tasks and supervisor. It outlasts restarts.
pub(crate) struct Vitals {
    pub(crate) name: Arc<str>,
    pub(crate) stopping: CancellationToken,
    /// Cancelled once the actor has been dropped and its name is free.
    pub(crate) ended: CancellationToken,
    is_supervised: bool,
    /// From a supervised actor's panic until it is rebuilt.
    crashed: AtomicBool,
    pauses: AtomicUsize,
    changed: Notify,
    tally: Tally,
}

impl Vitals {
    pub(crate) fn new(name: Arc<str>, is_supervised: bool, tally: Tally) -> Self {
        Self {
            name,
            stopping: CancellationToken::new(),
            ended: CancellationToken::new(),
            is_supervised,
            crashed: AtomicBool::new(false),
            pauses: AtomicUsize::new(0),
            changed: Notify::new(),
            tally,
        }
    }

    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        self.pauses.load(Ordering::Acquire) == 0 && !self.has_crashed()
    }

    #[inline]
    pub(crate) fn has_crashed(&self) -> bool {
        self.crashed.load(Ordering::Acquire)
    }

    pub(crate) fn set_crashed(&self, crashed: bool) {
        self.crashed.store(crashed, Ordering::Release);
        self.changed.notify_waiters();
    }

    pub(crate) async fn until(&self, holds: fn(&Self) -> bool) {
        crate::waiting::until(&self.changed, || holds(self)).await;
    }

    /// Runs the actor's code, and records a panic instead of passing it on.
    #[inline]
    pub(crate) fn contain_panic(&self, code: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(code)) {
            self.record_panic(&*panic);
        }
    }

    pub(crate) fn record_panic(&self, panic: &(dyn Any + Send)) {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        tracing::error!("actor {} panicked: {}", self.name, text.unwrap_or("no message"));
        self.tally.update(|stats| stats.panics += 1);
        self.set_crashed(self.is_supervised);
    }
}
