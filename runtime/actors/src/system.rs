//! The handle to one host's actors and links.

use std::{fmt, net::SocketAddr, sync::Arc};

use dashmap::{DashMap, Entry};
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use rand::{RngExt, rngs::StdRng};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    Accepted, Actor, ActorRef, Capabilities, Gate, HostName, Identity, Limits, Peer, SendError,
    SpawnError, StartError, Stats, VirtualSocket,
    certificates::Warden,
    life::Factory,
    mailbox::{AnyMailbox, Launch, Mailbox},
    net::Links,
    registrar::Registrar,
    stats::Tally,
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
    /// The hosts through which it tries any host that has no address and no link.
    pub relays: Vec<HostName>,
    /// What it tells each peer that it has. It warns of a host that lacks any of them.
    pub capabilities: Capabilities,
    /// The hosts that renew its certificate, and tell it of revocations.
    pub parents: Vec<HostName>,
    /// Whom it links with.
    pub gate: Gate,
    /// How many connections it takes, and how fast.
    pub limits: Limits,
}

impl SystemConfig {
    /// For a system that does not listen and knows of no other.
    pub fn new(identity: Identity) -> Self {
        let (bind, peers, relays, capabilities, parents, gate, limits) = Default::default();
        Self { identity, bind, peers, relays, capabilities, parents, gate, limits }
    }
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

    /// Starts a system for a simulation: on `socket`, with its random choices drawn from `seed`,
    /// and with the caller's thread and clock. It listens on `socket` if `config.bind` is set.
    ///
    /// # Panics
    /// If it is called outside a tokio `LocalSet`.
    pub fn start_on(
        config: SystemConfig,
        socket: VirtualSocket,
        seed: u64,
    ) -> Result<Self, StartError> {
        system_thread::start_here(config, socket, seed)
    }

    /// Starts `actor` under `name`. It can be sent to at once. After a panic it goes on with the
    /// state that it had.
    pub fn spawn<A: Actor>(&self, name: &str, actor: A) -> Result<ActorRef<A>, SpawnError> {
        self.launch(name, actor, None)
    }

    /// Starts the actor that `factory` builds, and replaces it with a new one after each panic.
    ///
    /// Its mailbox waits meanwhile. The pause doubles from 20 ms to 10 s while panics keep coming.
    pub fn supervise<A: Actor>(
        &self,
        name: &str,
        mut factory: impl FnMut() -> A + Send + 'static,
    ) -> Result<ActorRef<A>, SpawnError> {
        self.launch(name, factory(), Some(Box::new(factory)))
    }

    /// Gives this host's actor `name` up to 2 s to empty its mailbox, then drops it and frees the
    /// name. Returns whether there was one.
    pub async fn stop_actor(&self, name: &str) -> bool {
        let mailbox = self
            .mailbox(name.as_bytes())
            .ok()
            .filter(|_| ![Registrar::NAME, Warden::NAME].contains(&name));
        let Some(mailbox) = mailbox else { return false };
        mailbox.close();
        mailbox.vitals().ended.cancelled().await;
        true
    }

    fn launch<A: Actor>(
        &self,
        name: &str,
        actor: A,
        factory: Option<Factory<A>>,
    ) -> Result<ActorRef<A>, SpawnError> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(SpawnError::BadName(name.into()));
        }
        let accepted = Accepted::collect();
        if let Some(message) = accepted.repeated_name() {
            return Err(SpawnError::RepeatedMessage(message));
        }
        let myself = self.actor(self.identity().ref_host(), name);
        let (mailbox, launch) = Mailbox::new(name, (actor, factory), accepted, self.clone());
        match self.0.directory.entry(name.as_bytes().into()) {
            Entry::Occupied(_) => return Err(SpawnError::NameTaken(name.into())),
            Entry::Vacant(entry) => entry.insert(Arc::new(mailbox)),
        };
        // Listed before it is launched, so that shutdown finds every actor that runs.
        if self.0.stopping.is_cancelled() || self.0.launches.send(launch).is_err() {
            self.unlist(name);
            return Err(SpawnError::Stopped);
        }
        Ok(myself)
    }

    /// A ref to the actor `name` on `host`, which may be this one. Nothing is checked or dialled.
    pub fn actor<A: Actor>(&self, host: &str, name: &str) -> ActorRef<A> {
        ActorRef::new(host.into(), name.into(), Some(self.clone()))
    }

    /// As [`actor`](Self::actor), but it asks `host` whether an actor has that name now.
    pub async fn look_up<A: Actor>(
        &self,
        host: &str,
        name: &str,
    ) -> Result<ActorRef<A>, SendError> {
        match Registrar::has(self, host, name).await? {
            true => Ok(self.actor(host, name)),
            false => Err(SendError::NoSuchActor { host: host.into(), actor: name.into() }),
        }
    }

    /// Checks that `host`, which is dialled if need be, has all of `needed` in the same versions.
    pub async fn require(&self, host: &str, needed: &Capabilities) -> Result<(), SendError> {
        let host = HostName::from(host);
        let shortfalls = match *host == *self.identity().ref_host() {
            true => self.0.capabilities.shortfalls(needed),
            false => self.links().to(&host).await?.capabilities().shortfalls(needed),
        };
        if shortfalls.is_empty() {
            return Ok(());
        }
        Err(SendError::Incompatible { host, reason: format!("it {}", shortfalls.join("; ")) })
    }

    /// What it has counted since it started.
    pub fn stats(&self) -> Stats {
        self.0.tally.read()
    }

    /// Who this system is.
    pub fn identity(&self) -> &Peer {
        self.0.identity.peer()
    }

    /// What its certificate proves now.
    pub fn credentials(&self) -> crate::Credentials {
        self.0.identity.credentials()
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

    pub(crate) fn papers(&self) -> &Identity {
        &self.0.identity
    }

    pub(crate) fn parents(&self) -> &[HostName] {
        &self.0.parents
    }

    pub(crate) fn links(&self) -> &Links {
        &self.0.links
    }

    pub(crate) fn mailbox(&self, actor: &[u8]) -> Result<Arc<dyn AnyMailbox>, Failure> {
        self.0.directory.get(actor).map(|mailbox| mailbox.clone()).ok_or_else(|| self.absence())
    }

    /// Why an actor is not there to take a message.
    pub(crate) fn absence(&self) -> Failure {
        if self.0.stopping.is_cancelled() { Failure::Stopping } else { Failure::NoSuchActor }
    }

    pub(crate) fn unlist(&self, actor: &str) {
        self.0.directory.remove(actor.as_bytes());
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.0.tally
    }

    pub(crate) fn random(&self) -> u64 {
        self.0.random.lock().random()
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
    pub(crate) identity: Identity,
    pub(crate) parents: Vec<HostName>,
    pub(crate) local_address: Option<SocketAddr>,
    /// Keyed by the name's bytes, as frames give it.
    pub(crate) directory: DashMap<Box<[u8]>, Arc<dyn AnyMailbox>, RandomState>,
    pub(crate) links: Links,
    pub(crate) capabilities: Capabilities,
    pub(crate) tally: Tally,
    pub(crate) random: Mutex<StdRng>,
    pub(crate) launches: mpsc::UnboundedSender<Launch>,
    pub(crate) stopping: CancellationToken,
    pub(crate) stopped: CancellationToken,
}
