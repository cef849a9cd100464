//! Tells and asks.

use std::{assert_matches, collections::HashSet, sync::mpsc, time::Duration};

use futures_util::future::join_all;
use jadeflow_actors::{
    Accepted, Actor, ActorRef, Context, MAX_FRAME_BYTES, Peer, SendError, System,
};
use tokio::time::timeout;

use crate::support::*;

/// Runs each test twice: from the probe's own host, and from another.
macro_rules! local_and_remote {
    ($($test:ident)*) => {
        local_and_remote!(local, 0, $($test)*);
        local_and_remote!(remote, 1, $($test)*);
    };
    ($module:ident, $sender:literal, $($test:ident)*) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() {
                let fleet = super::Fleet::new();
                let systems: [_; 2] = fleet.hub_and_edge().await.into();
                let sender = systems[$sender].clone();
                let probe = super::probe(&sender, "hub");
                super::$test(super::Scene { fleet: &fleet, hub: &systems[0], sender, probe }).await;
            }
        )*}
    };
}

local_and_remote! {
    the_handler_knows_its_sender
    tells_keep_their_order_for_each_target
    concurrent_asks_get_their_own_replies
    a_reply_can_come_later_from_another_thread
    a_dropped_reply_fails_the_ask
    a_dropped_ask_does_not_disturb_the_next
    a_panic_fails_only_that_ask
    a_missing_actor_is_named
    refs_work_when_they_arrive_in_messages_and_replies
    tens_of_megabytes_go_both_ways
    a_stalled_receiver_holds_the_sender_back
}

struct Scene<'a> {
    fleet: &'a Fleet,
    hub: &'a System,
    sender: System,
    /// The probe on `hub`, as seen from `sender`.
    probe: ActorRef<Probe>,
}

async fn the_handler_knows_its_sender(Scene { sender, probe, .. }: Scene<'_>) {
    assert_eq!(probe.ask(WhoAmI()).await, Ok(sender.identity().to_string()));
}

async fn tells_keep_their_order_for_each_target(Scene { hub, sender, probe, .. }: Scene<'_>) {
    hub.spawn("second", Probe::default()).unwrap();
    let targets = [probe, sender.actor("hub", "second")];
    let numbers: Vec<_> = (0..20_000).collect();
    for &number in &numbers {
        for target in &targets {
            target.tell(Note(number)).await.unwrap();
        }
    }
    for target in targets {
        assert!(target.ask(Notes()).await.unwrap() == numbers);
    }
}

async fn concurrent_asks_get_their_own_replies(Scene { probe, .. }: Scene<'_>) {
    let replies = join_all((0..3000).map(|number| probe.ask(Echo(number.to_string())))).await;
    for (number, reply) in replies.into_iter().enumerate() {
        assert_eq!(reply, Ok(number.to_string()));
    }
}

async fn a_reply_can_come_later_from_another_thread(Scene { probe, .. }: Scene<'_>) {
    let ask = held_ask(&probe).await;
    probe.tell(ReleaseFromThread()).await.unwrap();
    assert_eq!(ask.await.unwrap(), Ok(()));
}

async fn a_dropped_reply_fails_the_ask(Scene { probe, .. }: Scene<'_>) {
    let error = probe.ask(Note(1)).await.unwrap_err();
    assert_eq!(error.to_string(), "actor probe did not reply to Note");
    assert!(!error.is_unsent());
}

async fn a_dropped_ask_does_not_disturb_the_next(Scene { probe, .. }: Scene<'_>) {
    held_ask(&probe).await.abort();
    probe.tell(ReleaseFromThread()).await.unwrap();
    assert_eq!(probe.ask(Echo("next".into())).await.unwrap(), "next");
}

