//! What one host or client needs in order to prove who it is and to check others.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer},
    sign::CertifiedKey,
};
use tokio::{sync::watch, time::timeout};
use webpki::EndEntityCert;

use super::{
    CertificateError, Chain, Credentials, Flaw, Revocations, crypto_provider,
    files::{self, Pair, invalid},
    names,
    signing::{Office, Signer},
};
use crate::Peer;

/// Certificates, their key, the authority to trust and what it has revoked. Clones share renewals.
#[derive(Clone)]
pub struct Identity(Arc<Shared>);

struct Shared {
    peer: Peer,
    dir: PathBuf,
    file: PathBuf,
    root: RootCertStore,
    key: PrivateKeyDer<'static>,
    own: Mutex<(Arc<CertifiedKey>, Credentials)>,
    revocations: watch::Sender<Revocations>,
}

/// The time of day may be set at any moment, so no wait for it is longer.
pub(super) const LONGEST_WAIT: Duration = Duration::from_hours(1);

impl Identity {
    /// Reads `ca.pem` and the certificate and key of `peer` from `dir`, and checks that they
    /// belong together.
    pub fn load(dir: impl AsRef<Path>, peer: &Peer) -> Result<Self, CertificateError> {
        Self::read(dir.as_ref(), &Pair::of(dir.as_ref(), &peer.into())?, peer)
    }

    /// Whom the certificate names.
    pub fn peer(&self) -> &Peer {
        &self.0.peer
    }

    /// What it proves now.
    pub fn credentials(&self) -> Credentials {
        self.0.own.lock().1.clone()
    }

    pub(super) fn read(dir: &Path, files: &Pair, peer: &Peer) -> Result<Self, CertificateError> {
        let (authority, path) = (Pair::of_root(dir, dir).certificate, files.certificate.clone());
        let (root, (chain, key)) = (read_root(&authority)?, read_matching(files)?);
        let credentials = match Credentials::of(&chain, &root) {
            Ok(credentials) if credentials.peer == *peer => credentials,
            Ok(other) => return Err(invalid(&path, format!("is for {}, not {peer}", other.peer))),
            Err(Flaw::Foreign) => {
                return Err(CertificateError::ForeignAuthority { path, authority });
            }
            Err(_) => {
                return Err(invalid(&path, "is malformed, or says more than its authority may"));
            }
        };
        let own = Mutex::new((
            certified(chain, &key).map_err(|_| invalid(&path, "cannot be used"))?,
            credentials,
        ));
        let revocations = watch::Sender::new(Revocations::load(dir, &root)?);
        Ok(Self(Arc::new(Shared {
            peer: peer.clone(),
            dir: dir.into(),
            file: path,
            root,
            key,
            own,
            revocations,
        })))
    }

