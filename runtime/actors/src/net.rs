//! Carries frames between hosts over QUIC.
//!
//! [`Links`] and [`Link`] are the side that senders see from any thread: queues and tables.
//! Everything that touches the socket hangs off [`Network`], on the system's thread.

mod bulk_window;
mod credits;
mod dial;
mod endpoint;
mod goodbye;
mod handshake;
mod inbound;
mod link;
mod links;
mod listen;
mod outbound;
mod outbox;
mod reader;
mod relay;
mod run;
mod session;
mod throttle;
mod virtual_socket;

use std::{cell::RefCell, collections::HashMap, net::SocketAddr, rc::Rc, time::Duration};

use tokio::{task::spawn_local, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{dial::DialQueues, goodbye::Goodbye, handshake::Greeting, relay::Tunnel};
pub(crate) use self::{
    endpoint::Socket,
    link::{Link, PendingAsk},
    links::Links,
    run::Run,
};
pub use self::{throttle::Limits, virtual_socket::VirtualSocket};
use crate::{StartError, System, SystemConfig, faults::ThrottledWarning};

/// How long shutdown waits for peers to acknowledge the frames that are still queued.
const FLUSH_GRACE: Duration = Duration::from_secs(1);

/// How long shutdown then gives the packets that announce it to leave.
const GOODBYE_GRACE: Duration = Duration::from_millis(50);

pub(crate) struct Network {
    system: System,
    direct: Port,
    relayed: Port,
    tunnel: Tunnel,
    greeting: Greeting,
    closing: CancellationToken,
    bad_frames: ThrottledWarning,
    /// By reason, so that one peer's refusals hide no other's.
    refusals: RefCell<HashMap<String, ThrottledWarning>>,
    limits: Limits,
    /// The open links that others have dialled, by key.
    guests: RefCell<HashMap<Vec<u8>, usize>>,
}

/// How a link's packets travel.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Path {
    Direct,
    Relayed,
}

impl Network {
    pub(crate) fn start(
        system: System,
        config: SystemConfig,
        socket: Socket,
        dials: DialQueues,
    ) -> Result<Rc<Self>, StartError> {
        let (tunnel, tunnel_socket) = Tunnel::new(system.clone());
        let port = |socket, listens| {
            let quic =
                endpoint::open((&config.identity, &config.gate), socket, listens, system.random())?;
            Ok(Port { quic, sessions: TaskTracker::new(), closing: CancellationToken::new() })
        };
        let network = Rc::new(Self {
            direct: port(socket, config.bind.is_some())?,
            relayed: port(tunnel_socket.into(), true)?,
            tunnel,
            greeting: Greeting { incarnation: system.random(), capabilities: config.capabilities },
            closing: CancellationToken::new(),
            bad_frames: ThrottledWarning::default(),
            refusals: RefCell::default(),
            limits: config.limits,
            guests: RefCell::default(),
            system,
        });
        for path in [Path::Direct, Path::Relayed] {
            network.run_until_closing(listen::accept_all(network.clone(), path));
        }
        network.run_until_closing(dial::serve_all(network.clone(), dials));
        Ok(network)
    }

    pub(crate) async fn close(&self) {
        // The tasks of stopped actors get a turn to be dropped, which fails the asks they held.
        tokio::task::yield_now().await;
        self.closing.cancel();
        // Relayed links need the direct ones for their last packets.
        self.relayed.close().await;
        self.direct.close().await;
    }

    fn note_refusal(&self, address: SocketAddr, reason: &str) {
        self.system.tally().update(|stats| stats.refused_connections += 1);
        // Peers word some reasons themselves, so only the first words count, and only so many kinds.
        let (mut refusals, kind) =
            (self.refusals.borrow_mut(), String::from_iter(reason.chars().take(32)));
        let kind =
            if refusals.len() < 32 || refusals.contains_key(&kind) { kind } else { String::new() };
        refusals
            .entry(kind)
            .or_default()
            .warn(format_args!("a connection from {address} failed: {reason}"));
    }

    /// Whether another may dial in with this key.
    fn has_room_for(&self, key: &[u8]) -> bool {
        let guests = self.guests.borrow();
        guests.get(key).is_none_or(|links| *links < self.limits.links_per_key)
            && guests.values().sum::<usize>() < self.limits.links
    }

    fn port(&self, path: Path) -> &Port {
        match path {
            Path::Direct => &self.direct,
            Path::Relayed => &self.relayed,
        }
    }

    fn run_until_closing(&self, task: impl Future<Output = ()> + 'static) {
        spawn_local(self.closing.clone().run_until_cancelled_owned(task));
    }
}

/// A QUIC endpoint and the links that use it.
struct Port {
    quic: quinn::Endpoint,
    sessions: TaskTracker,
    closing: CancellationToken,
}

impl Port {
    async fn close(&self) {
        self.closing.cancel();
        self.sessions.close();
        let _ = timeout(FLUSH_GRACE, self.sessions.wait()).await;
        let (code, reason) = Goodbye::ShuttingDown.on_the_wire();
        self.quic.close(code, reason);
        let _ = timeout(GOODBYE_GRACE, self.quic.wait_idle()).await;
    }
}
