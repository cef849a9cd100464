//! Typed, serialisable references to actors on any host.

use std::{any::Any, cell::Cell, fmt, marker::PhantomData, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::sync::oneshot;

use crate::{
    Actor, Death, Handler, HostName, Message, Reply, SendError, System,
    mailbox::Mailbox,
    net::{Link, PendingAsk},
    peer::CLIENT_REF_HOST,
    registrar::Registrar,
    reply::LocalAsker,
    wire::{
        codec::{self, EncodeError},
        frame::{self, Failure, Lane},
    },
};

/// Names an actor of type `A`, on this host or another.
///
/// It is resolved at each send, so it outlives connections and restarts. Sends that are awaited
/// one after another are handled in that order, except that other messages overtake
/// [bulk](Message::BULK).
pub struct ActorRef<A> {
    host: HostName,
    name: Arc<str>,
    /// `None` only if the ref was deserialised from something other than a message.
    system: Option<System>,
    actor: PhantomData<fn() -> A>,
}

impl<A> ActorRef<A> {
    /// The name of the actor's host.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The name that the actor was spawned under.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn new(host: HostName, name: Arc<str>, system: Option<System>) -> Self {
        Self { host, name, system, actor: PhantomData }
    }
}

impl<A: Actor> ActorRef<A> {
    /// Queues a message, waiting until there is room for it.
    ///
    /// `Ok` does not mean that it was handled: a lost link takes queued messages with it, and
    /// another host's refusal is only logged there. Use [`ask`](Self::ask) to be sure.
    pub async fn tell<M: Message>(&self, message: M) -> Result<(), SendError>
    where
        A: Handler<M>,
    {
        let system = self.system()?;
        if self.is_local_to(system) {
            return self.post(system, message, None).await;
        }
        loop {
            let link = system.links().with_room(&self.host, Lane::of::<M>(), &self.name).await?;
            if self.write(&link, None, &message)? {
                return Ok(());
            }
        }
    }

    /// Sends a message and waits for the reply.
    ///
    /// It has no time limit of its own, and may be dropped at any point. That withdraws it: see
    /// [`Reply::is_abandoned`].
    pub async fn ask<M: Message>(&self, message: M) -> Result<M::Reply, SendError>
    where
        A: Handler<M>,
    {
        let system = self.system()?;
        if self.is_local_to(system) {
            let (asker, outcome) = oneshot::channel();
            self.post(system, message, Some(asker)).await?;
            let outcome = outcome.await.unwrap_or(Err(Failure::NoReply));
            return outcome.map_err(|failure| self.explain::<M>(failure));
        }
        let (link, pending) = loop {
            let link = system.links().with_room(&self.host, Lane::of::<M>(), &self.name).await?;
            let pending = PendingAsk::new(link.clone(), Lane::of::<M>(), &self.name);
            if self.write(&link, Some(pending.id()), &message)? {
                break (link, pending);
            }
        };
        drop(message);
        let outcome = pending.outcome().await;
        let outcome = outcome.ok_or_else(|| SendError::LinkLost { host: self.host.clone() })?;
        let payload = outcome.map_err(|failure| self.explain::<M>(failure))?;
        attaching_refs_to(system, || codec::decode(&payload)).map_err(|reason| {
            let error = SendError::BadReply { message: M::NAME, reason };
            link.tally.update(|stats| stats.bad_payloads += 1);
            link.refusals.warn(format_args!("refused a reply from {}: {error}", link.peer()));
            error
        })
    }

    /// Waits until the actor has stopped, or can no longer be reached. Dropping it ends the watch.
    pub async fn watch(&self) -> Death {
        match self.system() {
            Ok(system) => Registrar::watch(system, &self.host, &self.name).await,
            Err(error) => Death::Unreachable(error),
        }
    }

    fn system(&self) -> Result<&System, SendError> {
        self.system.as_ref().ok_or_else(|| SendError::Detached { actor: self.name.to_string() })
    }

    fn is_local_to(&self, system: &System) -> bool {
        system.identity().ref_host() == &*self.host
    }

