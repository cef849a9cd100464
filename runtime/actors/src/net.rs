//! Carries frames between hosts over QUIC.
//!
//! [`Links`] and [`Link`] are the side that senders see from any thread: queues and tables.
//! Everything that touches the socket hangs off [`Network`], on the system's thread.

mod dial;
mod endpoint;
mod handshake;
mod inbound;
mod link;
mod links;
mod listen;
mod outbox;
mod session;

use std::{rc::Rc, time::Duration};

use tokio::{task::spawn_local, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{dial::DialQueue, session::Goodbye};
pub(crate) use self::{
    endpoint::Endpoint,
    link::{Link, PendingAsk},
    links::Links,
};
use crate::{System, faults::ThrottledWarning};

/// How long shutdown waits for peers to acknowledge the frames that are still queued.
const FLUSH_GRACE: Duration = Duration::from_secs(1);

/// How long shutdown then gives the packets that announce it to leave.
const GOODBYE_GRACE: Duration = Duration::from_millis(50);

pub(crate) struct Network {
    system: System,
    endpoint: Endpoint,
    /// Random at each start, so that peers can tell a restart from a second connection.
    incarnation: u64,
    sessions: TaskTracker,
    closing: CancellationToken,
    bad_frames: ThrottledWarning,
}

impl Network {
    pub(crate) fn start(system: System, endpoint: Endpoint, dials: Vec<DialQueue>) -> Rc<Self> {
        let network = Rc::new(Self {
            system,
            endpoint,
            incarnation: rand::random(),
            sessions: TaskTracker::new(),
            closing: CancellationToken::new(),
            bad_frames: ThrottledWarning::default(),
        });
        network.run_until_closing(listen::accept_all(network.clone()));
        for queue in dials {
            network.run_until_closing(dial::serve(network.clone(), queue));
        }
        network
    }

    pub(crate) async fn close(&self) {
        // The tasks of stopped actors get a turn to be dropped, which fails the asks they held.
        tokio::task::yield_now().await;
        self.closing.cancel();
        self.sessions.close();
        let _ = timeout(FLUSH_GRACE, self.sessions.wait()).await;
        let (code, reason) = Goodbye::ShuttingDown.on_the_wire();
        self.endpoint.quic.close(code, reason);
        let _ = timeout(GOODBYE_GRACE, self.endpoint.quic.wait_idle()).await;
    }

    fn run_until_closing(&self, task: impl Future<Output = ()> + 'static) {
        spawn_local(self.closing.clone().run_until_cancelled_owned(task));
    }
}
