//! Dials one host on demand, on behalf of every sender that waits for it.

use std::{fmt, net::SocketAddr, ops::Range, rc::Rc, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::{LocalBoxFuture, select_ok},
    stream::FuturesUnordered,
};
use quinn::Connecting;
use tokio::{
    net::lookup_host,
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout},
};

use super::{Link, Network, Path, handshake::HandshakeError, relay::Route, session};
use crate::{HostName, Peer, SendError, back_off::BackOff, certificates::dns_name};

/// Senders are told "no answer" after this. The attempt goes on, so a slow link still connects.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);

/// Senders wait through the pause after a failure, so even the longest is short.
const PAUSES: Range<Duration> = Duration::from_millis(50)..Duration::from_secs(1);

pub(super) type Waiter = oneshot::Sender<Result<Arc<Link>, SendError>>;

/// The senders that need a link to one host.
pub(crate) struct DialQueue {
    pub(super) host: HostName,
    pub(super) way: Way,
    pub(super) waiters: mpsc::UnboundedReceiver<Waiter>,
}

/// Gives one queue for each host, when that is first sent to.
pub(super) type DialQueues = mpsc::UnboundedReceiver<DialQueue>;

/// Where a host is to be found.
pub(super) enum Way {
    Address(String),
    Relays(Vec<HostName>),
}

impl Way {
    fn path(&self) -> Path {
        match self {
            Self::Address(_) => Path::Direct,
            Self::Relays(_) => Path::Relayed,
        }
    }
}

impl fmt::Display for Way {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => formatter.write_str(address),
            Self::Relays(relays) => write!(formatter, "relay {}", relays.join(" or ")),
        }
    }
}

/// Ends when the host first answers, which is before the handshake is complete.
type Attempt<'a> = LocalBoxFuture<'a, Result<Connecting, HandshakeError>>;

pub(super) async fn serve_all(network: Rc<Network>, mut queues: DialQueues) {
    while let Some(queue) = queues.recv().await {
        network.run_until_closing(serve(network.clone(), queue));
    }
}

async fn serve(network: Rc<Network>, queue: DialQueue) {
    let DialQueue { host, way, mut waiters } = queue;
    let mut back_off = BackOff::new(PAUSES, network.system.random());
    let links = network.system.links();
    let mut attempts = FuturesUnordered::<Attempt>::new();
    loop {
        let (first_waiter, answer) = tokio::select! {
            biased;
            Some(waiter) = waiters.recv() => {
                if let Some(link) = links.open_link(&host) {
                    let _ = waiter.send(Ok(link));
                    continue;
                }
                // A fresh attempt, since older ones retransmit ever more rarely.
                attempts.push(knock(&network, &host, &way).boxed_local());
                (Some(waiter), first_answer(&mut attempts).await)
            }
            Some(late_answer) = attempts.next() => match late_answer {
                Ok(connecting) => (None, Ok(connecting)),
                Err(_) => continue,
            },
            else => return,
        };
        let dialled = match answer {
            Ok(connecting) => complete(&network, &host, way.path(), connecting).await,
            Err(error) => Err(error),
        };
        // The host may have dialled us meanwhile. Waiters must get the link that later sends will
        // find in the table, or their messages could be overtaken.
        let outcome = links.open_link(&host).map_or(dialled, Ok);
        let outcome = outcome.map_err(|error| explain(error, &host, &way));
        let later_waiters = std::iter::from_fn(|| waiters.try_recv().ok());
        for waiter in first_waiter.into_iter().chain(later_waiters) {
            let _ = waiter.send(outcome.clone());
        }
        match outcome {
            Ok(_) => {
                attempts.clear();
                back_off.reset();
            }
            Err(error) => {
                tracing::debug!("{error}");
                sleep(back_off.after_failure(Instant::now())).await;
            }
        }
    }
}

async fn first_answer(
    attempts: &mut FuturesUnordered<Attempt<'_>>,
) -> Result<Connecting, HandshakeError> {
    let answer = async {
        loop {
            match attempts.next().await {
                // An older attempt gave up.
                Some(Err(HandshakeError::NoAnswer)) => {}
                answer => return answer,
            }
        }
    };
    timeout(ANSWER_PATIENCE, answer).await.ok().flatten().unwrap_or(Err(HandshakeError::NoAnswer))
}

/// Tries every address or relay at once, since some may not be in use.
async fn knock(
    network: &Network,
    host: &HostName,
    way: &Way,
) -> Result<Connecting, HandshakeError> {
    let certified_name = dns_name(&Peer::Host(host.clone()));
    let knock_at = async |address: SocketAddr| {
        let connecting = network.port(way.path()).quic.connect(address, &certified_name);
        let mut connecting = connecting.map_err(HandshakeError::other)?;
        connecting.handshake_data().await?;
        Ok(connecting)
    };
    let knock_through = async |relay: &HostName| {
        network.system.links().to(relay).await.map_err(HandshakeError::other)?;
        let address = network.tunnel.address_of(Route { relay: relay.clone(), host: host.clone() });
        knock_at(address.ok_or_else(|| HandshakeError::other("too many relayed routes"))?).await
    };
    let knocks: Vec<_> = match way {
        Way::Address(address) => {
            let resolved = lookup_host(address).await.map_err(HandshakeError::other)?;
            resolved.map(|address| knock_at(address).boxed_local()).collect()
        }
        Way::Relays(relays) => {
            relays.iter().map(|relay| knock_through(relay).boxed_local()).collect()
        }
    };
    if knocks.is_empty() {
        return Err(HandshakeError::other("the name has no address"));
    }
    select_ok(knocks).await.map(|(connecting, _)| connecting)
}

/// Finishes the handshake, unless a link from the host has made it needless.
async fn complete(
    network: &Rc<Network>,
    host: &HostName,
    path: Path,
    connecting: Connecting,
) -> Result<Arc<Link>, HandshakeError> {
    match network.system.links().open_link(host) {
        Some(link) => Ok(link),
        None => session::establish(network, path, connecting).await,
    }
}

fn explain(error: HandshakeError, host: &HostName, way: &Way) -> SendError {
    let (host, address, reason) = (host.clone(), way.to_string(), error.to_string());
    match error {
        HandshakeError::Certificate(_) => SendError::CertificateRefused { host, address, reason },
        HandshakeError::Incompatible(_) => SendError::Incompatible { host, reason },
        _ => SendError::Unreachable { host, address, reason },
    }
}
