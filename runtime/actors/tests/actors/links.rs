//! Dialling, losing and regaining connections.

use std::{assert_matches, net::UdpSocket, time::Duration};

use futures_util::future::join_all;
use jadeflow_actors::{Peer, SendError, System, SystemConfig};

use crate::support::*;

fn lost(host: &str) -> Result<(), SendError> {
    Err(SendError::LinkLost { host: host.into() })
}

/// The host `edge`, which reaches `hub` only through the relay.
async fn edge_behind_relay(fleet: &Fleet, one_way_delay: Duration) -> (System, Relay) {
    let hub = fleet.listener("hub", &[]).await;
    let relay = Relay::start(address(&hub), one_way_delay).await;
    (fleet.dialler(Peer::host("edge"), relay.address).await, relay)
}

#[tokio::test]
async fn a_dial_only_host_can_be_called_only_while_it_is_linked() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let (back, no_route) = (probe(&hub, "edge"), Err(SendError::NoRoute { host: "edge".into() }));
    assert_eq!(back.ask(WhoAmI()).await, no_route);
    probe(&edge, "hub").ask(Notes()).await.unwrap();
    assert_eq!(back.ask(WhoAmI()).await.unwrap(), "host hub");
    edge.shutdown().await;
    eventually(async || back.ask(WhoAmI()).await == no_route).await;
}

#[tokio::test]
async fn concurrent_senders_share_one_dial() {
    let fleet = Fleet::new();
    let (_, edge) = fleet.hub_and_edge().await;
    let probe = probe(&edge, "hub");
    assert!(join_all((0..50).map(|_| probe.ask(Notes()))).await.iter().all(Result::is_ok));
    assert_eq!(fleet.log().matches("linked to host edge").count(), 1);
}

#[tokio::test]
async fn addresses_are_resolved_at_the_dial() {
    let fleet = Fleet::new();
    let port = address(&fleet.listener("hub", &[]).await).port();
    let peers = vec![("hub".into(), format!("localhost:{port}")), ("bad".into(), "no port".into())];
    let identity = fleet.identity(&Peer::Client);
    let client = fleet.start_with(SystemConfig { peers, ..SystemConfig::new(identity) }).await;
    assert_eq!(probe(&client, "hub").ask(Notes()).await, Ok(vec![]));
    let error = probe(&client, "bad").tell(Note(1)).await.unwrap_err();
    assert!(error.to_string().starts_with("cannot reach host bad at no port: "), "{error}");
}

#[tokio::test]
async fn a_silent_address_is_reported_and_dialled_again() {
    let fleet = Fleet::new();
    let silent = UdpSocket::bind(ANY_PORT).unwrap();
    let relay = Relay::start(silent.local_addr().unwrap(), Duration::ZERO).await;
    let probe = probe(&fleet.dialler(Peer::Client, relay.address).await, "hub");
    let error = probe.tell(Note(1)).await.unwrap_err();
    assert_eq!(error.to_string(), format!("cannot reach host hub at {}: no answer", relay.address));
    assert!(error.is_unsent());

    relay.switch_to(fleet.listener("hub", &[]).await.local_address());
    assert_eq!(probe.ask(Notes()).await, Ok(vec![]));
}

#[tokio::test]
async fn a_link_too_slow_for_the_first_send_still_connects() {
    let fleet = Fleet::new();
    let (edge, _relay) = edge_behind_relay(&fleet, Duration::from_millis(600)).await;
    let probe = probe(&edge, "hub");
    assert_matches!(probe.tell(Note(1)).await, Err(SendError::Unreachable { .. }));
    eventually(async || probe.ask(Notes()).await == Ok(vec![])).await;
}

#[tokio::test]
async fn a_ref_outlives_the_restart_of_its_host() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let probe = probe(&edge, "hub");
    probe.tell(Note(1)).await.unwrap();
    hub.shutdown().await;
    fleet.start(fleet.identity(hub.identity()), hub.local_address(), &[]).await;
    eventually(async || probe.ask(Notes()).await == Ok(vec![])).await;
}

#[tokio::test]
async fn a_killed_host_fails_pending_asks() {
    let fleet = Fleet::new();
    let (edge, relay) = edge_behind_relay(&fleet, Duration::ZERO).await;
    let ask = held_ask(&probe(&edge, "hub")).await;
    relay.switch_to(None);
    assert_eq!(ask.await.unwrap(), lost("hub"));
}

#[tokio::test]
async fn a_killed_and_restarted_host_resets_its_old_connections() {
    let fleet = Fleet::new();
    let (edge, relay) = edge_behind_relay(&fleet, Duration::ZERO).await;
    let probe = probe(&edge, "hub");
    let ask = held_ask(&probe).await;
    relay.switch_to(fleet.listener("hub", &[]).await.local_address());
    let _ = probe.tell(Note(1)).await;
    assert_eq!(ask.await.unwrap(), lost("hub"));
    fleet.until_logged("the link to host hub ended: reset by peer").await;
    assert_eq!(probe.ask(CountHeld()).await, Ok(0));
}

#[tokio::test]
async fn a_restarted_dialler_replaces_its_stale_link() {
    let fleet = Fleet::new();
    let (hub, old_edge) = fleet.hub_and_edge().await;
    probe(&old_edge, "hub").ask(Notes()).await.unwrap();
    let ask = held_ask(&probe(&hub, "edge")).await;

    let new_edge = fleet.dialler(Peer::host("edge"), address(&hub)).await;
    probe(&new_edge, "hub").ask(Notes()).await.unwrap();
    assert_eq!(probe(&hub, "edge").ask(CountHeld()).await, Ok(0));
    assert_eq!(ask.await.unwrap(), lost("edge"));
}

#[tokio::test]
async fn hosts_that_dial_each_other_at_once_keep_messages_in_order() {
    let fleet = Fleet::new();
    // Which handshake ends first is a race, so it is run several times.
    for _ in 0..10 {
        dial_each_other(&fleet).await;
    }
}

async fn dial_each_other(fleet: &Fleet) {
    // The delay makes the two handshakes overlap.
    let delay = Duration::from_millis(10);
    let unused = UdpSocket::bind(ANY_PORT).unwrap();
    let to_east = Relay::start(unused.local_addr().unwrap(), delay).await;
    let west = fleet.listener("west", &[("east", to_east.address)]).await;
    let to_west = Relay::start(address(&west), delay).await;
    let east = fleet.listener("east", &[("west", to_west.address)]).await;
    to_east.switch_to(east.local_address());

    let talk = async |from, to| {
        let probe = probe(from, to);
        for number in 0..3 {
            probe.tell(Note(number)).await.unwrap();
            assert_eq!(probe.ask(Notes()).await.unwrap(), Vec::from_iter(0..=number));
        }
    };
    tokio::join!(talk(&west, "east"), talk(&east, "west"));
}
