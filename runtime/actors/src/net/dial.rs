//! Dials one host on demand, on behalf of every sender that waits for it.

use std::{net::SocketAddr, ops::Range, rc::Rc, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::{LocalBoxFuture, select_ok},
    stream::FuturesUnordered,
};
use quinn::Connecting;
use tokio::{
    net::lookup_host,
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use super::{Link, Network, handshake::HandshakeError, session};
use crate::{HostName, Peer, SendError, certificates::dns_name};

/// Senders are told "no answer" after this. The attempt goes on, so a slow link still connects.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);

/// The pause after a failure. Jitter keeps hosts that lost one parent from dialling in step.
const BACK_OFF_MILLISECONDS: Range<u64> = 25..100;

pub(super) type Waiter = oneshot::Sender<Result<Arc<Link>, SendError>>;

/// The senders that need a link to one host.
pub(crate) struct DialQueue {
    pub(super) host: HostName,
    pub(super) address: String,
    pub(super) waiters: mpsc::UnboundedReceiver<Waiter>,
}

/// Ends when the host first answers, which is before the handshake is complete.
type Attempt<'a> = LocalBoxFuture<'a, Result<Connecting, HandshakeError>>;

pub(super) async fn serve(network: Rc<Network>, queue: DialQueue) {
    let DialQueue { host, address, mut waiters } = queue;
    let links = network.system.links();
    let mut attempts = FuturesUnordered::<Attempt>::new();
    loop {
        let (first_waiter, answer) = tokio::select! {
            Some(waiter) = waiters.recv() => {
                if let Some(link) = links.open_link(&host) {
                    let _ = waiter.send(Ok(link));
                    continue;
                }
                // A fresh attempt, since older ones retransmit ever more rarely.
                attempts.push(knock(&network, &host, &address).boxed_local());
                (Some(waiter), first_answer(&mut attempts).await)
            }
            Some(late_answer) = attempts.next() => match late_answer {
                Ok(connecting) => (None, Ok(connecting)),
                Err(_) => continue,
            },
            else => return,
        };
        let dialled = match answer {
            Ok(connecting) => complete(&network, &host, connecting).await,
            Err(error) => Err(error),
        };
        // The host may have dialled us meanwhile. Waiters must get the link that later sends will
        // find in the table, or their messages could be overtaken.
        let outcome = links.open_link(&host).map_or(dialled, Ok);
        let outcome = outcome.map_err(|error| explain(error, &host, &address));
        let later_waiters = std::iter::from_fn(|| waiters.try_recv().ok());
        for waiter in first_waiter.into_iter().chain(later_waiters) {
            let _ = waiter.send(outcome.clone());
        }
        match outcome {
            Ok(_) => attempts.clear(),
            Err(error) => {
                tracing::debug!("{error}");
                sleep(Duration::from_millis(rand::random_range(BACK_OFF_MILLISECONDS))).await;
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

/// Tries all that `address` resolves to at once, since a name may list some that are not in use.
async fn knock(
    network: &Network,
    host: &HostName,
    address: &str,
) -> Result<Connecting, HandshakeError> {
    let certified_name = dns_name(&Peer::Host(host.clone()));
    let knock_at = async |address: SocketAddr| {
        let connecting = network.endpoint.quic.connect(address, &certified_name);
        let mut connecting = connecting.map_err(HandshakeError::other)?;
        connecting.handshake_data().await?;
        Ok(connecting)
    };
    let resolved = lookup_host(address).await.map_err(HandshakeError::other)?;
    let knocks: Vec<_> = resolved.map(|address| Box::pin(knock_at(address))).collect();
    if knocks.is_empty() {
        return Err(HandshakeError::other("the name has no address"));
    }
    select_ok(knocks).await.map(|(connecting, _)| connecting)
}

/// Finishes the handshake, unless a link from the host has made it needless.
async fn complete(
    network: &Rc<Network>,
    host: &HostName,
    connecting: Connecting,
) -> Result<Arc<Link>, HandshakeError> {
    match network.system.links().open_link(host) {
        Some(link) => Ok(link),
        None => session::establish(network, connecting).await,
    }
}

fn explain(error: HandshakeError, host: &HostName, address: &str) -> SendError {
    let (host, address, reason) = (host.clone(), address.to_owned(), error.to_string());
    match error {
        HandshakeError::Certificate(_) => SendError::CertificateRefused { host, address, reason },
        _ => SendError::Unreachable { host, address, reason },
    }
}
