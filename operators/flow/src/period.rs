//! How time is cut into consecutive windows.

use std::{fmt, ops::Range, str::FromStr, time::Duration};

use jiff::{Span, ToSpan, civil};

use crate::{Length, Timestamp, Zone, codec::serde_as_text};

/// The size of a tumbling window.
///
/// Fixed sizes align to the Unix epoch. Days, weeks and months follow a zone's calendar, so a day
/// may last 23 or 25 hours. Weeks start on Monday.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period(Size);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Size {
    Fixed(Length),
    Days(i32),
    Weeks(i32),
    Months(i32),
}

const EPOCH: civil::Date = civil::date(1970, 1, 1);
const FIRST_MONDAY: civil::Date = civil::date(1970, 1, 5);

impl Period {
    /// The window that holds `time`.
    pub fn window(self, time: Timestamp, zone: &Zone) -> Range<Timestamp> {
        let dates = match self.0 {
            Size::Fixed(length) => {
                let elapsed = time.0.rem_euclid(length.nanos());
                return time.shifted(-elapsed)..time.shifted(length.nanos() - elapsed);
            }
            Size::Days(days) => run_of_days(zone.local(time).date(), EPOCH, days),
            Size::Weeks(weeks) => run_of_days(zone.local(time).date(), FIRST_MONDAY, weeks * 7),
            Size::Months(months) => run_of_months(zone.local(time).date(), months),
        };
        let midnight = |date: civil::Date| zone.rules().to_timestamp(date.into()).ok();
        let start = midnight(dates.start).map_or(Timestamp::MIN, Timestamp::clamping);
        let end = midnight(dates.end).map_or(Timestamp::MAX, Timestamp::clamping);
        start..end
    }
}

fn run_of_days(date: civil::Date, origin: civil::Date, days: i32) -> Range<civil::Date> {
    let elapsed = (date - origin).get_days().rem_euclid(days);
    let start = date.saturating_sub(elapsed.days());
    start..start.saturating_add(days.days())
}

fn run_of_months(date: civil::Date, months: i32) -> Range<civil::Date> {
    let index = i32::from(date.year() - EPOCH.year()) * 12 + i32::from(date.month()) - 1;
    let start = date.first_of_month().saturating_sub(index.rem_euclid(months).months());
    start..start.saturating_add(months.months())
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
        let size = match (months, span.get_weeks(), span.get_days(), has_clock_part) {
            (0, 0, 0, true) => Size::Fixed(text.parse()?),
            (0, 0, days @ ..=MAX_CALENDAR_UNITS, false) => Size::Days(days),
            (0, weeks @ ..=MAX_CALENDAR_UNITS, 0, false) => Size::Weeks(weeks),
            (..=MAX_CALENDAR_UNITS, 0, 0, false) => Size::Months(months),
            _ => return Err(refusal()),
        };
        Ok(Self(size))
    }
}

impl TryFrom<Duration> for Period {
    type Error = &'static str;

    fn try_from(duration: Duration) -> Result<Self, Self::Error> {
        Ok(Self(Size::Fixed(Length::from(duration).positive()?)))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Size::Fixed(length) => length.fmt(f),
            Size::Days(days) => write!(f, "{days}d"),
            Size::Weeks(weeks) => write!(f, "{weeks}w"),
            Size::Months(months) => write!(f, "{months}mo"),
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
