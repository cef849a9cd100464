//! The span of time for which a row stands, in each kind of timed join. Rows match where theirs overlap.

use std::ops::Range;

use crate::{Batch, Build, Length, Period, Schema, Settings, Timestamp, Type, Zone};

pub(crate) trait Rule: Send + 'static {
    const NAME: &'static str;
    /// Whether a right row's span ends where the next one of its key begins.
    const SUPERSEDES: bool = false;
    /// Whether the output says how much overlaps.
    const MEASURES: bool = false;

    /// The left and the right rows' extents.
    fn read(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<[Extent; 2]>;
}

#[derive(Clone)]
pub(crate) enum Extent {
    Nanos(i64),
    Until { column: usize },
    Window(Period, Zone),
}

impl Extent {
    /// The spans of rows that are in order of time. Their starts are in order too.
    pub fn spans(&self, batch: &Batch, time_column: usize) -> Vec<Range<Timestamp>> {
        let times = batch.columns()[time_column].times().iter();
        match self {
            Self::Nanos(nanos) => times.map(|time| *time..time.shifted(*nanos)).collect(),
            Self::Until { column } => {
                times.zip(batch.columns()[*column].times()).map(|(time, end)| *time..*end).collect()
            }
            Self::Window(period, zone) => {
                let mut window = Timestamp::MAX..Timestamp::MAX;
                let window_of = |time: &Timestamp| {
                    if !window.contains(time) {
                        window = period.window(*time, zone);
                    }
                    window.clone()
                };
                times.map(window_of).collect()
            }
        }
    }

    /// No row before this has a span that lasts until `time`.
    pub fn reach(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Nanos(i64::MAX) | Self::Until { .. } => None,
            Self::Nanos(nanos) => Some(time.shifted(1 - nanos)),
            Self::Window(period, zone) => Some(period.window(time, zone).start),
        }
    }

    pub fn column(&self) -> Option<usize> {
        if let Self::Until { column } = self { Some(*column) } else { None }
    }
}

/// Each left row meets the latest right row at or before its time.
pub(crate) struct AsOf;

impl Rule for AsOf {
    const NAME: &'static str = "asof-join";
    const SUPERSEDES: bool = true;

    fn read(settings: &mut Settings<'_>, _: &Build<'_>) -> Option<[Extent; 2]> {
        let within = settings.optional("within").map_or(i64::MAX, Length::nanos);
        Some([Extent::Nanos(1), Extent::Nanos(within.saturating_add(1))])
    }
}

/// Each left row meets every right row of its window.
pub(crate) struct SameWindow;

impl Rule for SameWindow {
    const NAME: &'static str = "window-join";

    fn read(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<[Extent; 2]> {
        let zone = settings.optional("tz").unwrap_or_else(|| build.input.zone.clone());
        let window = Extent::Window(settings.required("size")?, zone);
        Some([window.clone(), window])
    }
}

/// Each left row meets every right row whose interval overlaps its own.
pub(crate) struct Overlap;

impl Rule for Overlap {
    const NAME: &'static str = "overlap-join";
    const MEASURES: bool = true;

    fn read(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<[Extent; 2]> {
        let ends = settings.list("until").unwrap_or_else(|| vec!["end".to_owned()]);
        let ([left, right] | [left @ right]) = &ends[..] else {
            settings.refuse("until", "give one end for both inputs, or a list of two");
            return None;
        };
        let [left, right] = [(left, 0), (right, 1)].map(|(end, input)| {
            let (name, schema) = build.inputs[input];
            let advice = "`until` names the column where each row ends, or a length such as 15m";
            let extent =
                until(end, schema).map_err(|cause| format!("in {name:?}, {cause}. {advice}"));
            settings.check("until", extent)
        });
        Some([left?, right?])
    }
}

fn until(end: &str, schema: &Schema) -> Result<Extent, String> {
    match (schema.find(end), end.parse::<Length>()) {
        (Ok(column), _) if schema.fields[column].value_type == Type::Time => {
            Ok(Extent::Until { column })
        }
        (Ok(_), _) => Err(format!("{end:?} is not a time")),
        (Err(_), Ok(length)) => Ok(Extent::Nanos(length.positive()?.nanos())),
        (Err(cause), Err(_)) => Err(cause),
    }
}
