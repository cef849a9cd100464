//! What sources write into a [`Position`].

use std::hash::{DefaultHasher, Hash, Hasher};

use jadeflow_flow::{Position, codec};
use serde::{Serialize, de::DeserializeOwned};

/// Raise it when a place changes its layout or its meaning.
const VERSION: u32 = 1;

/// A `place` in the stream that `origin` identifies.
pub fn write(origin: impl Hash, place: impl Serialize) -> Position {
    Position(codec::encode(&(VERSION, digest(origin), place)).expect("plain numbers encode"))
}

/// The place in `position`, if it was written for the same `origin`.
pub fn read<T: DeserializeOwned>(origin: impl Hash, position: &Position) -> Option<T> {
    let (version, written_for, place) = codec::decode(&position.0).ok()?;
    ((version, written_for) == (VERSION, digest(origin))).then_some(place)
}

/// Another Rust release may hash differently. That only makes a source start again.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
