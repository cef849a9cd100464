//! The way back to whoever sent a message.

use std::{fmt, future::poll_fn, sync::Arc};

use tokio::sync::oneshot;

use crate::{
    Credentials, Message, Peer,
    net::Link,
    wire::{
        codec::EncodeError,
        frame::{self, Failure, Lane, Request},
    },
};

/// Answers one message, at any time and from any thread.
///
/// Dropping it unanswered fails the ask at once.
pub struct Reply<M: Message>(Sender<M::Reply>);

impl<M: Message> Reply<M> {
    /// Answers the ask. It does nothing if the message was a tell, or the asker has gone.
    pub fn send(mut self, value: M::Reply) {
        match &mut self.0 {
            Sender::Local { asker, .. } => answer_locally(asker, Ok(value)),
            Sender::Remote(sender) => sender.answer(&value),
        }
    }

    /// Answers with the outcome of `work`, or drops that as soon as the ask is abandoned. The asks that
    /// `work` has made are then withdrawn in turn.
    pub async fn send_when(mut self, work: impl Future<Output = M::Reply>) {
        tokio::select! {
            biased;
            () = self.abandoned() => {}
            value = work => self.send(value),
        }
    }

    /// Whether the asker has stopped waiting, or its link is lost. A tell is never abandoned.
    pub fn is_abandoned(&self) -> bool {
        match &self.0 {
            Sender::Local { asker, .. } => asker.as_ref().is_some_and(LocalAsker::is_closed),
            Sender::Remote(RemoteSender { link, ask, .. }) => {
                ask.is_some_and(|ask| link.poll_abandoned(ask, None).is_ready())
            }
        }
    }

    /// Who sent the message, as proven by certificate. For a local send it is this host.
    pub fn sender(&self) -> &Peer {
        match &self.0 {
            Sender::Local { identity, .. } => identity,
            Sender::Remote(sender) => sender.link.peer(),
        }
    }

    /// What the sender's certificate grants. None for a local send.
    pub fn credentials(&self) -> Option<&Credentials> {
        if let Sender::Remote(sender) = &self.0 { Some(&sender.link.credentials) } else { None }
    }

    /// Turns the message away, unless it is local or its sender `is_entitled`. Both ends learn of that.
    pub fn only_if(self, is_entitled: impl FnOnce(&Credentials) -> bool) -> Option<Self> {
        let is_entitled = self.credentials().is_none_or(is_entitled);
        self.forbid_unless(is_entitled)
    }

    /// Likewise, unless it comes from this host.
    pub fn only_from(self, host: &str) -> Option<Self> {
        let is_from_it = matches!(self.sender(), Peer::Host(name) if **name == *host);
        self.forbid_unless(is_from_it)
    }

    fn forbid_unless(mut self, is_entitled: bool) -> Option<Self> {
        match &mut self.0 {
            _ if is_entitled => return Some(self),
            Sender::Local { asker, .. } => answer_locally(asker, Err(Failure::Forbidden)),
            Sender::Remote(sender) => {
                sender.refuse(Failure::Forbidden, format_args!("{}", M::NAME))
            }
        }
        None
    }

    pub(crate) fn local(identity: Peer, asker: Option<LocalAsker<M::Reply>>) -> Self {
        Self(Sender::Local { identity, asker })
    }

    pub(crate) fn remote(sender: RemoteSender) -> Self {
        sender.ask.inspect(|ask| sender.link.open_ask(*ask));
        Self(Sender::Remote(sender))
    }

    async fn abandoned(&mut self) {
        match &mut self.0 {
            Sender::Local { asker: Some(asker), .. } => asker.closed().await,
            Sender::Remote(RemoteSender { link, ask: Some(ask), .. }) => {
                poll_fn(|context| link.poll_abandoned(*ask, Some(context.waker()))).await;
            }
            _ => std::future::pending().await,
        }
    }
}

impl<M: Message> Drop for Reply<M> {
    fn drop(&mut self) {
        let failure =
            || if std::thread::panicking() { Failure::Panicked } else { Failure::NoReply };
        match &mut self.0 {
            Sender::Local { asker, .. } => answer_locally(asker, Err(failure())),
            Sender::Remote(sender) => sender.fail(failure()),
        }
    }
}

impl<M: Message> fmt::Debug for Reply<M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Reply({} from {})", M::NAME, self.sender())
    }
}

pub(crate) type LocalAsker<T> = oneshot::Sender<Result<T, Failure>>;

/// The sender of a message that came over a link.
pub(crate) struct RemoteSender {
    pub(crate) link: Arc<Link>,
    pub(crate) lane: Lane,
    /// `None` for a tell, and once the ask has been answered.
    pub(crate) ask: Option<u64>,
}

impl RemoteSender {
    /// Deals with a request that no handler will see: a withdrawal, or a message to refuse.
    pub(crate) fn turn_away(mut self, request: Request<'_>, failure: Failure) {
        match request.withdrawn() {
            Some(ask) => self.link.close_ask(ask),
            None => self.refuse(failure, format_args!("{request}")),
        }
    }

    /// Turns the message away. It is logged here, since the sender of a tell never learns of it.
    pub(crate) fn refuse(&mut self, failure: Failure, subject: fmt::Arguments<'_>) {
        if failure != Failure::Stopping {
            self.link.tally.update(|stats| match failure {
                Failure::Undecodable => stats.bad_payloads += 1,
                _ => stats.refused_messages += 1,
            });
            let peer = self.link.peer();
            let warning = format_args!("refused a message from {peer}: {failure}: {subject}");
            self.link.refusals.warn(warning);
        }
        self.fail(failure);
    }

    fn answer(&mut self, value: &impl serde::Serialize) {
        let Some(ask) = self.ask else { return };
        let replies = &self.link.outboxes(self.lane).replies;
        match replies.push(|buffer| frame::write_reply(buffer, ask, value)) {
            Some(Err(EncodeError::TooLarge)) => self.fail(Failure::ReplyTooLarge),
            Some(Err(EncodeError::Invalid(problem))) => {
                tracing::error!("cannot encode a reply: {problem}");
                self.fail(Failure::ReplyUnencodable);
            }
            Some(Ok(())) | None => {
                self.ask = None;
                self.link.close_ask(ask);
            }
        }
    }

    fn fail(&mut self, failure: Failure) {
        if let Some(ask) = self.ask.take() {
            self.link.close_ask(ask);
            let replies = &self.link.outboxes(self.lane).replies;
            replies.push(|buffer| frame::write_failure(buffer, ask, failure));
        }
    }
}

enum Sender<T> {
    Local { identity: Peer, asker: Option<LocalAsker<T>> },
    Remote(RemoteSender),
}

fn answer_locally<T>(asker: &mut Option<LocalAsker<T>>, outcome: Result<T, Failure>) {
    if let Some(asker) = asker.take() {
        // The asker may have stopped waiting.
        let _ = asker.send(outcome);
    }
}
