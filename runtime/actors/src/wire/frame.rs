//! The layout of frames. Numbers are little-endian, and a name is a `u8` length and its bytes.
//!
//! ```text
//! frame   = length:u32 body
//! body    = 1 actor:name message:name payload           a tell
//!         | 2 ask:u64 actor:name message:name payload   an ask
//!         | 3 ask:u64 payload                           its reply
//!         | 4 ask:u64 failure:u8                        why there is no reply
//!         | 5 lane:u8 bytes:u32 actor:name              the actor has handled this much more
//!         | 6 direction:u8 bytes:u32                    this much more bulk has been read
//!         | 7 host:name packet                          a QUIC packet to relay, or relayed
//! ```
//!
//! A tell with an empty message name withdraws the ask whose number is its payload. It goes through
//! the actor's mailbox, so it cannot overtake that ask.

use std::{convert::Infallible, fmt, ops::Range};

use serde::Serialize;

use super::codec::{self, EncodeError};
use crate::{Message, is_valid_host_name};

/// The most that one message or reply may take on the wire, with its header.
pub const MAX_FRAME_BYTES: usize = 64 << 20;

pub(crate) const MAX_NAME_BYTES: usize = u8::MAX as usize;

const LENGTH_BYTES: usize = size_of::<u32>();
const TELL: u8 = 1;
const ASK: u8 = 2;
const REPLY: u8 = 3;
const FAILURE: u8 = 4;
const CREDIT: u8 = 5;
const PROGRESS: u8 = 6;
const PACKET: u8 = 7;

/// Which pair of streams a message and its reply take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Control = 0,
    Bulk = 1,
}

impl Lane {
    pub(crate) const fn of<M: Message>() -> Self {
        if M::BULK { Self::Bulk } else { Self::Control }
    }
}

/// One of the two streams that a host writes in a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Requests = 0,
    Replies = 1,
}

/// A tell or an ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Request<'a> {
    pub(crate) ask: Option<u64>,
    pub(crate) actor: &'a [u8],
    pub(crate) message: &'a [u8],
    pub(crate) payload: &'a [u8],
}

/// What comes back to the sender of requests.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Response<'a> {
    Answer { ask: u64, outcome: Result<&'a [u8], Failure> },
    Credit { lane: Lane, actor: &'a [u8], bytes: usize },
    Progress { direction: Direction, bytes: usize },
}

/// A packet of a relayed link.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Packet<'a> {
    /// Its destination on the way to the relay, and its source from there on.
    pub(crate) host: &'a str,
    pub(crate) bytes: &'a [u8],
}

/// Why an ask has no reply. It is a bare code, so that no name or address travels in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("no such actor")]
    NoSuchActor = 1,
    #[error("the actor does not accept it")]
    NotAccepted = 2,
    #[error("the receiver cannot decode it")]
    Undecodable = 3,
    #[error("the receiver is shutting down")]
    Stopping = 4,
    #[error("the actor did not reply")]
    NoReply = 5,
    #[error("the actor panicked")]
    Panicked = 6,
    #[error("the reply is too large")]
    ReplyTooLarge = 7,
    #[error("the actor's host cannot encode it")]
    ReplyUnencodable = 8,
    #[error("its certificate does not allow it")]
    Forbidden = 9,
}

/// A breach of the layout. Nothing after it on the stream can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BadFrame {
    #[error("an oversized frame")]
    Oversized,
    #[error("a truncated frame")]
    Truncated,
    #[error("a frame of an unknown kind")]
    Unknown,
}

pub(crate) fn write_request<M: Message>(
    buffer: &mut Vec<u8>,
    ask: Option<u64>,
    actor: &str,
    message: &M,
) -> Result<(), EncodeError> {
    write_frame(buffer, |buffer, max_len| {
        match ask {
            None => buffer.push(TELL),
            Some(ask) => write_kind_and_ask(buffer, ASK, ask),
        }
        write_name(buffer, actor)?;
        write_name(buffer, M::NAME)?;
        codec::encode(message, buffer, max_len)
    })
}

pub(crate) fn write_withdrawal(
    buffer: &mut Vec<u8>,
    actor: &str,
    ask: u64,
) -> Result<(), EncodeError> {
    write_frame(buffer, |buffer, _| {
        buffer.push(TELL);
        write_name(buffer, actor)?;
        write_name(buffer, "")?;
        buffer.extend_from_slice(&ask.to_le_bytes());
        Ok(())
    })
}

pub(crate) fn write_reply(
    buffer: &mut Vec<u8>,
    ask: u64,
    value: &impl Serialize,
) -> Result<(), EncodeError> {
    write_frame(buffer, |buffer, max_len| {
        write_kind_and_ask(buffer, REPLY, ask);
        codec::encode(value, buffer, max_len)
    })
}

pub(crate) fn write_failure(buffer: &mut Vec<u8>, ask: u64, failure: Failure) {
    write_fields(buffer, &[&[FAILURE], &ask.to_le_bytes(), &[failure as u8]]);
}

