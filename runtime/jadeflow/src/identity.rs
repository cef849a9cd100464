//! A fleet's identities, and the actor systems that prove them.

use std::{net::SocketAddr, ops::Deref};

use jadeflow_actors::{Authority, Identity, Peer, System, SystemConfig};

use crate::{Error, Topology};

/// Makes the authority, and a certificate for each host and for clients. Keeps what exists.
///
/// Returns those that got a new certificate.
pub fn issue_certificates(topology: &Topology) -> Result<Vec<Peer>, Error> {
    let authority = Authority::open_or_create(topology.certificates())?;
    let mut issued = Vec::new();
    for peer in topology.hosts.keys().map(|name| Peer::host(name.as_str())).chain([Peer::Client]) {
        if authority.issue(&peer)? {
            issued.push(peer);
        }
    }
    Ok(issued)
}

/// An actor system that stops when it is dropped.
pub(crate) struct OwnedSystem(System);

impl OwnedSystem {
    pub async fn start(
        topology: &Topology,
        peer: Peer,
        bind: Option<SocketAddr>,
    ) -> Result<Self, Error> {
        let identity = Identity::load(topology.certificates(), &peer)?;
        let addresses = topology.hosts.iter();
        let peers = addresses
            .filter_map(|(name, host)| Some((name.as_str().into(), host.address.clone()?)));
        Ok(Self(System::start(SystemConfig { identity, bind, peers: peers.collect() }).await?))
    }
}

impl Deref for OwnedSystem {
    type Target = System;

    fn deref(&self) -> &System {
        &self.0
    }
}

impl Drop for OwnedSystem {
    fn drop(&mut self) {
        self.0.stop();
    }
}
