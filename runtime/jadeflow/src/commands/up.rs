//! `jadeflow up`.

use std::pin::pin;

use tokio_util::sync::CancellationToken;

use crate::{Error, Host, Registry, Topology, off_thread};

/// Fails once the user has asked to stop.
pub(super) type GoOn<'a> = &'a dyn Fn() -> Result<(), Error>;

pub(super) async fn up(
    topology: Topology,
    name: Option<String>,
    trust_clock: bool,
    registry: Registry,
) -> Result<(), Error> {
    let interrupted = interruption()?;
    let hosts =
        topology.hosts.iter().filter(|(host, _)| name.as_ref().is_none_or(|name| name == *host));
    let announcements: Vec<_> = hosts
        .map(|(name, host)| match host.bind {
            Some(address) => format!("host {name} is up, listening on {address}"),
            None => format!("host {name} is up, dialling out"),
        })
        .collect();
    let builder = Host::builder(topology).registry(registry).trust_clock(trust_clock);
    let host = name.into_iter().fold(builder, |builder, name| builder.name(name)).start().await?;
    announcements.iter().for_each(|announcement| tracing::info!("{announcement}"));
    interrupted.await;
    host.shutdown().await;
    Ok(())
}

/// Runs work that blocks, and lets it remove its unfinished files at Ctrl-C.
pub(super) async fn interruptible<T: Send + 'static>(
    work: impl FnOnce(GoOn<'_>) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (interrupted, stop) = (interruption()?, CancellationToken::new());
    let stopped = stop.clone();
    let go_on = move || match stopped.is_cancelled() {
        true => Err(Error::Failed("it was stopped before its end".to_owned())),
        false => Ok(()),
    };
    let mut outcome = pin!(off_thread(move || work(&go_on)));
    tokio::select! {
        outcome = &mut outcome => return outcome,
        () = interrupted => stop.cancel(),
    }
    outcome.await
}

/// Ends at Ctrl-C or SIGTERM, even one that comes before it is first polled.
#[cfg(unix)]
pub(super) fn interruption() -> Result<impl Future<Output = ()>, Error> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen = |kind| {
        signal(kind).map_err(|cause| Error::Failed(format!("cannot handle signals: {cause}")))
    };
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Ends at Ctrl-C.
#[cfg(not(unix))]
pub(super) fn interruption() -> Result<impl Future<Output = ()>, Error> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