async fn a_panic_fails_only_that_ask(Scene { fleet, probe, .. }: Scene<'_>) {
    probe.tell(Note(1)).await.unwrap();
    let (panicked, next) = tokio::join!(probe.ask(Panic()), probe.ask(Notes()));
    assert_eq!(panicked, Err(SendError::Panicked { actor: "probe".into(), message: "Panic" }));
    assert_eq!(next, Ok(vec![1]));
    fleet.until_logged("actor probe panicked: as asked").await;
}

async fn a_missing_actor_is_named(Scene { sender, .. }: Scene<'_>) {
    let error = sender.actor::<Probe>("hub", "nobody").ask(Notes()).await.unwrap_err();
    assert_eq!(error.to_string(), "host hub has no actor named nobody");
    assert!(error.is_unsent());
}

async fn refs_work_when_they_arrive_in_messages_and_replies(scene: Scene<'_>) {
    let introduced = scene.probe.ask(Introduce()).await.unwrap();
    assert_eq!(introduced, scene.probe);
    let ours = scene.sender.spawn("ours", Probe::default()).unwrap();
    assert_eq!(introduced.ask(CallBack(ours)).await.unwrap(), "host hub");
}

async fn tens_of_megabytes_go_both_ways(Scene { probe, .. }: Scene<'_>) {
    let reply = probe.ask(large(5 << 20, 30 << 20)).await.unwrap();
    assert!(reply == vec![7; 30 << 20]);
}

async fn a_stalled_receiver_holds_the_sender_back(Scene { hub, probe, .. }: Scene<'_>) {
    const MORE_THAN_ALL_QUEUES_HOLD: usize = 5000;
    probe.ask(Notes()).await.unwrap();
    let (resume, resumed) = mpsc::channel();
    let (stalled, has_stalled) = mpsc::channel();
    hub.spawn("stall", Stall { stalled, resumed }).unwrap();
    has_stalled.recv().unwrap();

    let mut queued = 0;
    while let Ok(sent) = timeout(Duration::from_millis(50), probe.tell(large(4096, 0))).await {
        sent.unwrap();
        queued += 1;
        assert!(queued < MORE_THAN_ALL_QUEUES_HOLD);
    }
    resume.send(()).unwrap();
    assert_eq!(probe.ask(Echo("again".into())).await.unwrap(), "again");
}

/// Blocks its system's thread until it is told to resume.
struct Stall {
    stalled: mpsc::Sender<()>,
    resumed: mpsc::Receiver<()>,
}

impl Actor for Stall {
    fn messages(_: &mut Accepted<Self>) {}

    fn started(&mut self, _: &mut Context<Self>) {
        self.stalled.send(()).unwrap();
        let _ = self.resumed.recv();
    }
}

#[tokio::test]
async fn only_listed_messages_arrive_from_other_hosts() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    assert_eq!(probe(&hub, "hub").ask(Unlisted()).await, Ok(()));
    let error = probe(&edge, "hub").ask(Unlisted()).await.unwrap_err();
    assert_eq!(error.to_string(), "actor probe does not accept Unlisted");
    fleet.until_logged("refused a message from host edge").await;
}

#[tokio::test]
async fn an_oversized_message_or_reply_fails_alone() {
    let fleet = Fleet::new();
    let (_, edge) = fleet.hub_and_edge().await;
    let probe = probe(&edge, "hub");
    let too_large = |in_reply| Err(SendError::TooLarge { message: "Resize", in_reply });
    assert_eq!(probe.ask(large(MAX_FRAME_BYTES, 1)).await, too_large(false));
    assert_eq!(probe.ask(large(1, MAX_FRAME_BYTES)).await, too_large(true));
    assert_eq!(probe.ask(large(1, 2)).await.unwrap(), [7, 7]);
}

