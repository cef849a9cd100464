//! The authority's files.

use std::{assert_matches, fs, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use jadeflow_actors::{Authority, CertificateError, Identity, Peer};
use rustls::pki_types::{CertificateDer, UnixTime, pem::PemObject};
use tempfile::TempDir;

use crate::support::identity_in;

fn hub() -> Peer {
    Peer::host("hub")
}

/// A directory with an authority and a certificate for `hub`.
fn issued() -> TempDir {
    let dir = TempDir::new().unwrap();
    identity_in(dir.path(), &hub());
    dir
}

fn issue(dir: &Path, peer: &Peer) -> Result<bool, CertificateError> {
    Authority::open_or_create(dir, dir)?.issue(peer)
}

/// The error's text, with paths relative to `dir`.
fn describe(error: CertificateError, dir: &TempDir) -> String {
    error.to_string().replace(&format!("{}/", dir.path().display()), "")
}

#[test]
fn issuing_keeps_what_exists_and_keeps_keys_private() {
    let dir = issued();
    let read = || ["ca.pem", "hosts/hub.pem"].map(|file| fs::read(dir.path().join(file)).unwrap());
    let before = read();
    assert!(!issue(dir.path(), &hub()).unwrap());
    assert!(issue(dir.path(), &Peer::Client).unwrap());
    assert_eq!(read(), before);
    for key in ["ca.key", "client.key", "hosts/hub.key"] {
        let mode = fs::metadata(dir.path().join(key)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{key}");
    }
}

#[test]
fn racing_issuers_agree_on_one_authority_and_one_certificate() {
    let dir = TempDir::new().unwrap();
    let made = std::thread::scope(|scope| {
        let issuers = [(); 4].map(|()| scope.spawn(|| issue(dir.path(), &hub()).unwrap()));
        issuers.map(|issuer| issuer.join().unwrap())
    });
    assert_eq!(made.iter().filter(|made| **made).count(), 1);
}

#[test]
fn without_its_key_an_authority_only_checks() {
    let dir = issued();
    fs::remove_file(dir.path().join("ca.key")).unwrap();
    assert!(!issue(dir.path(), &hub()).unwrap());
    assert_eq!(
        describe(issue(dir.path(), &Peer::Client).unwrap_err(), &dir),
        "cannot sign for the client: the authority's key ca.key is absent"
    );
}

#[test]
fn files_from_another_authority_are_named() {
    let not_signed = "hosts/hub.pem was not signed by the authority in ca.pem";
    let cases: [(&[&str], Peer, &str); 3] = [
        (&["hosts/hub.pem", "hosts/hub.key"], hub(), not_signed),
        (&["hosts/hub.key"], hub(), "hosts/hub.key is not the key of hosts/hub.pem"),
        (&["ca.key"], Peer::Client, "ca.key is not the key of ca.pem"),
    ];
    let foreign = issued();
    for (files, peer, expected) in cases {
        let dir = issued();
        for file in files {
            fs::copy(foreign.path().join(file), dir.path().join(file)).unwrap();
        }
        assert_eq!(describe(issue(dir.path(), &peer).unwrap_err(), &dir), expected);
    }
}

#[test]
fn a_missing_or_garbled_file_is_named() {
    for file in ["ca.pem", "hosts/hub.pem", "hosts/hub.key"] {
        let dir = issued();
        let path = dir.path().join(file);
        let load = || Identity::load(dir.path(), &hub()).unwrap_err();
        fs::write(&path, "garbage").unwrap();
        assert!(describe(load(), &dir).starts_with(&format!("{file} does not hold a PEM")));
        fs::remove_file(&path).unwrap();
        assert_matches!(load(), CertificateError::Missing { path: missing } if missing == path);
    }
}

#[test]
fn bad_host_names_are_refused() {
    let dir = issued();
    for name in ["", "../ca", "a.b", "é", &"x".repeat(64)] {
        let outcome = issue(dir.path(), &Peer::host(name));
        assert_matches!(outcome, Err(CertificateError::BadHostName(_)), "{name}");
    }
}

#[test]
fn certificates_are_valid_to_a_clock_that_reads_1970() {
    let dir = issued();
    let read = |file| CertificateDer::from_pem_file(dir.path().join(file)).unwrap();
    let (authority, hub) = (read("ca.pem"), read("hosts/hub.pem"));
    let roots = [webpki::anchor_from_trusted_cert(&authority).unwrap()];
    let (boot, usage) =
        (UnixTime::since_unix_epoch(Duration::ZERO), webpki::KeyUsage::server_auth());
    let hub = webpki::EndEntityCert::try_from(&hub).unwrap();
    let algorithms = webpki::ALL_VERIFICATION_ALGS;
    assert!(hub.verify_for_usage(algorithms, &roots, &[], boot, usage, None, None).is_ok());
}
