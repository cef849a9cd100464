//! The kinds of certificate, and how each is made.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, NameConstraints, PublicKeyData, SanType, SignatureAlgorithm,
    date_time_ymd,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{CertificateError, Chain, names};

/// Who signs. The names must never change: issuing rebuilds them, and does not read them from a file.
#[derive(Clone, Copy)]
pub(super) enum Office {
    Root,
    Deputy,
    Renewer,
}

pub(super) struct Signer {
    issuer: Issuer<'static, KeyPair>,
    /// Its own certificate, unless it is the root.
    pub certificate: Option<CertificateDer<'static>>,
}

/// The SubjectPublicKeyInfo of a P-256 key, which ends with its point.
struct PublicKey<'a>(&'a [u8]);

const POINT_BYTES: usize = 65;

type Signed<T = CertificateDer<'static>> = Result<T, CertificateError>;

impl Signer {
    pub fn new(
        office: Office,
        key: &PrivateKeyDer<'_>,
        certificate: Option<CertificateDer<'static>>,
    ) -> Signed<Self> {
        Ok(Self {
            issuer: Issuer::new(office.params(Vec::new())?, KeyPair::try_from(key)?),
            certificate,
        })
    }

    /// A certificate that never expires.
    pub fn certify(&self, key: &[u8], title: &str, names: Vec<String>) -> Signed {
        self.sign(key, &leaf(title, names)?)
    }

    /// A lease from now on, and the signer's own certificate.
    pub fn lease(&self, key: &[u8], lifetime: Duration) -> Signed<Chain> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let term = now..now.saturating_add(lifetime.as_secs()).min(u32::MAX.into());
        let mut params = leaf("Jadeflow lease", vec![names::lease_name(&term)])?;
        params.not_after = params.not_before + Duration::from_secs(term.end);
        Ok([self.sign(key, &params)?].into_iter().chain(self.certificate.clone()).collect())
    }

    /// Lets a key sign leases, and nothing else.
    pub fn appoint_renewer(&self, key: &[u8]) -> Signed {
        self.appoint(key, Office::Renewer.params(vec![names::RENEWER.into()])?, &[names::LEASES])
    }

    /// Lets a key certify hosts and clients that have no roles but those below `scope`.
    pub fn appoint_deputy(&self, key: &[u8], scope: &str) -> Signed {
        let domains = [names::HOSTS, names::CLIENT, names::LEASES, names::REVOKED, scope];
        self.appoint(key, Office::Deputy.params(vec![scope.to_owned()])?, &domains)
    }

    fn appoint(&self, key: &[u8], mut params: CertificateParams, domains: &[&str]) -> Signed {
        let permitted_subtrees =
            domains.iter().map(|it| GeneralSubtree::DnsName((*it).into())).collect();
        params.name_constraints =
            Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
        self.sign(key, &params)
    }

    fn sign(&self, key: &[u8], params: &CertificateParams) -> Signed {
        Ok(params.signed_by(&PublicKey(key), &self.issuer)?.into())
    }
}

pub(super) fn root_certificate(key: &PrivateKeyDer<'_>) -> Signed {
    Ok(Office::Root.params(Vec::new())?.self_signed(&KeyPair::try_from(key)?)?.into())
}

pub(super) fn new_key() -> Signed<PrivateKeyDer<'static>> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?.into())
}

pub(super) fn public_key(key: &PrivateKeyDer<'_>) -> Signed<Vec<u8>> {
    Ok(KeyPair::try_from(key)?.subject_public_key_info())
}

impl Office {
    fn params(self, names: Vec<String>) -> Signed<CertificateParams> {
        let (title, levels_below) = match self {
            Self::Root => ("Jadeflow authority", 1),
            Self::Deputy => ("Jadeflow deputy", 0),
            Self::Renewer => ("Jadeflow renewer", 0),
        };
        let mut params = timeless(title, names)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(levels_below));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(params)
    }
}

fn leaf(title: &str, names: Vec<String>) -> Signed<CertificateParams> {
    let mut params = timeless(title, names)?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
    Ok(params)
}

/// Valid at any time that a clock can show, since a host without one boots in 1970.
fn timeless(title: &str, names: Vec<String>) -> Signed<CertificateParams> {
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) =
        (date_time_ymd(1970, 1, 1), date_time_ymd(9999, 12, 31));
    params.distinguished_name.push(DnType::CommonName, title);
    let names = names.into_iter().map(|name| name.try_into().map(SanType::DnsName));
    params.subject_alt_names = names.collect::<Result<_, _>>()?;
    Ok(params)
}

impl PublicKeyData for PublicKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        &self.0[self.0.len().saturating_sub(POINT_BYTES)..]
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl From<rcgen::Error> for CertificateError {
    fn from(error: rcgen::Error) -> Self {
        Self::Signing(error.to_string())
    }
}
