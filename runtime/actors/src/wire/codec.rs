//! Encodes and decodes payloads. No other module knows that they are bincode.

use std::{
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
};

use bincode::{config::standard, enc::write::Writer, error};
use serde::{Serialize, de::DeserializeOwned};

use super::bounded::Bounded;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum EncodeError {
    TooLarge,
    Invalid(String),
}

/// Appends `value`, and gives up as soon as `buffer` would grow beyond `max_len`.
pub(crate) fn encode(
    value: &impl Serialize,
    buffer: &mut Vec<u8>,
    max_len: usize,
) -> Result<(), EncodeError> {
    let writer = CappedWriter { buffer, max_len };
    let encode = || bincode::serde::encode_into_writer(value, writer, standard());
    match catch_unwind(AssertUnwindSafe(encode)) {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error::EncodeError::UnexpectedEnd)) => Err(EncodeError::TooLarge),
        Ok(Err(error::EncodeError::OtherString(problem))) => Err(EncodeError::Invalid(problem)),
        Ok(Err(other)) => Err(EncodeError::Invalid(other.to_string())),
        Err(_) => Err(EncodeError::Invalid("its Serialize panicked".into())),
    }
}

/// Decodes the whole of `payload`, which may be hostile.
///
/// [`Bounded`] stands in for bincode's `with_limit`, which would let nine bytes reserve the whole
/// limit, and counts integers at full width and so refuses some payloads that are within it.
pub(crate) fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, String> {
    let seed = Bounded::new(PhantomData::<T>, payload.len());
    match catch_unwind(AssertUnwindSafe(|| {
        bincode::serde::seed_decode_from_slice(seed, payload, standard())
    })) {
        Ok(Ok((value, used))) if used == payload.len() => Ok(value),
        Ok(Ok(_)) => Err("bytes are left over".into()),
        Ok(Err(error::DecodeError::UnexpectedEnd { .. })) => Err("it ends too soon".into()),
        Ok(Err(error::DecodeError::OtherString(problem))) => Err(problem),
        Ok(Err(other)) => Err(other.to_string()),
        Err(_) => Err("its Deserialize panicked".into()),
    }
}

struct CappedWriter<'a> {
    buffer: &'a mut Vec<u8>,
    max_len: usize,
}

impl Writer for CappedWriter<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), error::EncodeError> {
        if self.buffer.len() + bytes.len() > self.max_len {
            return Err(error::EncodeError::UnexpectedEnd);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }
}
