//! Numbers, truth values and their absence, as people write them.

use serde::{Deserialize, Serialize};

use super::flaw::{Flaw, only};

/// The mark before a fraction. The other one may separate thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Decimal {
    #[serde(rename = ",")]
    Comma,
    #[serde(rename = ".")]
    Point,
}

/// Reads a cell. A missing value is NaN.
#[inline]
pub fn parse(cell: &[u8], decimal: Option<Decimal>) -> Result<f64, Flaw> {
    let mark = decimal.map(Decimal::mark);
    parse_short(cell, mark).map_or_else(|| parse_any(cell, decimal), Ok)
}

/// Reads a JSON value. `decimal` is for strings, in which a comma is not guessed at.
#[inline]
pub fn parse_json(cell: &[u8], is_string: bool, decimal: Option<Decimal>) -> Result<f64, Flaw> {
    match decimal {
        Some(_) if is_string => parse(cell, decimal),
        None if is_string && cell.contains(&b',') && is_number(cell) => Err(Flaw::OtherDecimal),
        _ => parse(cell, Some(Decimal::Point)),
    }
}

/// Reads a cell of truth values.
pub fn parse_boolean(cell: &[u8]) -> Result<Option<bool>, Flaw> {
    match cell {
        _ if cell.eq_ignore_ascii_case(b"true") => Ok(Some(true)),
        _ if cell.eq_ignore_ascii_case(b"false") => Ok(Some(false)),
        _ if is_missing(cell) => Ok(None),
        _ => Err(Flaw::NotBoolean),
    }
}

/// Whether a cell is a number with either decimal mark.
pub fn is_number(cell: &[u8]) -> bool {
    Decimal::ALL.iter().any(|decimal| decimal.read(cell).is_some())
}

/// Whether a cell says that there is no value.
pub fn is_missing(cell: &[u8]) -> bool {
    const WORDS: [&str; 14] = [
        "",
        "missing",
        "nan",
        "null",
        "na",
        "n/a",
        "#n/a",
        "n/e",
        "none",
        "?",
        "-",
        "--",
        "unavailable",
        "unknown",
    ];
    WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether a cell has digits that a number would lose: leading zeros, or more than a float holds.
#[inline]
pub fn is_code(cell: &[u8]) -> bool {
    let could_be = cell.len() > EXACT_DIGITS || matches!(cell, [b'0', b'0'..=b'9', ..]);
    could_be && cell.iter().all(u8::is_ascii_digit)
}

const EXACT_DIGITS: usize = 15;

impl Decimal {
    const ALL: [Self; 2] = [Self::Point, Self::Comma];

    /// The mark that a cell must have, if it can be read with only one.
    pub fn shown_by(cell: &[u8]) -> Option<Self> {
        only(Self::ALL, |decimal| decimal.read(cell).is_some())
    }

    pub fn mark(self) -> u8 {
        if self == Self::Point { b'.' } else { b',' }
    }

    fn read(self, cell: &[u8]) -> Option<f64> {
        let number = fast_float2::parse(cell).ok().filter(|_| self == Self::Point);
        number.or_else(|| self.read_grouped(cell)).filter(|number| number.is_finite())
    }

    fn read_grouped(self, cell: &[u8]) -> Option<f64> {
        let text = str::from_utf8(cell).ok()?.trim();
        let (sign, unsigned) = split_sign(text);
        let (whole, fraction) =
            unsigned.split_once(char::from(self.mark())).unwrap_or((unsigned, ""));

        let is_separator = |c: char| matches!(c, '.' | ',' | '\'' | '’') || c.is_whitespace();
        if let Some((first, others)) = whole.split_once(is_separator) {
            let starts_well = matches!(first.len(), 1..=3) && !first.starts_with('0');
            let is_group =
                |group: &str| group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit());
            (starts_well && others.split(is_separator).all(is_group)).then_some(())?;
        }
        let mut plain = [0; 64];
        let point = (whole.len() < unsigned.len()).then_some(b'.');
        let bytes = whole.split(is_separator).flat_map(str::bytes).chain(point);
        let mut length = 0;
        for byte in bytes.chain(fraction.bytes()) {
            *plain.get_mut(length)? = byte;
            length += 1;
        }
        matches!(plain[0], b'0'..=b'9' | b'.').then_some(())?;
        Some(sign * fast_float2::parse::<f64, _>(&plain[..length]).ok()?)
    }
}

/// Billing systems write a negative number as `1.5-` or `(1.5)`.
fn split_sign(text: &str) -> (f64, &str) {
    const MINUS: [char; 2] = ['-', '−'];
    let negated = (text.strip_prefix(MINUS))
        .or_else(|| text.strip_suffix(MINUS))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    negated.map_or((1.0, text.strip_prefix('+').unwrap_or(text)), |unsigned| (-1.0, unsigned))
}

/// Reads a few digits, perhaps with a minus and a decimal mark.
///
/// The digits and the power of ten are both exact as floats, so the division rounds correctly.
#[inline]
fn parse_short(cell: &[u8], mark: Option<u8>) -> Option<f64> {
    const POWERS_OF_TEN: [f64; EXACT_DIGITS] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
    if !(1..=EXACT_DIGITS).contains(&unsigned.len()) {
        return None;
    }
    let (digits, fraction) = match append_digits(0, unsigned) {
        (whole, []) => (whole, 0),
        (whole, [found, fraction @ ..]) if Some(*found) == mark && !fraction.is_empty() => {
            let (digits, []) = append_digits(whole, fraction) else { return None };
            (digits, fraction.len())
        }
        _ => return None,
    };
    let magnitude = digits as f64 / POWERS_OF_TEN[fraction];
    Some(if unsigned.len() < cell.len() { -magnitude } else { magnitude })
}

/// Continues `number` with the digits that start `text`, and returns the text after them.
#[inline]
fn append_digits(mut number: i64, mut text: &[u8]) -> (i64, &[u8]) {
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        (number, text) = (number * 10 + i64::from(digit - b'0'), rest);
    }
    (number, text)
}

#[cold]
fn parse_any(cell: &[u8], decimal: Option<Decimal>) -> Result<f64, Flaw> {
    let number = match decimal {
        _ if cell.is_empty() => None,
        Some(decimal) => decimal.read(cell),
        None => match Decimal::ALL.map(|decimal| decimal.read(cell)) {
            [one, other] if one == other => one,
            _ => return Err(Flaw::OpenDecimal),
        },
    };
    match number {
        Some(number) => Ok(number),
        None if is_missing(cell) => Ok(f64::NAN),
        None if is_number(cell) => Err(Flaw::OtherDecimal),
        None => Err(Flaw::NotNumber),
    }
}
