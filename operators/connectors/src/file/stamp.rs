//! Dates and times as people write them.

use jiff::civil::{self, Date};
use serde::{Deserialize, Serialize};

use super::{
    flaw::{Flaw, only},
    scanner::{Digits, Scanner},
};
use crate::day::{DAY, SECOND};

/// A time as written, in nanoseconds since the start of 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stamp {
    /// In UTC: the cell had an offset, or counted from the epoch.
    Instant(i64),
    /// On a wall clock, in a zone that the cell does not give.
    Wall(i64),
}

/// How to read a date such as 01/02/03.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DateOrder {
    #[serde(rename = "day-first")]
    Dmy,
    #[serde(rename = "month-first")]
    Mdy,
    #[serde(rename = "year-first")]
    Ymd,
}

/// What a time that is a bare number counts.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EpochUnit {
    S = SECOND as isize,
    Ms = 1_000_000,
    Us = 1_000,
    Ns = 1,
}

/// Reads the stamps of one column.
#[derive(Default)]
pub struct StampParser {
    date_order: Option<DateOrder>,
    epoch: Option<EpochUnit>,
    /// The latest date's text and its midnight. Dates repeat even where times do not.
    latest_date: (Vec<u8>, i64),
}

impl StampParser {
    pub fn new(date_order: Option<DateOrder>, epoch: Option<EpochUnit>) -> Self {
        Self { date_order, epoch, ..Self::default() }
    }

    /// Reads `cell`, with the time of day from `clock` if that has a column of its own.
    #[inline(always)]
    pub fn parse(&mut self, cell: &[u8], clock: Option<&[u8]>) -> Result<Stamp, Flaw> {
        const DATE_BYTES: usize = "2024-01-13".len();
        let (date, midnight) = &self.latest_date;
        if let Some((start, [b'T' | b' ', rest @ ..])) = cell.split_at_checked(DATE_BYTES)
            && clock.is_none()
            && start == date
            && let Some(time) = Clock::read_rfc3339(rest)
        {
            return Ok(time.after(*midnight));
        }
        self.parse_any(cell, clock)
    }

    fn parse_any(&mut self, cell: &[u8], clock: Option<&[u8]>) -> Result<Stamp, Flaw> {
        let (midnight, rest) = match cell.strip_prefix(self.latest_date.0.as_slice()) {
            Some(rest @ ([] | [b'T' | b' ', ..])) if rest.len() < cell.len() => {
                (self.latest_date.1, rest)
            }
            _ => match Count::read(cell).filter(|_| clock.is_none()) {
                Some(count) if !count.is_compact_date() || self.epoch.is_some() => {
                    return count.since_epoch(self.epoch);
                }
                _ => self.date(cell)?,
            },
        };
        let time = if rest.is_empty() { Some(Clock::MIDNIGHT) } else { Clock::read(rest) };
        let time = match clock {
            // Spreadsheets add 00:00 to a bare date.
            Some(clock) => time.filter(|time| time.nanos == 0).and(Clock::read(clock)),
            None => time,
        };
        Ok(time.ok_or(Flaw::NotTime)?.after(midnight))
    }

    /// The midnight of the date that starts `cell`, and the text after it.
    fn date<'a>(&mut self, cell: &'a [u8]) -> Result<(i64, &'a [u8]), Flaw> {
        let mut text = Scanner(cell);
        let date = WrittenDate::read(&mut text).ok_or(Flaw::NotTime)?.resolve(self.date_order)?;
        let since_epoch = date.duration_since(civil::date(1970, 1, 1));
        let midnight = in_range(since_epoch.as_nanos())?;
        self.latest_date.0.clear();
        self.latest_date.0.extend_from_slice(&cell[..cell.len() - text.0.len()]);
        self.latest_date.1 = midnight;
        Ok((midnight, text.0))
    }
}

/// Whether a cell is a time, in whichever order its date may be.
pub fn is_stamp(cell: &[u8]) -> bool {
    let reads = |order| StampParser::new(Some(order), None).parse(cell, None).is_ok();
    cell.len() >= "1/1/24".len() && DateOrder::ALL.into_iter().any(reads)
}

