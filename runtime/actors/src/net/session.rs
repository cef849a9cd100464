//! Moves a link's frames over its connection for as long as that lasts.

use std::{rc::Rc, sync::Arc};

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream::FuturesUnordered};
use quinn::{Connecting, Connection, RecvStream, SendStream};

use super::{
    Link, Network, Path,
    endpoint::plain,
    goodbye::Goodbye,
    handshake::{Greeted, HandshakeError, Streams, greet},
    inbound::{deliver_requests, settle_responses},
    outbound::drain,
    reader::{FrameReader, Traffic},
    relay,
};
use crate::{
    Peer,
    wire::frame::{BadFrame, Direction, Lane},
};

/// Completes the handshake, lists the link and starts to serve it.
pub(super) async fn establish(
    network: &Rc<Network>,
    path: Path,
    connecting: Connecting,
) -> Result<Arc<Link>, HandshakeError> {
    let Greeted { connection, credentials, greeting, reading, writing } =
        greet(connecting, network).await?;
    let (system, dialled_by_us) = (&network.system, connection.side().is_client());
    let link =
        Arc::new(Link::new(credentials, greeting, path, dialled_by_us, system.tally().clone()));
    announce(network, &link, &connection);
    system.links().insert(&link);
    if !dialled_by_us {
        *network.guests.borrow_mut().entry(link.credentials.key.clone()).or_default() += 1;
    }
    let session = Session { network: network.clone(), link: link.clone(), connection };
    network.port(path).sessions.spawn_local(async move {
        tokio::join!(biased; session.read(reading), session.write(writing));
        if let Some(reason) = session.connection.close_reason() {
            tracing::debug!("the link to {} ended: {reason}", session.link.peer());
        }
    });
    Ok(link)
}

fn announce(network: &Network, link: &Link, connection: &Connection) {
    let peer = link.peer();
    network.system.tally().update(|stats| stats.links_opened += 1);
    match link.path {
        Path::Direct => {
            tracing::debug!("linked to {peer} at {}", plain(connection.remote_address()))
        }
        Path::Relayed => tracing::debug!("linked to {peer} through a relay"),
    }
    // Clients run nothing, so they lack nothing.
    let shortfalls = link.greeting.capabilities.shortfalls(&network.greeting.capabilities);
    if *peer != Peer::Client && !shortfalls.is_empty() {
        let (ours, shortfalls) = (network.system.identity(), shortfalls.join("; "));
        tracing::warn!("{peer} runs another binary than {ours}: it {shortfalls}");
    }
}

/// Dropping it ends the link, so senders are released even if its task never finishes.
struct Session {
    network: Rc<Network>,
    link: Arc<Link>,
    connection: Connection,
}

impl Session {
    /// Readers end by themselves, after the frames that arrived before the connection closed.
    async fn read(&self, Streams { requests, replies }: Streams<RecvStream>) {
        let Self { network, link, connection } = self;
        let (system, tunnel) = (&network.system, &network.tunnel);
        let reader = |stream, traffic| FrameReader::new(stream, traffic, connection, link);
        let deliver = |reader, lane| deliver_requests(reader, lane, link, system).boxed_local();
        let bulk = |stream, direction| reader(stream, Traffic::Bulk(direction));
        let requests = self.read_all([
            deliver(reader(requests.control, Traffic::Control), Lane::Control),
            deliver(bulk(requests.bulk, Direction::Requests), Lane::Bulk),
            relay::forward(reader(requests.relay, Traffic::Packets), system).boxed_local(),
            tunnel.receive(reader(replies.relay, Traffic::Packets)).boxed_local(),
        ]);
        let replies =
            [reader(replies.control, Traffic::Control), bulk(replies.bulk, Direction::Replies)];
        let replies = self.read_all(replies.map(settle_responses)).map(|()| link.fail_asks());
        tokio::join!(biased; requests, replies);
        // A peer that shuts down ends its streams. That arrives reliably, whereas the packet that
        // closes the connection is sent once at most.
        if connection.close_reason().is_none() {
            Goodbye::ShuttingDown.close(connection);
        }
    }

    async fn read_all(
        &self,
        readers: impl IntoIterator<Item = impl Future<Output = Result<(), BadFrame>>>,
    ) {
        let mut readers = FuturesUnordered::from_iter(readers);
        while let Some(ending) = readers.next().await {
            let Err(bad_frame) = ending else { continue };
            let peer = self.link.peer();
            self.link.tally.update(|stats| stats.bad_frames += 1);
            let warning = format_args!("closed the link to {peer}, which sent {bad_frame}");
            self.network.bad_frames.warn(warning);
            Goodbye::BadFrame.close(&self.connection);
        }
    }

    /// Returns once the connection is closed, by either end.
    async fn write(&self, Streams { requests, replies }: Streams<SendStream>) {
        let Self { network, link, connection } = self;
        let (control, bulk) = (link.outboxes(Lane::Control), link.outboxes(Lane::Bulk));
        // From the most urgent down. Replies end work, where requests start more.
        let writers = [
            (&control.replies, replies.control, None),
            (&control.requests, requests.control, None),
            (&link.relay.replies, replies.relay, None),
            (&link.relay.requests, requests.relay, None),
            (&bulk.replies, replies.bulk, Some(link.pace(Direction::Replies))),
            (&bulk.requests, requests.bulk, Some(link.pace(Direction::Requests))),
        ];
        let writers = (0..).zip(writers).map(|(rank, (outbox, stream, pace))| {
            let _ = stream.set_priority(-rank);
            drain(outbox, stream, pace)
        });
        let drain_all = FuturesUnordered::from_iter(writers).try_collect::<()>();
        let flush_when_closing = async {
            network.port(link.path).closing.cancelled().await;
            link.close_outboxes();
            connection.closed().await
        };
        tokio::select! {
            biased;
            _ = connection.closed() => {}
            _ = flush_when_closing => {}
            () = link.superseded.notified() => Goodbye::Superseded.close(connection),
            flaw = network.system.until_flawed(link.credentials.clone()) => {
                tracing::info!("closed the link to {}: {}", link.peer(), flaw.in_words()[0]);
                Goodbye::Flawed(flaw).close(connection);
            }
            _ = drain_all => Goodbye::ShuttingDown.close(connection),
        }
        link.close_outboxes();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.link.close_outboxes();
        self.link.fail_asks();
        self.network.system.links().remove(&self.link);
        let (mut guests, key) = (self.network.guests.borrow_mut(), &self.link.credentials.key);
        if let Some(links) = guests.get_mut(key).filter(|_| !self.link.dialled_by_us) {
            *links -= 1;
            if *links == 0 {
                guests.remove(key);
            }
        }
    }
}
