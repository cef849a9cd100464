//! The table of which link leads to which host.

use std::sync::Arc;

use dashmap::DashMap;
use foldhash::{HashMap, fast::RandomState};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{
    Link, Path,
    dial::{DialQueue, DialQueues, Waiter, Way},
};
use crate::{
    Credentials, HostName, Peer, SendError, SystemConfig, is_valid_host_name, wire::frame::Lane,
};

/// Each host that is ever dialled keeps a small task, and refs can name any host.
const MAX_HOSTS_TRIED_BY_RELAY: usize = 4096;

pub(crate) struct Links {
    this_host: HostName,
    /// Oldest first. A host has two only if both ends dialled at once; each end then keeps to the
    /// first that it saw, since switching would reorder messages.
    by_host: DashMap<HostName, Vec<Arc<Link>>, RandomState>,
    addresses: HashMap<HostName, String>,
    relays: Vec<HostName>,
    diallers: Mutex<HashMap<HostName, mpsc::UnboundedSender<Waiter>>>,
    new_diallers: mpsc::UnboundedSender<DialQueue>,
}

impl Links {
    pub(crate) fn new(config: &SystemConfig) -> (Self, DialQueues) {
        let (new_diallers, queues) = mpsc::unbounded_channel();
        let links = Self {
            this_host: config.identity.peer().ref_host().into(),
            by_host: DashMap::default(),
            addresses: config.peers.iter().cloned().collect(),
            relays: config.relays.clone(),
            diallers: Mutex::default(),
            new_diallers,
        };
        (links, queues)
    }

    /// A link to `host`, dialled if need be.
    pub(crate) async fn to(&self, host: &HostName) -> Result<Arc<Link>, SendError> {
        match self.open_link(host) {
            Some(link) => Ok(link),
            None => self.dial(host).await,
        }
    }

    /// A link to `host`, once it has room for a request to `actor` or has closed.
    #[inline]
    pub(crate) async fn with_room(
        &self,
        host: &HostName,
        lane: Lane,
        actor: &str,
    ) -> Result<Arc<Link>, SendError> {
        if let Some(link) = self.open_link(host).filter(|link| link.has_room(lane, actor)) {
            return Ok(link);
        }
        // Boxed, so that the future of every send need not be large enough for this rare case.
        Box::pin(async {
            let link = self.to(host).await?;
            link.room(lane, actor).await;
            Ok(link)
        })
        .await
    }

    #[inline]
    pub(super) fn open_link(&self, host: &str) -> Option<Arc<Link>> {
        self.by_host.get(host)?.iter().find(|link| link.is_open()).cloned()
    }

    pub(super) fn direct_link(&self, host: &str) -> Option<Arc<Link>> {
        let links = self.by_host.get(host)?;
        links.iter().find(|link| link.is_open() && link.path == Path::Direct).cloned()
    }

    /// Whether a deputy has certified a host under the name of a linked one that the fleet has.
    pub(super) fn is_name_taken(&self, newcomer: &Credentials) -> bool {
        let Peer::Host(host) = newcomer.peer() else { return false };
        newcomer.is_delegated()
            && self.open_link(host).is_some_and(|link| !link.credentials.is_delegated())
    }

    /// Lists a new link, and ends those that it shows to be stale: links to an earlier
    /// incarnation, and links that their dialler has given up on. Clients are never listed.
    pub(super) fn insert(&self, link: &Arc<Link>) {
        let Peer::Host(host) = link.peer() else { return };
        let mut links = self.by_host.entry(host.clone()).or_default();
        let is_stale = |old: &mut Arc<Link>| {
            old.greeting.incarnation != link.greeting.incarnation
                || old.dialled_by_us == link.dialled_by_us
        };
        for stale in links.extract_if(.., is_stale) {
            stale.superseded.notify_one();
        }
        links.push(link.clone());
    }

    pub(super) fn remove(&self, link: &Arc<Link>) {
        let Peer::Host(host) = link.peer() else { return };
        self.by_host.remove_if_mut(host, |_, links| {
            links.retain(|listed| !Arc::ptr_eq(listed, link));
            links.is_empty()
        });
    }

    async fn dial(&self, host: &HostName) -> Result<Arc<Link>, SendError> {
        let dialler =
            self.dialler(host).ok_or_else(|| SendError::NoRoute { host: host.clone() })?;
        let (waiter, outcome) = oneshot::channel();
        // A dialler that has ended drops the waiter, which is reported below.
        let _ = dialler.send(waiter);
        outcome.await.unwrap_or_else(|_| Err(SendError::Stopped { host: self.this_host.clone() }))
    }

    fn dialler(&self, host: &HostName) -> Option<mpsc::UnboundedSender<Waiter>> {
        let mut diallers = self.diallers.lock();
        if let Some(dialler) = diallers.get(host) {
            return Some(dialler.clone());
        }
        let way = match self.addresses.get(host) {
            Some(address) => Way::Address(address.clone()),
            None if self.relays.is_empty() || self.relays.contains(host) => return None,
            None if !is_valid_host_name(host) => return None,
            None if diallers.len() >= self.addresses.len() + MAX_HOSTS_TRIED_BY_RELAY => {
                return None;
            }
            None => Way::Relays(self.relays.clone()),
        };
        let (dialler, waiters) = mpsc::unbounded_channel();
        let _ = self.new_diallers.send(DialQueue { host: host.clone(), way, waiters });
        diallers.insert(host.clone(), dialler.clone());
        Some(dialler)
    }
}