#[tokio::test]
async fn hosts_that_flood_each_other_with_asks_do_not_deadlock() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    probe(&edge, "hub").ask(Notes()).await.unwrap();
    let flood = async |target: ActorRef<Probe>| {
        let replies = join_all((0..100).map(|_| target.ask(large(50_000, 100_000)))).await;
        replies.into_iter().map(|reply| reply.unwrap().len()).collect::<HashSet<_>>()
    };
    let lengths = tokio::join!(flood(probe(&edge, "hub")), flood(probe(&hub, "edge")));
    assert_eq!(lengths, ([100_000].into(), [100_000].into()));
}

#[tokio::test]
async fn clients_that_share_a_certificate_get_their_own_replies() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let first = probe(&fleet.dialler(Peer::Client, address(&hub)).await, "hub");
    let second = probe(&fleet.dialler(Peer::Client, address(&hub)).await, "hub");
    let waiting = held_ask(&first).await;
    assert_eq!(second.ask(WhoAmI()).await.unwrap(), "the client");
    second.tell(ReleaseFromThread()).await.unwrap();
    assert_eq!(waiting.await.unwrap(), Ok(()));
}

#[tokio::test]
async fn a_ref_to_a_clients_actor_is_not_sent() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let client = fleet.dialler(Peer::Client, address(&hub)).await;
    let ours = client.spawn("ours", Probe::default()).unwrap();
    assert_eq!(ours.ask(WhoAmI()).await.unwrap(), "the client");
    let error = probe(&client, "hub").ask(CallBack(ours)).await.unwrap_err();
    assert_matches!(error, SendError::BadMessage { .. });
}

#[tokio::test]
async fn a_ref_decoded_outside_a_message_belongs_to_no_system() {
    let fleet = Fleet::new();
    let (_, edge) = fleet.hub_and_edge().await;
    let introduced = probe(&edge, "hub").ask(Introduce()).await.unwrap();
    let config = bincode::config::standard();
    let bytes = bincode::serde::encode_to_vec(introduced, config).unwrap();
    assert_eq!(bytes, b"\x03hub\x05probe");
    let (stored, _): (ActorRef<Probe>, _) =
        bincode::serde::decode_from_slice(&bytes, config).unwrap();
    assert_eq!(stored.tell(Note(1)).await, Err(SendError::Detached { actor: "probe".into() }));
}

#[tokio::test]
async fn received_frames_are_traced_with_their_sender() {
    let fleet = Fleet::logging_at(tracing::Level::TRACE);
    let (hub, edge) = fleet.hub_and_edge().await;
    probe(&edge, "hub").ask(Echo("needle\n".into())).await.unwrap();
    let log = fleet.log();
    let frames: Vec<_> = log.lines().filter(|line| line.contains("needle")).collect();
    assert!(frames.iter().all(|line| line.contains("jadeflow_actors::frames")));
    let [ask, reply] = frames[..] else { panic!("{frames:?}") };
    assert!(ask.contains("sender=host edge remote=127.0.0.1:") && ask.ends_with(r"needle\n"));
    assert!(reply.contains(&format!("sender=host hub remote={}", address(&hub))));
}

#[tokio::test]
async fn a_dropped_ask_is_withdrawn_down_a_chain_of_actors() {
    for (first, second) in [("edge", "hub"), ("hub", "hub"), ("hub", "edge")] {
        let fleet = Fleet::new();
        let (_hub, edge) = fleet.hub_and_edge().await;
        let (first, second) = (probe(&edge, first), probe(&edge, second));
        let holder = second.clone();
        let ask = tokio::spawn(async move { first.ask(HoldAt(holder)).await });
        eventually(async || second.ask(CountHeld()).await == Ok(1)).await;
        assert_eq!(second.ask(CountAbandoned()).await, Ok(0));
        ask.abort();
        eventually(async || second.ask(CountAbandoned()).await == Ok(1)).await;
    }
}

#[tokio::test]
async fn an_ask_is_abandoned_when_its_link_ends() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let _ask = held_ask(&probe(&edge, "hub")).await;
    edge.shutdown().await;
    eventually(async || probe(&hub, "hub").ask(CountAbandoned()).await == Ok(1)).await;
}
