//! Creates a fleet's authority, and issues and revokes its certificates.

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    CertificateError, Identity, Notice, Papers, Revocations, dns_name,
    files::{self, Pair},
    identity::{read_matching, read_root},
    names,
    signing::{Office, Signer, new_key, public_key, root_certificate},
};
use crate::{HostName, Peer};

/// The fleet's certificate authority, or a deputy of it.
///
/// Several processes may use its folders at once.
#[derive(Debug)]
pub struct Authority {
    dir: PathBuf,
    key_dir: PathBuf,
    is_deputy: bool,
    lifetime: Duration,
}

/// Whom a certificate is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// A host.
    Host(HostName),
    /// The client beside the authority, or one with a name, which only tells its files from others'.
    Client(Option<HostName>),
    /// An authority that grants only the roles below its own.
    Deputy(HostName),
}

/// What a certificate is to say.
#[derive(Debug, Clone)]
pub struct Applicant {
    /// Whom it is for.
    pub subject: Subject,
    /// Each is a path, such as `["member", "north", "school"]`. A deputy has one.
    pub roles: Vec<Vec<String>>,
    /// Whether it renews the leases of others.
    pub renews: bool,
}

/// More would not fit into a TLS handshake.
const MAX_ROLES: usize = 256;

impl Authority {
    /// For how long a lease lasts, unless [`Self::with_lifetime`] says.
    pub const USUAL_LIFETIME: Duration = Duration::from_hours(365 * 24);

    /// Opens the authority whose certificates are in `dir`, or makes one if there is none. Its key is
    /// in `key_dir`, and is needed only to issue and to revoke.
    pub fn open_or_create(
        dir: impl AsRef<Path>,
        key_dir: impl AsRef<Path>,
    ) -> Result<Self, CertificateError> {
        let (dir, key_dir) = (dir.as_ref().to_owned(), key_dir.as_ref().to_owned());
        let (_lock, root) = (files::lock(&dir)?, Pair::of_root(&dir, &key_dir));
        if let Err(CertificateError::Missing { .. }) = read_root(&root.certificate) {
            // A key that is already there is kept, so that whatever it has signed stays valid.
            let key = if root.key.exists() { files::read_key(&root.key)? } else { new_key()? };
            root.write(&[root_certificate(&key)?], &key)?;
        }
        read_root(&root.certificate)?;
        let is_deputy = Pair::of_deputy(&dir, &key_dir).certificate.exists();
        Ok(Self { dir, key_dir, is_deputy, lifetime: Self::USUAL_LIFETIME })
    }

    /// Gives leases that last so long. A renewer gives those of the length of its own.
    pub fn with_lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// Makes a certificate, and returns true. If there is one that says the same and is neither revoked
    /// nor due for renewal, checks it as [`Identity::load`] does and returns false.
    pub fn issue(&self, applicant: impl Into<Applicant>) -> Result<bool, CertificateError> {
        let Applicant { subject, roles, renews } = applicant.into();
        let (_lock, files) = (files::lock(&self.dir)?, self.files_of(&subject)?);
        let roles = BTreeSet::from_iter(roles.iter().map(|role| names::role_name(role)));
        if roles.len() > MAX_ROLES {
            return Err(CertificateError::Signing(format!(
                "{subject} has more than {MAX_ROLES} roles"
            )));
        }
        let Some(peer) = subject.peer() else {
            return self.appoint(&subject, &files, roles.first());
        };
        let old = files
            .certificate
            .exists()
            .then(|| Identity::read(&self.dir, &files, &peer))
            .transpose()?;
        let old = old.filter(|old| !old.is_revoked(&old.credentials()));
        if let Some(old) =
            old.as_ref().filter(|it| it.credentials().roles == roles && it.renews() == renews)
        {
            let is_fresh = !old.credentials().until_due().is_zero()
                && old.credentials().lifetime().as_secs() == self.lifetime.as_secs();
            if is_fresh || !self.own_files().key.exists() {
                return Ok(false);
            }
        }
        let signer = self.signer(&subject)?;
        let key = old.map_or_else(new_key, |old| Ok(old.key().clone_key()))?;
        let public = public_key(&key)?;
        let mut chain = signer.lease(&public, self.lifetime)?;
        let names = [dns_name(&peer)].into_iter().chain(roles).collect();
        chain.push(signer.certify(&public, peer.ref_host(), names)?);
        chain.extend(renews.then(|| signer.appoint_renewer(&public)).transpose()?);
        files.write(&chain, &key).map(|()| true)
    }

