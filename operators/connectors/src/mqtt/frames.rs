//! Splits a stream into packets, and cuts those short that are too long to keep.
//!
//! A client that hung up on such a packet would be sent it again for ever.

use std::{borrow::Cow, io};

use mqtt_protocol_core::mqtt::packet::{DecodeResult, VariableByteInteger};

use crate::feed::MAX_MESSAGE_BYTES;

/// With room for a topic and properties, what is left of a long message is still over the limit.
const KEPT_BYTES: usize = MAX_MESSAGE_BYTES + (256 << 10);

#[derive(Default)]
pub(super) struct Frames {
    bytes: Vec<u8>,
    /// Where the next packet begins. It lies past the end while the rest of a long one goes by.
    next: usize,
}

impl Frames {
    pub fn extend(&mut self, more: &[u8]) {
        let passed = self.next.min(self.bytes.len());
        self.bytes.drain(..passed);
        self.next -= passed;
        self.bytes.extend(more);
    }

    pub fn next(&mut self) -> io::Result<Option<Cow<'_, [u8]>>> {
        let Some(rest @ [kind, after_kind @ ..]) = self.bytes.get(self.next..) else {
            return Ok(None);
        };
        let (length, header) = match VariableByteInteger::decode_stream(after_kind) {
            DecodeResult::Ok(length, size) => (length.to_u32() as usize, 1 + size),
            DecodeResult::Incomplete => return Ok(None),
            DecodeResult::Err(_) => return Err(io::Error::other("it does not speak MQTT")),
        };
        let Some(frame) = rest.get(..header + length.min(KEPT_BYTES)) else { return Ok(None) };
        self.next += header + length;
        let shorter =
            VariableByteInteger::from_u32(KEPT_BYTES as u32).filter(|_| length > KEPT_BYTES);
        Ok(Some(shorter.map_or(frame.into(), |shorter| {
            [&[*kind], shorter.as_bytes(), &frame[header..]].concat().into()
        })))
    }
}