/// `actor` came in a frame, so it is short enough.
pub(crate) fn write_credit(buffer: &mut Vec<u8>, lane: Lane, actor: &[u8], bytes: usize) {
    let bytes = (bytes as u32).to_le_bytes();
    write_fields(buffer, &[&[CREDIT, lane as u8], &bytes, &[actor.len() as u8], actor]);
}

pub(crate) fn write_progress(buffer: &mut Vec<u8>, direction: Direction, bytes: usize) {
    write_fields(buffer, &[&[PROGRESS, direction as u8], &(bytes as u32).to_le_bytes()]);
}

/// The request at `start` and where it ends, if a whole and sound one is there.
#[inline]
pub(crate) fn request_at(frames: &[u8], start: usize) -> Option<(Request<'_>, usize)> {
    let body = body_at(frames, start).ok()??;
    Some((Request::parse(&frames[body.clone()]).ok()?, body.end))
}

/// Where the body of the frame at `start` lies, or `None` if it has not all arrived.
#[inline]
pub(crate) fn body_at(bytes: &[u8], start: usize) -> Result<Option<Range<usize>>, BadFrame> {
    let Some(length) = bytes[start..].first_chunk() else { return Ok(None) };
    let length = u32::from_le_bytes(*length) as usize;
    if length > MAX_FRAME_BYTES {
        return Err(BadFrame::Oversized);
    }
    let body = start + LENGTH_BYTES..start + LENGTH_BYTES + length;
    Ok((body.end <= bytes.len()).then_some(body))
}

impl<'a> Request<'a> {
    #[inline]
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, BadFrame> {
        let mut fields = Fields(body);
        let ask = match fields.byte()? {
            TELL => None,
            ASK => Some(fields.ask()?),
            _ => return Err(BadFrame::Unknown),
        };
        Ok(Self { ask, actor: fields.name()?, message: fields.name()?, payload: fields.0 })
    }

    /// The ask that it withdraws, if it is a withdrawal.
    pub(crate) fn withdrawn(&self) -> Option<u64> {
        self.message.is_empty().then(|| Fields(self.payload).ask().ok())?
    }
}

impl fmt::Display for Request<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} for {}", self.message.escape_ascii(), self.actor.escape_ascii())
    }
}

impl<'a> Response<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, BadFrame> {
        let mut fields = Fields(body);
        match fields.byte()? {
            REPLY => Ok(Self::Answer { ask: fields.ask()?, outcome: Ok(fields.0) }),
            FAILURE => Ok(Self::Answer { ask: fields.ask()?, outcome: Err(fields.failure()?) }),
            CREDIT => Ok(Self::Credit {
                lane: fields.one_of([Lane::Control, Lane::Bulk])?,
                bytes: fields.byte_count()?,
                actor: fields.name()?,
            }),
            PROGRESS => Ok(Self::Progress {
                direction: fields.one_of([Direction::Requests, Direction::Replies])?,
                bytes: fields.byte_count()?,
            }),
            _ => Err(BadFrame::Unknown),
        }
    }
}

impl<'a> Packet<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, BadFrame> {
        let mut fields = Fields(body);
        let (PACKET, Ok(host)) = (fields.byte()?, str::from_utf8(fields.name()?)) else {
            return Err(BadFrame::Unknown);
        };
        match fields.0.len() {
            _ if !is_valid_host_name(host) => Err(BadFrame::Unknown),
            0 => Err(BadFrame::Truncated),
            1..=0xffff => Ok(Self { host, bytes: fields.0 }),
            _ => Err(BadFrame::Oversized),
        }
    }

    pub(crate) fn write(&self, buffer: &mut Vec<u8>) {
        write_fields(buffer, &[&[PACKET, self.host.len() as u8], self.host.as_bytes(), self.bytes]);
    }
}

#[inline]
fn write_fields(buffer: &mut Vec<u8>, fields: &[&[u8]]) {
    let Ok(()) = write_frame::<Infallible>(buffer, |buffer, _| {
        fields.iter().for_each(|field| buffer.extend_from_slice(field));
        Ok(())
    });
}

