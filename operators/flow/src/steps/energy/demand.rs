//! The step `demand`: where the open quarter-hour is heading, beside the month's peak so far.

use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    hours,
    ledger::{Entry, Ledger},
    meter::{Meter, Rules},
};
use crate::{
    Build, Error, Period, Settings, Timestamp, Type, Value,
    reading::{Margin, Meaning},
    steps::series::{Rows, Surroundings, Tracker},
};

#[derive(Clone)]
pub(crate) struct Demand {
    rules: Rules,
    block: Period,
    period: Period,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    meter: Meter,
    ledger: Ledger,
    peak: Option<Peak>,
}

/// The highest of a period's finished blocks.
#[derive(Serialize, Deserialize)]
struct Peak {
    period: Range<Timestamp>,
    kw: f64,
    at: Timestamp,
}

impl Tracker for Demand {
    const NAME: &'static str = "demand";
    const COLUMNS: &[(&str, Type)] = &[
        ("", Type::Time),
        ("start", Type::Time),
        ("energy", Type::Number),
        ("projected", Type::Number),
        ("peak", Type::Number),
        ("peak_at", Type::Time),
    ];
    type State = Record;

    fn read(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let block = settings.optional("block").or(Duration::from_mins(15).try_into().ok());
        let period = settings.optional("period").or("1mo".parse().ok());
        Some(Self { rules: Rules::read(settings, build)?, block: block?, period: period? })
    }

    fn push(
        &self,
        record: &mut Record,
        reading: (Timestamp, f64),
        rows: &mut Rows,
    ) -> Result<(), Error> {
        record.meter.push(reading, &self.rules)?;
        self.settle(record, rows)
    }

    fn due(&self, record: &Record, around: &Surroundings) -> Option<Timestamp> {
        record.meter.due(&self.rules, around)
    }

    fn give_up(&self, record: &mut Record, rows: &mut Rows) -> Result<(), Error> {
        record.meter.stop_waiting();
        self.settle(record, rows)
    }

    fn finish(&self, record: &mut Record, rows: &mut Rows) -> Result<(), Error> {
        self.give_up(record, rows)
    }

    fn unsettled(&self, record: &Record) -> Option<Timestamp> {
        record.meter.unsettled()
    }

    fn suited_to(&self, meaning: &Meaning) -> Result<Option<Self>, String> {
        Ok(Some(Self { rules: self.rules.suited_to(meaning)?, ..self.clone() }))
    }

    /// The period's peak may lie long before a job's range.
    fn margin(&self) -> Margin {
        Margin::Whole
    }
}

impl Demand {
    fn settle(&self, record: &mut Record, rows: &mut Rows) -> Result<(), Error> {
        let (Record { meter, ledger, peak }, around) = (record, rows.around);
        while let Some(span) = meter.next(&self.rules, around) {
            let mut finished = None;
            ledger.add(
                &span,
                (Some(self.block), &(Timestamp::MIN..around.times.end)),
                around,
                |block| {
                    self.note(finished.insert(block), peak, around);
                    Ok(())
                },
            )?;
            let time = span.times.end.max(around.floor);
            let is_wanted = around.times.start < time && time <= around.times.end;
            let Some(block) = ledger.open.as_ref().or(finished.as_ref()).filter(|_| is_wanted)
            else {
                continue;
            };
            let Range { start, end } = block.window;
            // Time that has passed unmeasured is taken to be like the rest that has passed.
            let left = end.nanos_since(time) as f64 / end.nanos_since(start) as f64;
            let projected = (1.0 - left) * block.power() + left * span.power_after;
            let peak = peak.as_ref().filter(|peak| peak.period.contains(&start));
            rows.emit([
                Value::Time(time),
                Value::Time(start),
                Value::Number(block.kwh),
                Value::Number(projected),
                peak.map_or(Value::Null, |peak| Value::Number(peak.kw)),
                peak.map_or(Value::Null, |peak| Value::Time(peak.at)),
            ])?;
        }
        Ok(())
    }

    fn note(&self, block: &Entry, peak: &mut Option<Peak>, around: &Surroundings) {
        let Range { start: at, end } = block.window;
        let kw = block.kwh / hours(end.nanos_since(at));
        let is_higher = |peak: &Peak| kw > peak.kw || !peak.period.contains(&at);
        if !block.power().is_nan() && peak.as_ref().is_none_or(is_higher) {
            *peak = Some(Peak { period: self.period.window(at, &around.zone), kw, at });
        }
    }
}
