//! Finds out who is at the other end of a new connection, or says plainly why that failed.

use std::{fmt::Display, time::Duration};

use quinn::{
    Connecting, Connection, ConnectionError, ReadError, ReadExactError, RecvStream, SendStream,
    Side, TransportErrorCode, WriteError,
};
use rustls::{AlertDescription, pki_types::CertificateDer};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{
    Network,
    goodbye::{Goodbye, INCOMPATIBLE},
};
use crate::{Capabilities, Credentials, Identity, Peer, certificates::Flaw, wire::codec};

/// It changes with any change to the greeting, the streams or the layout of frames. Every version
/// starts its first stream with this number, so that any two can tell how they differ.
const PROTOCOL_VERSION: u32 = 2;

const MAX_GREETING_BYTES: usize = 1 << 20;

/// Keep-alives would otherwise let a peer that never says hello hold a connection for ever.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(15);

/// What each end says of itself.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Greeting {
    /// Random at each start, so that peers can tell a restart from a second connection.
    pub(super) incarnation: u64,
    pub(super) capabilities: Capabilities,
}

/// A connection on which both ends have accepted each other.
pub(super) struct Greeted {
    pub(super) connection: Connection,
    pub(super) credentials: Credentials,
    pub(super) greeting: Greeting,
    pub(super) reading: Streams<RecvStream>,
    pub(super) writing: Streams<SendStream>,
}

/// Each end opens three streams. Its requests go out on them, and the replies come back.
pub(super) struct Streams<S> {
    pub(super) requests: Lanes<S>,
    pub(super) replies: Lanes<S>,
}

pub(super) struct Lanes<S> {
    pub(super) control: S,
    pub(super) bulk: S,
    pub(super) relay: S,
}

type Halves = (Lanes<SendStream>, Lanes<RecvStream>);

#[derive(Debug, thiserror::Error)]
pub(super) enum HandshakeError {
    #[error("no answer")]
    NoAnswer,
    #[error("{0}")]
    Certificate(&'static str),
    #[error("{0}")]
    Incompatible(String),
    #[error("its greeting is malformed: {0}")]
    BadGreeting(String),
    #[error("it is a deputy's {0}, and one of the fleet's own has that name")]
    NameTaken(Peer),
    #[error("there are too many connections")]
    Full,
    #[error("{0}")]
    Other(String),
}

/// Completes TLS, then trades greetings.
///
/// In TLS 1.3 the dialler finishes before the listener has checked its certificate, so only the
/// listener's greeting proves that it was accepted.
pub(super) async fn greet(
    connecting: Connecting,
    network: &Network,
) -> Result<Greeted, HandshakeError> {
    let greet = async {
        let connection = connecting.await?;
        let credentials = identify(&connection, network.system.papers());
        let credentials =
            credentials.map_err(|flaw| HandshakeError::Certificate(flaw.in_words()[0]))?;
        if connection.side().is_server() && !network.has_room_for(&credentials.key) {
            Goodbye::Full.close(&connection);
            return Err(HandshakeError::Full);
        }
        if network.system.links().is_name_taken(&credentials) {
            Goodbye::NameTaken.close(&connection);
            return Err(HandshakeError::NameTaken(credentials.peer));
        }
        let ((requests_out, replies_in), (greeting, (replies_out, requests_in))) =
            tokio::try_join!(biased; speak(&connection, &network.greeting), listen(&connection))?;
        let reading = Streams { requests: requests_in, replies: replies_in };
        let writing = Streams { requests: requests_out, replies: replies_out };
        Ok(Greeted { connection, credentials, greeting, reading, writing })
    };
    timeout(HANDSHAKE_LIMIT, greet).await.unwrap_or(Err(HandshakeError::NoAnswer))
}

async fn speak(connection: &Connection, greeting: &Greeting) -> Result<Halves, HandshakeError> {
    let mut body = Vec::new();
    codec::encode(greeting, &mut body, MAX_GREETING_BYTES)
        .map_err(|_| HandshakeError::other("this host has too many capabilities to list"))?;
    let header = [PROTOCOL_VERSION, body.len() as u32].map(u32::to_le_bytes);
    let open = async |opening: &[u8]| {
        let mut stream = connection.open_bi().await?;
        stream.0.write_all(opening).await?;
        Ok::<_, HandshakeError>(stream)
    };
    let control = open(&[header.as_flattened(), &body].concat()).await?;
    // A stream is invisible until it is written to.
    Ok(halves(control, open(&[0]).await?, open(&[0]).await?))
}

async fn listen(connection: &Connection) -> Result<(Greeting, Halves), HandshakeError> {
    let mut control = connection.accept_bi().await?;
    check_version(connection, u32::from_le_bytes(read_array(&mut control.1).await?))?;
    let malformed = |problem| {
        Goodbye::BadFrame.close(connection);
        HandshakeError::BadGreeting(problem)
    };
    let length = u32::from_le_bytes(read_array(&mut control.1).await?) as usize;
    if length > MAX_GREETING_BYTES {
        return Err(malformed("it is too long".into()));
    }
    let mut body = vec![0; length];
    control.1.read_exact(&mut body).await?;
    let greeting = codec::decode(&body).map_err(malformed)?;
    let accept = async || {
        let mut stream = connection.accept_bi().await?;
        read_array::<1>(&mut stream.1).await?;
        Ok::<_, HandshakeError>(stream)
    };
    Ok((greeting, halves(control, accept().await?, accept().await?)))
}

fn check_version(connection: &Connection, theirs: u32) -> Result<(), HandshakeError> {
    let (dialler, listener) = match connection.side() {
        _ if theirs == PROTOCOL_VERSION => return Ok(()),
        Side::Client => (PROTOCOL_VERSION, theirs),
        Side::Server => (theirs, PROTOCOL_VERSION),
    };
    // Worded for both ends, since the close may reach the peer before our greeting does.
    let reason =
        format!("the dialler speaks protocol version {dialler}, and the listener {listener}");
    connection.close(INCOMPATIBLE, reason.as_bytes());
    Err(HandshakeError::Incompatible(reason))
}

async fn read_array<const N: usize>(stream: &mut RecvStream) -> Result<[u8; N], HandshakeError> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

fn halves<S, R>(control: (S, R), bulk: (S, R), relay: (S, R)) -> (Lanes<S>, Lanes<R>) {
    let sending = Lanes { control: control.0, bulk: bulk.0, relay: relay.0 };
    (sending, Lanes { control: control.1, bulk: bulk.1, relay: relay.1 })
}

impl HandshakeError {
    pub(super) fn other(reason: impl Display) -> Self {
        Self::Other(reason.to_string())
    }

