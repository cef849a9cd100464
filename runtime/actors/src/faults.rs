//! Keeps a panic from spreading, and a repeated fault from flooding the log.

use std::{
    any::Any,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Runs an actor's code, and logs a panic instead of passing it on.
#[inline]
pub(crate) fn contain_panic(actor: &str, code: impl FnOnce()) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(code)) {
        log_panic(actor, &*panic);
    }
}

pub(crate) fn log_panic(actor: &str, panic: &(dyn Any + Send)) {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    tracing::error!("actor {actor} panicked: {}", text.unwrap_or("no message"));
}

/// Logs one warning in each interval, and counts the rest.
#[derive(Default)]
pub(crate) struct ThrottledWarning(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    logged_at: Option<Instant>,
    held_back: u64,
}

impl ThrottledWarning {
    pub(crate) fn warn(&self, text: fmt::Arguments<'_>) {
        let mut recent = self.0.lock();
        if recent.logged_at.is_some_and(|at| at.elapsed() < WARNING_INTERVAL) {
            recent.held_back += 1;
            return;
        }
        recent.logged_at = Some(Instant::now());
        match std::mem::take(&mut recent.held_back) {
            0 => tracing::warn!("{text}"),
            count => tracing::warn!("{text} (and {count} more since the last warning)"),
        }
    }
}