/// Appends a whole frame or nothing. `write_body` is told how long `buffer` may become.
fn write_frame<E>(
    buffer: &mut Vec<u8>,
    write_body: impl FnOnce(&mut Vec<u8>, usize) -> Result<(), E>,
) -> Result<(), E> {
    let start = buffer.len();
    let body_start = start + LENGTH_BYTES;
    buffer.extend_from_slice(&[0; LENGTH_BYTES]);
    write_body(buffer, body_start + MAX_FRAME_BYTES).inspect_err(|_| buffer.truncate(start))?;
    let length = (buffer.len() - body_start) as u32;
    buffer[start..body_start].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

fn write_kind_and_ask(buffer: &mut Vec<u8>, kind: u8, ask: u64) {
    buffer.push(kind);
    buffer.extend_from_slice(&ask.to_le_bytes());
}

#[inline]
fn write_name(buffer: &mut Vec<u8>, name: &str) -> Result<(), EncodeError> {
    let too_long = |_| EncodeError::Invalid(format!("a name is over {MAX_NAME_BYTES} bytes long"));
    buffer.push(u8::try_from(name.len()).map_err(too_long)?);
    buffer.extend_from_slice(name.as_bytes());
    Ok(())
}

/// The part of a body that is still to be read.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    fn byte(&mut self) -> Result<u8, BadFrame> {
        self.0.split_off_first().copied().ok_or(BadFrame::Truncated)
    }

    #[inline]
    fn ask(&mut self) -> Result<u64, BadFrame> {
        self.array().map(u64::from_le_bytes)
    }

    fn byte_count(&mut self) -> Result<usize, BadFrame> {
        Ok(u32::from_le_bytes(self.array()?) as usize)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], BadFrame> {
        let (array, rest) = self.0.split_first_chunk().ok_or(BadFrame::Truncated)?;
        self.0 = rest;
        Ok(*array)
    }

    /// The choice whose index is the next byte.
    fn one_of<T: Copy>(&mut self, choices: [T; 2]) -> Result<T, BadFrame> {
        choices.get(usize::from(self.byte()?)).copied().ok_or(BadFrame::Unknown)
    }

    #[inline]
    fn name(&mut self) -> Result<&'a [u8], BadFrame> {
        let length = usize::from(self.byte()?);
        self.0.split_off(..length).ok_or(BadFrame::Truncated)
    }

    fn failure(&mut self) -> Result<Failure, BadFrame> {
        use Failure::*;
        let code = self.byte()?;
        let known = [
            NoSuchActor,
            NotAccepted,
            Undecodable,
            Stopping,
            NoReply,
            Panicked,
            ReplyTooLarge,
            ReplyUnencodable,
            Forbidden,
        ];
        known.into_iter().find(|failure| *failure as u8 == code).ok_or(BadFrame::Unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize, serde::Deserialize)]
    struct Ping(u8);

    impl Message for Ping {
        const NAME: &'static str = "p/1";
        type Reply = u8;
    }

    #[test]
    fn every_kind_has_fixed_bytes() {
        let mut bytes = Vec::new();
        write_request(&mut bytes, None, "ab", &Ping(7)).unwrap();
        write_request(&mut bytes, Some(258), "ab", &Ping(7)).unwrap();
        write_reply(&mut bytes, 258, &8u8).unwrap();
        write_failure(&mut bytes, 258, Failure::ReplyTooLarge);
        write_credit(&mut bytes, Lane::Bulk, b"ab", 258);
        write_progress(&mut bytes, Direction::Replies, 258);
        Packet { host: "ab", bytes: &[9] }.write(&mut bytes);
        let expected: [&[u8]; 7] = [
            b"\x09\0\0\0\x01\x02ab\x03p/1\x07",
            b"\x11\0\0\0\x02\x02\x01\0\0\0\0\0\0\x02ab\x03p/1\x07",
            b"\x0a\0\0\0\x03\x02\x01\0\0\0\0\0\0\x08",
            b"\x0a\0\0\0\x04\x02\x01\0\0\0\0\0\0\x07",
            b"\x09\0\0\0\x05\x01\x02\x01\0\0\x02ab",
            b"\x06\0\0\0\x06\x01\x02\x01\0\0",
            b"\x05\0\0\0\x07\x02ab\x09",
        ];
        assert_eq!(bytes, expected.concat());
    }

    #[test]
    fn a_frame_that_fails_leaves_no_trace() {
        let mut bytes = b"earlier".to_vec();
        assert!(write_request(&mut bytes, None, &"x".repeat(256), &Ping(7)).is_err());
        assert_eq!(bytes, b"earlier");
    }

    #[test]
    fn bad_responses_are_told_apart() {
        assert_eq!(Response::parse(b"\x03\0\0"), Err(BadFrame::Truncated));
        assert_eq!(Response::parse(b"\x04\0\0\0\0\0\0\0\0\x63"), Err(BadFrame::Unknown));
        assert_eq!(Response::parse(b"\x01\0\0"), Err(BadFrame::Unknown));
        assert_eq!(Response::parse(b"\x06\x02\0\0\0\0"), Err(BadFrame::Unknown));
    }

    #[test]
    fn bad_packets_are_told_apart() {
        assert_eq!(Packet::parse(b"\x07\x02ab"), Err(BadFrame::Truncated));
        assert_eq!(Packet::parse(b"\x07\x02a/\x09"), Err(BadFrame::Unknown));
        let long = [&b"\x07\x02ab"[..], &[0; 1 << 16]].concat();
        assert_eq!(Packet::parse(&long), Err(BadFrame::Oversized));
    }
}