    /// Whether the fault lies with one of the two ends, and not with the network.
    pub(super) fn is_refusal(&self) -> bool {
        !matches!(self, Self::NoAnswer | Self::Other(_))
    }
}

impl From<ConnectionError> for HandshakeError {
    fn from(error: ConnectionError) -> Self {
        use AlertDescription::*;
        let (code, raised_here) = match &error {
            ConnectionError::TimedOut => return Self::NoAnswer,
            ConnectionError::TransportError(error) => (error.code, true),
            ConnectionError::ConnectionClosed(close) => (close.error_code, false),
            ConnectionError::ApplicationClosed(close) if close.error_code == INCOMPATIBLE => {
                return Self::Incompatible(close.reason.escape_ascii().to_string());
            }
            _ => return Self::other(error),
        };
        let is = |alert: AlertDescription| code == TransportErrorCode::crypto(u8::from(alert));
        let either = |theirs, ours| Self::Certificate(if raised_here { theirs } else { ours });
        if let Some(flaw) = Flaw::ALL.into_iter().find(|flaw| is(flaw.for_tls().into())) {
            let [theirs, ours] = flaw.in_words();
            either(theirs, ours)
        } else if is(BadCertificate) {
            either("it answers as another host", "it expected another host at this address")
        } else if is(CertificateRequired) {
            either("it has no certificate", "it refused our certificate")
        } else if is(NoApplicationProtocol) {
            Self::Incompatible("the two ends speak different protocols".into())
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

/// TLS has checked the chain already, and keeps only that.
fn identify(connection: &Connection, identity: &Identity) -> Result<Credentials, Flaw> {
    let chain = connection.peer_identity().and_then(|it| it.downcast::<Vec<CertificateDer>>().ok());
    identity.judge(&chain.ok_or(Flaw::Malformed)?)
}
