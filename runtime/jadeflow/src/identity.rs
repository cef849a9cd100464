//! A fleet's identities, and the actor systems that prove them.

use std::{collections::BTreeSet, net::SocketAddr, ops::Deref};

use jadeflow_actors::{Authority, Capabilities, HostName, Identity, Peer, System, SystemConfig};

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
        capabilities: Capabilities,
    ) -> Result<Self, Error> {
        let identity = Identity::load(topology.certificates(), &peer)?;
        let addresses = topology.hosts.iter();
        let peers = addresses
            .filter_map(|(name, host)| Some((name.as_str().into(), host.address.clone()?)));
        let (peers, relays) = (peers.collect(), relays_of(topology, &peer));
        let config =
            SystemConfig { bind, peers, relays, capabilities, ..SystemConfig::new(identity) };
        Ok(Self(System::start(config).await?))
    }
}

/// A host relays through the hosts of its nodes' clusters.
fn relays_of(topology: &Topology, peer: &Peer) -> Vec<HostName> {
    let Peer::Host(host) = peer else { return Vec::new() };
    // A Jadelet that looked for a missing node by way of the Master's host would give its name away.
    let has_cluster = topology.clusters.values().any(|cluster| cluster.host == **host);
    let is_barred = |relay: &str| has_cluster && topology.master.as_deref() == Some(relay);
    let parents = topology.nodes_on(host).map(|(_, node)| &*topology.clusters[&node.cluster].host);
    let parents =
        BTreeSet::from_iter(parents.filter(|relay| **relay != **host && !is_barred(relay)));
    parents.into_iter().map(HostName::from).collect()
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

#[cfg(test)]
mod tests {
    use std::{fs, net::UdpSocket, time::Duration};

    use metrics_exporter_prometheus::PrometheusBuilder;
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::{Host, actor_metrics::ActorMetrics};

    #[tokio::test]
    async fn nodes_that_only_dial_out_meet_through_their_clusters_host() {
        let folder = tempfile::tempdir().unwrap();
        let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut text = format!(
            "name = 'relayed'\nhosts.hub.address = '{address}'\n\
             master.host = 'hub'\nclusters.town.host = 'hub'\n"
        );
        for node in ["west", "east"] {
            text += &format!(
                "[hosts.{node}]\n[nodes.{node}]\nhost = '{node}'\ncluster = 'town'\narea = 'town'\n\
                 sensors.power.source = {{ type = 'input' }}\n"
            );
        }
        let file = folder.path().join("topology.toml");
        fs::write(&file, text).unwrap();
        let recorder = PrometheusBuilder::new().build_recorder();
        let page = recorder.handle();
        let host = Host::builder(Topology::load(file).unwrap()).recorder(recorder);
        let host = host.start().await.unwrap();

        let west = host.actors("west").unwrap();
        let counted = |line: &str| {
            let count = line.strip_prefix(r#"jadeflow_actors_relayed_packets_total{host="hub"} "#);
            count.is_some_and(|count| count != "0")
        };
        let meet = async {
            while west.look_up::<ActorMetrics>("east", ActorMetrics::NAME).await.is_err()
                || !page.render().lines().any(counted)
            {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(Duration::from_mins(1), meet).await.expect("it never happened");
        host.shutdown().await;
    }
}
