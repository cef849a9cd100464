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
#[inline]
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_bytes::ByteBuf;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Tree {
        Leaf,
        Wrapped(Box<Tree>),
        Pair(i32, Option<Box<Tree>>),
        Named { children: BTreeMap<String, Vec<Tree>>, weight: f32, tag: ByteBuf },
    }

    fn encoded(value: &impl Serialize) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode(value, &mut bytes, usize::MAX).unwrap();
        bytes
    }

    #[test]
    fn every_shape_has_fixed_bytes() {
        let pair = Tree::Pair(-300, Some(Tree::Wrapped(Tree::Leaf.into()).into()));
        let children = [("a".into(), vec![pair])].into();
        let tree = Tree::Named { children, weight: 1.0, tag: vec![9].into() };
        let bytes = b"\x03\x01\x01a\x01\x02\xfb\x57\x02\x01\x01\x00\x00\x00\x80\x3f\x01\x09";
        assert_eq!(encoded(&tree), bytes);
        assert_eq!(decode(bytes), Ok(tree));
    }

    #[test]
    fn nesting_is_limited_on_every_path() {
        for level in [&b"\x01"[..], b"\x02\x00\x01", b"\x03\x01\x00\x01"] {
            let error = decode::<Tree>(&level.repeat(100_000)).unwrap_err();
            assert_eq!(error, "it is nested too deeply");
        }
        assert!(decode::<Tree>(&[vec![1; 127], vec![0]].concat()).is_ok());
    }

    #[test]
    fn a_claimed_length_is_not_believed() {
        let claim = encoded(&(u64::MAX >> 2));
        assert!(decode::<String>(&claim).is_err());
        assert!(decode::<ByteBuf>(&claim).is_err());
        assert!(decode::<Vec<()>>(&claim).is_err());
        assert!(decode::<BTreeMap<(), ()>>(&claim).is_err());
    }
}
