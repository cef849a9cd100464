//! A fleet's identities, and the actor systems that prove them.

use std::{collections::BTreeSet, ops::Deref};

use jadeflow_actors::{Capabilities, HostName, Identity, Peer, System, SystemConfig};
use jadeflow_fleet::Duties;

use crate::{Error, Holder, Topology};

/// Reads an identity, from the topology if that is its bundle. A host's must grant all its roles.
pub(crate) fn load(topology: &Topology, peer: &Peer) -> Result<Identity, Error> {
    let folder = topology.certificates();
    if let Some(bundle) = &topology.bundle {
        match (&bundle.holder, peer) {
            (Holder::Owner(_), _) => {}
            (Holder::Host(own), Peer::Host(host)) if *own == **host => {
                bundle.papers.install(&folder, peer)?
            }
            (Holder::Reader(_) | Holder::Admin(_), Peer::Client) => {
                bundle.papers.install(&folder, peer)?
            }
            (holder, _) => {
                let file = topology.file().display();
                return Err(Error::Invalid(format!(
                    "{file} is the bundle of {holder}, and no use to {peer}"
                )));
            }
        }
    }
    let identity = Identity::load(folder, peer)?;
    let Peer::Host(host) = peer else { return Ok(identity) };
    let (roles, credentials) =
        (Duties::of(topology, host).applicant().roles, identity.credentials());
    match roles.iter().find(|role| !credentials.has(role)) {
        Some(role) => Err(Error::Failed(format!(
            "the certificate of {peer} lacks the role {}; `jadeflow certs` or `jadeflow bundle {host}` makes one that has it",
            role.join("/")
        ))),
        None => Ok(identity),
    }
}

/// An actor system that stops when it is dropped.
pub(crate) struct OwnedSystem(System);

impl OwnedSystem {
    pub async fn of_client(topology: &Topology) -> Result<Self, Error> {
        Self::start(topology, load(topology, &Peer::Client)?, Capabilities::default()).await
    }

    pub async fn start(
        topology: &Topology,
        identity: Identity,
        capabilities: Capabilities,
    ) -> Result<Self, Error> {
        let addresses = topology.hosts.iter();
        let peers = addresses
            .filter_map(|(name, host)| Some((name.as_str().into(), host.address.clone()?)));
        let mut config =
            SystemConfig { peers: peers.collect(), capabilities, ..SystemConfig::new(identity) };
        if let Peer::Host(host) = config.identity.peer().clone() {
            let duties = Duties::of(topology, &host);
            (config.bind, config.relays) =
                (topology.hosts[&*host].bind, relays_of(topology, &host));
            (config.parents, config.gate) = (duties.parents(), duties.gate());
        } else {
            config.parents.extend(topology.master.as_deref().map(HostName::from));
        }
        Ok(Self(System::start(config).await?))
    }
}

/// A host relays through the hosts of its nodes' clusters.
fn relays_of(topology: &Topology, host: &str) -> Vec<HostName> {
    // A Jadelet that looked for a missing node by way of the Master's host would give its name away.
    let has_cluster = topology.clusters.values().any(|cluster| cluster.host == host);
    let is_barred = |relay: &str| has_cluster && topology.master.as_deref() == Some(relay);
    let parents = topology.nodes_on(host).map(|(_, node)| &*topology.clusters[&node.cluster].host);
    let parents = BTreeSet::from_iter(parents.filter(|relay| *relay != host && !is_barred(relay)));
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
