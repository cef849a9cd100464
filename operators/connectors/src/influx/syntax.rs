//! The parts of a line: `measurement,tag=value field=1.5,other="text" 1700000000`.

use std::str::FromStr;

use jadeflow_flow::Timestamp;
use memchr::{memchr, memchr2, memchr3};

/// The longest line that is read. It is InfluxDB's limit on a string.
pub const MAX_LINE_BYTES: usize = 64 << 10;

/// The unit of a write's times, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Precision(i64);

/// Why a line cannot be read. Each message follows "the line".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("is longer than {} KiB", MAX_LINE_BYTES >> 10)]
    TooLong,
    #[error("has no measurement")]
    NoMeasurement,
    #[error("has a name or a tag that is not UTF-8")]
    NotUtf8,
    #[error("has a tag that is not NAME=VALUE")]
    BadTag,
    #[error("has the same tag twice")]
    RepeatedTag,
    #[error("lacks a field such as NAME=VALUE; a space in a name or a tag is written `\\ `")]
    NoField,
    #[error("has a field that is no number, boolean or \"string\"")]
    BadValue,
    #[error("has a string that is never closed")]
    OpenString,
    #[error("has a time that is not a whole number of at most 19 digits")]
    BadTime,
    #[error("has a time outside the years 1678 to 2261; check the write's `precision`")]
    OutOfRange,
}

/// A measurement and its tags, which are in order of name.
pub struct Series {
    pub measurement: String,
    pub tags: Vec<(String, String)>,
}

/// A name as written, and a number. Booleans are 1 and 0, and a string has none.
pub type Field<'a> = (&'a [u8], Option<f64>);

impl FromStr for Precision {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(Self(match name {
            "" | "n" | "ns" => 1,
            "u" | "us" | "µ" | "µs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return Err(format!("invalid precision {name:?}; use ns, us, ms, s, m or h")),
        }))
    }
}

/// The measurement and tags that begin `text`, as written.
#[inline]
pub fn series_text(text: &[u8]) -> &[u8] {
    let mut end = 0;
    loop {
        end += memchr3(b' ', b'\n', b'\\', &text[end..]).unwrap_or(text.len() - end);
        match text[end..] {
            [b'\\', b' ' | b'\\', ..] => end += 2,
            [b'\\', ..] => end += 1,
            _ => return &text[..end],
        }
    }
}

/// The measurement of a line, however wrong the rest is.
pub fn measurement(text: &[u8]) -> Result<String, Flaw> {
    unescaped(split(series_text(text), |byte| byte == b',').0)
}

impl Series {
    pub fn parse(text: &[u8]) -> Result<Self, Flaw> {
        let (name, mut rest) = split(text, |byte| byte == b',');
        if name.is_empty() {
            return Err(Flaw::NoMeasurement);
        }
        let mut tags = Vec::new();
        while let [_comma, after @ ..] = rest {
            let tag;
            (tag, rest) = split(after, |byte| byte == b',');
            let (name @ [_, ..], [_equals, value @ ..]) = split(tag, |byte| byte == b'=') else {
                return Err(Flaw::BadTag);
            };
            tags.push((unescaped(name)?, unescaped(value)?));
        }
        tags.sort();
        if tags.iter().any(|(_, value)| value.is_empty()) {
            Err(Flaw::BadTag)
        } else if tags.array_windows().any(|[one, next]| one.0 == next.0) {
            Err(Flaw::RepeatedTag)
        } else {
            Ok(Self { measurement: unescaped(name)?, tags })
        }
    }

    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.iter().find(|tag| tag.0 == name).map(|tag| tag.1.as_str())
    }
}

/// Reads the `fields` and the time that follow a series. Returns the text from the line's end on.
#[inline]
pub fn fields_and_time<'a>(
    text: &'a [u8],
    precision: Precision,
    fields: &mut Vec<Field<'a>>,
) -> Result<(Option<Timestamp>, &'a [u8]), Flaw> {
    fields.clear();
    let mut rest = after_blanks(text);
    loop {
        let is_end = |byte| matches!(byte, b'=' | b',' | b' ' | b'\n');
        let (name @ [_, ..], [b'=', text @ ..]) = split(rest, is_end) else {
            return Err(Flaw::NoField);
        };
        let (value, after) = value(text)?;
        fields.push((name, value));
        match after {
            [b',', more @ ..] => rest = more,
            [] | [b' ' | b'\t' | b'\r' | b'\n', ..] => return time(after_blanks(after), precision),
            _ => return Err(Flaw::BadValue),
        }
    }
}

