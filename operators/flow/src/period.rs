//! How time is cut into windows.

use std::{fmt, ops::Range, str::FromStr, time::Duration};

use jiff::{Span, civil};

use crate::{Length, Timestamp, Zone, codec::serde_as_text};

/// The size of a window.
///
/// Fixed sizes align to the Unix epoch. Days, weeks and months follow a zone's calendar, so a day
/// may last 23 or 25 hours. Weeks start on Monday.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period {
    unit: Unit,
    count: i64,
}

/// What a period counts, each numbered from the start of 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Unit {
    Nanos,
    Days,
    /// Days, numbered from a Monday.
    Weekdays,
    Months,
}

const DAY_NANOS: i64 = Length::seconds(86_400).nanos();

impl Period {
    /// The window that holds `time`.
    pub fn window(self, time: Timestamp, zone: &Zone) -> Range<Timestamp> {
        let number = self.unit.number(time, zone);
        let elapsed = number.rem_euclid(self.count);
        let edge = |offset| self.unit.start(number.saturating_add(offset), zone);
        edge(-elapsed)..edge(self.count - elapsed)
    }

    /// The windows that a gap in a series touches. One that is too long for this size has none.
    pub(crate) fn gap_windows(
        self,
        gap: Range<Timestamp>,
        zone: &Zone,
    ) -> impl Iterator<Item = Range<Timestamp>> {
        let is_short = !self.is_too_fine_for(&gap);
        let from =
            move |time: Timestamp| (time < gap.end && is_short).then(|| self.window(time, zone));
        std::iter::successors(from(gap.start), move |window| from(window.end))
    }

    /// Whether that time holds over a million windows, as a wild stamp would make it.
    pub(crate) fn is_too_fine_for(self, times: &Range<Timestamp>) -> bool {
        self.unit == Unit::Nanos
            && times.end.nanos_since(times.start) > self.count.saturating_mul(1_000_000)
    }

    /// No window of this size lasts longer.
    pub fn longest(self) -> Length {
        let days = if self.unit == Unit::Months { self.count * 31 } else { self.count };
        let nanos = days.saturating_mul(DAY_NANOS).saturating_add(DAY_NANOS / 24);
        Duration::from_nanos(if self.unit == Unit::Nanos { self.count } else { nanos } as u64)
            .into()
    }
}

impl Unit {
    fn origin(self) -> civil::Date {
        civil::date(1970, 1, if self == Self::Weekdays { 5 } else { 1 })
    }

    fn number(self, time: Timestamp, zone: &Zone) -> i64 {
        if self == Self::Nanos {
            return time.0;
        }
        let date = zone.local(time).date();
        let number = match self {
            Self::Months => i64::from(date.year() - 1970) * 12 + i64::from(date.month()) - 1,
            _ => (date - self.origin()).get_days().into(),
        };
        // Where clocks go back across midnight, the old date returns after the new day has begun.
        number + i64::from(time >= self.start(number + 1, zone))
    }

    fn start(self, number: i64, zone: &Zone) -> Timestamp {
        let span = match self {
            Self::Nanos => return Timestamp(number).max(Timestamp::MIN),
            Self::Days | Self::Weekdays => Span::new().try_days(number),
            Self::Months => Span::new().try_months(number),
        };
        let date = span.and_then(|span| self.origin().checked_add(span));
        match date.and_then(|date| zone.rules().to_timestamp(date.into())) {
            Ok(midnight) => Timestamp::clamping(midnight),
            Err(_) if number < 0 => Timestamp::MIN,
            Err(_) => Timestamp::MAX,
        }
    }
}

/// Windows of one size that start at regular steps, and the panes from which they are put together.
///
/// Window number *n* starts after *n* steps.
#[derive(Clone)]
pub(crate) struct Grid {
    pane: Period,
    /// Both in the pane's unit.
    size: i64,
    every: i64,
    zone: Zone,
}

impl Grid {
    const MAX_WINDOWS_PER_ROW: i64 = 100_000;

    pub fn new(size: Period, every: Period, zone: Zone) -> Result<Self, String> {
        use Unit::{Days, Nanos, Weekdays};
        let count = match (size.unit, every.unit) {
            (Days | Weekdays, Days | Weekdays) => size.count,
            (Days | Weekdays, Nanos) if zone == Zone::UTC => size.count.saturating_mul(DAY_NANOS),
            (one, other) if one == other => size.count,
            _ => {
                return Err(format!(
                    "{size} cannot slide by {every}, since days and months vary in length; \
                     give both in hours or less, both in days or weeks, or both in months"
                ));
            }
        };
        if every.count > count {
            return Err(format!("steps of {every} would skip rows between windows of {size}"));
        }
        if count / every.count > Self::MAX_WINDOWS_PER_ROW {
            return Err(format!("a window is at most {} steps long", Self::MAX_WINDOWS_PER_ROW));
        }
        let (mut pane, mut rest) = (count, every.count);
        while rest > 0 {
            (pane, rest) = (rest, pane % rest);
        }
        Ok(Self { pane: Period { count: pane, ..every }, size: count, every: every.count, zone })
    }

