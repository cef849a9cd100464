//! What a chain of certificates proves.
//!
//! A chain begins with a lease, which says until when a key is good and names nobody. It also holds
//! a charter for the same key, which names its holder and their roles and never expires. Only an
//! authority signs charters, so a host that renews leases can make nobody new.

use std::{
    collections::BTreeSet,
    ops::Range,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, UnixTime},
};
use webpki::{Cert, EndEntityCert, KeyUsage};

use super::{crypto_provider, names};
use crate::Peer;

/// A lease and a charter, each with its signer, and the holder's own right to renew.
const MAX_CHAIN: usize = 5;

/// Who a peer is, and what it may be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Credentials {
    pub(crate) peer: Peer,
    pub(super) roles: BTreeSet<String>,
    pub(super) deputy: Option<Deputy>,
    /// Its SubjectPublicKeyInfo.
    pub(crate) key: Vec<u8>,
    /// That of its lease, in seconds since 1970.
    pub(super) term: Range<u64>,
}

/// An authority below the fleet's, which grants only the roles below its scope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Deputy {
    scope: String,
    pub key_id: String,
}

/// Why a certificate is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flaw {
    Foreign,
    Malformed,
    Expired,
    Revoked,
    Unwelcome,
}

impl Credentials {
    /// The role of a host that may have others' leases renewed.
    pub const VOUCHER: [&str; 1] = ["voucher"];

    /// Whom they name.
    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    /// Whether they grant this role.
    pub fn has(&self, role: &[impl AsRef<str>]) -> bool {
        self.roles.contains(&names::role_name(role))
    }

    /// Whether they grant any role that begins with `scope`, and goes on.
    pub fn has_any_below(&self, scope: &[&str]) -> bool {
        let scope = names::role_name(scope);
        self.roles.iter().any(|role| names::below(role, &scope).is_some())
    }

    /// Whether a deputy has issued them, and not the fleet's own authority.
    pub fn is_delegated(&self) -> bool {
        self.deputy.is_some()
    }

    /// Whether the deputy for this `scope` has.
    pub fn is_delegated_within(&self, scope: &[&str]) -> bool {
        self.deputy.as_ref().is_some_and(|deputy| deputy.scope == names::role_name(scope))
    }

    /// When they expire, unless they are renewed.
    pub fn expires(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.term.end)
    }

    /// Whether both are of one key and grant the same, whatever their leases.
    pub fn are_like(&self, other: &Self) -> bool {
        *self == Self { term: self.term.clone(), ..other.clone() }
    }

    /// Checks a chain's signatures, but neither the time nor revocations.
    pub(crate) fn of(chain: &[CertificateDer<'_>], root: &RootCertStore) -> Result<Self, Flaw> {
        let [lease, rest @ ..] = chain else { return Err(Flaw::Malformed) };
        let parsed = rest.iter().take(MAX_CHAIN).filter_map(|it| EndEntityCert::try_from(it).ok());
        let named =
            |it: &EndEntityCert| Vec::from_iter(it.valid_dns_names().filter_map(names::peer_of));
        let charter = parsed.into_iter().find(|it| !named(it).is_empty()).ok_or(Flaw::Malformed)?;
        let deputy = signer(&charter, rest, root)?;
        let lease = EndEntityCert::try_from(lease).map_err(|_| Flaw::Malformed)?;
        signer(&lease, rest, root)?;

        let key = charter.subject_public_key_info();
        let term = lease.valid_dns_names().find_map(names::term_of);
        let (Ok([peer]), Some(term), true) =
            (<[_; 1]>::try_from(named(&charter)), term, lease.subject_public_key_info() == key)
        else {
            return Err(Flaw::Malformed);
        };
        let roles =
            charter.valid_dns_names().filter(|name| names::below(name, names::ROLES).is_some());
        Ok(Self { peer, roles: roles.map(String::from).collect(), deputy, key: key.to_vec(), term })
    }

    pub(super) fn key_id(&self) -> String {
        names::fingerprint(&self.key)
    }

    pub(super) fn lifetime(&self) -> Duration {
        Duration::from_secs(self.term.end.saturating_sub(self.term.start))
    }

    /// How long it is until a third of the lease has passed. A clock that is far behind its start cannot tell.
    pub(super) fn until_due(&self) -> Duration {
        let start = UNIX_EPOCH + Duration::from_secs(self.term.start);
        match (start + self.lifetime() / 3).duration_since(SystemTime::now()) {
            Ok(wait) if wait < self.lifetime() / 3 + Duration::from_hours(24) => wait,
            _ => Duration::ZERO,
        }
    }
}

/// Checks that a certificate goes back to the root. Returns the one between them, if there is one.
pub(super) fn signer(
    certificate: &EndEntityCert<'_>,
    others: &[CertificateDer<'_>],
    root: &RootCertStore,
) -> Result<Option<Deputy>, Flaw> {
    let others = Some(others).filter(|it| it.len() < MAX_CHAIN).ok_or(Flaw::Malformed)?;
    let algorithms = crypto_provider().signature_verification_algorithms.all;
    // Every certificate is valid from 1970 on. A lease's end is checked apart from this.
    let (time, usage) = (UnixTime::since_unix_epoch(Duration::ZERO), KeyUsage::client_auth());
    let path =
        certificate.verify_for_usage(algorithms, &root.roots, others, time, usage, None, None);
    let path = path.map_err(|error| match error {
        webpki::Error::NameConstraintViolation => Flaw::Malformed,
        _ => Flaw::Foreign,
    })?;
    let deputy = |it: &Cert| Deputy {
        scope: it.valid_dns_names().next().unwrap_or_default().to_owned(),
        key_id: names::fingerprint(&it.subject_public_key_info()),
    };
    Ok(path.intermediate_certificates().next().map(deputy))
}

impl Flaw {
    /// As the end that refuses says it, and as the other end does.
    pub(crate) fn in_words(self) -> [&'static str; 2] {
        match self {
            Self::Foreign => [
                "its certificate is from another authority",
                "it does not trust the authority that signed our certificate",
            ],
            Self::Malformed => [
                "its certificate is malformed, or says more than its authority may",
                "it finds our certificate malformed, or beyond what its authority may say",
            ],
            Self::Expired => {
                ["its certificate has expired", "it says that our certificate has expired"]
            }
            Self::Revoked => {
                ["its certificate is revoked", "it says that our certificate is revoked"]
            }
            Self::Unwelcome => [
                "its certificate grants no role that has business here",
                "it says that our certificate grants no role that has business there",
            ],
        }
    }
}
