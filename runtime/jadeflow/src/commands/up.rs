//! `jadeflow up`.

use crate::{Error, Host, Registry, Topology};

pub(super) async fn up(
    topology: Topology,
    name: Option<String>,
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
    let builder = Host::builder(topology).registry(registry);
    let host = name.into_iter().fold(builder, |builder, name| builder.name(name)).start().await?;
    announcements.iter().for_each(|announcement| tracing::info!("{announcement}"));
    interrupted.await;
    host.shutdown().await;
    Ok(())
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
