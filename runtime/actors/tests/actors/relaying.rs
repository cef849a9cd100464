//! Hosts that only dial out, and reach each other through the host that both dial.

use jadeflow_actors::{Peer, SendError, System, SystemConfig};
use tracing::Level;

use crate::support::*;

async fn node(fleet: &Fleet, name: &str, hub: &System) -> System {
    let config = SystemConfig {
        peers: vec![("hub".into(), address(hub).to_string())],
        relays: vec!["hub".into()],
        ..SystemConfig::new(fleet.identity(&Peer::host(name)))
    };
    fleet.start_with(config).await
}

/// Only `east` is linked to the hub at first.
async fn hub_west_and_east(fleet: &Fleet) -> [System; 3] {
    let hub = fleet.listener("hub", &[]).await;
    let (west, east) = (node(fleet, "west", &hub).await, node(fleet, "east", &hub).await);
    probe(&east, "hub").ask(Notes()).await.unwrap();
    [hub, west, east]
}

#[tokio::test]
async fn asks_go_both_ways_with_their_true_sender_and_unseen_by_the_relay() {
    let fleet = Fleet::logging_at(Level::TRACE);
    let [hub, west, east] = hub_west_and_east(&fleet).await;
    assert_eq!(probe(&west, "east").ask(WhoAmI()).await.unwrap(), "host west");
    assert_eq!(probe(&east, "west").ask(WhoAmI()).await.unwrap(), "host east");
    assert!(hub.stats().relayed_packets > 0);

    probe(&west, "east").ask(Echo("needle".into())).await.unwrap();
    // The ask where it arrives, and the reply where that does.
    assert_eq!(fleet.log().matches("needle").count(), 2);
}

#[tokio::test]
async fn tells_keep_their_order_and_outlast_their_senders_shutdown() {
    let fleet = Fleet::new();
    let [_, west, east] = hub_west_and_east(&fleet).await;
    assert_eq!(probe(&west, "east").ask(large(4 << 20, 4 << 20)).await.unwrap().len(), 4 << 20);
    for number in 0..1000 {
        probe(&west, "east").tell(Note(number)).await.unwrap();
    }
    west.shutdown().await;
    let all = Ok(Vec::from_iter(0..1000));
    eventually(async || probe(&east, "east").ask(Notes()).await == all).await;
}

#[tokio::test]
async fn a_host_that_the_relay_does_not_know_is_unreachable() {
    let fleet = Fleet::new();
    let [hub, west, _] = hub_west_and_east(&fleet).await;
    let error = probe(&west, "north").tell(Note(1)).await.unwrap_err();
    assert_eq!(error.to_string(), "cannot reach host north at relay hub: no answer");
    eventually(async || hub.stats().dropped_packets > 0).await;
    let no_route = Err(SendError::NoRoute { host: "no host".into() });
    assert_eq!(probe(&west, "no host").tell(Note(1)).await, no_route);
}
