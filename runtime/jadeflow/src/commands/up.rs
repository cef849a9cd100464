//! `jadeflow up`.

use std::{
    fs,
    path::PathBuf,
    pin::pin,
    time::{Duration, SystemTime},
};

use tokio_util::sync::CancellationToken;

use super::Fleet;
use crate::{Error, Host, Registry, Topology, off_thread};

/// Fails once the user has asked to stop.
pub(super) type GoOn<'a> = &'a dyn Fn() -> Result<(), Error>;

/// A change counts once it has lasted from one look to the next, so that no half-saved file is read.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The files on which running hosts depend, each with its time and size when it was last looked at.
#[derive(PartialEq)]
struct Watched(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

pub(super) async fn up(
    fleet: &Fleet,
    name: Option<String>,
    trust_clock: bool,
    registry: Registry,
) -> Result<(), Error> {
    let mut interrupted = pin!(interruption()?);
    let (mut watched, topology) = (Watched::now([fleet.topology.clone()]), fleet.load()?);
    watched.add(&topology, name.as_deref());
    let builder = Host::builder(topology.clone()).registry(registry).trust_clock(trust_clock);
    let mut host = name.iter().fold(builder, |builder, name| builder.name(name)).start().await?;
    announce(&topology, host.names());
    while host.names().next().is_some() {
        tokio::select! {
                   () = &mut interrupted => {
        host.shutdown().await;
        return Ok(());
        }
                   () = watched.until_changed() => {}
               }
        let reload = async {
            let topology = fleet.load()?;
            watched.add(&topology, name.as_deref());
            let started = host.reload(topology.clone()).await?;
            tracing::info!("reloaded {}", fleet.topology.display());
            announce(&topology, started.iter().map(String::as_str));
            Ok::<_, Error>(())
        };
        if let Err(error) = reload.await {
            tracing::warn!("the topology in use stays, since the new one cannot be used: {error}");
        }
    }
    Err(Error::Failed("neither the new topology nor the old could be started".to_owned()))
}

fn announce<'a>(topology: &Topology, hosts: impl Iterator<Item = &'a str>) {
    for name in hosts {
        match topology.hosts[name].bind {
            Some(address) => tracing::info!("host {name} is up, listening on {address}"),
            None => tracing::info!("host {name} is up, dialling out"),
        }
    }
}

impl Watched {
    fn now(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let stamp =
            |file: &PathBuf| fs::metadata(file).and_then(|it| Ok((it.modified()?, it.len()))).ok();
        Self(files.into_iter().map(|file| (file.clone(), stamp(&file))).collect())
    }

    /// A host whose certificate is copied to it may be waiting for one with new roles.
    fn add(&mut self, topology: &Topology, host: Option<&str>) {
        let certificate =
            host.map(|host| topology.certificates().join("hosts").join(format!("{host}.pem")));
        let files = topology.graph_files().cloned().chain(certificate);
        let new = Self::now(files.filter(|file| self.0.iter().all(|(known, _)| known != file)));
        self.0.extend(new.0);
    }

    async fn until_changed(&mut self) {
        let look = || Self::now(self.0.iter().map(|(file, _)| file.clone()));
        let mut last = look();
        *self = loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let earlier = std::mem::replace(&mut last, look());
            if earlier == last && last != *self {
                break last;
            }
        };
    }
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
