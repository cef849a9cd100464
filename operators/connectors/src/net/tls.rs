//! Whom a client trusts, and how it proves who it is.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jadeflow_flow::Settings;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

/// The table `tls`. Its files are read at each connection, so they may be renewed.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tls {
    authority: Option<PathBuf>,
    /// A certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Self {
        let read = |settings: &mut Settings<'_>| {
            let [authority, cert, key] = ["ca", "cert", "key"]
                .map(|name| settings.optional::<PathBuf>(name).map(|path| folder.join(path)));
            if cert.is_some() != key.is_some() {
                settings.refuse_table("`cert` and `key` go together");
            }
            Some(Self { authority, identity: cert.zip(key) })
        };
        settings.table("tls", read).unwrap_or_default()
    }

    pub fn for_sockets(&self) -> Result<Arc<ClientConfig>, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.roots()?);
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().map_err(|it| it.to_string())?;
        let builder = builder.with_root_certificates(roots);
        let config = match &self.identity {
            Some((cert, key)) => {
                let private = PrivateKeyDer::from_pem_file(key).map_err(|_| no_key(key))?;
                builder.with_client_auth_cert(certificates(cert)?, private)
            }
            None => Ok(builder.with_no_client_auth()),
        };
        config.map(Arc::new).map_err(|cause| cause.to_string())
    }

    pub fn for_http(&self) -> Result<TlsConfig, String> {
        let convert = |all: Vec<CertificateDer<'_>>| {
            Vec::from_iter(all.iter().map(|der| Certificate::from_der(der).to_owned()))
        };
        let identity = |(cert, key): &(PathBuf, PathBuf)| {
            let private = std::fs::read(key).ok().and_then(|pem| PrivateKey::from_pem(&pem).ok());
            let private = private.ok_or_else(|| no_key(key))?;
            Ok::<_, String>(ClientCert::new_with_certs(&convert(certificates(cert)?), private))
        };
        Ok(TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&convert(self.roots()?)))
            .client_cert(self.identity.as_ref().map(identity).transpose()?)
            .unversioned_rustls_crypto_provider(provider())
            .build())
    }

    fn roots(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let of_the_system = || Ok(rustls_native_certs::load_native_certs().certs);
        self.authority.as_deref().map_or_else(of_the_system, certificates)
    }
}

#[allow(deprecated, reason = "the same provider as between hosts")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    match found {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err(format!("{} holds no PEM certificate", file.display())),
        Err(cause) => Err(format!("cannot read {}: {cause}", file.display())),
    }
}

/// The parser's own message may quote the key.
fn no_key(file: &Path) -> String {
    format!("cannot read a PEM key from {}", file.display())
}
