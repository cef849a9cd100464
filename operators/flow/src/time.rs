//! Instants, fixed lengths of time, and time zones.

use std::{
    fmt,
    ops::{Add, RangeInclusive, Sub},
    str::FromStr,
    time::Duration,
};

use fearless_simd::{Level, dispatch};
use jiff::{SignedDuration, Span, SpanRelativeTo, civil, fmt::temporal::Pieces, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::codec::serde_as_text;

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// An instant, in nanoseconds since the Unix epoch: the years 1678 to 2261.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Stands for null in a time column.
    pub const NULL: Self = Self(i64::MIN);
    /// Before every reading.
    pub const MIN: Self = Self(i64::MIN + 1);
    /// After every reading. As a watermark, it ends the stream.
    pub const MAX: Self = Self(i64::MAX);

    /// The time on this machine's clock.
    pub fn now() -> Self {
        Self::clamping(jiff::Timestamp::now())
    }

    /// Reads an ISO 8601 date or time. One with no offset is taken as local to `zone`.
    pub fn parse(text: &str, zone: &Zone) -> Result<Self, String> {
        let instant = Pieces::parse(text.trim()).and_then(|pieces| {
            let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
            match (pieces.to_numeric_offset(), pieces.to_time_zone()?) {
                (Some(offset), _) => offset.to_timestamp(local),
                (None, named) => named.as_ref().unwrap_or(&zone.0).to_timestamp(local),
            }
        });
        let instant = instant.map_err(|_| {
            format!("{text:?} is not a time; write it as 2021-07-01 or 2021-07-01T12:00:00Z")
        })?;
        Self::from_jiff(instant)
            .ok_or_else(|| format!("{text:?} is outside the years 1678 to 2261"))
    }

    /// Converts an instant, if it is in range.
    pub fn from_jiff(instant: jiff::Timestamp) -> Option<Self> {
        let time = Self::clamping(instant);
        (Self::MIN < time && time < Self::MAX).then_some(time)
    }

    /// The same instant, for calendar arithmetic.
    pub fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_nanosecond(self.0.into()).expect("jiff's range includes ours")
    }

    /// The earliest and the latest of `times`. Null comes before all others.
    pub fn bounds(times: &[Self]) -> RangeInclusive<Self> {
        // Only the wider instruction sets can compare several of these at once.
        let (earliest, latest) = dispatch!(Level::new(), _simd => {
            let widen = |(low, high): (i64, i64), time: &Self| (low.min(time.0), high.max(time.0));
            times.iter().fold((Self::MAX.0, Self::MIN.0), widen)
        });
        Self(earliest)..=Self(latest)
    }

    /// Seconds since the Unix epoch.
    pub fn seconds(self) -> f64 {
        (self.0 / NANOS_PER_SECOND) as f64 + (self.0 % NANOS_PER_SECOND) as f64 / 1e9
    }

    /// The nanoseconds from `earlier` until this, as far as they fit.
    pub fn nanos_since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }

    /// This instant moved by `nanos`, stopping at the ends of time.
    pub fn shifted(self, nanos: i64) -> Self {
        Self(self.0.saturating_add(nanos)).max(Self::MIN)
    }

    /// Displays as RFC 3339, with the offset that `zone` has at this instant.
    pub fn in_zone(self, zone: &Zone) -> impl fmt::Display + use<> {
        let instant = self.to_jiff();
        let offset = (zone.0 != TimeZone::UTC).then(|| zone.0.to_offset(instant));
        fmt::from_fn(move |f| match offset {
            Some(offset) => write!(f, "{}", instant.display_with_offset(offset)),
            None => write!(f, "{instant}"),
        })
    }

    pub(crate) fn clamping(instant: jiff::Timestamp) -> Self {
        Self(instant.as_nanosecond().clamp(Self::MIN.0.into(), Self::MAX.0.into()) as i64)
    }
}

/// Stops at the end of time.
impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        self.shifted(Length::from(duration).0)
    }
}

/// Stops at the beginning of time.
impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        self.shifted(-Length::from(duration).0)
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, &Zone::UTC)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_jiff().fmt(f)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A fixed length of time, such as `30s` or `1h30m`. A day is 24 hours.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Length(i64);

impl Length {
    /// A whole number of seconds.
    pub const fn seconds(seconds: u32) -> Self {
        Self(seconds as i64 * NANOS_PER_SECOND)
    }

    /// The length in nanoseconds. Never negative.
    pub const fn nanos(self) -> i64 {
        self.0
    }

    /// Refuses a length of zero.
    pub fn positive(self) -> Result<Self, &'static str> {
        if self.0 > 0 { Ok(self) } else { Err("must be longer than zero") }
    }
}

impl From<Length> for Duration {
    fn from(length: Length) -> Self {
        Self::from_nanos(length.0.unsigned_abs())
    }
}

impl From<Duration> for Length {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(i64::MAX))
    }
}

impl FromStr for Length {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Span::from_str(text.trim())
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .ok()
            .and_then(|duration| i64::try_from(duration.as_nanos()).ok())
            .filter(|nanos| *nanos >= 0)
            .map(Self)
            .ok_or_else(|| {
                format!("{text:?} is not a length of time, such as 200ms, 15m, 1h or 7d")
            })
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", SignedDuration::from_nanos(self.0))
    }
}

serde_as_text!(Length);

/// An IANA time zone, such as `Europe/Paris`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Zone(TimeZone);

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self(TimeZone::UTC);

    /// The zone's rules.
    pub fn rules(&self) -> &TimeZone {
        &self.0
    }

    /// What this zone's clocks show at `time`.
    pub fn local(&self, time: Timestamp) -> civil::DateTime {
        self.0.to_datetime(time.to_jiff())
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).map(Self).ok_or_else(|| {
            let names: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let likely = crate::error::nearest(name, &names).unwrap_or("Europe/Paris");
            format!("unknown time zone {name:?}; use an IANA name, such as {likely:?}")
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

serde_as_text!(Zone);
