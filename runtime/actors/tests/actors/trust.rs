//! Connections between ends that should not trust each other.

use std::{assert_matches, fs};

use jadeflow_actors::{Identity, Peer, SendError, System};

use crate::support::*;

async fn refusal(dialler: &System) -> String {
    match probe(dialler, "hub").tell(Note(1)).await {
        Err(SendError::CertificateRefused { reason, .. }) => reason,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_foreign_authority_is_refused_with_one_warning_for_many_tries() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let foreign = identity_in(&fleet.dir().join("foreign"), &Peer::host("edge"));
    let edge = fleet.start(foreign, None, &[("hub", address(&hub))]).await;
    for _ in 0..3 {
        assert_eq!(refusal(&edge).await, "its certificate is from another authority");
    }
    fleet.until_logged("it does not trust the authority that signed our certificate").await;
    assert_eq!(fleet.log().matches("WARN").count(), 1);
}

#[tokio::test]
async fn a_stranger_that_trusts_the_listener_is_still_refused() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let foreign = fleet.dir().join("foreign");
    identity_in(&foreign, &Peer::Client);
    let ending = RawPeer::dial(&foreign, address(&hub)).await.closed().await;
    assert_matches!(ending, quinn::ConnectionError::ConnectionClosed(_));
    fleet.until_logged("its certificate is from another authority").await;
}

#[tokio::test]
async fn no_other_identity_can_answer_for_a_host() {
    let fleet = Fleet::new();
    for impostor in [Peer::host("other"), Peer::host("Hub"), Peer::Client] {
        let listener = fleet.start(fleet.identity(&impostor), ANY_PORT.parse().ok(), &[]).await;
        let edge = fleet.dialler(Peer::host("edge"), address(&listener)).await;
        assert_eq!(refusal(&edge).await, "it answers as another host");
    }
}

#[tokio::test]
async fn awkward_host_names_survive_the_certificate() {
    let fleet = Fleet::new();
    for name in ["client", "7", "-", "Mixed_Case-", &"W".repeat(63)] {
        let hub = fleet.listener(name, &[]).await;
        let edge = fleet.listener("edge", &[(name, address(&hub))]).await;
        probe(&edge, name).ask(Notes()).await.unwrap();
        assert_eq!(probe(&hub, "edge").ask(WhoAmI()).await, Ok(format!("host {name}")));
    }
}

#[test]
fn renaming_files_does_not_change_an_identity() {
    let fleet = Fleet::new();
    fleet.identity(&Peer::host("edge"));
    for extension in ["pem", "key"] {
        let (from, to) = (format!("hosts/edge.{extension}"), format!("client.{extension}"));
        fs::copy(fleet.dir().join(from), fleet.dir().join(to)).unwrap();
    }
    let error = Identity::load(fleet.dir(), &Peer::Client).unwrap_err().to_string();
    assert!(error.ends_with("client.pem is for host edge, not the client"), "{error}");
}
