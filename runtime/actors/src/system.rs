//! The handle to one host's actors and links.

use std::{fmt, net::SocketAddr, sync::Arc};

use dashmap::{DashMap, Entry};
use foldhash::fast::RandomState;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    Accepted, Actor, ActorRef, HostName, Identity, Peer, SpawnError, StartError,
    mailbox::{AnyMailbox, Launch, Mailbox},
    net::Links,
    system_thread,
    wire::frame::{Failure, MAX_NAME_BYTES},
};

/// What a [`System`] needs to start.
#[derive(Debug)]
pub struct SystemConfig {
    /// Who this system is, and whom it trusts.
    pub identity: Identity,
    /// The UDP address to listen on. With `None` the system only dials out.
    pub bind: Option<SocketAddr>,
    /// The hosts that it may dial, each as `ip:port` or `name:port`, resolved at each dial.
    pub peers: Vec<(HostName, String)>,
}

/// A handle to one host's actors and links, which run on a thread of their own.
///
/// The thread runs until [`stop`](Self::stop) or [`shutdown`](Self::shutdown) is called;
/// dropping handles does not end it.
#[derive(Clone)]
pub struct System(Arc<Shared>);

impl System {
    /// Binds the port and starts the thread. Peers are dialled later, when first sent to.
    pub async fn start(config: SystemConfig) -> Result<Self, StartError> {
        system_thread::start(config).await
    }

    /// Starts `actor` under `name`. It can be sent to at once.
    pub fn spawn<A: Actor>(&self, name: &str, actor: A) -> Result<ActorRef<A>, SpawnError> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(SpawnError::BadName(name.into()));
        }
        let accepted = Accepted::collect();
        if let Some(message) = accepted.repeated_name() {
            return Err(SpawnError::RepeatedMessage(message));
        }
        let myself = self.actor(self.identity().ref_host(), name);
        let (mailbox, launch) = Mailbox::new(actor, accepted, myself.clone(), self.clone());
        match self.0.directory.entry(name.as_bytes().into()) {
            Entry::Occupied(_) => return Err(SpawnError::NameTaken(name.into())),
            Entry::Vacant(entry) => entry.insert(Arc::new(mailbox)),
        };
        // Listed before it is launched, so that shutdown finds every actor that runs.
        if self.0.stopping.is_cancelled() || self.0.launches.send(launch).is_err() {
            self.0.directory.remove(name.as_bytes());
            return Err(SpawnError::Stopped);
        }
        Ok(myself)
    }

    /// A ref to the actor `name` on `host`, which may be this one. Nothing is checked or dialled.
    pub fn actor<A: Actor>(&self, host: &str, name: &str) -> ActorRef<A> {
        ActorRef::new(host.into(), name.into(), Some(self.clone()))
    }

    /// Who this system is.
    pub fn identity(&self) -> &Peer {
        &self.0.identity
    }

    /// The address that it listens on, or `None` if it only dials out.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.0.local_address
    }

    /// Begins [`shutdown`](Self::shutdown) without waiting for it.
    pub fn stop(&self) {
        self.0.stopping.cancel();
    }

    /// Lets actors handle what is in their mailboxes and drops them, gives queued frames up to a
    /// second to arrive, closes every connection and frees the port.
    pub async fn shutdown(&self) {
        self.stop();
        self.0.stopped.cancelled().await;
    }

    pub(crate) fn new(shared: Shared) -> Self {
        Self(Arc::new(shared))
    }

    pub(crate) fn links(&self) -> &Links {
        &self.0.links
    }

    pub(crate) fn mailbox(&self, actor: &[u8]) -> Result<Arc<dyn AnyMailbox>, Failure> {
        match self.0.directory.get(actor) {
            Some(mailbox) => Ok(mailbox.clone()),
            None if self.0.stopping.is_cancelled() => Err(Failure::Stopping),
            None => Err(Failure::NoSuchActor),
        }
    }

    pub(crate) fn close_mailboxes(&self) {
        self.0.directory.retain(|_, mailbox| {
            mailbox.close();
            false
        });
    }
}

impl fmt::Debug for System {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "System({})", self.identity())
    }
}

/// It holds no socket and no actor, so a handle that outlives shutdown keeps neither alive.
pub(crate) struct Shared {
    pub(crate) identity: Peer,
    pub(crate) local_address: Option<SocketAddr>,
    /// Keyed by the name's bytes, as frames give it.
    pub(crate) directory: DashMap<Box<[u8]>, Arc<dyn AnyMailbox>, RandomState>,
    pub(crate) links: Links,
    pub(crate) launches: mpsc::UnboundedSender<Launch>,
    pub(crate) stopping: CancellationToken,
    pub(crate) stopped: CancellationToken,
}
