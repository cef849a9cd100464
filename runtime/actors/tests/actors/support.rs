//! A scratch fleet, and the pieces that tests put in it.

mod porter;
mod probe;
mod raw_peer;
mod relay;
mod world;

use std::{io, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use jadeflow_actors::{ActorRef, Authority, Identity, Peer, System, SystemConfig};
use parking_lot::Mutex;
use tempfile::TempDir;
use tracing::{Level, subscriber::DefaultGuard};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

pub use self::{
    porter::*,
    probe::*,
    raw_peer::RawPeer,
    relay::Relay,
    world::{Conditions, World},
};

pub const ANY_PORT: &str = "127.0.0.1:0";

/// One authority, the systems started under it, and what they log.
pub struct Fleet {
    dir: TempDir,
    systems: Mutex<Vec<System>>,
    log: Log,
    _logging: DefaultGuard,
}

impl Fleet {
    pub fn new() -> Self {
        Self::logging_at(Level::DEBUG)
    }

    pub fn logging_at(level: Level) -> Self {
        let log = Log::default();
        let writer = log.clone();
        let lines = tracing_subscriber::fmt::layer().with_writer(move || writer.clone());
        let ours = Targets::new().with_target("jadeflow_actors", level);
        let _logging = tracing_subscriber::registry().with(lines).with(ours).set_default();
        Self { dir: TempDir::new().unwrap(), systems: Mutex::default(), log, _logging }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn identity(&self, peer: &Peer) -> Identity {
        identity_in(self.dir(), peer)
    }

    /// Starts a system with a [`Probe`] in it.
    pub async fn start(
        &self,
        identity: Identity,
        bind: Option<SocketAddr>,
        peers: &[(&str, SocketAddr)],
    ) -> System {
        let peers = peers.iter().map(|(host, at)| ((*host).into(), at.to_string())).collect();
        self.start_with(SystemConfig { bind, peers, ..SystemConfig::new(identity) }).await
    }

    pub async fn start_with(&self, config: SystemConfig) -> System {
        let system = System::start(config).await.unwrap();
        system.spawn("probe", Probe::default()).unwrap();
        self.systems.lock().push(system.clone());
        system
    }

    pub async fn listener(&self, host: &str, peers: &[(&str, SocketAddr)]) -> System {
        self.start(self.identity(&Peer::host(host)), ANY_PORT.parse().ok(), peers).await
    }

    /// A system that only dials out, and believes that the host `hub` is at `hub_address`.
    pub async fn dialler(&self, peer: Peer, hub_address: SocketAddr) -> System {
        self.start(self.identity(&peer), None, &[("hub", hub_address)]).await
    }

    /// The host `hub`, and the host `edge`, which only dials out.
    pub async fn hub_and_edge(&self) -> (System, System) {
        let hub = self.listener("hub", &[]).await;
        let edge = self.dialler(Peer::host("edge"), address(&hub)).await;
        (hub, edge)
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&self.log.0.lock()).into_owned()
    }

    pub async fn until_logged(&self, text: &str) {
        eventually(async || self.log().contains(text)).await;
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.systems.lock().iter().for_each(System::stop);
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

pub fn identity_in(dir: &Path, peer: &Peer) -> Identity {
    Authority::open_or_create(dir, dir).unwrap().issue(peer).unwrap();
    Identity::load(dir, peer).unwrap()
}

pub fn address(system: &System) -> SocketAddr {
    system.local_address().unwrap()
}

/// The probe on `host`, as seen from `system`.
pub fn probe(system: &System, host: &str) -> ActorRef<Probe> {
    system.actor(host, "probe")
}

/// The time limit only turns a hang into a failure.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), wait).await.expect("it never happened");
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
