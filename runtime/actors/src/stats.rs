//! What a system counts.

use std::sync::Arc;

use parking_lot::Mutex;

/// What has happened in a [`System`](crate::System) since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Oversized, truncated and unknown frames. Each closed its connection.
    pub bad_frames: u64,
    /// Messages and replies that could not be decoded, such as those nested too deeply.
    pub bad_payloads: u64,
    /// Messages from other hosts for an actor that is absent, or does not accept them from their sender.
    pub refused_messages: u64,
    /// Incoming connections that failed over a certificate, a protocol version, a greeting or a limit.
    pub refused_connections: u64,
    /// Links that were established, by either end.
    pub links_opened: u64,
    /// Panics in actors' handlers, tasks and timers.
    pub panics: u64,
    /// Times that a supervised actor was rebuilt.
    pub restarts: u64,
    /// Packets that this host passed from one host to another.
    pub relayed_packets: u64,
    /// Packets to or through a relay that met a full queue or no link.
    pub dropped_packets: u64,
    /// Bytes from other hosts that wait in mailboxes now.
    pub mailbox_bytes: usize,
}

/// One system's [`Stats`], shared by all that add to them.
#[derive(Clone, Default)]
pub(crate) struct Tally(Arc<Mutex<Stats>>);

impl Tally {
    pub(crate) fn update(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut self.0.lock());
    }

    pub(crate) fn read(&self) -> Stats {
        *self.0.lock()
    }
}
