//! A fleet's certificate authority, and the identities that it issues.

mod authority;
mod credentials;
mod files;
mod identity;
mod names;
mod papers;
mod revocations;
mod signing;
mod verifier;
mod warden;

use std::{io, path::PathBuf, sync::Arc};

use rustls::{crypto::CryptoProvider, pki_types::CertificateDer};

use self::revocations::Revocations;
pub use self::{
    authority::{Applicant, Authority, Subject},
    credentials::Credentials,
    identity::Identity,
    papers::Papers,
    verifier::Gate,
    warden::Notice,
};
pub(crate) use self::{credentials::Flaw, names::dns_name, verifier::Verifier, warden::Warden};
use crate::HostName;

type Chain = Vec<CertificateDer<'static>>;

/// Why a certificate could not be made or loaded.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's text shows what its fields are")]
pub enum CertificateError {
    /// A file does not exist.
    #[error("{} is missing", path.display())]
    Missing { path: PathBuf },

    /// A file does not hold what it should.
    #[error("{} {problem}", path.display())]
    Invalid { path: PathBuf, problem: String },

    /// A certificate is from another authority than the one beside it.
    #[error("{} was not signed by the authority in {}", path.display(), authority.display())]
    ForeignAuthority { path: PathBuf, authority: PathBuf },

    /// A new certificate is needed, but the authority's key is kept elsewhere.
    #[error(
        "cannot sign for {subject}: the authority's key {} is absent",
        path.display()
    )]
    NoAuthorityKey { subject: Subject, path: PathBuf },

    /// The name breaks the rules of [`is_valid_host_name`](crate::is_valid_host_name).
    #[error("{0:?} is not a name: use 1 to 63 letters, digits, '_' or '-'")]
    BadHostName(HostName),

    /// A file could not be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },

    /// A key could not be generated, or could not sign.
    #[error("cannot make a certificate: {0}")]
    Signing(String),
}

/// Passed to each TLS configuration, so that the process's default is neither set nor needed.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but cross-compiles easily")]
pub(crate) fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
