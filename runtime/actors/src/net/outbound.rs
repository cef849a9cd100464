//! Writes an outbox's frames to its stream.

use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use quinn::{SendStream, WriteError};
use tokio::{sync::Notify, time::Instant};

use super::{bulk_window::BulkWindow, outbox::Outbox};
use crate::waiting::until;

/// Writes frames until the outbox closes, then waits for the peer to acknowledge them.
pub(super) async fn drain(
    outbox: &Outbox,
    mut stream: SendStream,
    pace: Option<&Pace>,
) -> Result<(), WriteError> {
    while let Some(mut frames) = outbox.take().await.map(Bytes::from) {
        while !frames.is_empty() {
            let length = match pace {
                Some(pace) => pace.admit(frames.len()).await,
                None => frames.len(),
            };
            stream.write_chunk(frames.split_to(length)).await?;
        }
    }
    stream.finish()?;
    stream.stopped().await?;
    Ok(())
}

/// Holds the writer of a bulk stream to its window.
#[derive(Default)]
pub(super) struct Pace {
    window: Mutex<BulkWindow>,
    advanced: Notify,
}

impl Pace {
    pub(super) fn advance(&self, bytes: usize, least_round_trip: Duration) {
        self.window.lock().advance(bytes, Instant::now(), least_round_trip);
        self.advanced.notify_waiters();
    }

    async fn admit(&self, wanted_bytes: usize) -> usize {
        until(&self.advanced, || self.window.lock().has_room()).await;
        self.window.lock().admit(wanted_bytes, Instant::now())
    }
}
