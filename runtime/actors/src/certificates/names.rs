//! What a certificate says, as DNS names under `jadeflow`. Name constraints then bound each deputy.
//!
//! TLS compares DNS names without regard to case and forbids some host names outright, so a
//! host's name goes in as hexadecimal: `hub` is `687562.host.jadeflow`.

use std::ops::Range;

use ring::digest;

use crate::{Peer, is_valid_host_name};

pub(super) const CLIENT: &str = "client.jadeflow";
pub(super) const HOSTS: &str = "host.jadeflow";
pub(super) const LEASES: &str = "lease.jadeflow";
pub(super) const REVOKED: &str = "revoked.jadeflow";
pub(super) const RENEWER: &str = "renewer.jadeflow";
pub(super) const ROLES: &str = "role.jadeflow";

/// A DNS label holds at most 63 characters.
const BYTES_PER_LABEL: usize = 31;

pub(crate) fn dns_name(peer: &Peer) -> String {
    let Peer::Host(host) = peer else { return CLIENT.into() };
    let labels = host.as_bytes().chunks(BYTES_PER_LABEL).map(|label| hex(label) + ".");
    labels.chain([HOSTS.into()]).collect()
}

pub(super) fn peer_of(dns_name: &str) -> Option<Peer> {
    if dns_name == CLIENT {
        return Some(Peer::Client);
    }
    let hex = below(dns_name, HOSTS)?.replace('.', "");
    let character = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok().map(char::from);
    let host: String = (0..hex.len()).step_by(2).map(character).collect::<Option<_>>()?;
    is_valid_host_name(&host).then(|| Peer::host(host))
}

/// A role is a path. Each part is hashed, so that it fits, and a role lies below those that begin it.
pub(super) fn role_name(role: &[impl AsRef<str>]) -> String {
    let labels = role.iter().rev().map(|part| fingerprint(part.as_ref().as_bytes()) + ".");
    labels.chain([ROLES.into()]).collect()
}

/// A lease's term, in seconds since 1970.
pub(super) fn lease_name(term: &Range<u64>) -> String {
    format!("{}-{}.{LEASES}", term.start, term.end)
}

pub(super) fn term_of(dns_name: &str) -> Option<Range<u64>> {
    let (start, end) = below(dns_name, LEASES)?.split_once('-')?;
    Some(start.parse::<u32>().ok()?.into()..end.parse::<u32>().ok()?.into())
}

/// The labels of a name that lies below `domain`.
pub(super) fn below<'a>(dns_name: &'a str, domain: &str) -> Option<&'a str> {
    dns_name.strip_suffix(domain)?.strip_suffix('.')
}

/// The first half of a SHA-256.
pub(super) fn fingerprint(bytes: &[u8]) -> String {
    hex(&digest::digest(&digest::SHA256, bytes).as_ref()[..16])
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
