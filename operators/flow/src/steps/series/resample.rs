//! Gives a series one value for each window, and says which are filled in.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Cadence, Rows, Surroundings, Tracker};
use crate::{Build, Error, Length, Period, Settings, Timestamp, Type, Value, Zone};

pub(crate) struct Resample {
    size: Period,
    fill: Fill,
    max_gap: Option<Length>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Fill {
    #[default]
    Hold,
    Linear,
    None,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Samples {
    cadence: Cadence,
    /// The window in hand, with the sum and the number of its values.
    open: Option<(Range<Timestamp>, f64, f64)>,
    /// Where the rows so far end.
    reached: Option<Timestamp>,
}

impl Tracker for Resample {
    const NAME: &'static str = "resample";
    const COLUMNS: &[(&str, Type)] = &[
        ("start", Type::Time),
        ("end", Type::Time),
        ("value", Type::Number),
        ("filled", Type::Boolean),
    ];
    const IS_REVISABLE: bool = true;
    type State = Samples;

    fn read(settings: &mut Settings<'_>, _: &Build<'_>) -> Option<Self> {
        let (fill, max_gap) = (settings.optional("fill"), settings.optional("max_gap"));
        Some(Self { size: settings.required("size")?, fill: fill.unwrap_or_default(), max_gap })
    }

    fn push(
        &self,
        samples: &mut Samples,
        reading: (Timestamp, f64),
        rows: &mut Rows,
    ) -> Result<(), Error> {
        if !reading.1.is_nan() && samples.reached <= Some(reading.0) {
            samples.cadence.push(reading);
        }
        self.settle(samples, rows)
    }

    fn due(&self, samples: &Samples, around: &Surroundings) -> Option<Timestamp> {
        around.live_since?;
        let (last, patience) = samples.cadence.patience(self.max_gap)?;
        Some(around.deadline(last, patience)?.max(self.size.window(last, &around.zone).end))
    }

    fn give_up(&self, samples: &mut Samples, rows: &mut Rows) -> Result<(), Error> {
        samples.cadence.stop_waiting();
        self.settle(samples, rows)
    }

    fn finish(&self, samples: &mut Samples, rows: &mut Rows) -> Result<(), Error> {
        self.give_up(samples, rows)
    }

    fn unsettled(&self, samples: &Samples) -> Option<Timestamp> {
        samples.cadence.head().map(|head| head.0)
    }

    fn stamp(&self, time: Timestamp, zone: &Zone) -> Timestamp {
        self.size.window(time, zone).start
    }
}

impl Resample {
    fn settle(&self, samples: &mut Samples, rows: &mut Rows) -> Result<(), Error> {
        let (Samples { cadence, open, reached }, around) = (samples, rows.around);
        while let Some(((time, value), ahead)) = cadence.head().zip(cadence.ahead(1)) {
            let (next_time, next_value) = ahead.first().copied().unwrap_or((time, value));
            let gap = next_time.nanos_since(time);
            let Some(max_gap) = cadence.max_gap_after(gap, self.max_gap) else { break };
            let is_last = ahead.is_empty();
            cadence.settle();

            let (window, sum, count) =
                open.take().unwrap_or_else(|| (self.size.window(time, &around.zone), 0.0, 0.0));
            let (sum, count) = (sum + value, count + 1.0);
            if !is_last && next_time < window.end {
                *open = Some((window, sum, count));
                continue;
            }
            emit(&window, sum / count, false, rows)?;
            *reached = Some(window.end);
            let empty = window.end.max(around.times.start)..next_time.min(around.times.end);
            for window in self.size.gap_windows(empty, &around.zone).filter(|w| w.end <= next_time)
            {
                let share = window.start.nanos_since(time) as f64 / gap as f64;
                let value = match self.fill {
                    Fill::Hold if gap <= max_gap => value,
                    Fill::Linear if gap <= max_gap => value + share * (next_value - value),
                    _ => f64::NAN,
                };
                emit(&window, value, !value.is_nan(), rows)?;
            }
        }
        Ok(())
    }
}

fn emit(window: &Range<Timestamp>, value: f64, filled: bool, rows: &mut Rows) -> Result<(), Error> {
    let Range { start, end } = *window;
    if end <= rows.around.times.start || start >= rows.around.times.end {
        return Ok(());
    }
    rows.emit([Value::Time(start), Value::Time(end), Value::Number(value), Value::Boolean(filled)])
}
