//! Creates a fleet's authority and issues its certificates.

use std::path::{Path, PathBuf};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};
use rustls::pki_types::PrivateKeyDer;

use super::{
    CertificateError, Identity, dns_name,
    files::{self, Pair},
    identity::{read_authority, read_matching},
};
use crate::Peer;

/// The certificate authority that is kept in one directory.
///
/// ```text
/// ca.pem  ca.key  client.pem  client.key  hosts/NAME.pem  hosts/NAME.key
/// ```
///
/// Several processes may use the directory at once.
#[derive(Debug)]
pub struct Authority {
    dir: PathBuf,
    files: Pair,
}

impl Authority {
    /// Opens the authority in `dir`, or makes one if there is none. Its key is needed only to
    /// issue new certificates.
    pub fn open_or_create(dir: impl AsRef<Path>) -> Result<Self, CertificateError> {
        let dir = dir.as_ref().to_owned();
        let files = Pair::of_authority(&dir);
        let _lock = files::lock(&dir)?;
        match read_authority(&files.certificate) {
            Err(CertificateError::Missing { .. }) => create(&files)?,
            existing => drop(existing?),
        }
        Ok(Self { dir, files })
    }

    /// Makes a certificate and key for `peer`, and returns true. If it has them already, checks
    /// them as [`Identity::load`] does and returns false.
    pub fn issue(&self, peer: &Peer) -> Result<bool, CertificateError> {
        let files = Pair::of_peer(&self.dir, peer)?;
        let _lock = files::lock(&self.dir)?;
        if files.certificate.exists() {
            return Identity::load(&self.dir, peer).map(|_| false);
        }
        if !self.files.key.exists() {
            let path = self.files.key.clone();
            return Err(CertificateError::NoAuthorityKey { peer: peer.clone(), path });
        }
        let (_, authority_key) = read_matching(&self.files)?;
        let issuer = Issuer::new(authority_params(), signing_key(&authority_key, &self.files.key)?);
        let key = KeyPair::generate().map_err(signing)?;
        let certificate = peer_params(peer)?.signed_by(&key, &issuer).map_err(signing)?;
        files.write(&certificate.pem(), &key.serialize_pem())?;
        Ok(true)
    }
}

/// A key that is already there is kept, so that whatever it has signed stays valid.
fn create(files: &Pair) -> Result<(), CertificateError> {
    let key = match files::read_pem(&files.key, "private key") {
        Err(CertificateError::Missing { .. }) => KeyPair::generate().map_err(signing)?,
        existing => signing_key(&existing?, &files.key)?,
    };
    let certificate = authority_params().self_signed(&key).map_err(signing)?;
    files.write(&certificate.pem(), &key.serialize_pem())
}

/// Must never change: issuing rebuilds the authority's name from these, not from `ca.pem`.
fn authority_params() -> CertificateParams {
    let mut params = timeless_params("Jadeflow authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn peer_params(peer: &Peer) -> Result<CertificateParams, CertificateError> {
    let mut params = timeless_params(peer.ref_host());
    let name = dns_name(peer).try_into().map_err(signing)?;
    params.subject_alt_names = vec![rcgen::SanType::DnsName(name)];
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    if let Peer::Host(_) = peer {
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    }
    Ok(params)
}

/// Valid at any time that a clock can show, since a host without one boots in 1970.
fn timeless_params(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.not_before = date_time_ymd(1970, 1, 1);
    params.not_after = date_time_ymd(9999, 12, 31);
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn signing_key(key: &PrivateKeyDer<'_>, path: &Path) -> Result<KeyPair, CertificateError> {
    KeyPair::try_from(key).map_err(|_| files::invalid(path, "is not a key that can sign"))
}

fn signing(error: rcgen::Error) -> CertificateError {
    CertificateError::Signing(error.to_string())
}