    pub fn slides(&self) -> bool {
        self.size != self.every
    }

    pub fn pane(&self, time: Timestamp) -> Range<Timestamp> {
        self.pane.window(time, &self.zone)
    }

    pub fn window(&self, number: i128) -> Range<Timestamp> {
        let edge = |units: i128| {
            self.pane.unit.start(units.clamp(i64::MIN.into(), i64::MAX.into()) as i64, &self.zone)
        };
        let start = number * i128::from(self.every);
        edge(start)..edge(start + i128::from(self.size))
    }

    /// The number of the earliest window that ends after `time`.
    pub fn first_open_at(&self, time: Timestamp) -> i128 {
        let units = i128::from(self.pane.unit.number(time, &self.zone));
        (units - i128::from(self.size)).div_euclid(self.every.into()) + 1
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MAX_CALENDAR_UNITS: i32 = 10_000;
        let refusal = || format!("{text:?} is not a window size, such as 15m, 1h, 1d, 1w or 1mo");
        let span = Span::from_str(text.trim()).ok().filter(|span| span.is_positive());
        let span = span.ok_or_else(refusal)?;
        let months = i32::from(span.get_years()) * 12 + span.get_months();
        let has_clock_part = !span.years(0).months(0).weeks(0).days(0).is_zero();
        let (unit, count) = match (months, span.get_weeks(), span.get_days(), has_clock_part) {
            (0, 0, 0, true) => (Unit::Nanos, text.parse::<Length>()?.nanos()),
            (0, 0, days @ ..=MAX_CALENDAR_UNITS, false) => (Unit::Days, days.into()),
            (0, weeks @ ..=MAX_CALENDAR_UNITS, 0, false) => (Unit::Weekdays, (weeks * 7).into()),
            (..=MAX_CALENDAR_UNITS, 0, 0, false) => (Unit::Months, months.into()),
            _ => return Err(refusal()),
        };
        Ok(Self { unit, count })
    }
}

impl TryFrom<Duration> for Period {
    type Error = &'static str;

    fn try_from(duration: Duration) -> Result<Self, Self::Error> {
        Ok(Self { unit: Unit::Nanos, count: Length::from(duration).positive()?.nanos() })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unit {
            Unit::Nanos => self.longest().fmt(f),
            Unit::Days => write!(f, "{}d", self.count),
            Unit::Weekdays => write!(f, "{}w", self.count / 7),
            Unit::Months => write!(f, "{}mo", self.count),
        }
    }
}

serde_as_text!(Period);

#[cfg(test)]
mod tests {
    use super::*;

    fn window(size: &str, time: &str, zone: &str) -> String {
        let zone = zone.parse().unwrap();
        let window = size.parse::<Period>().unwrap().window(time.parse().unwrap(), &zone);
        format!("{} {}", window.start.in_zone(&zone), window.end.in_zone(&zone))
    }

    #[test]
    fn fixed_windows_align_to_the_epoch_on_both_sides_of_it() {
        let after = window("15m", "2021-03-01T10:29:59Z", "UTC");
        assert_eq!(after, "2021-03-01T10:15:00Z 2021-03-01T10:30:00Z");
        let before = window("1h", "1969-12-31T23:59:59Z", "UTC");
        assert_eq!(before, "1969-12-31T23:00:00Z 1970-01-01T00:00:00Z");
    }

    #[test]
    fn calendar_windows_follow_the_clock_change() {
        let paris = |size| window(size, "2021-03-28T12:00:00Z", "Europe/Paris");
        assert_eq!(paris("1d"), "2021-03-28T00:00:00+01:00 2021-03-29T00:00:00+02:00");
        assert_eq!(paris("1w"), "2021-03-22T00:00:00+01:00 2021-03-29T00:00:00+02:00");
        assert_eq!(paris("1mo"), "2021-03-01T00:00:00+01:00 2021-04-01T00:00:00+02:00");
        assert_eq!(paris("1y"), "2021-01-01T00:00:00+01:00 2022-01-01T00:00:00+01:00");
    }

    #[test]
    fn a_day_whose_midnight_is_skipped_starts_at_one() {
        let day = window("1d", "2018-11-04T12:00:00Z", "America/Sao_Paulo");
        assert_eq!(day, "2018-11-04T01:00:00-02:00 2018-11-05T00:00:00-02:00");
    }

    #[test]
    fn empty_negative_and_mixed_sizes_are_refused() {
        for size in ["0s", "-1h", "1d12h", "1mo1d", "soon", "15"] {
            assert!(size.parse::<Period>().is_err(), "{size}");
        }
    }
}
