//! Moves a link's frames over its connection for as long as that lasts.

use std::{rc::Rc, sync::Arc};

use bytes::Bytes;
use quinn::{Connecting, Connection, SendStream, VarInt, WriteError};

use super::{
    Link, Network,
    endpoint::plain,
    handshake::{Greeted, HandshakeError, greet},
    inbound::{self, FrameReader},
    outbox::Outbox,
};
use crate::wire::frame::BadFrame;

/// Why we closed a connection.
#[derive(Clone, Copy)]
pub(super) enum Goodbye {
    ShuttingDown,
    Superseded,
    BadFrame,
}

impl Goodbye {
    pub(super) fn on_the_wire(self) -> (VarInt, &'static [u8]) {
        match self {
            Self::ShuttingDown => (VarInt::from_u32(0), b"shutting down"),
            Self::Superseded => (VarInt::from_u32(1), b"replaced by a newer connection"),
            Self::BadFrame => (VarInt::from_u32(2), b"bad frame"),
        }
    }

    fn close(self, connection: &Connection) {
        let (code, reason) = self.on_the_wire();
        connection.close(code, reason);
    }
}

/// Completes the handshake, lists the link and starts to serve it.
pub(super) async fn establish(
    network: &Rc<Network>,
    connecting: Connecting,
) -> Result<Arc<Link>, HandshakeError> {
    let greeted = greet(connecting, network.incarnation).await?;
    let dialled_by_us = greeted.connection.side().is_client();
    let link = Arc::new(Link::new(greeted.peer.clone(), greeted.peer_incarnation, dialled_by_us));
    tracing::debug!("linked to {} at {}", link.peer, plain(greeted.connection.remote_address()));
    network.system.links().insert(&link);
    let session = Session { network: network.clone(), link: link.clone() };
    network.sessions.spawn_local(session.run(greeted));
    Ok(link)
}

/// Dropping it ends the link, so senders are released even if its task never finishes.
struct Session {
    network: Rc<Network>,
    link: Arc<Link>,
}

impl Session {
    async fn run(self, greeted: Greeted) {
        let Greeted { connection, our_stream, their_stream, .. } = greeted;
        let ((requests_out, replies_in), (replies_out, requests_in)) = (our_stream, their_stream);
        let reader = |stream| FrameReader::new(stream, &connection, &self.link.peer);
        // Readers end by themselves, after the frames that arrived before the connection closed.
        let requests = async {
            let system = &self.network.system;
            let ending = inbound::deliver_requests(reader(requests_in), &self.link, system).await;
            self.check(ending, &connection);
        };
        let replies = async {
            let ending = inbound::settle_asks(reader(replies_in), &self.link).await;
            self.link.fail_asks();
            self.check(ending, &connection);
        };
        let read = async {
            tokio::join!(requests, replies);
            // A peer that shuts down ends both streams. That arrives reliably, whereas the packet
            // that closes the connection is sent once at most.
            if connection.close_reason().is_none() {
                Goodbye::ShuttingDown.close(&connection);
            }
        };
        tokio::join!(read, self.write(&connection, requests_out, replies_out));
        if let Some(reason) = connection.close_reason() {
            tracing::debug!("the link to {} ended: {reason}", self.link.peer);
        }
    }

    /// Returns once the connection is closed, by either end.
    async fn write(&self, connection: &Connection, requests: SendStream, replies: SendStream) {
        let link = &self.link;
        // Replies go first: they end work, where requests start more.
        let _ = replies.set_priority(1);
        let drain_both = async {
            tokio::try_join!(drain(&link.requests, requests), drain(&link.replies, replies))
        };
        let flush_when_closing = async {
            self.network.closing.cancelled().await;
            link.close_outboxes();
            connection.closed().await
        };
        tokio::select! {
            biased;
            _ = connection.closed() => {}
            _ = flush_when_closing => {}
            () = link.superseded.notified() => Goodbye::Superseded.close(connection),
            _ = drain_both => Goodbye::ShuttingDown.close(connection),
        }
        link.close_outboxes();
    }

    fn check(&self, ending: Result<(), BadFrame>, connection: &Connection) {
        if let Err(bad_frame) = ending {
            let peer = &self.link.peer;
            let warning = format_args!("closed the link to {peer}, which sent {bad_frame}");
            self.network.bad_frames.warn(warning);
            Goodbye::BadFrame.close(connection);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.link.close_outboxes();
        self.link.fail_asks();
        self.network.system.links().remove(&self.link);
    }
}

/// Writes frames until the outbox closes, then waits for the peer to acknowledge them.
async fn drain(outbox: &Outbox, mut stream: SendStream) -> Result<(), WriteError> {
    while let Some(frames) = outbox.take().await {
        stream.write_chunk(Bytes::from(frames)).await?;
    }
    stream.finish()?;
    stream.stopped().await?;
    Ok(())
}