/// Whether a cell is a time of day.
pub fn is_clock(cell: &[u8]) -> bool {
    time_of_day(cell).is_some()
}

/// How long after midnight a time of day lies, in nanoseconds.
pub fn time_of_day(cell: &[u8]) -> Option<i64> {
    Clock::read(cell).filter(|_| cell.contains(&b':')).map(|clock| clock.nanos)
}

/// Whether a cell that passes for epoch seconds could as well be a date and an hour: 2024013123.
pub fn is_date_and_hour(cell: &[u8]) -> bool {
    let is_recent = cell.starts_with(b"19") || cell.starts_with(b"20");
    cell.len() == 10 && is_recent && is_stamp(&[cell, b"00"].concat())
}

impl DateOrder {
    const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    /// The order that a cell must have, if its form leaves that open and its numbers do not.
    pub fn shown_by(cell: &[u8]) -> Option<Self> {
        let date = WrittenDate::read(&mut Scanner(cell)).filter(|date| date.order.is_none())?;
        only(Self::ALL, |order| date.in_order(order).is_some())
    }
}

/// Keeps to the years 1678 to 2261, so that adding a time of day or an offset cannot overflow.
pub fn in_range(nanos: i128) -> Result<i64, Flaw> {
    let range = -106_650 * DAY..106_651 * DAY;
    i64::try_from(nanos).ok().filter(|nanos| range.contains(nanos)).ok_or(Flaw::OutOfRange)
}

/// A bare number, with its fraction in billionths.
struct Count {
    whole: Digits,
    fraction: i64,
}

impl Count {
    fn read(cell: &[u8]) -> Option<Self> {
        let mut text = Scanner(cell);
        let count = Self { whole: text.digits(19)?, fraction: text.fraction() };
        text.0.is_empty().then_some(count)
    }

    fn is_compact_date(&self) -> bool {
        matches!(self.whole.count, 8 | 12 | 14)
    }

    fn since_epoch(&self, unit: Option<EpochUnit>) -> Result<Stamp, Flaw> {
        let unit = match (unit, self.whole.count) {
            (Some(unit), _) => unit,
            (None, 9 | 10) => EpochUnit::S,
            (None, 13) => EpochUnit::Ms,
            (None, 16) => EpochUnit::Us,
            (None, 19) => EpochUnit::Ns,
            _ => return Err(Flaw::NoEpochUnit),
        } as i64;
        let whole = i128::from(self.whole.value) * i128::from(unit);
        in_range(whole + i128::from(self.fraction * unit / SECOND)).map(Stamp::Instant)
    }
}

/// A date's three parts as written, and their order if the form gives it away.
struct WrittenDate {
    parts: [Digits; 3],
    order: Option<DateOrder>,
}

impl WrittenDate {
    fn read(text: &mut Scanner<'_>) -> Option<Self> {
        if text.0.get(..8).is_some_and(|start| start.iter().all(u8::is_ascii_digit)) {
            let parts = [text.digits(4)?, text.digits(2)?, text.digits(2)?];
            return Some(Self { parts, order: Some(DateOrder::Ymd) });
        }
        let (first, separator) = text.date_part()?;
        let (second, next_separator) = text.date_part()?;
        let parts = [first, second, text.digits(4)?];
        let order = match parts.map(|part| part.count) {
            [0, 0, _] => return None,
            [0, ..] => Some(DateOrder::Mdy),
            [4, 0, _] => Some(DateOrder::Ymd),
            [_, 0, _] => Some(DateOrder::Dmy),
            _ if separator != next_separator || !b"-/.".contains(&separator) => return None,
            [4, ..] => Some(DateOrder::Ymd),
            // A version, such as 1.2.10.
            [1, _, 2] | [_, 1, 2] if separator == b'.' => return None,
            _ => None,
        };
        Some(Self { parts, order })
    }

