//! The table of which link leads to which host.

use std::sync::Arc;

use dashmap::DashMap;
use foldhash::{HashMap, fast::RandomState};
use tokio::sync::{mpsc, oneshot};

use super::{
    Link,
    dial::{DialQueue, Waiter},
};
use crate::{HostName, Peer, SendError};

pub(crate) struct Links {
    this_host: HostName,
    /// Oldest first. A host has two only if both ends dialled at once; each end then keeps to the
    /// first that it saw, since switching would reorder messages.
    by_host: DashMap<HostName, Vec<Arc<Link>>, RandomState>,
    diallers: HashMap<HostName, mpsc::UnboundedSender<Waiter>>,
}

impl Links {
    pub(crate) fn new(
        this_host: HostName,
        peers: Vec<(HostName, String)>,
    ) -> (Self, Vec<DialQueue>) {
        let (diallers, queues) = peers
            .into_iter()
            .map(|(host, address)| {
                let (dialler, waiters) = mpsc::unbounded_channel();
                ((host.clone(), dialler), DialQueue { host, address, waiters })
            })
            .unzip();
        (Self { this_host, by_host: DashMap::default(), diallers }, queues)
    }

    /// A link to `host`, dialled if need be, once it has room for a request or has closed.
    pub(crate) async fn with_room(&self, host: &HostName) -> Result<Arc<Link>, SendError> {
        let link = match self.open_link(host) {
            Some(link) => link,
            None => self.dial(host).await?,
        };
        link.requests.room().await;
        Ok(link)
    }

    pub(super) fn open_link(&self, host: &str) -> Option<Arc<Link>> {
        self.by_host.get(host)?.iter().find(|link| !link.requests.is_closed()).cloned()
    }

    /// Lists a new link, and ends those that it shows to be stale: links to an earlier
    /// incarnation, and links that their dialler has given up on. Clients are never listed.
    pub(super) fn insert(&self, link: &Arc<Link>) {
        let Peer::Host(host) = &link.peer else { return };
        let mut links = self.by_host.entry(host.clone()).or_default();
        let is_stale = |old: &mut Arc<Link>| {
            old.peer_incarnation != link.peer_incarnation || old.dialled_by_us == link.dialled_by_us
        };
        for stale in links.extract_if(.., is_stale) {
            stale.superseded.notify_one();
        }
        links.push(link.clone());
    }

    pub(super) fn remove(&self, link: &Arc<Link>) {
        let Peer::Host(host) = &link.peer else { return };
        self.by_host.remove_if_mut(host, |_, links| {
            links.retain(|listed| !Arc::ptr_eq(listed, link));
            links.is_empty()
        });
    }

    async fn dial(&self, host: &HostName) -> Result<Arc<Link>, SendError> {
        let dialler = self.diallers.get(host);
        let dialler = dialler.ok_or_else(|| SendError::NoRoute { host: host.clone() })?;
        let (waiter, outcome) = oneshot::channel();
        // A dialler that has ended drops the waiter, which is reported below.
        let _ = dialler.send(waiter);
        outcome.await.unwrap_or_else(|_| Err(SendError::Stopped { host: self.this_host.clone() }))
    }
}
