//! What a host does with bytes that are right, and with bytes that are wrong.

use quinn::ConnectionError;

use crate::support::*;

const ASK_9: &[u8] = b"\x02\x09\0\0\0\0\0\0\0";

#[tokio::test]
async fn a_bad_message_costs_only_its_own_ask() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let mut peer = RawPeer::connect(&fleet, address(&hub)).await;
    let deeply_nested = [&b"\x05probe\x04Nest"[..], &[1; 100_000], &[0]].concat();
    let cases: [(&[u8], u8); 7] = [
        (&deeply_nested, 3),
        (b"\x02\xff\xfe\x04Echo\x00", 1),
        (b"\x05probe\x07Unknown", 2),
        (b"\x05probe\x04Echo", 3),
        (b"\x05probe\x04Echo\x02\xff\xfe", 3),
        (b"\x05probe\x04Echo\x01ab", 3),
        (b"\x05probe\x04Echo\xfd\xff\xff\xff\xff\xff\xff\xff\x7f", 3),
    ];
    for (request, failure) in cases {
        let reply = peer.exchange(&[ASK_9, request].concat()).await;
        assert_eq!(reply, [4, 9, 0, 0, 0, 0, 0, 0, 0, failure], "{}", request.escape_ascii());
    }
    let reply = peer.exchange(&[ASK_9, b"\x05probe\x04Echo\x02hi"].concat()).await;
    assert_eq!(reply, b"\x03\x09\0\0\0\0\0\0\0\x02hi");
    assert_eq!((hub.stats().bad_payloads, hub.stats().refused_messages), (5, 2));
    fleet.until_logged("Nest: it is nested too deeply").await;
}

#[tokio::test]
async fn a_bad_greeting_costs_only_its_own_connection() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    for greeting in [&b"\x02\0\0\0\xff\xff\xff\xff"[..], b"\x02\0\0\0\x01\0\0\0\0"] {
        RawPeer::greet(&fleet, address(&hub), greeting).await.connection.closed().await;
    }
    fleet.until_logged("its greeting is malformed: it is too long").await;
    eventually(async || hub.stats().refused_connections == 2).await;
    assert_eq!(probe(&edge, "hub").ask(Notes()).await, Ok(vec![]));
}

#[tokio::test]
async fn a_bad_frame_costs_only_its_own_connection() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let bystander = held_ask(&probe(&edge, "hub")).await;
    let (oversized, empty, unknown_kind) = (b"\xff\xff\xff\xff", b"\0\0\0\0", b"\x01\0\0\0\x63");
    let (name_too_long, cut_short) = (b"\x03\0\0\0\x01\x09a", b"\xff\xff\xff\x03abc");
    for bytes in [&oversized[..], empty, unknown_kind, name_too_long, cut_short] {
        let mut peer = RawPeer::connect(&fleet, address(&hub)).await;
        peer.requests.write_all(bytes).await.unwrap();
        peer.requests.finish().unwrap();
        match peer.connection.closed().await {
            ConnectionError::ApplicationClosed(close) => assert_eq!(close.reason, "bad frame"),
            other => panic!("{other}"),
        }
    }
    fleet.until_logged("closed the link to the client, which sent an oversized frame").await;
    assert_eq!(hub.stats().bad_frames, 5);
    probe(&edge, "hub").tell(ReleaseFromThread()).await.unwrap();
    assert_eq!(bystander.await.unwrap(), Ok(()));
}
