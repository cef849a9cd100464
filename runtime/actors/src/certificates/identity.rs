//! What one host or client needs in order to prove who it is and to check others.

use std::{fmt, path::Path, sync::Arc};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime},
    sign::CertifiedKey,
};
use webpki::{EndEntityCert, KeyUsage};

use super::{
    CertificateError, certified_peer, crypto_provider,
    files::{Pair, invalid, read_pem},
};
use crate::Peer;

/// A certificate, its key, and the authority to trust.
#[derive(Clone)]
pub struct Identity {
    peer: Peer,
    pub(crate) authority: Arc<RootCertStore>,
    pub(crate) certificate: CertificateDer<'static>,
    pub(crate) key: Arc<PrivateKeyDer<'static>>,
}

impl Identity {
    /// Reads `ca.pem` and the certificate and key of `peer` from `dir`, and checks that they
    /// belong together.
    pub fn load(dir: impl AsRef<Path>, peer: &Peer) -> Result<Self, CertificateError> {
        let files = Pair::of_peer(dir.as_ref(), peer)?;
        let authority_path = Pair::of_authority(dir.as_ref()).certificate;
        let authority = read_authority(&authority_path)?;
        let (certificate, key) = read_matching(&files)?;
        match certified_peer(&certificate) {
            Some(named) if named == *peer => {}
            Some(named) => {
                return Err(invalid(&files.certificate, format!("is for {named}, not {peer}")));
            }
            None => return Err(invalid(&files.certificate, "names no host or client")),
        }
        if !is_signed_by(&authority, &certificate) {
            let path = files.certificate;
            return Err(CertificateError::ForeignAuthority { path, authority: authority_path });
        }
        Ok(Self { peer: peer.clone(), authority: authority.into(), certificate, key: key.into() })
    }

    /// Whom the certificate names.
    pub fn peer(&self) -> &Peer {
        &self.peer
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Identity({})", self.peer)
    }
}

pub(super) fn read_authority(path: &Path) -> Result<RootCertStore, CertificateError> {
    let mut authority = RootCertStore::empty();
    let added = authority.add(read_pem(path, "certificate")?);
    added.map_err(|_| invalid(path, "is not a valid certificate"))?;
    Ok(authority)
}

/// Reads a certificate and a key, and checks that each is the other's.
pub(super) fn read_matching(
    files: &Pair,
) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>), CertificateError> {
    let certificate: CertificateDer = read_pem(&files.certificate, "certificate")?;
    let key: PrivateKeyDer = read_pem(&files.key, "private key")?;
    match CertifiedKey::from_der(vec![certificate.clone()], key.clone_key(), &crypto_provider()) {
        Ok(_) => Ok((certificate, key)),
        Err(rustls::Error::InvalidCertificate(_)) => {
            Err(invalid(&files.certificate, "is not a valid certificate"))
        }
        Err(_) => {
            Err(invalid(&files.key, format!("is not the key of {}", files.certificate.display())))
        }
    }
}

fn is_signed_by(authority: &RootCertStore, certificate: &CertificateDer<'_>) -> bool {
    let algorithms = crypto_provider().signature_verification_algorithms.all;
    let (roots, now, usage) = (&authority.roots, UnixTime::now(), KeyUsage::client_auth());
    EndEntityCert::try_from(certificate).is_ok_and(|certificate| {
        certificate.verify_for_usage(algorithms, roots, &[], now, usage, None, None).is_ok()
    })
}
