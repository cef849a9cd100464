//! Why starting, spawning or sending failed.

use std::{io, net::SocketAddr};

use crate::{HostName, MAX_FRAME_BYTES};

/// Why a tell or an ask failed. [`is_unsent`](Self::is_unsent) says whether a retry is safe.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's text shows what its fields are")]
pub enum SendError {
    /// Not sent: the host only dials out, is not connected now, and there is no relay to try.
    #[error("host {host} is not connected, and there is no address to dial")]
    NoRoute { host: HostName },

    /// Not sent: the dial failed.
    #[error("cannot reach host {host} at {address}: {reason}")]
    Unreachable { host: HostName, address: String, reason: String },

    /// Not sent: one end did not trust the other's certificate.
    #[error("cannot connect to host {host} at {address}: {reason}")]
    CertificateRefused { host: HostName, address: String, reason: String },

    /// Not sent: the host speaks another version of the protocol, or lacks a capability.
    #[error("host {host} is not compatible: {reason}")]
    Incompatible { host: HostName, reason: String },

    /// The message, or if `in_reply` the reply to it, is over [`MAX_FRAME_BYTES`].
    #[error(
        "{} {message} is over the limit of {} MiB",
        if *.in_reply { "the reply to" } else { "message" },
        MAX_FRAME_BYTES >> 20
    )]
    TooLarge { message: &'static str, in_reply: bool },

    /// Not sent: no actor of that name runs on the host.
    #[error("host {host} has no actor named {actor}")]
    NoSuchActor { host: HostName, actor: String },

    /// Not sent: the actor does not list the message, or is not of the ref's type.
    #[error("actor {actor} does not accept {message}")]
    NotAccepted { actor: String, message: &'static str },

    /// Not carried out: this system's certificate has no role that may send the message.
    #[error("host {host} refuses {message}: our certificate does not allow it")]
    Forbidden { host: HostName, message: &'static str },

    /// Not sent: this host could not encode the message, or the other could not decode it.
    #[error("message {message} is malformed: {reason}")]
    BadMessage { message: &'static str, reason: String },

    /// Not sent: this host or the other has begun to shut down.
    #[error("host {host} is shutting down")]
    Stopped { host: HostName },

    /// Not sent: the ref was deserialised from something other than a message.
    #[error("the ref to actor {actor} belongs to no system; look it up with System::actor")]
    Detached { actor: String },

    /// Outcome unknown: the connection ended before the reply came.
    #[error("lost the link to host {host} before it replied")]
    LinkLost { host: HostName },

    /// Outcome unknown: the actor dropped its [`Reply`](crate::Reply).
    #[error("actor {actor} did not reply to {message}")]
    NoReply { actor: String, message: &'static str },

    /// Outcome unknown: the handler panicked.
    #[error("actor {actor} panicked while handling {message}")]
    Panicked { actor: String, message: &'static str },

    /// The message was handled, but its reply could not be encoded or decoded.
    #[error("the reply to {message} is malformed: {reason}")]
    BadReply { message: &'static str, reason: String },
}

impl SendError {
    /// Whether it is certain that no handler saw the message. Otherwise one may have.
    pub fn is_unsent(&self) -> bool {
        !matches!(
            self,
            Self::LinkLost { .. }
                | Self::NoReply { .. }
                | Self::Panicked { .. }
                | Self::BadReply { .. }
                | Self::TooLarge { in_reply: true, .. }
        )
    }
}

/// Why a [`System`](crate::System) did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The UDP port is taken, or the address is not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    Bind {
        /// The address that was asked for.
        address: SocketAddr,
        /// What the operating system said.
        cause: io::Error,
    },

    /// The operating system refused a thread, a poller or a socket.
    #[error("cannot start the actor system: {0}")]
    Resources(io::Error),

    /// TLS cannot be set up with this identity.
    #[error("cannot use the certificate: {0}")]
    Tls(String),
}

/// Why an actor was not spawned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpawnError {
    /// Another actor on this host has the name.
    #[error("an actor named {0} is already running")]
    NameTaken(String),

    /// The name does not fit in a frame.
    #[error("actor name {0:?} is not 1 to 255 bytes long")]
    BadName(String),

    /// Two of the actor's messages could not be told apart on the wire.
    #[error("the actor accepts two messages named {0}")]
    RepeatedMessage(&'static str),

    /// The system has begun to shut down.
    #[error("the actor system is shutting down")]
    Stopped,
}
