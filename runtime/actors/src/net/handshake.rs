//! Finds out who is at the other end of a new connection, or says plainly why that failed.

use std::{fmt::Display, time::Duration};

use quinn::{
    Connecting, Connection, ConnectionError, ReadError, ReadExactError, RecvStream, SendStream,
    TransportErrorCode, WriteError,
};
use rustls::{AlertDescription, pki_types::CertificateDer};
use tokio::time::timeout;

use crate::{Peer, certificates::certified_peer};

/// Keep-alives would otherwise let a peer that never says hello hold a connection for ever.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(15);

/// A connection on which both ends have accepted each other.
pub(super) struct Greeted {
    pub(super) connection: Connection,
    pub(super) peer: Peer,
    pub(super) peer_incarnation: u64,
    /// Carries our requests out and their replies back.
    pub(super) our_stream: (SendStream, RecvStream),
    /// Carries their requests in and our replies back.
    pub(super) their_stream: (SendStream, RecvStream),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum HandshakeError {
    #[error("no answer")]
    NoAnswer,
    #[error("{0}")]
    Certificate(&'static str),
    #[error("{0}")]
    Other(String),
}

/// Completes TLS, then trades incarnations.
///
/// In TLS 1.3 the dialler finishes before the listener has checked its certificate, so only the
/// listener's greeting proves that it was accepted.
pub(super) async fn greet(
    connecting: Connecting,
    incarnation: u64,
) -> Result<Greeted, HandshakeError> {
    let greet = async {
        let connection = connecting.await?;
        let peer = identify(&connection)
            .ok_or(HandshakeError::Certificate("its certificate names no host or client"))?;
        let mut our_stream = connection.open_bi().await?;
        our_stream.0.write_all(&incarnation.to_le_bytes()).await?;
        let mut their_stream = connection.accept_bi().await?;
        let mut greeting = [0; size_of::<u64>()];
        their_stream.1.read_exact(&mut greeting).await?;
        let peer_incarnation = u64::from_le_bytes(greeting);
        Ok(Greeted { connection, peer, peer_incarnation, our_stream, their_stream })
    };
    timeout(HANDSHAKE_LIMIT, greet).await.unwrap_or(Err(HandshakeError::NoAnswer))
}

impl HandshakeError {
    pub(super) fn other(reason: impl Display) -> Self {
        Self::Other(reason.to_string())
    }
}

impl From<ConnectionError> for HandshakeError {
    fn from(error: ConnectionError) -> Self {
        use AlertDescription::*;
        let (code, raised_here) = match &error {
            ConnectionError::TimedOut => return Self::NoAnswer,
            ConnectionError::TransportError(error) => (error.code, true),
            ConnectionError::ConnectionClosed(close) => (close.error_code, false),
            _ => return Self::other(error),
        };
        let is = |alert| code == TransportErrorCode::crypto(u8::from(alert));
        let either = |theirs, ours| Self::Certificate(if raised_here { theirs } else { ours });
        // Every authority has the same name, so a foreign one shows up as a bad signature.
        if is(UnknownCA) || is(DecryptError) {
            either(
                "its certificate is from another authority",
                "it does not trust the authority that signed our certificate",
            )
        } else if is(BadCertificate) {
            either("it answers as another host", "it expected another host at this address")
        } else if is(UnsupportedCertificate) || is(CertificateUnknown) || is(CertificateExpired) {
            either("its certificate is not valid for this use", "it refused our certificate")
        } else if is(CertificateRequired) {
            either("it has no certificate", "it refused our certificate")
        } else if is(NoApplicationProtocol) {
            Self::other("it speaks another protocol, or another version of this one")
        } else {
            Self::other(error)
        }
    }
}

impl From<WriteError> for HandshakeError {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::ConnectionLost(cause) => cause.into(),
            other => Self::other(other),
        }
    }
}

impl From<ReadExactError> for HandshakeError {
    fn from(error: ReadExactError) -> Self {
        match error {
            ReadExactError::ReadError(ReadError::ConnectionLost(cause)) => cause.into(),
            other => Self::other(other),
        }
    }
}

fn identify(connection: &Connection) -> Option<Peer> {
    let chain = connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?;
    certified_peer(chain.first()?)
}
