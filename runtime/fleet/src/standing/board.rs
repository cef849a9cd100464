//! What a running part shares with its Keeper: how it is doing, and the output that others may pull.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicBool},
};

use jadeflow_flow::standing::Link;
use jadeflow_store::Store;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{
    GraphStatus, Pull,
    outbox::{Cursor, Outbox, Parcel},
};
use crate::off_thread;

/// About a second's worth on a slow link.
const PARCEL_BYTES: usize = 256 << 10;

pub(super) struct Board {
    pub status: Mutex<GraphStatus>,
    pub released: watch::Sender<Released>,
    pub acknowledged: Mutex<BTreeMap<Link, Cursor>>,
    pub news: Notify,
    /// Whether the part asks for the tier below to begin again.
    pub has_gap: AtomicBool,
    pub stopping: CancellationToken,
    pub stopped: CancellationToken,
}

#[derive(Default)]
pub(super) struct Released {
    pub links: BTreeMap<Link, Outbox>,
    /// Set while no more is to be expected: the part has failed, or can reach none of its senders.
    pub is_stalled: bool,
}

impl Board {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            status: Mutex::new(GraphStatus::SILENT),
            released: watch::Sender::default(),
            acknowledged: Mutex::default(),
            news: Notify::new(),
            has_gap: AtomicBool::new(false),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
        })
    }

    /// Answers a pull, once there is something to answer with.
    pub async fn serve(
        &self,
        Pull { link, taken, waits, .. }: Pull,
        store: Store,
    ) -> Option<Parcel> {
        let mut released = self.released.subscribe();
        released.borrow().links.contains_key(&link).then_some(())?;
        if let Some(taken) = taken {
            self.acknowledged.lock().insert(link.clone(), taken);
            self.news.notify_one();
        }
        let outbox = loop {
            {
                let Released { links, is_stalled } = &*released.borrow_and_update();
                match links.get(&link)? {
                    outbox if outbox.has_news_for(taken) => break outbox.clone(),
                    _ if *is_stalled => return None,
                    outbox if !waits && outbox.next_after(taken).is_some() => break outbox.clone(),
                    _ => {}
                }
            }
            self.stopping.run_until_cancelled(released.changed()).await?.ok()?;
        };
        off_thread(move || outbox.parcel_after(taken, PARCEL_BYTES, &store)).await.ok()
    }
}
