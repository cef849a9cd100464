//! Alerts that fire once and clear once. What comes before a job's range, or is a live graph's history,
//! moves their state and emits nothing.

use serde::{Deserialize, Serialize};

use super::{Rows, Surroundings, Tracker};
use crate::{Build, Error, Haste, Length, Settings, Timestamp, Type, Value};

pub(crate) struct Threshold {
    /// One for `above` and minus one for `below`. The levels are multiplied by it.
    sign: f64,
    fires_over: f64,
    clears_at: f64,
    lasting: Length,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Breach {
    /// Since when the level has been passed, and the latest value.
    since: Option<Timestamp>,
    value: f64,
    is_firing: bool,
    is_announced: bool,
}

impl Tracker for Threshold {
    const NAME: &'static str = "threshold";
    const COLUMNS: &[(&str, Type)] =
        &[("", Type::Time), ("firing", Type::Boolean), ("value", Type::Number)];
    type State = Breach;

    fn read(settings: &mut Settings<'_>, _: &Build<'_>) -> Option<Self> {
        let [above, below, clear]: [Option<f64>; 3] =
            ["above", "below", "clear"].map(|key| settings.optional(key));
        let lasting = settings.optional("for").unwrap_or_default();
        if settings.has("above") == settings.has("below") {
            settings.refuse_table("give either `above` or `below`");
        }
        let (sign, level) = above.map(|level| (1.0, level)).or(below.map(|level| (-1.0, level)))?;
        let (fires_over, clears_at) = (sign * level, sign * clear.unwrap_or(level));
        if clears_at > fires_over {
            settings.refuse("clear", format!("this must lie on the calm side of {level}"));
        }
        Some(Self { sign, fires_over, clears_at, lasting })
    }

    fn push(
        &self,
        breach: &mut Breach,
        (time, value): (Timestamp, f64),
        rows: &mut Rows,
    ) -> Result<(), Error> {
        if value.is_nan() || time >= rows.around.times.end {
            return Ok(());
        }
        if self.due(breach, rows.around).is_some_and(|due| due < time) {
            self.give_up(breach, rows)?;
        }
        let level = self.sign * value;
        breach.value = value;
        breach.since = (level > self.fires_over).then(|| breach.since.unwrap_or(time));
        breach.is_firing = match breach.is_firing {
            true => level > self.clears_at,
            false => breach.since.is_some_and(|since| time >= since.shifted(self.lasting.nanos())),
        };
        breach.announce(time, rows)
    }

    /// A value holds until the next, so a breach lasts without more readings.
    fn due(&self, breach: &Breach, _: &Surroundings) -> Option<Timestamp> {
        Some(breach.since.filter(|_| !breach.is_firing)?.shifted(self.lasting.nanos()))
    }

    fn give_up(&self, breach: &mut Breach, rows: &mut Rows) -> Result<(), Error> {
        let Some(due) = self.due(breach, rows.around) else { return Ok(()) };
        breach.is_firing = true;
        breach.announce(due, rows)
    }

    fn haste(&self) -> Haste {
        Haste::Rows
    }
}

impl Breach {
    fn announce(&mut self, time: Timestamp, rows: &mut Rows) -> Result<(), Error> {
        if self.is_firing == self.is_announced || time < rows.around.quiet_until() {
            return Ok(());
        }
        self.is_announced = self.is_firing;
        rows.emit([Value::Time(time), Value::Boolean(self.is_firing), Value::Number(self.value)])
    }
}

pub(crate) struct Silence {
    after: Length,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Hearing {
    /// Its last value or, if it has had none, its first row.
    last: Option<Timestamp>,
    is_firing: bool,
}

impl Tracker for Silence {
    const NAME: &'static str = "silence";
    const COLUMNS: &[(&str, Type)] =
        &[("", Type::Time), ("firing", Type::Boolean), ("last_seen", Type::Time)];
    type State = Hearing;

    fn read(settings: &mut Settings<'_>, _: &Build<'_>) -> Option<Self> {
        let after = settings.required("after").map(Length::positive)?;
        Some(Self { after: settings.check("after", after)? })
    }

    fn push(
        &self,
        hearing: &mut Hearing,
        (time, value): (Timestamp, f64),
        rows: &mut Rows,
    ) -> Result<(), Error> {
        if time >= rows.around.times.end {
            return Ok(());
        } else if self.due(hearing, rows.around).is_some_and(|due| due < time) {
            self.give_up(hearing, rows)?;
        }
        let last = *hearing.last.get_or_insert(time);
        if value.is_nan() {
            return Ok(());
        }
        match std::mem::replace(hearing, Hearing { last: Some(time), is_firing: false }).is_firing {
            true => rows.emit([Value::Time(time), Value::Boolean(false), Value::Time(last)]),
            false => Ok(()),
        }
    }

    fn due(&self, hearing: &Hearing, around: &Surroundings) -> Option<Timestamp> {
        let due = hearing.last.filter(|_| !hearing.is_firing)?.shifted(self.after.nanos());
        Some(due.max(around.quiet_until()))
    }

    fn haste(&self) -> Haste {
        Haste::Silence(self.after)
    }

    fn give_up(&self, hearing: &mut Hearing, rows: &mut Rows) -> Result<(), Error> {
        let Some((due, last)) = self.due(hearing, rows.around).zip(hearing.last) else {
            return Ok(());
        };
        hearing.is_firing = true;
        rows.emit([Value::Time(due), Value::Boolean(true), Value::Time(last)])
    }
}
