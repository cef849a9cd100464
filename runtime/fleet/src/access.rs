//! The roles that certificates grant, and who has business with whom.

use std::collections::BTreeSet;

use jadeflow_actors::{Applicant, Credentials, Gate, HostName, Peer, Subject};
use jadeflow_topology::Topology;

const MASTER: &str = "master";
const SERVER: &str = "server";
const ADMIN: &str = "admin";
/// Followed by the cluster's name.
pub(crate) const CLUSTER: &str = "cluster";
/// Followed by the cluster's name, and the node's.
pub(crate) const MEMBER: &str = "member";

/// What a topology has one host do.
pub struct Duties {
    host: String,
    is_master: bool,
    is_server: bool,
    clusters: BTreeSet<String>,
    /// Its nodes whose Jadelets are on other hosts, each after its cluster.
    members: BTreeSet<(String, String)>,
    parents: BTreeSet<HostName>,
    /// The hosts of the Master, of Jadelets and of ParameterServers, whose names no deputy may use.
    superiors: BTreeSet<String>,
}

impl Duties {
    /// Those of `host`.
    pub fn of(topology: &Topology, host: &str) -> Self {
        let Topology { master, clusters, models, .. } = topology;
        let servers = models.values().map(|model| &model.server);
        let away = topology.nodes_on(host).filter(|(_, node)| clusters[&node.cluster].host != host);
        let members =
            BTreeSet::from_iter(away.map(|(name, node)| (node.cluster.clone(), name.clone())));
        let own = clusters.iter().filter(|(_, cluster)| cluster.host == host);
        let mut duties = Self {
            host: host.to_owned(),
            is_master: master.as_deref() == Some(host),
            is_server: servers.clone().any(|server| server == host),
            clusters: own.map(|(name, _)| name.clone()).collect(),
            parents: members
                .iter()
                .map(|(cluster, _)| clusters[cluster].host.as_str().into())
                .collect(),
            superiors: clusters
                .values()
                .map(|it| &it.host)
                .chain(master)
                .chain(servers)
                .cloned()
                .collect(),
            members,
        };
        // The Master is not to hear of a host that has only nodes.
        if !duties.is_master && (duties.is_superior() || duties.members.is_empty()) {
            duties.parents.extend(master.as_deref().map(HostName::from));
        }
        duties
    }

    /// What its certificate is to say.
    pub fn applicant(&self) -> Applicant {
        let mut roles =
            Vec::from_iter(self.members.iter().map(|(cluster, node)| vec![MEMBER, cluster, node]));
        roles.extend(self.clusters.iter().map(|cluster| vec![CLUSTER, cluster]));
        roles.extend((!self.clusters.is_empty()).then(|| Credentials::VOUCHER.into()));
        roles.extend(
            (self.is_master || self.is_server)
                .then(|| vec![if self.is_master { MASTER } else { SERVER }]),
        );
        let (subject, roles) =
            (Subject::Host(self.host.as_str().into()), roles.iter().map(|it| owned(it)).collect());
        Applicant { subject, roles, renews: self.is_master }
    }

    /// The hosts that renew its certificate.
    pub fn parents(&self) -> Vec<HostName> {
        self.parents.iter().cloned().collect()
    }

    /// Whether it runs more than nodes.
    pub fn is_superior(&self) -> bool {
        self.is_master || self.is_server || !self.clusters.is_empty()
    }

    /// The one cluster within which all its duties lie, if there is one. Only such a host trusts that
    /// cluster's owner, who could otherwise pose as another's host.
    pub fn sole_cluster(&self) -> Option<&str> {
        let mut circle = self.circle().into_iter();
        circle.next().filter(|_| circle.next().is_none() && !self.is_master && !self.is_server)
    }

    /// Lets in only those with whom it has business.
    pub fn gate(self) -> Gate {
        Gate::new(move |peer| self.admits(peer))
    }

    fn admits(&self, peer: &Credentials) -> bool {
        if peer.is_delegated() {
            let is_plausible = match peer.peer() {
                Peer::Host(name) => !self.superiors.contains(&**name),
                Peer::Client => self.is_superior(),
            };
            return is_plausible
                && self.sole_cluster().is_some_and(|it| peer.is_delegated_within(&[MEMBER, it]));
        } else if is_client(peer) {
            return self.is_superior() || is_admin(peer);
        }
        // A host with no role is there for the application's own actors.
        let is_plain = !peer.has_any_below(&[]) || !self.is_superior() && self.members.is_empty();
        let is_above_clusters = peer.has(&[MASTER]) || peer.has(&[SERVER]);
        is_plain
            || is_above_clusters && self.is_superior()
            || peer.has_any_below(&[CLUSTER]) && (self.is_master || self.is_server)
            || self.circle().into_iter().any(|cluster| is_in_cluster(peer, cluster))
    }

    fn circle(&self) -> BTreeSet<&str> {
        self.members
            .iter()
            .map(|(cluster, _)| cluster)
            .chain(&self.clusters)
            .map(String::as_str)
            .collect()
    }
}

/// What a client's certificate is to say. One with no name is the client beside the authority.
pub fn client_applicant(name: Option<&str>, is_admin: bool) -> Applicant {
    let roles = Vec::from_iter(is_admin.then(|| owned(&[ADMIN])));
    Applicant { subject: Subject::Client(name.map(HostName::from)), roles, renews: false }
}

/// What that of a cluster's own authority is to say.
pub fn owner_applicant(cluster: &str) -> Applicant {
    Applicant {
        subject: Subject::Deputy(cluster.into()),
        roles: vec![owned(&[MEMBER, cluster])],
        renews: false,
    }
}

pub(crate) fn is_client(peer: &Credentials) -> bool {
    *peer.peer() == Peer::Client
}

pub(crate) fn is_admin(peer: &Credentials) -> bool {
    is_client(peer) && peer.has(&[ADMIN])
}

/// Whether it is the host of that cluster's Jadelet, or of one of its nodes.
pub(crate) fn is_in_cluster(peer: &Credentials, cluster: &str) -> bool {
    !is_client(peer) && (peer.has(&[CLUSTER, cluster]) || peer.has_any_below(&[MEMBER, cluster]))
}

fn owned(role: &[&str]) -> Vec<String> {
    role.iter().map(|part| (*part).to_owned()).collect()
}