    async fn post<M: Message>(
        &self,
        system: &System,
        message: M,
        asker: Option<LocalAsker<M::Reply>>,
    ) -> Result<(), SendError>
    where
        A: Handler<M>,
    {
        let explain = |failure| self.explain::<M>(failure);
        let mailbox: Arc<dyn Any + Send + Sync> =
            system.mailbox(self.name.as_bytes()).map_err(explain)?;
        let mailbox =
            mailbox.downcast::<Mailbox<A>>().map_err(|_| explain(Failure::NotAccepted))?;
        let reply = Reply::local(system.identity().clone(), asker);
        mailbox.post(message, reply).await.map_err(|_| explain(system.absence()))
    }

    /// Returns false if the link closed first, so that the message can safely take another.
    fn write<M: Message>(
        &self,
        link: &Link,
        ask: Option<u64>,
        message: &M,
    ) -> Result<bool, SendError> {
        let write = |buffer: &mut _| frame::write_request(buffer, ask, &self.name, message);
        match link.request(Lane::of::<M>(), &self.name, write).transpose() {
            Ok(written) => Ok(written.is_some()),
            Err(EncodeError::TooLarge) => {
                Err(SendError::TooLarge { message: M::NAME, in_reply: false })
            }
            Err(EncodeError::Invalid(reason)) => {
                Err(SendError::BadMessage { message: M::NAME, reason })
            }
        }
    }

    fn explain<M: Message>(&self, failure: Failure) -> SendError {
        let (host, actor, message) = (self.host.clone(), self.name.to_string(), M::NAME);
        let reason = failure.to_string();
        match failure {
            Failure::NoSuchActor => SendError::NoSuchActor { host, actor },
            Failure::NotAccepted => SendError::NotAccepted { actor, message },
            Failure::Forbidden => SendError::Forbidden { host, message },
            Failure::Undecodable => SendError::BadMessage { message, reason },
            Failure::Stopping => SendError::Stopped { host },
            Failure::NoReply => SendError::NoReply { actor, message },
            Failure::Panicked => SendError::Panicked { actor, message },
            Failure::ReplyTooLarge => SendError::TooLarge { message, in_reply: true },
            Failure::ReplyUnencodable => SendError::BadReply { message, reason },
        }
    }
}

impl<A> Clone for ActorRef<A> {
    fn clone(&self) -> Self {
        Self::new(self.host.clone(), self.name.clone(), self.system.clone())
    }
}

impl<A> PartialEq for ActorRef<A> {
    fn eq(&self, other: &Self) -> bool {
        self.host == other.host && self.name == other.name
    }
}

impl<A> Eq for ActorRef<A> {}

impl<A> fmt::Debug for ActorRef<A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "ActorRef({}/{})", self.host, self.name)
    }
}

impl<A> Serialize for ActorRef<A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if &*self.host == CLIENT_REF_HOST {
            // Clients share one identity, so the ref would not say which of them it means.
            return Err(serde::ser::Error::custom("a ref to a client's actor cannot be sent"));
        }
        (self.host(), self.name()).serialize(serializer)
    }
}

impl<'de, A> Deserialize<'de> for ActorRef<A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (host, name) = Deserialize::deserialize(deserializer)?;
        let system = RECEIVING_SYSTEM.take();
        RECEIVING_SYSTEM.set(system.clone());
        Ok(Self::new(host, name, system))
    }
}

thread_local! {
    /// serde passes no context to `deserialize`, so the system is lent for the length of a call.
    static RECEIVING_SYSTEM: Cell<Option<System>> = const { Cell::new(None) };
}

/// Refs that `decode` deserialises will send through `system`. It must not unwind.
pub(crate) fn attaching_refs_to<T>(system: &System, decode: impl FnOnce() -> T) -> T {
    let outer = RECEIVING_SYSTEM.replace(Some(system.clone()));
    let decoded = decode();
    RECEIVING_SYSTEM.set(outer);
    decoded
}
