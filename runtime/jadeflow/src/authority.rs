//! What the holder of an authority's key does: issue, bundle and revoke.

use std::{collections::BTreeMap, path::PathBuf};

use futures_util::future::join_all;
use jadeflow_actors::{Applicant, Authority, Subject};
use jadeflow_fleet::{Duties, client_applicant, owner_applicant};
use jadeflow_flow::unknown;

use crate::{
    Error, Holder, Registry, Topology, client::PATIENCE, identity::OwnedSystem, off_thread,
    topology_graphs::files_for,
};

/// What the client beside the authority is called, where one must be named.
const OWN_CLIENT: &str = "admin";

/// A bundle that has been made.
#[non_exhaustive]
pub struct Bundle {
    /// The whole file. It holds a private key.
    pub text: String,
    /// The data files that it names and does not hold.
    pub needs: Vec<PathBuf>,
}

/// Makes the authority, and a certificate for each host and for the client beside it. Keeps those
/// that still fit their host's roles. A cluster's owner certifies only nodes.
///
/// Returns those that got a new certificate, and how many were kept.
pub fn issue_certificates(topology: &Topology) -> Result<(Vec<Subject>, usize), Error> {
    let authority = open(topology)?;
    let hosts = topology.hosts.keys().map(|host| Duties::of(topology, host));
    let hosts =
        hosts.filter(|duties| may_certify(topology, duties)).map(|duties| duties.applicant());
    let (mut issued, mut kept) = (Vec::new(), 0);
    for applicant in hosts.chain([own_client(topology)]) {
        let subject = applicant.subject.clone();
        if authority.issue(applicant)? { issued.push(subject) } else { kept += 1 }
    }
    Ok((issued, kept))
}

/// Makes one file with all that a host, a client or a cluster's owner needs, and no more.
pub fn make_bundle(
    topology: &Topology,
    holder: Holder,
    registry: &Registry,
) -> Result<Bundle, Error> {
    let (applicant, authority) = (applicant(topology, &holder)?, open(topology)?);
    let (mut files, mut needs) = (BTreeMap::new(), Vec::new());
    match &holder {
        Holder::Host(host) => (files, needs) = files_for(topology, host, registry)?,
        Holder::Admin(_) => {
            for task in topology.tasks.values() {
                files.insert(task.graph.clone(), topology.graph(&task.graph)?.text());
            }
        }
        _ => {}
    }
    let subject = applicant.subject.clone();
    authority.issue(applicant)?;
    let text =
        topology.bundle_text(holder, authority.papers(&subject)?, files).map_err(Error::Failed)?;
    Ok(Bundle { text, needs })
}

/// Revokes a certificate, and tells the fleet of all that are revoked. Its next one has another key.
///
/// Returns the hosts that did not hear, and will from their parents. It fails if none can pass it on.
pub async fn revoke(topology: &Topology, holder: Holder) -> Result<Vec<String>, Error> {
    let subject = match &holder {
        Holder::Host(host) => Subject::Host(host.as_str().into()),
        Holder::Owner(cluster) => Subject::Deputy(cluster.as_str().into()),
        client => Subject::Client((client.name() != OWN_CLIENT).then(|| client.name().into())),
    };
    let fleet = topology.clone();
    let notice = off_thread(move || {
        let authority = open(&fleet)?;
        if !authority.has_issued(&subject) {
            return Err(Error::Invalid(format!("no certificate was issued here for {subject}")));
        }
        let notice = authority.revoke(&subject)?;
        Ok(authority.issue(own_client(&fleet)).map(|_| notice)?)
    });
    let (notice, system) = (notice.await?, OwnedSystem::of_client(topology).await?);
    let is_to_hear = |host: &&String| {
        let duties = Duties::of(topology, host);
        let is_reachable =
            topology.hosts[*host].address.is_some() && holder != Holder::Host((*host).clone());
        duties.is_superior()
            && is_reachable
            && owned_cluster(topology).is_none_or(|it| duties.sole_cluster() == Some(it))
    };
    let tell = async |host: &String| {
        let outcome = tokio::time::timeout(PATIENCE, system.announce(host, notice.clone())).await;
        let cause = outcome.unwrap_or(Err(format!("host {host} does not answer"))).err()?;
        Some((host.clone(), cause))
    };
    let unheard = join_all(topology.hosts.keys().filter(is_to_hear).map(tell)).await;
    system.shutdown().await;
    let has_master = topology.master.as_ref().is_some_and(|master| is_to_hear(&master));
    let is_vital =
        |(host, _): &&(String, String)| !has_master || topology.master.as_ref() == Some(host);
    match unheard.iter().flatten().find(is_vital) {
        Some((_, cause)) => {
            Err(Error::Failed(format!("the fleet has not heard of it, so run this again: {cause}")))
        }
        None => Ok(unheard.into_iter().flatten().map(|(host, _)| host).collect()),
    }
}

fn open(topology: &Topology) -> Result<Authority, Error> {
    let (certificates, keys) = (topology.certificates(), topology.authority());
    match topology.bundle.as_ref().map(|bundle| (&bundle.holder, &bundle.papers)) {
        Some((Holder::Owner(_), papers)) => papers.install_deputy(&certificates, &keys)?,
        Some((holder, _)) => {
            return Err(Error::Invalid(format!(
                "the bundle of {holder} holds no authority, and runs no other host"
            )));
        }
        None => {}
    }
    Ok(Authority::open_or_create(certificates, keys)?
        .with_lifetime(topology.certificate_lifetime.into()))
}

fn applicant(topology: &Topology, holder: &Holder) -> Result<Applicant, Error> {
    let refusal = |cause: String| Err(Error::Invalid(cause));
    match holder {
        Holder::Host(host) if !topology.hosts.contains_key(host) => {
            refusal(unknown("host", host, topology.hosts.keys()))
        }
        Holder::Host(host) if may_certify(topology, &Duties::of(topology, host)) => {
            Ok(Duties::of(topology, host).applicant())
        }
        _ if owned_cluster(topology).is_some() => {
            refusal("a cluster's owner certifies only the hosts of its nodes".into())
        }
        Holder::Owner(cluster) => match topology.clusters.get(cluster).map(|it| &it.host) {
            None => refusal(unknown("cluster", cluster, topology.clusters.keys())),
            Some(host) if Duties::of(topology, host).sole_cluster().is_none() => refusal(format!(
                "a cluster with its own authority needs a host to itself, and {host} has other roles too"
            )),
            Some(_) => Ok(owner_applicant(cluster)),
        },
        client if client.name() == OWN_CLIENT => {
            refusal(format!("{OWN_CLIENT:?} is the client beside the authority"))
        }
        client => Ok(client_applicant(Some(client.name()), matches!(client, Holder::Admin(_)))),
    }
}

/// The cluster whose owner has this topology, if that is not the fleet's.
fn owned_cluster(topology: &Topology) -> Option<&str> {
    let holder = topology.bundle.as_ref().map(|bundle| &bundle.holder);
    holder.filter(|holder| matches!(holder, Holder::Owner(_))).map(Holder::name)
}

fn may_certify(topology: &Topology, duties: &Duties) -> bool {
    owned_cluster(topology)
        .is_none_or(|own| duties.sole_cluster() == Some(own) && !duties.is_superior())
}

fn own_client(topology: &Topology) -> Applicant {
    client_applicant(None, owned_cluster(topology).is_none())
}
