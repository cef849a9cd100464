//! Cuts one series' spans of energy into windows. What goes in comes out, for any windows.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{hours, meter::Span};
use crate::{Error, Period, Timestamp, steps::series::Surroundings};

/// One window's energy, and the nanoseconds that it stands for.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub window: Range<Timestamp>,
    pub kwh: f64,
    pub measured: i64,
    pub estimated: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub open: Option<Entry>,
    /// Where the spans so far begin and end.
    pub extent: Option<Range<Timestamp>>,
}

impl Entry {
    fn empty(window: Range<Timestamp>) -> Self {
        Self { window, kwh: 0.0, measured: 0, estimated: 0 }
    }

    /// The mean over the time that is accounted for, in kW. With none it is NaN.
    pub fn power(&self) -> f64 {
        self.kwh / hours(self.measured.saturating_add(self.estimated))
    }
}

impl Ledger {
    /// Closes each window that `span` passes in the `wanted` time, empty ones too. With no size, all time is one window.
    #[inline]
    pub fn add(
        &mut self,
        span: &Span,
        (size, wanted): (Option<Period>, &Range<Timestamp>),
        around: &Surroundings,
        mut close: impl FnMut(Entry) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let zone = &around.zone;
        // Where a live graph has moved on, all the energy goes to the time that is still open.
        let reached = self.extent.as_ref().map(|extent| extent.end.max(around.floor));
        let start = span.times.start.max(reached.unwrap_or(around.floor));
        let end = span.times.end.max(start.shifted(1));
        self.extent.get_or_insert(start..end).end = end;

        let mut skipped = reached.unwrap_or(start).max(wanted.start)..start.min(wanted.end);
        if let Some(size) = size.filter(|_| !skipped.is_empty()) {
            if let Some(entry) = self.open.take_if(|entry| entry.window.end <= skipped.end) {
                skipped.start = skipped.start.max(entry.window.end);
                close(entry)?;
            }
            let is_empty = |window: &Range<_>| window.end <= start || start >= wanted.end;
            let empty = size.gap_windows(skipped, zone).filter(|_| self.open.is_none());
            empty.filter(is_empty).try_for_each(|window| close(Entry::empty(window)))?;
        }

        let (mut at, until) = (start.max(wanted.start), end.min(wanted.end));
        if size.is_some_and(|size| size.is_too_fine_for(&(at..until))) {
            let (from, to) = (at.in_zone(zone), until.in_zone(zone));
            return Err(Error::Limit(format!("the gap from {from} to {to} has too many windows")));
        }
        while at < until {
            self.open.take_if(|entry| entry.window.end <= at).map_or(Ok(()), &mut close)?;
            let window =
                || size.map_or(Timestamp::MIN..Timestamp::MAX, |size| size.window(at, zone));
            let entry = self.open.get_or_insert_with(|| Entry::empty(window()));
            let length = entry.window.end.min(until).nanos_since(at);
            entry.kwh += span.kwh * (length as f64 / end.nanos_since(start) as f64);
            let time = if span.is_estimated { &mut entry.estimated } else { &mut entry.measured };
            (*time, at) = (time.saturating_add(length), at.shifted(length));
        }
        self.open.take_if(|entry| entry.window.end <= end).map_or(Ok(()), close)
    }
}
