//! Keeps a repeated fault from flooding the log.

use std::{
    fmt,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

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
