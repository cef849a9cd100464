//! Where certificates and keys are kept, and how they are read and written.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use super::{CertificateError, Chain, Subject};
use crate::is_valid_host_name;

pub(super) const REVOKED: &str = "revoked.pem";
pub(super) const PUBLIC: u32 = 0o644;
const PRIVATE: u32 = 0o600;

/// The paths of some certificates and of their key.
#[derive(Debug)]
pub(super) struct Pair {
    pub(super) certificate: PathBuf,
    pub(super) key: PathBuf,
}

impl Pair {
    pub(super) fn of_root(dir: &Path, key_dir: &Path) -> Self {
        Self { certificate: dir.join("ca.pem"), key: key_dir.join("ca.key") }
    }

    pub(super) fn of_deputy(dir: &Path, key_dir: &Path) -> Self {
        Self { certificate: dir.join("deputy.pem"), key: key_dir.join("deputy.key") }
    }

    pub(super) fn of(dir: &Path, subject: &Subject) -> Result<Self, CertificateError> {
        let (folder, name) = match subject {
            Subject::Client(None) => ("", &"client".into()),
            Subject::Client(Some(name)) => ("clients", name),
            Subject::Host(name) => ("hosts", name),
            Subject::Deputy(name) => ("deputies", name),
        };
        let [certificate, key] =
            ["pem", "key"].map(|it| dir.join(folder).join(format!("{name}.{it}")));
        is_valid_host_name(name)
            .then_some(Self { certificate, key })
            .ok_or(CertificateError::BadHostName(name.clone()))
    }

    pub(super) fn write(
        &self,
        chain: &[CertificateDer<'_>],
        key: &PrivateKeyDer<'_>,
    ) -> Result<(), CertificateError> {
        self.write_text(&to_pem(chain), &pem_of("PRIVATE KEY", key.secret_der()))
    }

    /// The certificates go last, so that a crash never leaves new ones without their key.
    pub(super) fn write_text(&self, chain: &str, key: &str) -> Result<(), CertificateError> {
        write_text(&self.key, key, PRIVATE)?;
        write_text(&self.certificate, chain, PUBLIC)
    }
}

pub(super) fn read_text(path: &Path) -> Result<String, CertificateError> {
    Ok(String::from_utf8_lossy(&fs::read(path).map_err(at(path))?).into_owned())
}

pub(super) fn read_chain(path: &Path) -> Result<Chain, CertificateError> {
    let chain = Some(from_pem(&read_text(path)?)).filter(|chain| !chain.is_empty());
    chain.ok_or_else(|| invalid(path, "does not hold a PEM certificate"))
}

pub(super) fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>, CertificateError> {
    let key = PrivateKeyDer::from_pem_slice(read_text(path)?.as_bytes());
    key.map_err(|_| invalid(path, "does not hold a PEM private key"))
}

pub(super) fn write_chain(
    path: &Path,
    chain: &[CertificateDer<'_>],
) -> Result<(), CertificateError> {
    write_text(path, &to_pem(chain), PUBLIC)
}

pub(super) fn write_text(path: &Path, text: &str, mode: u32) -> Result<(), CertificateError> {
    write_atomically(path, text, mode).map_err(at(path))
}

/// It is empty if any part is garbled.
pub(super) fn from_pem(text: &str) -> Chain {
    CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().unwrap_or_default()
}

pub(super) fn to_pem(chain: &[CertificateDer<'_>]) -> String {
    chain.iter().map(|certificate| pem_of("CERTIFICATE", certificate)).collect()
}

fn pem_of(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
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