    fn resolve(&self, usual_order: Option<DateOrder>) -> Result<Date, Flaw> {
        if let Some(order) = self.order {
            return self.in_order(order).ok_or(Flaw::NotTime);
        }
        match (usual_order, DateOrder::ALL.map(|order| self.in_order(order))) {
            (_, [None, None, None]) => Err(Flaw::NotTime),
            (Some(order), _) => self.in_order(order).ok_or(Flaw::OtherDateOrder),
            (None, [Some(one), Some(other), None]) if one == other => Ok(one),
            (None, _) => Err(Flaw::OpenDateOrder),
        }
    }

    fn in_order(&self, order: DateOrder) -> Option<Date> {
        let [year, month, day] = match (order, self.parts) {
            (DateOrder::Dmy, [day, month, year])
            | (DateOrder::Mdy, [month, day, year])
            | (DateOrder::Ymd, [year, month, day]) => [year, month, day],
        };
        let year = match (year.count, year.value as i16) {
            (4, year) => year,
            (2, year @ ..69) => 2000 + year,
            (2, year) => 1900 + year,
            _ => return None,
        };
        let small = |part: Digits| (part.count <= 2).then_some(part.value as i8);
        Date::new(year, small(month)?, small(day)?).ok()
    }
}

/// A time of day, and its offset from UTC, in nanoseconds.
struct Clock {
    nanos: i64,
    offset: Option<i64>,
}

impl Clock {
    const MIDNIGHT: Self = Self { nanos: 0, offset: None };

    #[inline]
    fn after(self, midnight: i64) -> Stamp {
        let nanos = midnight + self.nanos;
        self.offset.map_or(Stamp::Wall(nanos), |offset| Stamp::Instant(nanos - offset))
    }

    /// Reads the form that machines write, faster than `read` and to the same result.
    #[inline(always)]
    fn read_rfc3339(text: &[u8]) -> Option<Self> {
        let pair = |tens: u8, ones: u8, limit: i64| {
            let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
            Some(i64::from(tens) * 10 + i64::from(ones)).filter(|value| ones < 10 && *value < limit)
        };
        let minutes = |[h, hh, m, mm]: [u8; 4]| Some(pair(h, hh, 24)? * 60 + pair(m, mm, 60)?);
        let &[h, hh, b':', m, mm, b':', s, ss, ref rest @ ..] = text else { return None };
        let seconds = minutes([h, hh, m, mm])? * 60 + pair(s, ss, 60)?;
        let mut rest = Scanner(rest);
        let nanos = seconds * SECOND + rest.fraction();
        let offset = match *rest.0 {
            [] => None,
            [b'Z'] => Some(0),
            [b'+', h, hh, b':', m, mm] => Some(minutes([h, hh, m, mm])? * 60 * SECOND),
            [b'-', h, hh, b':', m, mm] => Some(minutes([h, hh, m, mm])? * -60 * SECOND),
            _ => return None,
        };
        Some(Self { nanos, offset })
    }

    fn read(text: &[u8]) -> Option<Self> {
        let mut text = Scanner(text);
        let is_iso = text.one_of(b"Tt,_") == Some(b'T');
        text.skip_spaces();
        let hour = text.digits(2)?.value as i64;
        let minute = text.sixtieths()?;
        let second = text.sixtieths();
        let fraction = second.map_or(0, |_| text.fraction());
        text.skip_spaces();
        let hour = match text.0 {
            [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', rest @ ..] if hour <= 12 => {
                text.0 = rest.trim_ascii_start();
                hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 }
            }
            _ => hour,
        };
        // 00:00-01:00 is likelier a range than an offset.
        let may_be_range = !is_iso && second.is_none() && text.0.starts_with(b"-");
        let offset =
            if text.0.is_empty() { None } else { Some(text.offset_minutes()? * 60 * SECOND) };
        // A leap second counts as the second before it. 24:00 ends the day.
        let nanos = ((hour * 60 + minute) * 60 + second.unwrap_or(0).min(59)) * SECOND + fraction;
        (!may_be_range && minute < 60 && nanos <= DAY).then_some(Self { nanos, offset })
    }
}
