//! Turns one series' readings into spans of time, each with its energy.

use std::ops::Range;

use jiff::ToSpan;
use serde::{Deserialize, Serialize};

use super::{hours, register::Register};
use crate::{
    Build, Error, Length, Settings, Timestamp, Zone,
    reading::{Conversion, Kind, Margin, Meaning},
    steps::series::{Cadence, Surroundings},
};

/// A stretch of time over which power is taken to be even.
pub(super) struct Span {
    pub times: Range<Timestamp>,
    pub kwh: f64,
    pub is_estimated: bool,
    /// The best guess at the power after it, in kW.
    pub power_after: f64,
}

/// How to read a series.
#[derive(Clone)]
pub(super) struct Rules {
    /// What the step states, or takes from its sensor.
    kind: Option<Kind>,
    unit: Option<String>,
    interval: Option<Length>,
    max_gap: Option<Length>,
    /// To kW or kWh. Absent until the kind and the unit are known.
    conversion: Option<Conversion>,
    reads_own_unit: bool,
    /// Whether it computes with a sensor's values, which are in whichever unit the job picks.
    needs_source_unit: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Meter {
    cadence: Cadence,
    register: Register,
}

impl Rules {
    /// For prices, which hold over their intervals as mean power does.
    pub fn of_levels(interval: Option<Length>) -> Self {
        let (kind, conversion) = (Some(Kind::MeanPower), Some(Conversion::NONE));
        Self {
            kind,
            unit: None,
            interval,
            max_gap: None,
            conversion,
            reads_own_unit: false,
            needs_source_unit: false,
        }
    }

    pub fn read(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let reads_own_unit = build.sensor.is_some_and(|s| s.is_untouched) && !settings.has("value");
        if build.sensor.is_none() && !settings.has("kind") {
            let kinds = "gauge, counter, interval-energy or mean-power";
            settings.refuse_table(format!("say what a value stands for, with `kind`: {kinds}"));
        }
        if !reads_own_unit && !settings.has("unit") {
            settings.refuse_table("say what the values are in, with `unit`, such as W or kWh");
        }
        let (kind, unit): (Option<Kind>, Option<String>) =
            (settings.optional("kind"), settings.optional("unit"));
        let [interval, max_gap] = ["interval", "max_gap"].map(|key| {
            settings.optional(key).and_then(|l| settings.check(key, Length::positive(l)))
        });
        let conversion = match kind.zip(unit.as_deref()) {
            Some((kind, unit)) => Some(settings.check("unit", kind.conversion_to_kilo(unit))?),
            None => None,
        };
        let needs_source_unit = !reads_own_unit && build.sensor.is_some_and(|s| !s.has_unit);
        Some(Self { kind, unit, interval, max_gap, conversion, reads_own_unit, needs_source_unit })
    }

    /// A job converts a sensor's values, so their unit is the job's, whatever the step states.
    pub fn suited_to(&self, meaning: &Meaning) -> Result<Self, String> {
        if self.needs_source_unit && meaning.unit.is_some() {
            return Err(
                "nodes may differ in their units, so give the sensor's source a `unit` too".into(),
            );
        }
        let unit = meaning.unit.as_ref().filter(|_| self.reads_own_unit).or(self.unit.as_ref());
        let unit = unit.ok_or("energy needs a `unit` on the sensor, such as W or kWh")?;
        let kind = self.kind.unwrap_or(meaning.kind);
        let (interval, conversion) =
            (self.interval.or(meaning.interval), Some(kind.conversion_to_kilo(unit)?));
        Ok(Self { kind: Some(kind), interval, conversion, ..self.clone() })
    }

    pub fn is_counter(&self) -> bool {
        self.kind == Some(Kind::Counter)
    }

    /// A counter's highest value may lie any way back.
    pub fn margin(&self) -> Margin {
        if self.is_counter() { Margin::Whole } else { Margin::Near }
    }

