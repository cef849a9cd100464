//! Slow actors, and bulk beside control traffic.

use std::time::Duration;

use futures_util::FutureExt;
use jadeflow_actors::{ActorRef, Pause, System};
use tokio::sync::mpsc;

use crate::support::*;

const PARCEL_BYTES: usize = 16 << 10;

/// A window of credits, the frame that crosses it, and room for headers.
const MOST_WAITING_BYTES: usize = (1 << 20) + 2 * PARCEL_BYTES;

/// An actor on `hub` that takes its next parcel only when the test drops the last one's pause.
async fn slow_actor(hub: &System, sender: &System) -> (ActorRef<Porter>, Deliveries) {
    let (deliveries, delivered) = mpsc::unbounded_channel();
    hub.spawn("porter", Porter(deliveries)).unwrap();
    (sender.look_up("hub", "porter").await.unwrap(), delivered)
}

type Deliveries = mpsc::UnboundedReceiver<(u32, Pause)>;

/// Sends the next parcel unless that would have to wait.
fn try_send<const BULK: bool>(porter: &ActorRef<Porter>, sent: &mut u32) -> bool {
    let outcome = porter.tell(Parcel::<BULK>::new(*sent, PARCEL_BYTES)).now_or_never();
    *sent += u32::from(outcome.is_some());
    outcome.transpose().unwrap().is_some()
}

async fn outrun_tenfold<const BULK: bool>() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let (porter, mut delivered) = slow_actor(&hub, &edge).await;
    let mut sent = 0;
    for handled in 0..1000 {
        while sent == handled && !try_send::<BULK>(&porter, &mut sent) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        for _ in 0..10 {
            try_send::<BULK>(&porter, &mut sent);
        }
        let (number, _pause) = delivered.recv().await.unwrap();
        assert_eq!(number, handled);
        // This covers the outbox, QUIC's buffers and the mailbox together.
        assert!((sent - handled - 1) as usize * PARCEL_BYTES <= MOST_WAITING_BYTES);
        assert!(hub.stats().mailbox_bytes <= MOST_WAITING_BYTES);
    }
}

#[tokio::test]
async fn a_sender_ten_times_faster_than_its_receiver_holds_flat_memory() {
    outrun_tenfold::<false>().await;
    outrun_tenfold::<true>().await;
}

#[tokio::test]
async fn a_stalled_actor_blocks_no_other_on_its_link() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let (porter, mut delivered) = slow_actor(&hub, &edge).await;
    let mut sent = 0;
    eventually(async || {
        while try_send::<false>(&porter, &mut sent) {}
        hub.stats().mailbox_bytes >= 1 << 20
    })
    .await;

    let reply = probe(&edge, "hub").ask(large(8 << 20, 1)).await;
    assert_eq!(reply.unwrap(), [7]);
    for expected in 0..sent {
        assert_eq!(delivered.recv().await.unwrap().0, expected);
    }
    eventually(async || hub.stats().mailbox_bytes == 0).await;
}

#[tokio::test]
async fn a_paused_actor_holds_local_senders_back() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let (porter, mut delivered) = slow_actor(&hub, &hub).await;
    let mut sent = 0;
    // tokio would otherwise make a send wait now and then, for fairness.
    tokio::task::unconstrained(async { while try_send::<false>(&porter, &mut sent) {} }).await;
    assert!((1024..=1025).contains(&sent), "{sent}");
    for expected in 0..sent {
        assert_eq!(delivered.recv().await.unwrap().0, expected);
    }
}

#[tokio::test]
async fn a_lost_link_releases_senders_that_wait_for_credits() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let (porter, _delivered) = slow_actor(&hub, &edge).await;
    for number in 0..2 {
        porter.tell(Parcel::<false>::new(number, 2 << 20)).await.unwrap();
    }
    let (third, ()) = tokio::join!(porter.tell(Parcel::<false>::new(2, 1)), hub.shutdown());
    // It goes out on the old link only if the shutdown returned credits first.
    assert!(third.err().is_none_or(|error| error.is_unsent()));
    assert_eq!(hub.stats().mailbox_bytes, 0);
}
