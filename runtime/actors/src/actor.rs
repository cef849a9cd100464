//! The traits that actors and their messages implement.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Context, Reply,
    reply::RemoteSender,
    wire::{codec, frame::Failure},
};

/// Something that can be sent to an actor, on this host or another.
pub trait Message: Serialize + DeserializeOwned + Send + 'static {
    /// The name on the wire, such as `"fleet.task/1"`, in at most 255 bytes. Fields travel by
    /// position, so any change to the message or its reply needs a new name.
    const NAME: &'static str;

    /// Whether it and its reply give way to all other traffic between hosts. Bulk messages keep
    /// their order among themselves, but other messages overtake them.
    const BULK: bool = false;

    /// What an ask returns.
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

/// State that handles one message at a time.
///
/// A system's actors share one thread with its network I/O, so they must never block.
pub trait Actor: Sized + Send + Unpin + 'static {
    /// Lists the messages that may arrive from other hosts.
    fn messages(accepted: &mut Accepted<Self>);

    /// Runs before the first message, and on each rebuilt actor before its first.
    fn started(&mut self, _context: &mut Context<Self>) {}
}

/// An actor's response to messages of type `M`.
pub trait Handler<M: Message>: Actor {
    /// Handles one message. The reply may be kept and sent later.
    fn handle(&mut self, message: M, reply: Reply<M>, context: &mut Context<Self>);
}

/// The messages that an actor takes from other hosts.
pub struct Accepted<A: Actor> {
    /// Actors accept few messages, so a scan beats hashing.
    handlers: Vec<(&'static str, EncodedHandler<A>)>,
}

impl<A: Actor> Accepted<A> {
    /// Accepts `M`.
    pub fn add<M: Message>(&mut self) -> &mut Self
    where
        A: Handler<M>,
    {
        self.handlers.push((M::NAME, decode_and_handle::<A, M>));
        self
    }

    pub(crate) fn collect() -> Self {
        let mut accepted = Self { handlers: Vec::new() };
        A::messages(&mut accepted);
        accepted
    }

    pub(crate) fn repeated_name(&self) -> Option<&'static str> {
        let mut seen = std::collections::HashSet::new();
        self.handlers.iter().map(|(name, _)| *name).find(|name| !seen.insert(*name))
    }

    pub(crate) fn handler(&self, message: &[u8]) -> Option<EncodedHandler<A>> {
        let found = self.handlers.iter().find(|(name, _)| name.as_bytes() == message);
        found.map(|(_, handler)| *handler)
    }
}

type EncodedHandler<A> = fn(&mut A, &[u8], RemoteSender, &mut Context<A>);

fn decode_and_handle<A: Handler<M>, M: Message>(
    actor: &mut A,
    payload: &[u8],
    mut sender: RemoteSender,
    context: &mut Context<A>,
) {
    match codec::decode(payload) {
        Ok(message) => actor.handle(message, Reply::remote(sender), context),
        Err(problem) => {
            sender.refuse(Failure::Undecodable, format_args!("{}: {problem}", M::NAME));
        }
    }
}