/// Whether a name as `written` is `name`.
#[inline]
pub fn is_name(written: &[u8], name: &str) -> bool {
    match written.contains(&b'\\') {
        true => unescaped(written).is_ok_and(|written| written == name),
        false => written.iter().eq(name.as_bytes()),
    }
}

/// A tag's name or value, as a line has it.
pub fn escaped(text: &str) -> impl Iterator<Item = char> {
    let is_special = |c| u8::try_from(c).is_ok_and(is_escapable);
    text.chars().flat_map(move |c| is_special(c).then_some('\\').into_iter().chain([c]))
}

/// The text up to its first line break.
pub fn first_line(text: &[u8]) -> &[u8] {
    &text[..memchr(b'\n', text).unwrap_or(text.len())]
}

#[inline]
pub fn after_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | b'\r', rest @ ..] = text {
        text = rest;
    }
    text
}

#[inline]
fn value(text: &[u8]) -> Result<(Option<f64>, &[u8]), Flaw> {
    if let [b'"', string @ ..] = text {
        return Ok((None, after_string(string)?));
    }
    if let Ok((number, length)) = fast_float2::parse_partial::<f64, _>(text)
        && number.is_finite()
    {
        let is_whole = |digits: &[u8]| digits.iter().all(u8::is_ascii_digit);
        return match text.split_at(length) {
            ([b'-', digits @ ..], [b'i', rest @ ..]) | (digits, [b'i' | b'u', rest @ ..]) => {
                is_whole(digits).then_some((Some(number), rest)).ok_or(Flaw::BadValue)
            }
            (_, rest) => Ok((Some(number), rest)),
        };
    }
    match split(text, |byte| !byte.is_ascii_alphabetic()) {
        (b"t" | b"T" | b"true" | b"True" | b"TRUE", rest) => Ok((Some(1.0), rest)),
        (b"f" | b"F" | b"false" | b"False" | b"FALSE", rest) => Ok((Some(0.0), rest)),
        _ => Err(Flaw::BadValue),
    }
}

/// Clients leave line breaks in strings as they are.
fn after_string(mut text: &[u8]) -> Result<&[u8], Flaw> {
    loop {
        match &text[memchr2(b'"', b'\\', text).ok_or(Flaw::OpenString)?..] {
            [b'"', rest @ ..] => return Ok(rest),
            escape => text = escape.get(2..).unwrap_or_default(),
        }
    }
}

#[inline]
fn time(text: &[u8], precision: Precision) -> Result<(Option<Timestamp>, &[u8]), Flaw> {
    if let [] | [b'\n', ..] = text {
        return Ok((None, text));
    }
    let parsed = atoi_simd::parse_prefix::<i64, true, false>(text);
    let (number, length) = parsed.map_err(|_| Flaw::BadTime)?;
    let rest @ ([] | [b'\n', ..]) = after_blanks(&text[length..]) else {
        return Err(Flaw::BadTime);
    };
    let time = number.checked_mul(precision.0).map(Timestamp);
    let time = time.filter(|time| Timestamp::MIN < *time && *time < Timestamp::MAX);
    Ok((Some(time.ok_or(Flaw::OutOfRange)?), rest))
}

/// Splits before the first byte that `is_end` and is not escaped.
#[inline]
fn split(text: &[u8], is_end: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    let mut end = 0;
    loop {
        match text[end..] {
            [b'\\', next, ..] if is_escapable(next) => end += 2,
            [byte, ..] if !is_end(byte) => end += 1,
            _ => return text.split_at(end),
        }
    }
}

/// Before any other byte, a backslash stands for itself.
fn is_escapable(byte: u8) -> bool {
    matches!(byte, b' ' | b',' | b'=' | b'\\')
}

fn unescaped(mut text: &[u8]) -> Result<String, Flaw> {
    let mut plain = Vec::with_capacity(text.len());
    while let [byte, rest @ ..] = text {
        let is_escape = *byte == b'\\' && rest.first().copied().is_some_and(is_escapable);
        plain.push(text[usize::from(is_escape)]);
        text = &rest[usize::from(is_escape)..];
    }
    String::from_utf8(plain).map_err(|_| Flaw::NotUtf8)
}
