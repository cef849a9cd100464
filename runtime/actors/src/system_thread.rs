//! The life of the thread that runs a system's actors and its network I/O.

use std::{io, sync::Arc, thread, time::Duration};

use tokio::{
    runtime::{self, Runtime},
    sync::{mpsc, oneshot},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing::{dispatcher, subscriber::NoSubscriber};

use crate::{
    StartError, System, SystemConfig,
    net::{Endpoint, Links, Network},
    system::Shared,
};

/// How long shutdown waits for `spawn_blocking` work, such as a DNS look-up that hangs.
const BLOCKING_WORK_GRACE: Duration = Duration::from_secs(5);

type Started = oneshot::Sender<Result<System, StartError>>;

pub(crate) async fn start(config: SystemConfig) -> Result<System, StartError> {
    let (started, outcome) = oneshot::channel();
    let (stopping, stopped) = (CancellationToken::new(), CancellationToken::new());
    // If the caller stops waiting, nobody will hold a handle to stop the thread with.
    let stop_if_abandoned = stopping.clone().drop_guard();
    let log = dispatcher::get_default(Clone::clone);
    let body = move || {
        let _announce_end = stopped.clone().drop_guard();
        // The thread logs where its starter does, even if that subscriber is not the global one.
        let _log = (!log.is::<NoSubscriber>()).then(|| dispatcher::set_default(&log));
        match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => run_in_actix(runtime, serve(config, stopping, stopped, started)),
            Err(cause) => drop(started.send(Err(StartError::Resources(cause)))),
        }
    };
    let thread = thread::Builder::new().name("jadeflow-actors".into());
    thread.spawn(body).map_err(StartError::Resources)?;
    let ended = |_| StartError::Resources(io::Error::other("its thread ended"));
    let system = outcome.await.map_err(ended)??;
    stop_if_abandoned.disarm();
    Ok(system)
}

/// Every task, and with them the socket, has been dropped when this returns.
fn run_in_actix(runtime: Runtime, main: impl Future<Output = ()>) {
    let runtime = Arc::new(runtime);
    actix::System::with_tokio_rt(|| runtime.clone()).block_on(main);
    if let Some(runtime) = Arc::into_inner(runtime) {
        runtime.shutdown_timeout(BLOCKING_WORK_GRACE);
    }
}

async fn serve(
    config: SystemConfig,
    stopping: CancellationToken,
    stopped: CancellationToken,
    started: Started,
) {
    let endpoint = match Endpoint::bind(&config.identity, config.bind) {
        Ok(endpoint) => endpoint,
        Err(error) => return drop(started.send(Err(error))),
    };
    let identity = config.identity.peer().clone();
    let (links, dial_queues) = Links::new(identity.ref_host().into(), config.peers);
    let (launches, mut launch_queue) = mpsc::unbounded_channel();
    let system = System::new(Shared {
        identity,
        local_address: endpoint.listening_on,
        directory: Default::default(),
        links,
        launches,
        stopping: stopping.clone(),
        stopped,
    });
    let network = Network::start(system.clone(), endpoint, dial_queues);
    drop(started.send(Ok(system.clone())));

    let mut actors = JoinSet::new();
    while let Some(Some(launch)) = stopping.run_until_cancelled(launch_queue.recv()).await {
        actors.spawn_local(launch());
    }
    launch_queue.close();
    while let Some(launch) = launch_queue.recv().await {
        actors.spawn_local(launch());
    }

    system.close_mailboxes();
    while actors.join_next().await.is_some() {}
    network.close().await;
}
