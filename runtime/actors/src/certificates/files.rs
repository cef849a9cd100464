//! Where certificates and keys are kept, and how they are read and written.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use rustls::pki_types::pem::PemObject;

use super::CertificateError;
use crate::{Peer, is_valid_host_name};

/// The paths of a certificate and its key.
#[derive(Debug)]
pub(super) struct Pair {
    pub(super) certificate: PathBuf,
    pub(super) key: PathBuf,
}

impl Pair {
    pub(super) fn of_authority(dir: &Path) -> Self {
        Self::named(dir, "ca")
    }

    pub(super) fn of_peer(dir: &Path, peer: &Peer) -> Result<Self, CertificateError> {
        match peer {
            Peer::Client => Ok(Self::named(dir, "client")),
            Peer::Host(host) if is_valid_host_name(host) => {
                Ok(Self::named(&dir.join("hosts"), host))
            }
            Peer::Host(host) => Err(CertificateError::BadHostName(host.clone())),
        }
    }

    /// The certificate goes last, so that a crash never leaves one without its key.
    pub(super) fn write(&self, certificate: &str, key: &str) -> Result<(), CertificateError> {
        write_atomically(&self.key, key, 0o600).map_err(at(&self.key))?;
        write_atomically(&self.certificate, certificate, 0o644).map_err(at(&self.certificate))
    }

    fn named(dir: &Path, stem: &str) -> Self {
        Self { certificate: dir.join(format!("{stem}.pem")), key: dir.join(format!("{stem}.key")) }
    }
}

/// Reads the first PEM section of type `T`. `what` names that type for the error.
pub(super) fn read_pem<T: PemObject>(path: &Path, what: &str) -> Result<T, CertificateError> {
    let text = fs::read(path).map_err(at(path))?;
    T::from_pem_slice(&text).map_err(|_| invalid(path, format!("does not hold a PEM {what}")))
}

/// Creates `dir`, and keeps other writers out of it until the result is dropped.
pub(super) fn lock(dir: &Path) -> Result<fs::File, CertificateError> {
    let lock = || {
        fs::create_dir_all(dir)?;
        let handle = fs::File::open(dir)?;
        handle.lock()?;
        Ok(handle)
    };
    lock().map_err(at(dir))
}

pub(super) fn invalid(path: &Path, problem: impl Into<String>) -> CertificateError {
    CertificateError::Invalid { path: path.into(), problem: problem.into() }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> CertificateError {
    move |cause| match cause.kind() {
        io::ErrorKind::NotFound => CertificateError::Missing { path: path.into() },
        _ => CertificateError::Io { path: path.into(), cause },
    }
}

fn write_atomically(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let dir = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    fs::File::open(dir)?.sync_all()
}