    pub(super) fn credentials_in(root: &str, chain: &str) -> Option<Credentials> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(files::from_pem(root));
        Credentials::of(&files::from_pem(chain), &roots).ok()
    }

    pub(crate) fn key(&self) -> &PrivateKeyDer<'static> {
        &self.0.key
    }

    pub(super) fn certified_key(&self) -> Arc<CertifiedKey> {
        self.0.own.lock().0.clone()
    }

    /// What a peer's chain proves, if it is good now.
    pub(crate) fn judge(&self, chain: &[CertificateDer<'_>]) -> Result<Credentials, Flaw> {
        let credentials = Credentials::of(chain, &self.0.root)?;
        self.time_left(&credentials).map(|_| credentials)
    }

    /// Ends when these very credentials are no longer good.
    pub(super) async fn until_flawed(&self, credentials: &Credentials) -> Flaw {
        let mut revocations = self.0.revocations.subscribe();
        loop {
            match self.time_left(credentials) {
                Ok(left) => _ = timeout(left.min(LONGEST_WAIT), revocations.changed()).await,
                Err(flaw) => return flaw,
            }
        }
    }

    pub(super) fn is_revoked(&self, credentials: &Credentials) -> bool {
        self.0.revocations.borrow().cover(credentials)
    }

    pub(super) fn revocations(&self) -> watch::Receiver<Revocations> {
        self.0.revocations.subscribe()
    }

    /// Heeds those of some notices that are genuine, and saves them. It blocks on the disk.
    pub(super) fn heed(&self, notices: &Chain) -> Result<(), CertificateError> {
        let Shared { revocations, root, dir, .. } = &*self.0;
        // They are checked apart from the list, for which every handshake would wait.
        let mut genuine = Revocations::default();
        genuine.add(notices, root);
        let genuine = genuine.notices();
        revocations.send_if_modified(|known| known.add(&genuine, root));
        if genuine.is_empty() { Ok(()) } else { Revocations::save(&genuine, dir, root) }
    }

    pub(super) fn renews(&self) -> bool {
        self.renewers_certificate().is_some()
    }

    /// A new lease for a key, if this is a renewer.
    pub(super) fn lease(&self, key: &[u8]) -> Option<Result<Chain, CertificateError>> {
        let signer = Signer::new(Office::Renewer, &self.0.key, Some(self.renewers_certificate()?));
        Some(signer.and_then(|signer| signer.lease(key, self.credentials().lifetime())))
    }

    /// Shows a new lease from now on, and saves it. It blocks on the disk.
    pub(super) fn take_lease(&self, mut chain: Chain) -> Result<(), CertificateError> {
        let (old_chain, old) = (self.certified_key().cert.clone(), self.credentials());
        let own_right = self.renewers_certificate();
        let lasting = old_chain
            .into_iter()
            .skip(1)
            .filter(|it| !is_renewers(it) || own_right.as_ref() == Some(it));
        chain.extend(Vec::from_iter(lasting.filter(|it| !chain.contains(it))));
        let new = Credentials::of(&chain, &self.0.root)
            .ok()
            .filter(|new| new.are_like(&old) && new.term.end >= old.term.end);
        let certified = certified(chain.clone(), &self.0.key).ok();
        let no_use =
            || CertificateError::Signing("the new lease is no better than the old".to_owned());
        *self.0.own.lock() = certified.zip(new).ok_or_else(no_use)?;

        // A file that has been given other roles or another key meanwhile is for the next start.
        let _lock = files::lock(&self.0.dir)?;
        match Credentials::of(&files::read_chain(&self.0.file)?, &self.0.root) {
            Ok(saved) if saved.are_like(&old) => files::write_chain(&self.0.file, &chain),
            _ => Ok(()),
        }
    }

    fn time_left(&self, credentials: &Credentials) -> Result<Duration, Flaw> {
        if self.is_revoked(credentials) {
            return Err(Flaw::Revoked);
        }
        credentials.expires().duration_since(SystemTime::now()).map_err(|_| Flaw::Expired)
    }

    fn renewers_certificate(&self) -> Option<CertificateDer<'static>> {
        let (certified, credentials) = &*self.0.own.lock();
        let is_own = |it: EndEntityCert| *it.subject_public_key_info() == *credentials.key;
        let found = certified
            .cert
            .iter()
            .find(|it| is_renewers(it) && EndEntityCert::try_from(*it).is_ok_and(is_own));
        found.cloned()
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Identity({})", self.peer())
    }
}

pub(super) fn read_root(path: &Path) -> Result<RootCertStore, CertificateError> {
    let mut root = RootCertStore::empty();
    let (added, _) = root.add_parsable_certificates(files::read_chain(path)?);
    (added > 0).then_some(root).ok_or_else(|| invalid(path, "is not a valid certificate"))
}

/// Reads certificates and a key, and checks that the first is that key's.
pub(super) fn read_matching(
    files: &Pair,
) -> Result<(Chain, PrivateKeyDer<'static>), CertificateError> {
    let (chain, key) = (files::read_chain(&files.certificate)?, files::read_key(&files.key)?);
    match certified(chain.clone(), &key) {
        Ok(_) => Ok((chain, key)),
        Err(rustls::Error::InvalidCertificate(_)) => {
            Err(invalid(&files.certificate, "is not a valid certificate"))
        }
        Err(_) => {
            Err(invalid(&files.key, format!("is not the key of {}", files.certificate.display())))
        }
    }
}

fn certified(chain: Chain, key: &PrivateKeyDer<'_>) -> Result<Arc<CertifiedKey>, rustls::Error> {
    CertifiedKey::from_der(chain, key.clone_key(), &crypto_provider()).map(Arc::new)
}

fn is_renewers(certificate: &CertificateDer<'_>) -> bool {
    EndEntityCert::try_from(certificate)
        .is_ok_and(|it| it.valid_dns_names().any(|name| name == names::RENEWER))
}
