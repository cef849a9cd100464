//! A zone's offset for a whole day, since looking it up for each row would be slow.

use std::ops::Range;

use jadeflow_flow::{Timestamp, Zone};
use jiff::tz::Offset;

pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// What one zone does on the day that was last asked about.
#[derive(Default)]
pub struct ZoneDay {
    span: Range<i64>,
    offset: Option<Offset>,
}

impl ZoneDay {
    /// The offset at `time`, unless the clocks change within a day or so. With that margin, it makes
    /// no difference whether `time` is in UTC or on the wall clock.
    #[inline]
    pub fn steady_offset(&mut self, zone: &Zone, time: Timestamp) -> Option<Offset> {
        if !self.span.contains(&time.0) {
            *self = Self::around(zone, time);
        }
        self.offset
    }

    fn around(zone: &Zone, time: Timestamp) -> Self {
        let midnight = time.shifted(-time.0.rem_euclid(DAY));
        let (from, to) = (midnight.shifted(-DAY).to_jiff(), midnight.shifted(2 * DAY).to_jiff());
        let change = zone.rules().following(from).next();
        let is_steady = change.is_none_or(|change| change.timestamp() > to);
        let offset = is_steady.then(|| zone.rules().to_offset(from));
        Self { span: midnight.0..midnight.shifted(DAY).0, offset }
    }
}
