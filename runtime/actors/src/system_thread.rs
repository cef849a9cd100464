//! The life of the thread that runs a system's actors and its network I/O.

use std::{io, sync::Arc, thread, time::Duration};

use rand::{SeedableRng, rngs::StdRng};
use tokio::{
    runtime::{self, Runtime},
    sync::{mpsc, oneshot},
    task::{JoinSet, spawn_local},
};
use tokio_util::sync::CancellationToken;
use tracing::{dispatcher, subscriber::NoSubscriber};

use crate::{
    StartError, System, SystemConfig, VirtualSocket,
    certificates::Warden,
    net::{Links, Network, Socket},
    registrar::Registrar,
    system::Shared,
};

/// How long shutdown waits for `spawn_blocking` work, such as a DNS look-up that hangs.
const BLOCKING_WORK_GRACE: Duration = Duration::from_secs(5);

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
        let runtime = match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime,
            Err(cause) => return drop(started.send(Err(StartError::Resources(cause)))),
        };
        run_in_actix(runtime, async {
            let assembled = Socket::bind(config.bind)
                .and_then(|socket| assemble(config, socket, rand::random(), stopping, stopped));
            match assembled {
                Ok((system, serve)) => {
                    drop(started.send(Ok(system)));
                    serve.await;
                }
                Err(error) => drop(started.send(Err(error))),
            }
        });
    };
    let thread = thread::Builder::new().name("jadeflow-actors".into());
    thread.spawn(body).map_err(StartError::Resources)?;
    let ended = |_| StartError::Resources(io::Error::other("its thread ended"));
    let system = outcome.await.map_err(ended)??;
    stop_if_abandoned.disarm();
    Ok(system)
}

pub(crate) fn start_here(
    config: SystemConfig,
    socket: VirtualSocket,
    seed: u64,
) -> Result<System, StartError> {
    let (stopping, stopped) = (CancellationToken::new(), CancellationToken::new());
    let (system, serve) = assemble(config, socket.into(), seed, stopping, stopped.clone())?;
    spawn_local(async move {
        let _announce_end = stopped.drop_guard();
        serve.await;
    });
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

/// The system, and the future that runs its actors until it has shut down.
fn assemble(
    config: SystemConfig,
    socket: Socket,
    seed: u64,
    stopping: CancellationToken,
    stopped: CancellationToken,
) -> Result<(System, impl Future<Output = ()>), StartError> {
    let (links, dial_queues) = Links::new(&config);
    let (launches, mut launch_queue) = mpsc::unbounded_channel();
    let system = System::new(Shared {
        identity: config.identity.clone(),
        parents: config.parents.clone(),
        local_address: config.bind.and(socket.address()),
        directory: Default::default(),
        links,
        capabilities: config.capabilities.clone(),
        tally: Default::default(),
        random: StdRng::seed_from_u64(seed).into(),
        launches,
        stopping: stopping.clone(),
        stopped,
    });
    let network = Network::start(system.clone(), config, socket, dial_queues)?;
    // These fail only if the system is stopping already.
    let _ = system.spawn(Registrar::NAME, Registrar);
    let _ = system.spawn(Warden::NAME, Warden);

    let handle = system.clone();
    let serve = async move {
        let mut actors = JoinSet::new();
        while let Some(Some(launch)) = stopping.run_until_cancelled(launch_queue.recv()).await {
            while actors.try_join_next().is_some() {}
            actors.spawn_local(launch());
        }
        launch_queue.close();
        while let Some(launch) = launch_queue.recv().await {
            actors.spawn_local(launch());
        }

        system.close_mailboxes();
        while actors.join_next().await.is_some() {}
        network.close().await;
    };
    Ok((handle, serve))
}
