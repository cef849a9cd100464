//! The binary encoding of snapshots and stored state.

use bincode::config::{self, Config};
use serde::{Deserialize, Serialize};

use crate::Error;

/// Without a limit, a few bytes that claim a huge length would abort the process.
const MAX_BYTES: usize = 1 << 30;

fn format() -> impl Config {
    config::standard().with_limit::<MAX_BYTES>()
}

/// Encodes a value. Field order is part of the format.
pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, Error> {
    bincode::serde::encode_to_vec(value, format())
        .map_err(|cause| Error::Failed(format!("cannot encode state: {cause}")))
}

/// Decodes exactly one value.
///
/// What comes from another host should borrow its texts and bytes. A `String` or a `ByteBuf` is
/// given the length that it claims, up to 1 GiB, before that is checked.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    match bincode::serde::borrow_decode_from_slice(bytes, format()) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok(_) => Err(Error::Input("cannot decode state: it has trailing bytes".to_owned())),
        Err(cause) => Err(Error::Input(format!("cannot decode state: {cause}"))),
    }
}

/// Implements serde for a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
