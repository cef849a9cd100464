//! Links between hosts that cannot dial each other, through a host that both are linked to.
//!
//! The relay passes on whole QUIC packets. TLS therefore runs from end to end: the relay can
//! neither read messages nor forge their sender.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use indexmap::IndexSet;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{Link, VirtualSocket, outbox::Outbox, reader::FrameReader};
use crate::{
    HostName, Peer, System,
    wire::frame::{BadFrame, Packet},
};

/// QUIC wants an address for each peer, so each route is a port of this one, which is set aside
/// for documentation. Nothing is ever sent to it.
const ROUTE_IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

const ARRIVAL_QUEUE_PACKETS: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub(super) relay: HostName,
    pub(super) host: HostName,
}

/// This host's end of all its relayed links.
pub(super) struct Tunnel {
    /// A route's port is one more than its index.
    routes: Arc<Mutex<IndexSet<Route>>>,
    arrivals: mpsc::Sender<(SocketAddr, Vec<u8>)>,
}

impl Tunnel {
    pub(super) fn new(system: System) -> (Self, VirtualSocket) {
        let (arrivals, queue) = mpsc::channel(ARRIVAL_QUEUE_PACKETS);
        let tunnel = Self { routes: Arc::default(), arrivals };
        let routes = tunnel.routes.clone();
        let send = move |to: SocketAddr, bytes: &[u8]| {
            let index = usize::from(to.port()).wrapping_sub(1);
            if let Some(Route { relay, host }) = routes.lock().get_index(index) {
                pass_on(&system, relay, |link| &link.relay.requests, Packet { host, bytes });
            }
        };
        (tunnel, VirtualSocket::new((ROUTE_IP, 0).into(), send, queue))
    }

    /// `None` once every port stands for another route.
    pub(super) fn address_of(&self, route: Route) -> Option<SocketAddr> {
        let mut routes = self.routes.lock();
        let port = u16::try_from(routes.get_index_of(&route).unwrap_or(routes.len()) + 1).ok()?;
        routes.insert(route);
        Some((ROUTE_IP, port).into())
    }

    /// Takes in the packets that the peer has relayed to this host, until the stream ends.
    pub(super) async fn receive(&self, mut reader: FrameReader<'_>) -> Result<(), BadFrame> {
        while let Some(batch) = reader.next_batch().await? {
            for body in batch.bodies() {
                let Packet { host, bytes } = Packet::parse(body)?;
                let Peer::Host(relay) = reader.link.peer() else { continue };
                let route = Route { relay: relay.clone(), host: host.into() };
                if let Some(source) = self.address_of(route) {
                    let _ = self.arrivals.send((source, bytes.into())).await;
                }
            }
        }
        Ok(())
    }
}

/// Relays the peer's packets to the hosts that they name, until the stream ends.
pub(super) async fn forward(mut reader: FrameReader<'_>, system: &System) -> Result<(), BadFrame> {
    while let Some(batch) = reader.next_batch().await? {
        for body in batch.bodies() {
            let Packet { host: destination, bytes } = Packet::parse(body)?;
            // Clients share one name, so no answer could find its way back to one.
            let Peer::Host(host) = reader.link.peer() else { continue };
            if pass_on(system, destination, |link| &link.relay.replies, Packet { host, bytes }) {
                system.tally().update(|stats| stats.relayed_packets += 1);
            }
        }
    }
    Ok(())
}

/// Queues a packet, or drops it as a router would, which makes its sender slow down. Only direct
/// links carry packets, so none can go round in a loop.
fn pass_on(system: &System, next: &str, outbox: fn(&Link) -> &Outbox, packet: Packet<'_>) -> bool {
    let link = system.links().direct_link(next).filter(|link| outbox(link).has_room());
    let is_queued = link.and_then(|link| outbox(&link).push(|to| packet.write(to))).is_some();
    if !is_queued {
        system.tally().update(|stats| stats.dropped_packets += 1);
    }
    is_queued
}
