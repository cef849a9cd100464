//! Restarting, stopping, finding and watching actors.

use std::{
    assert_matches,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use jadeflow_actors::{Death, Peer, SendError, System};
use tokio::{sync::mpsc, task::JoinHandle};

use crate::support::*;

/// Returns once the host has the watch, since a later ask of its registrar has been answered.
async fn watch(watcher: &System, actor: &str) -> JoinHandle<Death> {
    let actor = watcher.look_up::<Probe>("hub", actor).await.unwrap();
    let mut death = Box::pin(async move { actor.watch().await });
    assert!(futures_util::poll!(&mut death).is_pending());
    watcher.look_up::<Probe>("hub", "probe").await.unwrap();
    tokio::spawn(death)
}

#[tokio::test]
async fn a_supervised_actor_is_rebuilt_and_keeps_its_mailbox() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    hub.supervise("phoenix", Probe::default).unwrap();
    let death = watch(&edge, "phoenix").await;
    for sender in [&hub, &edge] {
        let phoenix = sender.actor::<Probe>("hub", "phoenix");
        phoenix.tell(Note(1)).await.unwrap();
        phoenix.tell(Panic()).await.unwrap();
        phoenix.tell(Note(2)).await.unwrap();
        assert_eq!(phoenix.ask(Notes()).await, Ok(vec![2]));
    }
    assert_eq!((hub.stats().panics, hub.stats().restarts), (2, 2));
    assert!(!death.is_finished());
}

#[tokio::test]
async fn a_panic_in_a_task_or_in_the_factory_is_supervised_too() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let builds = AtomicUsize::new(0);
    let factory = move || {
        assert_ne!(builds.fetch_add(1, Ordering::Relaxed), 1, "the second build fails");
        Probe::default()
    };
    let phoenix = hub.supervise("phoenix", factory).unwrap();
    let held = held_ask(&phoenix).await;
    phoenix.tell(PanicInTask()).await.unwrap();
    assert_matches!(held.await.unwrap(), Err(SendError::NoReply { .. }));
    assert_eq!(phoenix.ask(CountHeld()).await, Ok(0));
    assert_eq!(hub.stats().restarts, 2);
}

#[tokio::test]
async fn a_stopped_actor_frees_its_name_and_its_watchers_hear_of_it() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    for watcher in [&hub, &edge] {
        hub.spawn("brief", Probe::default()).unwrap();
        let death = watch(watcher, "brief").await;
        assert!(hub.stop_actor("brief").await);
        assert_eq!(death.await.unwrap(), Death::Stopped);

        let absent = SendError::NoSuchActor { host: "hub".into(), actor: "brief".into() };
        assert_eq!(watcher.look_up::<Probe>("hub", "brief").await, Err(absent));
        assert_eq!(watcher.actor::<Probe>("hub", "brief").watch().await, Death::Absent);
    }
    assert!(!hub.stop_actor("brief").await);
}

#[tokio::test]
async fn an_actor_can_stop_itself() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    hub.supervise("brief", Probe::default).unwrap();
    let (death, brief) = (watch(&edge, "brief").await, edge.actor::<Probe>("hub", "brief"));
    brief.tell(Quit()).await.unwrap();
    assert_eq!(death.await.unwrap(), Death::Stopped);
    assert_matches!(brief.ask(Notes()).await, Err(SendError::NoSuchActor { .. }));
}

#[tokio::test]
async fn stopping_a_paused_actor_refuses_what_it_never_took() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let (deliveries, mut delivered) = mpsc::unbounded_channel();
    hub.spawn("porter", Porter(deliveries)).unwrap();
    let porter = edge.actor::<Porter>("hub", "porter");
    porter.tell(Parcel::<false>::new(0, 1)).await.unwrap();
    let _pause = delivered.recv().await;
    let stop = async {
        eventually(async || hub.stats().mailbox_bytes > 1000).await;
        hub.stop_actor("porter").await
    };
    let (queued, _) = tokio::join!(porter.ask(Parcel::<false>::new(1, 1000)), stop);
    assert_matches!(queued, Err(SendError::NoSuchActor { .. }));
}

#[tokio::test]
async fn a_watch_tells_a_shutdown_from_a_lost_link() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let path = Relay::start(address(&hub), Duration::ZERO).await;
    let cut_off = watch(&fleet.dialler(Peer::Client, path.address).await, "probe").await;
    path.switch_to(None);
    let lost = SendError::LinkLost { host: "hub".into() };
    assert_eq!(cut_off.await.unwrap(), Death::Unreachable(lost));

    let death = watch(&edge, "probe").await;
    hub.shutdown().await;
    assert_eq!(death.await.unwrap(), Death::Stopped);
}
