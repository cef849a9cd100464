//! Tells rustls which certificates to show, and whose to accept.

use std::{fmt, sync::Arc};

use rustls::{
    CertificateError as Refusal, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme,
    client::{
        ResolvesClientCert,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        ClientHello, ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
};

use super::{Credentials, Flaw, Identity, crypto_provider, dns_name};

/// Says whether a peer whose certificate is good has any business with this system.
#[derive(Clone)]
pub struct Gate(Arc<dyn Fn(&Credentials) -> bool + Send + Sync>);

#[derive(Debug)]
pub(crate) struct Verifier {
    identity: Identity,
    gate: Gate,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Gate {
    /// One that lets in those for whom `admits` is true.
    pub fn new(admits: impl Fn(&Credentials) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(admits))
    }
}

/// It lets in all whom the fleet's own authority has certified.
impl Default for Gate {
    fn default() -> Self {
        Self::new(|peer| !peer.is_delegated())
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Gate")
    }
}

impl Verifier {
    pub(crate) fn new(identity: &Identity, gate: &Gate) -> Arc<Self> {
        let algorithms = crypto_provider().signature_verification_algorithms;
        Arc::new(Self { identity: identity.clone(), gate: gate.clone(), algorithms })
    }

    /// A dialler has a name that it `expects`. Each flaw has an alert of its own, which tells the peer.
    fn verify(
        &self,
        first: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        expects: Option<&str>,
    ) -> Result<(), Error> {
        let chain = Vec::from_iter([first].into_iter().chain(rest).cloned());
        let flaw = match self.identity.judge(&chain) {
            Ok(peer) if expects.is_some_and(|name| name != dns_name(&peer.peer)) => {
                return Err(Refusal::NotValidForName.into());
            }
            Ok(peer) if self.gate.0(&peer) => return Ok(()),
            Ok(_) => Flaw::Unwelcome,
            Err(flaw) => flaw,
        };
        Err(flaw.for_tls().into())
    }
}

impl Flaw {
    pub(crate) const ALL: [Self; 5] =
        [Self::Foreign, Self::Malformed, Self::Expired, Self::Revoked, Self::Unwelcome];

    pub(crate) fn for_tls(self) -> Refusal {
        match self {
            Self::Foreign => Refusal::UnknownIssuer,
            Self::Malformed => Refusal::InvalidPurpose,
            Self::Expired => Refusal::Expired,
            Self::Revoked => Refusal::Revoked,
            Self::Unwelcome => Refusal::ApplicationVerificationFailure,
        }
    }
}

/// What both of rustls's verifiers must have besides.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        first: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(first, rest, Some(&name.to_str())).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for Verifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        first: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(first, rest, None).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}

impl ResolvesServerCert for Verifier {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.identity.certified_key())
    }
}

impl ResolvesClientCert for Verifier {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.identity.certified_key())
    }

    fn has_certs(&self) -> bool {
        true
    }
}
