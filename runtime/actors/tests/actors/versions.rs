//! Hosts whose binaries differ.

use jadeflow_actors::{Capabilities, Peer, SystemConfig};
use quinn::ConnectionError;

use crate::support::*;

#[tokio::test]
async fn both_protocol_versions_are_named() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let peer = RawPeer::greet(&fleet, address(&hub), b"\x63\0\0\0").await;
    let expected = "the dialler speaks protocol version 99, and the listener 2";
    match peer.connection.closed().await {
        ConnectionError::ApplicationClosed(close) => assert_eq!(close.reason, expected),
        other => panic!("{other}"),
    }
    fleet.until_logged(expected).await;
    assert_eq!(hub.stats().refused_connections, 1);
}

#[tokio::test]
async fn what_a_host_lacks_is_named_and_the_link_still_works() {
    let fleet = Fleet::new();
    let having = |host, capabilities| SystemConfig {
        capabilities,
        ..SystemConfig::new(fleet.identity(&Peer::host(host)))
    };
    let older = Capabilities::from_iter([("operator window", 1)]);
    let newer = Capabilities::from_iter([("operator window", 2), ("operator smooth", 1)]);
    let bind = ANY_PORT.parse().ok();
    let hub = fleet.start_with(SystemConfig { bind, ..having("hub", older.clone()) }).await;
    let peers = vec![("hub".into(), address(&hub).to_string())];
    let edge = fleet.start_with(SystemConfig { peers, ..having("edge", newer.clone()) }).await;

    let difference = "it lacks operator smooth; has version 1 of operator window, not 2";
    let error = edge.require("hub", &newer).await.unwrap_err();
    assert_eq!(error.to_string(), format!("host hub is not compatible: {difference}"));
    fleet.until_logged(&format!("host hub runs another binary than host edge: {difference}")).await;
    assert_eq!(edge.require("hub", &older).await, Ok(()));
    assert_eq!(edge.require("edge", &newer).await, Ok(()));
    assert_eq!(probe(&edge, "hub").ask(Notes()).await, Ok(vec![]));
}
