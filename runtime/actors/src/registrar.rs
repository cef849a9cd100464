//! The actor on every host that says which others are alive.

use serde::{Deserialize, Serialize};

use crate::{Accepted, Actor, ActorRef, Context, Handler, Message, Reply, SendError, System};

/// Why a watch ended. A supervised actor's restart is no death.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Death {
    /// The actor was stopped, or its host shut down.
    Stopped,
    /// No actor had the name when the watch began.
    Absent,
    /// Its host could not be reached, or the link was lost. The actor may still run.
    Unreachable(SendError),
}

pub(crate) struct Registrar;

impl Registrar {
    pub(crate) const NAME: &str = "(registrar)";

    pub(crate) async fn has(system: &System, host: &str, actor: &str) -> Result<bool, SendError> {
        Self::on(system, host).ask(Exists(actor.into())).await
    }

    /// A watch is an ask that is answered at the death, so it ends with its link as asks do.
    pub(crate) async fn watch(system: &System, host: &str, actor: &str) -> Death {
        match Self::on(system, host).ask(Watch(actor.into())).await {
            Ok(false) => Death::Absent,
            // The registrar drops its replies when its host shuts down.
            Ok(true) | Err(SendError::NoReply { .. }) => Death::Stopped,
            Err(SendError::Stopped { host: stopped }) if *stopped == *host => Death::Stopped,
            Err(error) => Death::Unreachable(error),
        }
    }

    fn on(system: &System, host: &str) -> ActorRef<Self> {
        system.actor(host, Self::NAME)
    }
}

impl Actor for Registrar {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Exists>().add::<Watch>();
    }
}

#[derive(Serialize, Deserialize)]
struct Exists(String);

impl Message for Exists {
    const NAME: &'static str = "actors.exists/1";
    type Reply = bool;
}

impl Handler<Exists> for Registrar {
    fn handle(&mut self, Exists(name): Exists, reply: Reply<Exists>, context: &mut Context<Self>) {
        reply.send(context.system().mailbox(name.as_bytes()).is_ok());
    }
}

#[derive(Serialize, Deserialize)]
struct Watch(String);

impl Message for Watch {
    const NAME: &'static str = "actors.watch/1";
    /// Whether there was an actor to watch.
    type Reply = bool;
}

impl Handler<Watch> for Registrar {
    fn handle(&mut self, Watch(name): Watch, reply: Reply<Watch>, context: &mut Context<Self>) {
        let Ok(mailbox) = context.system().mailbox(name.as_bytes()) else {
            return reply.send(false);
        };
        context.spawn(reply.send_when(async move {
            mailbox.vitals().ended.cancelled().await;
            true
        }));
    }
}
