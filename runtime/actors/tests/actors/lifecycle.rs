//! Starting and stopping systems, actors and their tasks.

use std::{assert_matches, future::pending, net::UdpSocket, rc::Rc, sync::Arc, time::Duration};

use jadeflow_actors::{
    Accepted, Actor, Context, Handler, Peer, Reply, SendError, SpawnError, System, SystemConfig,
};
use tokio::sync::mpsc;

use crate::support::*;

/// Runs a closure when it starts.
struct Script(Option<Start>);

type Start = Box<dyn FnOnce(&mut Context<Script>) + Send>;

fn script(start: impl FnOnce(&mut Context<Script>) + Send + 'static) -> Script {
    Script(Some(Box::new(start)))
}

impl Actor for Script {
    fn messages(_: &mut Accepted<Self>) {}

    fn started(&mut self, context: &mut Context<Self>) {
        self.0.take().unwrap()(context);
    }
}

#[tokio::test]
async fn a_taken_port_is_named() {
    let fleet = Fleet::new();
    let taken = address(&fleet.listener("hub", &[]).await);
    let identity = fleet.identity(&Peer::host("second"));
    let config = SystemConfig { bind: Some(taken), ..SystemConfig::new(identity) };
    let error = System::start(config).await.unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot listen on {taken}: ")), "{error}");
}

#[tokio::test]
async fn spawn_refuses_what_could_not_be_addressed() {
    struct Ambiguous;
    impl Actor for Ambiguous {
        fn messages(accepted: &mut Accepted<Self>) {
            accepted.add::<Note>().add::<Note>();
        }
    }
    impl Handler<Note> for Ambiguous {
        fn handle(&mut self, _: Note, _: Reply<Note>, _: &mut Context<Self>) {}
    }

    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let spawn = |name: &str| hub.spawn(name, Probe::default()).unwrap_err();
    assert_eq!(spawn("probe"), SpawnError::NameTaken("probe".into()));
    assert_eq!(spawn(&"x".repeat(256)), SpawnError::BadName("x".repeat(256)));
    assert_eq!(hub.spawn("two", Ambiguous).unwrap_err(), SpawnError::RepeatedMessage("Note"));
}

#[tokio::test]
async fn timers_and_tasks_reenter_the_actor_and_survive_panics() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    let (events, mut seen) = mpsc::unbounded_channel();
    let start = move |context: &mut Context<Script>| {
        context.spawn(async { panic!("in a task") });
        context.then(async { Rc::new("then") }, move |_, not_send, context| {
            events.send(*not_send).unwrap();
            context.after(Duration::from_millis(1), move |_, context| {
                events.send("after").unwrap();
                context.every(Duration::from_millis(1), move |_, _| {
                    if events.send("every").is_ok() {
                        std::panic::resume_unwind(Box::new("in a timer"));
                    }
                });
            });
        });
    };
    hub.spawn("script", script(start)).unwrap();
    for expected in ["then", "after", "every", "every"] {
        assert_eq!(seen.recv().await, Some(expected));
    }
    fleet.until_logged("actor script panicked: in a task").await;
    fleet.until_logged("actor script panicked: in a timer").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn shutdown_drops_actors_and_their_tasks_and_frees_the_port() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    let ask = held_ask(&probe(&edge, "hub")).await;
    let token = Arc::new(());
    let held_by_task = token.clone();
    let start = |context: &mut Context<Script>| {
        context.then(pending::<()>(), |_, (), _| drop(held_by_task));
    };
    hub.spawn("script", script(start)).unwrap();

    hub.shutdown().await;
    assert_eq!(Arc::strong_count(&token), 1);
    UdpSocket::bind(address(&hub)).unwrap();
    assert_matches!(ask.await.unwrap(), Err(SendError::NoReply { .. }));
    fleet.until_logged("the link to host hub ended").await;
    assert!(fleet.log().contains("the link to host hub ended: closed"));
}

#[tokio::test]
async fn shutdown_delivers_what_was_told_before_it() {
    let fleet = Fleet::new();
    let (hub, edge) = fleet.hub_and_edge().await;
    for number in 0..1000 {
        probe(&edge, "hub").tell(Note(number)).await.unwrap();
    }
    edge.shutdown().await;
    eventually(async || probe(&hub, "hub").ask(Notes()).await.unwrap().len() == 1000).await;
}

#[tokio::test]
async fn a_stopped_system_refuses_work() {
    let fleet = Fleet::new();
    let (_, edge) = fleet.hub_and_edge().await;
    probe(&edge, "hub").ask(Notes()).await.unwrap();
    edge.stop();
    assert_eq!(edge.spawn("late", Probe::default()).unwrap_err(), SpawnError::Stopped);
    edge.shutdown().await;
    for host in ["edge", "hub"] {
        let sent = probe(&edge, host).tell(Note(1)).await;
        assert_eq!(sent, Err(SendError::Stopped { host: "edge".into() }));
    }
}