    /// Three stated intervals are a gap, as three usual steps are.
    fn max_gap(&self) -> Option<Length> {
        self.max_gap.or(self.interval.map(Cadence::max_gap_for))
    }
}

impl Meter {
    pub fn push(&mut self, (time, value): (Timestamp, f64), rules: &Rules) -> Result<(), Error> {
        let untold = || Error::Input("set `kind` and `unit`: no node has told them".to_owned());
        let conversion = rules.conversion.ok_or_else(untold)?;
        if !value.is_nan() || !rules.is_counter() {
            self.cadence.push((time, conversion.apply(value)));
        }
        Ok(())
    }

    pub fn stop_waiting(&mut self) {
        self.cadence.stop_waiting();
    }

    pub fn is_waiting(&self) -> bool {
        self.cadence.is_waiting()
    }

    /// When a live graph should stop waiting.
    pub fn due(&self, rules: &Rules, around: &Surroundings) -> Option<Timestamp> {
        around.live_since?;
        let (last, patience) = self.cadence.patience(rules.max_gap())?;
        around.deadline(last, patience.max(rules.interval.map_or(0, Length::nanos)))
    }

    /// Where the spans that it waits to give will begin.
    pub fn unsettled(&self) -> Option<Timestamp> {
        let counted_until = self.register.counted_until().filter(|_| self.cadence.is_waiting());
        counted_until.or(self.cadence.head().map(|head| head.0))
    }

    /// The next span, once the readings settle one.
    #[inline]
    pub fn next(&mut self, rules: &Rules, around: &Surroundings) -> Option<Span> {
        loop {
            let head = self.cadence.head()?;
            let span = match rules.kind? {
                _ if head.1.is_nan() => None,
                Kind::Gauge => Some(self.held(head, rules, around.now)?),
                Kind::Counter => self.register.judge(&self.cadence, rules.max_gap())?,
                kind => Some(self.interval(head, kind, rules, &around.zone)?),
            };
            self.cadence.settle();
            if span.is_some() {
                return span;
            }
        }
    }

    fn held(&self, (time, kw): (Timestamp, f64), rules: &Rules, now: Timestamp) -> Option<Span> {
        let next = self.cadence.ahead(1)?.first();
        let gap = next.map_or(i64::MAX, |next| next.0.nanos_since(time));
        let end = time.shifted(gap.min(self.cadence.max_gap_after(gap, rules.max_gap())?));
        let end = if next.is_some() { end } else { end.min(now).max(time) };
        let power_after = next.map_or(kw, |next| if next.1.is_nan() { kw } else { next.1 });
        let kwh = kw * hours(end.nanos_since(time));
        Some(Span { times: time..end, kwh, is_estimated: false, power_after })
    }

    fn interval(
        &self,
        (time, value): (Timestamp, f64),
        kind: Kind,
        rules: &Rules,
        zone: &Zone,
    ) -> Option<Span> {
        const WITH_NO_STEP: i64 = Length::seconds(15 * 60).nanos();
        let is_value = |reading: &&(Timestamp, f64)| !reading.1.is_nan();
        let next = match self.cadence.ahead(1)?.iter().find(is_value) {
            None => self.cadence.ahead(Cadence::AROUND)?.iter().find(is_value),
            next => next,
        };
        let gap = next.map_or(i64::MAX, |next| next.0.nanos_since(time));
        let step = self.cadence.interval(gap, rules.interval)?;
        let end = match step {
            Some(step) if step == gap => time.shifted(gap),
            step => one_step_after(time, step.unwrap_or(WITH_NO_STEP), zone),
        };
        let hours = hours(end.nanos_since(time));
        let (kwh, kw) =
            if kind == Kind::MeanPower { (value * hours, value) } else { (value, value / hours) };
        Some(Span { times: time..end, kwh, is_estimated: step.is_none(), power_after: kw })
    }
}

/// A step that is as long as some day or month is one of the calendar's.
fn one_step_after(time: Timestamp, step: i64, zone: &Zone) -> Timestamp {
    let calendar = match hours(step) {
        23.0..=25.0 => 1.day(),
        671.0..=745.0 => 1.month(),
        _ => return time.shifted(step),
    };
    let end = time.to_jiff().to_zoned_datetime(zone.rules().clone()).saturating_add(calendar);
    Timestamp::from_jiff(end.timestamp()).unwrap_or(time.shifted(step))
}
