//! The step `tariff`: prices by the time of day, the day of the week and the month.

use std::{ops::Range, time::Duration};

use jiff::civil;
use serde::Deserialize;

use super::billing::Billing;
use crate::{
    Batch, Build, BuildOperator, Error, Needs, Operator, Output, Placement, Schema, Settings,
    Timestamp, Zone,
};

const MINUTES_IN_DAY: u16 = 24 * 60;

pub(crate) struct Tariff {
    billing: Billing,
    /// The first that applies counts, and one always does.
    rates: Vec<Rate>,
    zone: Zone,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rate {
    price: f64,
    from: Option<Minute>,
    to: Option<Minute>,
    days: Option<Vec<Day>>,
    months: Option<Vec<i8>>,
}

/// Of the day.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Minute(u16);

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

const WEEK: [Day; 7] = [Day::Mon, Day::Tue, Day::Wed, Day::Thu, Day::Fri, Day::Sat, Day::Sun];

impl TryFrom<String> for Minute {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match civil::Time::strptime("%H:%M", &text) {
            Ok(time) => Ok(Self::of(time)),
            Err(_) if text == "24:00" => Ok(Self(MINUTES_IN_DAY)),
            Err(_) => Err(format!("{text:?} is not a time of day, such as \"07:30\"")),
        }
    }
}

impl Minute {
    fn of(time: civil::Time) -> Self {
        Self(time.hour() as u16 * 60 + time.minute() as u16)
    }
}

impl Rate {
    fn edges(&self) -> [u16; 2] {
        [self.from.map_or(0, |from| from.0), self.to.map_or(MINUTES_IN_DAY, |to| to.0)]
    }

    fn applies(&self, month: i8, day: Day, minute: u16) -> bool {
        let [from, to] = self.edges();
        let wraps_midnight = to <= from;
        (from.min(to)..from.max(to)).contains(&minute) != wraps_midnight
            && self.days.as_ref().is_none_or(|days| days.contains(&day))
            && self.months.as_ref().is_none_or(|months| months.contains(&month))
    }
}

impl BuildOperator for Tariff {
    const NAME: &'static str = "tariff";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let zone = settings.optional("tz").unwrap_or_else(|| build.input.zone.clone());
        let (rates, billing) = (settings.required("rates"), Billing::read(settings, build.input));
        let tariff = Self { billing: billing?, rates: rates?, zone };
        settings.check("rates", tariff.check_rates()).map(|()| tariff)
    }
}

impl Operator for Tariff {
    fn schema(&self) -> &Schema {
        &self.billing.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        output.emit(self.billing.bill(&batch, |times| self.mean_price(times))?)
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        self.billing.needs(wanted)
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}

impl Tariff {
    const MAX_RATES: usize = 256;

    fn check_rates(&self) -> Result<(), String> {
        let mut months = self.rates.iter().flat_map(|rate| rate.months.iter().flatten());
        if self.rates.len() > Self::MAX_RATES {
            return Err(format!("a tariff has at most {} rates", Self::MAX_RATES));
        } else if let Some(month) = months.find(|month| !(1..=12).contains(*month)) {
            return Err(format!("months are 1 to 12, not {month}"));
        }
        let days = (1..=12).flat_map(|month| WEEK.map(|day| (month, day)));
        let moments =
            |(month, day)| self.edges().map(move |edge| (month, day, edge % MINUTES_IN_DAY));
        match days
            .flat_map(moments)
            .find(|(month, day, at)| self.price(*month, *day, *at).is_none())
        {
            Some((month, day, minute)) => Err(format!(
                "no rate applies on {day:?} at {:02}:{:02} in month {month}; end with one that has only a price",
                minute / 60,
                minute % 60
            )),
            None => Ok(()),
        }
    }

    fn edges(&self) -> impl Iterator<Item = u16> {
        self.rates.iter().flat_map(Rate::edges).chain([MINUTES_IN_DAY])
    }

    fn price(&self, month: i8, day: Day, minute: u16) -> Option<f64> {
        self.rates.iter().find(|rate| rate.applies(month, day, minute)).map(|rate| rate.price)
    }

    fn mean_price(&self, times: Range<Timestamp>) -> f64 {
        let (mut at, mut mean) = (times.start, 0.0);
        while at < times.end {
            let local = self.zone.local(at);
            let (Minute(minute), day) =
                (Minute::of(local.time()), WEEK[local.weekday().to_monday_zero_offset() as usize]);
            // Clocks change on a quarter-hour, so no piece goes past one.
            let edge =
                self.edges().filter(|edge| *edge > minute).fold(minute / 15 * 15 + 15, u16::min);
            let into_minute =
                Duration::new(local.second() as u64, local.subsec_nanosecond() as u32);
            let end =
                (at + (Duration::from_mins((edge - minute).into()) - into_minute)).min(times.end);
            let share = end.nanos_since(at) as f64 / times.end.nanos_since(times.start) as f64;
            mean += share * self.price(local.month(), day, minute).unwrap_or(f64::NAN);
            at = end;
        }
        mean
    }
}
