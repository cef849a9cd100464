//! The actor on every host that keeps its lease fresh, and its list of revoked keys current.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{CertificateError, Chain, Credentials, Flaw, Identity, identity::LONGEST_WAIT};
use crate::{
    Accepted, Actor, ActorRef, Context, Handler, HostName, Message, Peer, Reply, SendError, System,
};

const PATIENCE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Warden;

/// An authority's word that some keys are revoked.
#[derive(Clone, Serialize, Deserialize)]
pub struct Notice(Vec<ByteBuf>);

impl Message for Notice {
    const NAME: &'static str = "actors.revoke/1";
    /// Once it is on the disk.
    type Reply = Result<(), String>;
}

/// Asks for all notices, once their digest is not this.
#[derive(Serialize, Deserialize)]
struct Follow(Option<u64>);

impl Message for Follow {
    const NAME: &'static str = "actors.revocations/1";
    type Reply = (u64, Notice);
}

/// Asks for a lease: for the sender's key, or for one that it vouches for.
#[derive(Serialize, Deserialize)]
struct Renew(Option<ByteBuf>);

impl Message for Renew {
    const NAME: &'static str = "actors.renew/1";
    type Reply = Result<Vec<ByteBuf>, String>;
}

/// Asks for the receiver's chain, with the lease that it has now.
#[derive(Serialize, Deserialize)]
struct Show;

impl Message for Show {
    const NAME: &'static str = "actors.show/1";
    type Reply = Vec<ByteBuf>;
}

#[derive(Serialize, Deserialize)]
struct Expiry;

impl Message for Expiry {
    const NAME: &'static str = "actors.expiry/1";
    type Reply = SystemTime;
}

impl System {
    /// Has `host` refuse the keys in a notice, and tell the hosts that follow it.
    pub async fn announce(&self, host: &str, notice: Notice) -> Result<(), String> {
        Warden::on(self, host).ask(notice).await.map_err(|error| error.to_string())?
    }

    /// When the certificate of `host` expires, unless it is renewed.
    pub async fn expiry_of(&self, host: &str) -> Result<SystemTime, SendError> {
        Warden::on(self, host).ask(Expiry).await
    }

    /// Ends when a peer's certificate is no longer good. A host that has renewed it since the
    /// handshake shows its new lease, so that the link lasts.
    pub(crate) async fn until_flawed(&self, mut credentials: Credentials) -> Flaw {
        loop {
            let flaw = self.papers().until_flawed(&credentials).await;
            let (Flaw::Expired, Peer::Host(host)) = (flaw, credentials.peer()) else { return flaw };
            let Ok(Ok(chain)) = timeout(PATIENCE, Warden::on(self, host).ask(Show)).await else {
                return flaw;
            };
            match self.papers().judge(&decode(chain)) {
                Ok(renewed) if renewed.are_like(&credentials) => credentials = renewed,
                _ => return flaw,
            }
        }
    }

    /// Gets a new lease if a third of this one has passed. A host does so by itself.
    pub async fn renew_if_due(&self) -> Result<(), String> {
        let identity = self.papers().clone();
        if !identity.credentials().until_due().is_zero() {
            return Ok(());
        }
        let lease = lease_for(self, None).await?;
        save(move || identity.take_lease(decode(lease))).await
    }
}

impl Warden {
    pub(crate) const NAME: &str = "(warden)";

    fn on(system: &System, host: &str) -> ActorRef<Self> {
        system.actor(host, Self::NAME)
    }
}

impl Notice {
    pub(super) fn of(certificates: &Chain) -> Self {
        Self(encode(certificates))
    }

    async fn heed(self, identity: Identity) -> Result<(), String> {
        save(move || identity.heed(&decode(self.0))).await
    }
}

/// From this host if it is a renewer, and else from its parents. Without a `key` it is for its own.
async fn lease_for(system: &System, key: Option<ByteBuf>) -> Result<Vec<ByteBuf>, String> {
    let identity = system.papers();
    if let Some(lease) = identity.lease(key.as_deref().unwrap_or(&identity.credentials().key)) {
        return lease.map(|chain| encode(&chain)).map_err(|error| error.to_string());
    }
    let mut failure = "there is no host to ask".to_owned();
    for parent in system.parents() {
        match timeout(PATIENCE, Warden::on(system, parent).ask(Renew(key.clone()))).await {
            Ok(Ok(Ok(lease))) => return Ok(lease),
            Ok(Ok(Err(cause))) => failure = cause,
            Ok(Err(error)) => failure = error.to_string(),
            Err(_) => failure = format!("host {parent} does not answer"),
        }
    }
    Err(failure)
}