    /// What has been issued for a subject, to take to its machine.
    pub fn papers(&self, subject: &Subject) -> Result<Papers, CertificateError> {
        Papers::read(&self.dir, &self.files_of(subject)?)
    }

    /// Whether it has issued a certificate for a subject.
    pub fn has_issued(&self, subject: &Subject) -> bool {
        self.files_of(subject).is_ok_and(|files| files.certificate.exists())
    }

    /// Revokes a subject's key, so that its next certificate has another. Returns the notice of all
    /// that are revoked, of which hosts must be [told](crate::System::announce).
    pub fn revoke(&self, subject: &Subject) -> Result<Notice, CertificateError> {
        let (signer, (_, key)) = (self.signer(subject)?, read_matching(&self.files_of(subject)?)?);
        let public = public_key(&key)?;
        let name = format!("{}.{}", names::fingerprint(&public), names::REVOKED);
        let notice = signer.certify(&public, "Jadeflow revocation", vec![name])?;
        let notice = Vec::from_iter([notice].into_iter().chain(signer.certificate));
        Revocations::save(&notice, &self.dir, &self.root()?)?;
        Ok(Notice::of(&Revocations::load(&self.dir, &self.root()?)?.notices()))
    }

    fn appoint(
        &self,
        subject: &Subject,
        files: &Pair,
        scope: Option<&String>,
    ) -> Result<bool, CertificateError> {
        let scope = scope.filter(|_| !self.is_deputy);
        let scope = scope
            .ok_or(CertificateError::Signing("only the fleet's authority has deputies".into()))?;
        if files.certificate.exists() {
            let key_id = names::fingerprint(&public_key(&read_matching(files)?.1)?);
            if !Revocations::load(&self.dir, &self.root()?)?.has(None, &key_id) {
                return Ok(false);
            }
        }
        let (signer, key) = (self.signer(subject)?, new_key()?);
        files.write(&[signer.appoint_deputy(&public_key(&key)?, scope)?], &key).map(|()| true)
    }

    fn signer(&self, subject: &Subject) -> Result<Signer, CertificateError> {
        let own = self.own_files();
        if !own.key.exists() {
            return Err(CertificateError::NoAuthorityKey {
                subject: subject.clone(),
                path: own.key,
            });
        }
        let (mut chain, key) = read_matching(&own)?;
        match self.is_deputy {
            true => Signer::new(Office::Deputy, &key, chain.pop()),
            false => Signer::new(Office::Root, &key, None),
        }
    }

    fn root(&self) -> Result<rustls::RootCertStore, CertificateError> {
        read_root(&Pair::of_root(&self.dir, &self.key_dir).certificate)
    }

    fn own_files(&self) -> Pair {
        (if self.is_deputy { Pair::of_deputy } else { Pair::of_root })(&self.dir, &self.key_dir)
    }

    /// A deputy's key is an authority's too.
    fn files_of(&self, subject: &Subject) -> Result<Pair, CertificateError> {
        Pair::of(if subject.peer().is_some() { &self.dir } else { &self.key_dir }, subject)
    }
}

impl Subject {
    fn peer(&self) -> Option<Peer> {
        match self {
            Self::Host(name) => Some(Peer::Host(name.clone())),
            Self::Client(_) => Some(Peer::Client),
            Self::Deputy(_) => None,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(name) => write!(formatter, "host {name}"),
            Self::Client(None) => formatter.write_str("the client"),
            Self::Client(Some(name)) => write!(formatter, "client {name}"),
            Self::Deputy(name) => write!(formatter, "the authority of {name}"),
        }
    }
}

impl From<&Peer> for Subject {
    fn from(peer: &Peer) -> Self {
        if let Peer::Host(name) = peer { Self::Host(name.clone()) } else { Self::Client(None) }
    }
}

/// With no roles.
impl From<&Peer> for Applicant {
    fn from(peer: &Peer) -> Self {
        Self { subject: peer.into(), roles: Vec::new(), renews: false }
    }
}
