//! Waiting for a condition that another thread may bring about.

use tokio::sync::Notify;

/// Whoever makes `holds` true must then call `changed.notify_waiters()`.
#[inline]
pub(crate) async fn until(changed: &Notify, holds: impl Fn() -> bool) {
    while !holds() {
        let change = changed.notified();
        // The change may have come before `notified` began to listen.
        if !holds() {
            change.await;
        }
    }
}
