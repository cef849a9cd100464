//! How a certificate names its holder.
//!
//! TLS compares DNS names without regard to case and forbids some host names outright, so a
//! host's name goes in as hexadecimal: `hub` is `687562.host.jadeflow`.

use rustls::pki_types::CertificateDer;

use crate::{Peer, is_valid_host_name};

const CLIENT: &str = "client.jadeflow";
const HOST_SUFFIX: &str = "host.jadeflow";

/// A DNS label holds at most 63 characters.
const BYTES_PER_LABEL: usize = 31;

pub(crate) fn dns_name(peer: &Peer) -> String {
    let Peer::Host(host) = peer else { return CLIENT.into() };
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let labels = host.as_bytes().chunks(BYTES_PER_LABEL).map(|label| hex(label) + ".");
    labels.chain([HOST_SUFFIX.into()]).collect()
}

/// The one peer that `certificate` names. Its signature is not checked here.
pub(crate) fn certified_peer(certificate: &CertificateDer<'_>) -> Option<Peer> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    match certificate.valid_dns_names().collect::<Vec<_>>()[..] {
        [name] => parse(name),
        _ => None,
    }
}

fn parse(dns_name: &str) -> Option<Peer> {
    if dns_name == CLIENT {
        return Some(Peer::Client);
    }
    let hex = dns_name.strip_suffix(HOST_SUFFIX)?.replace('.', "");
    let character = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok().map(char::from);
    let host: String = (0..hex.len()).step_by(2).map(character).collect::<Option<_>>()?;
    is_valid_host_name(&host).then(|| Peer::host(host))
}
