//! Text as a value.

use std::{convert::Infallible, fmt, ops::Deref, str::FromStr};

use crate::{Dictionary, Interner, codec::serde_as_text};

/// Text such as a meter's name. Up to 23 bytes, it allocates nothing.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Key {
    /// Short text, with its length in the last byte. Words and a box can stay in registers. The types
    /// of small-string crates cannot, and moving a row that holds one stalls the processor.
    short: [u64; 3],
    long: Option<Box<str>>,
}

const LONGEST_SHORT: usize = 23;

impl Key {
    /// Reads keys by their id. While all are short nothing in it can fail or allocate, so the compiler
    /// drops it for a closure that ignores the field.
    #[inline]
    pub(crate) fn by_id(dictionary: &Dictionary) -> impl Fn(u32) -> Self {
        let are_short = dictionary.longest() <= LONGEST_SHORT;
        move |id| {
            if are_short { Self::short(dictionary.bytes(id)) } else { dictionary.get(id).into() }
        }
    }

    #[inline]
    fn short(text: &[u8]) -> Self {
        let word = |start| {
            let rest = text.get(start..).unwrap_or_default();
            let padded = || rest.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
            rest.first_chunk().copied().map_or_else(padded, u64::from_le_bytes)
        };
        let words = [word(0), word(8), word(16) | (text.len() as u64) << 56];
        Self { short: words.map(u64::to_le), long: None }
    }
}

impl From<&str> for Key {
    #[inline]
    fn from(text: &str) -> Self {
        match text.len() {
            ..=LONGEST_SHORT => Self::short(text.as_bytes()),
            _ => Self { short: [0; 3], long: Some(text.into()) },
        }
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl FromStr for Key {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

impl Deref for Key {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        let short = || str::from_utf8(self.as_ref()).expect("it was made from text");
        self.long.as_deref().unwrap_or_else(short)
    }
}

impl AsRef<[u8]> for Key {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        let short = bytemuck::bytes_of(&self.short);
        self.long.as_deref().map_or(&short[..short[LONGEST_SHORT].into()], str::as_bytes)
    }
}

impl PartialEq<&str> for Key {
    fn eq(&self, other: &&str) -> bool {
        self.as_ref() == other.as_bytes()
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_ref().cmp(other.as_ref())
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

serde_as_text!(Key);

/// Gives keys their ids. Fleets report in the same order each round, so it first tries the key that
/// came next last time.
#[derive(Default)]
pub(crate) struct KeyInterner {
    pub interner: Interner,
    /// By id: the short key that followed it, and that key's id. Zeros stand for the empty key.
    followers: Vec<([u64; 3], u32)>,
    latest: u32,
}

impl KeyInterner {
    #[inline]
    pub fn intern(&mut self, key: &Key) -> u32 {
        let is_it =
            |[a, b, c]: [u64; 3]| (a == key.short[0]) & (b == key.short[1]) & (c == key.short[2]);
        self.latest = match (&key.long, self.followers.get(self.latest as usize)) {
            (Some(text), _) => self.interner.intern(text),
            (None, Some((short, id))) if is_it(*short) => *id,
            (None, _) => self.look_up(key.short[0], key.short[1], key.short[2]),
        };
        self.latest
    }

    /// It takes words, since a reference would force the caller's row into memory.
    #[inline(never)]
    fn look_up(&mut self, first: u64, second: u64, third: u64) -> u32 {
        let key = Key { short: [first, second, third], long: None };
        let id = self.interner.intern_bytes(key.as_ref()).expect("it was made from text");
        self.followers.resize(self.interner.dictionary().size(), Default::default());
        self.followers[self.latest as usize] = (key.short, id);
        id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_every_length_keep_their_text_and_their_ids() {
        let texts = Vec::from_iter((0..30).flat_map(|n| ["a".repeat(n), "é\0".repeat(n + 1)]));
        let mut keys = KeyInterner::default();
        for text in texts.iter().chain(&texts).chain(texts.iter().rev()) {
            let id = keys.intern(&text.as_str().into());
            assert_eq!(*Key::by_id(keys.interner.dictionary())(id), **text);
        }
        assert_eq!(keys.interner.dictionary().size(), texts.len());
    }
}
