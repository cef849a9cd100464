//! What a device has said: JSON, or a bare number or word.

use std::borrow::Cow;

use jiter::JsonValue;

use super::Moment;

/// The most that a message, a reply or a line may hold.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;

const MISSING: [&str; 8] = ["", "-", "n/a", "none", "null", "offline", "unavailable", "unknown"];
const STATES: [(&str, f64); 4] = [("on", 1.0), ("off", 0.0), ("true", 1.0), ("false", 0.0)];

/// A message, parsed once for all the sensors that [pick](super::Pick) from it.
pub struct Message<'a> {
    pub(super) place: &'a str,
    pub(super) text: &'a [u8],
    pub(super) content: Result<JsonValue<'a>, String>,
    /// None if nothing says how old it is.
    pub(super) arrival: Option<Moment>,
}

impl<'a> Message<'a> {
    /// `place` is what its rejects say of where it came from. It is stamped with its `arrival` unless
    /// it has a time of its own, and is skipped if it has neither.
    pub fn new(place: &'a str, text: &'a [u8], arrival: Option<Moment>) -> Self {
        Self { place, text, content: parse(text), arrival }
    }
}

fn parse(text: &[u8]) -> Result<JsonValue<'_>, String> {
    if text.len() > MAX_MESSAGE_BYTES {
        return Err(format!("it is over the limit of {} MiB", MAX_MESSAGE_BYTES >> 20));
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    // Firmware written in C may send the end of its string too.
    let text = text.strip_suffix(b"\0").unwrap_or(text).trim_ascii();
    if text.is_empty() {
        return Ok(JsonValue::Array(Default::default()));
    }
    JsonValue::parse(text, true).or_else(|cause| match str::from_utf8(text) {
        Ok(word) if meaning(word).is_some() => Ok(JsonValue::Str(Cow::Borrowed(word))),
        _ => Err(format!("it is neither JSON nor a number: {cause}")),
    })
}

/// A value as a number, which is NaN if it is missing.
pub(super) fn number(value: &JsonValue<'_>) -> Option<f64> {
    match value {
        JsonValue::Null => Some(f64::NAN),
        JsonValue::Bool(truth) => Some(f64::from(u8::from(*truth))),
        JsonValue::Int(whole) => Some(*whole as f64),
        JsonValue::BigInt(whole) => whole.to_string().parse().ok(),
        JsonValue::Float(number) => Some(*number),
        JsonValue::Str(word) => meaning(word.trim()),
        _ => None,
    }
}

/// A name or a number, as text.
pub(super) fn text<'a>(value: &'a JsonValue<'a>) -> Option<Cow<'a, str>> {
    match value {
        JsonValue::Str(text) => Some(Cow::Borrowed(text)),
        JsonValue::Int(whole) => Some(whole.to_string().into()),
        JsonValue::BigInt(whole) => Some(whole.to_string().into()),
        JsonValue::Float(number) => Some(number.to_string().into()),
        _ => None,
    }
}

fn meaning(word: &str) -> Option<f64> {
    let is_it = |known: &str| known.eq_ignore_ascii_case(word);
    let state = || STATES.iter().find(|(name, _)| is_it(name)).map(|(_, value)| *value);
    word.parse().ok().or_else(state).or_else(|| MISSING.into_iter().any(is_it).then_some(f64::NAN))
}
