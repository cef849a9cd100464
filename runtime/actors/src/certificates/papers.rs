//! An identity as text, to take to another machine.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    CertificateError, Identity, Revocations, Subject,
    files::{self, Pair},
    identity::read_root,
};
use crate::Peer;

/// All that one host, client or deputy needs, as PEM. It holds no key but its own.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Papers {
    root: String,
    certificates: String,
    key: String,
    revoked: String,
}

impl Papers {
    /// Reads those of `subject` from the folder in which they were issued.
    pub(super) fn read(dir: &Path, files: &Pair) -> Result<Self, CertificateError> {
        let root = Pair::of_root(dir, dir).certificate;
        Ok(Self {
            revoked: files::to_pem(&Revocations::load(dir, &read_root(&root)?)?.notices()),
            root: files::read_text(&root)?,
            certificates: files::read_text(&files.certificate)?,
            key: files::read_text(&files.key)?,
        })
    }

    /// Puts a host's or a client's where [`Identity::load`] finds them. A renewed lease there stays.
    pub fn install(&self, dir: &Path, peer: &Peer) -> Result<(), CertificateError> {
        let (files, old) = (Pair::of(dir, &Subject::from(peer))?, Identity::load(dir, peer));
        let new = Identity::credentials_in(&self.root, &self.certificates);
        let is_outdated = |old: &Identity| {
            let old = old.credentials();
            new.as_ref().is_none_or(|new| !new.are_like(&old) || new.expires() > old.expires())
        };
        self.write(dir, old.as_ref().map_or(true, is_outdated).then_some(&files))
    }

    /// Puts a deputy's where [`Authority::open_or_create`](super::Authority::open_or_create) finds them.
    pub fn install_deputy(&self, dir: &Path, key_dir: &Path) -> Result<(), CertificateError> {
        let files = Pair::of_deputy(dir, key_dir);
        let is_there = files.key.exists()
            && files::read_text(&files.certificate).is_ok_and(|it| it == self.certificates);
        self.write(dir, (!is_there).then_some(&files))
    }

    fn write(&self, dir: &Path, own: Option<&Pair>) -> Result<(), CertificateError> {
        let root = Pair::of_root(dir, dir).certificate;
        if let Some(own) = own {
            let _lock = files::lock(dir)?;
            files::write_text(&root, &self.root, files::PUBLIC)?;
            own.write_text(&self.certificates, &self.key)?;
        }
        Revocations::save(&files::from_pem(&self.revoked), dir, &read_root(&root)?)
    }
}

impl std::fmt::Debug for Papers {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Papers(..)")
    }
}