async fn keep_renewed(system: System) {
    let mut last_failure = None;
    loop {
        let credentials = system.papers().credentials();
        sleep(credentials.until_due().min(LONGEST_WAIT)).await;
        let failure = system.renew_if_due().await.err();
        if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!(
                "{} cannot renew its certificate, and keeps trying: {cause}",
                system.identity()
            );
        }
        // Even a wrong clock, to which every lease looks due, must not make this spin.
        let pause = credentials.lifetime() / if failure.is_some() { 100_000 } else { 1000 };
        sleep(pause.max(RETRY / 4)).await;
        last_failure = failure;
    }
}

async fn follow(system: System, parent: HostName) {
    let mut known = None;
    loop {
        match Warden::on(&system, &parent).ask(Follow(known)).await {
            Ok((digest, notice)) if known.replace(digest) != Some(digest) => {
                if let Err(cause) = notice.heed(system.papers().clone()).await {
                    tracing::warn!("revocations are heeded, but not saved: {cause}");
                }
            }
            _ => sleep(RETRY).await,
        }
    }
}

async fn save(
    work: impl FnOnce() -> Result<(), CertificateError> + Send + 'static,
) -> Result<(), String> {
    spawn_blocking(work)
        .await
        .map_err(|panic| panic.to_string())?
        .map_err(|error| error.to_string())
}

fn encode(chain: &Chain) -> Vec<ByteBuf> {
    chain.iter().map(|certificate| ByteBuf::from(certificate.to_vec())).collect()
}

fn decode(chain: Vec<ByteBuf>) -> Chain {
    chain.into_iter().map(|bytes| bytes.into_vec().into()).collect()
}

impl Actor for Warden {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Notice>().add::<Follow>().add::<Renew>().add::<Show>().add::<Expiry>();
    }

    fn started(&mut self, context: &mut Context<Self>) {
        let system = context.system().clone();
        system
            .parents()
            .iter()
            .for_each(|parent| context.spawn(follow(system.clone(), parent.clone())));
        if !system.parents().is_empty() || system.papers().renews() {
            context.spawn(keep_renewed(system));
        }
    }
}

impl Handler<Notice> for Warden {
    fn handle(&mut self, notice: Notice, reply: Reply<Notice>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_if(|sender| sender.peer == Peer::Client) else { return };
        let (identity, pause) = (context.system().papers().clone(), context.pause());
        context.spawn(async {
            reply.send(notice.heed(identity).await);
            drop(pause);
        });
    }
}

impl Handler<Follow> for Warden {
    fn handle(&mut self, Follow(known): Follow, reply: Reply<Follow>, context: &mut Context<Self>) {
        let mut revocations = context.system().papers().revocations();
        context.spawn(reply.send_when(async move {
            _ = revocations.wait_for(|it| Some(it.digest()) != known).await;
            let revocations = revocations.borrow();
            (revocations.digest(), Notice::of(&revocations.notices()))
        }));
    }
}

impl Handler<Renew> for Warden {
    fn handle(&mut self, Renew(key): Renew, reply: Reply<Renew>, context: &mut Context<Self>) {
        let Some(reply) =
            reply.only_if(|sender| key.is_none() || sender.has(&Credentials::VOUCHER))
        else {
            return;
        };
        let (key, system) =
            (key.or(reply.credentials().map(|it| it.key.clone().into())), context.system().clone());
        context.spawn(reply.send_when(async move { lease_for(&system, key).await }));
    }
}

impl Handler<Show> for Warden {
    fn handle(&mut self, _: Show, reply: Reply<Show>, context: &mut Context<Self>) {
        reply.send(encode(&context.system().papers().certified_key().cert));
    }
}

impl Handler<Expiry> for Warden {
    fn handle(&mut self, _: Expiry, reply: Reply<Expiry>, context: &mut Context<Self>) {
        reply.send(context.system().papers().credentials().expires());
    }
}
