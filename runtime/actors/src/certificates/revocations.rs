//! The keys that have been revoked.
//!
//! A notice is a certificate that names a key's fingerprint, followed by its deputy's if one has
//! signed it. It proves itself, so anyone may pass it on.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
};

use rustls::{RootCertStore, pki_types::CertificateDer};
use webpki::EndEntityCert;

use super::{
    CertificateError, Chain, Credentials,
    credentials::signer,
    files::{self, REVOKED},
    names,
};

/// The most keys that one authority may revoke.
const MAX_NOTICES: usize = 4096;

/// By the fingerprint of the deputy, if one has signed, and then by that of the key.
#[derive(Default)]
pub(super) struct Revocations(BTreeMap<Option<String>, BTreeMap<String, Chain>>);

impl Revocations {
    pub fn load(dir: &Path, root: &RootCertStore) -> Result<Self, CertificateError> {
        let mut revocations = Self::default();
        match files::read_chain(&dir.join(REVOKED)) {
            Err(CertificateError::Missing { .. }) => {}
            notices => _ = revocations.add(&notices?, root),
        }
        Ok(revocations)
    }

    /// Adds notices to the file in `dir`, which others may have added to as well.
    pub fn save(
        notices: &[CertificateDer<'static>],
        dir: &Path,
        root: &RootCertStore,
    ) -> Result<(), CertificateError> {
        let _lock = files::lock(dir)?;
        let mut all = Self::load(dir, root)?;
        if all.add(notices, root) {
            files::write_chain(&dir.join(REVOKED), &all.notices())
        } else {
            Ok(())
        }
    }

    /// Takes those of some notices that are genuine. Returns whether any was new.
    pub fn add(&mut self, notices: &[CertificateDer<'static>], root: &RootCertStore) -> bool {
        let mut has_news = false;
        for (at, der) in notices.iter().enumerate() {
            let Ok(notice) = EndEntityCert::try_from(der) else { continue };
            let Some(key_id) =
                notice.valid_dns_names().find_map(|it| names::below(it, names::REVOKED))
            else {
                continue;
            };
            if self.0.values().any(|known| known.get(key_id).is_some_and(|it| it[0] == *der)) {
                continue;
            }
            let chain = &notices[at..notices.len().min(at + 2)];
            let Ok(deputy) = signer(&notice, &chain[1..], root) else { continue };
            let chain = chain[..1 + usize::from(deputy.is_some())].to_vec();
            let known = self.0.entry(deputy.map(|it| it.key_id)).or_default();
            has_news |=
                known.len() < MAX_NOTICES && known.insert(key_id.to_owned(), chain).is_none();
        }
        has_news
    }

    pub fn notices(&self) -> Chain {
        self.0.values().flat_map(BTreeMap::values).flatten().cloned().collect()
    }

    /// It differs between any two lists that do.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.0.values().flat_map(BTreeMap::keys).for_each(|key_id| key_id.hash(&mut hasher));
        hasher.finish()
    }

    /// A deputy revokes only what it has issued, and falls together with all that.
    pub fn cover(&self, credentials: &Credentials) -> bool {
        let (key_id, deputy) =
            (credentials.key_id(), credentials.deputy.as_ref().map(|it| &it.key_id));
        self.has(None, &key_id)
            || deputy.is_some_and(|it| self.has(None, it) || self.has(Some(it), &key_id))
    }

    pub fn has(&self, deputy: Option<&String>, key_id: &str) -> bool {
        self.0.get(&deputy.cloned()).is_some_and(|known| known.contains_key(key_id))
    }
}
