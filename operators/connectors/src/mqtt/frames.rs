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

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn packet(length: usize) -> Vec<u8> {
        let size = VariableByteInteger::from_u32(length as u32).unwrap();
        [&[0x30], size.as_bytes(), &vec![7; length]].concat()
    }

    #[test]
    fn packets_come_out_alike_however_the_stream_is_cut() {
        let lengths =
            [0, 1, 127, 128, KEPT_BYTES + 70_000, 5, KEPT_BYTES, 16_384, KEPT_BYTES + 1, 2];
        let stream = lengths.map(packet).concat();
        for seed in 0..4 {
            let (mut random, mut rest) = (rand_pcg::Pcg64::seed_from_u64(seed), &stream[..]);
            let (mut frames, mut found) = (Frames::default(), Vec::new());
            while !rest.is_empty() {
                let count = rest.len().min(1 << random.random_range(0..17));
                frames.extend(rest.split_off(..count).unwrap());
                while let Some(frame) = frames.next().unwrap() {
                    found.push(frame.into_owned());
                }
            }
            assert!(found == lengths.map(|length| packet(length.min(KEPT_BYTES))));
        }
    }
}
