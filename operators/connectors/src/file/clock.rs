//! Turns what a wall clock showed into instants, also when the clocks change.

use std::collections::HashMap;

use jadeflow_flow::{Length, Timestamp, Zone};
use jiff::tz::{AmbiguousOffset, Offset};

use super::{
    flaw::Flaw,
    stamp::{Stamp, in_range},
};
use crate::day::{DAY, SECOND, ZoneDay};

/// The instant of a stamp, and a later one if the clocks showed it twice.
pub type Instants = (Timestamp, Option<Timestamp>);

/// Places the stamps of one column.
pub struct WallClock<'a> {
    zone: &'a Zone,
    /// How long after the start of its interval a stamp lies.
    delay: Length,
    today: ZoneDay,
}

impl<'a> WallClock<'a> {
    pub fn new(zone: &'a Zone, delay: Length) -> Self {
        Self { zone, delay, today: ZoneDay::default() }
    }

    /// When the interval began that `stamp` marks.
    #[inline(always)]
    pub fn place(&mut self, stamp: Stamp) -> Result<Instants, Flaw> {
        let (Stamp::Instant(nanos) | Stamp::Wall(nanos)) = stamp;
        let start = Timestamp(in_range(nanos.saturating_sub(self.delay.nanos()).into())?);
        if matches!(stamp, Stamp::Instant(_)) {
            return Ok((start, None));
        }
        match self.today.steady_offset(self.zone, start) {
            Some(offset) => Ok((start.shifted(-i64::from(offset.seconds()) * SECOND), None)),
            None => place_near_change(start, self.delay, self.zone),
        }
    }
}

#[cold]
fn place_near_change(start: Timestamp, delay: Length, zone: &Zone) -> Result<Instants, Flaw> {
    let at = |offset: Offset| start.shifted(-i64::from(offset.seconds()) * SECOND);
    match zone.rules().to_ambiguous_timestamp(Zone::UTC.local(start)).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok((at(offset), None)),
        AmbiguousOffset::Fold { before, after } => Ok((at(before), Some(at(after)))),
        // A day whose midnight was skipped begins with the change.
        AmbiguousOffset::Gap { before, .. } if start.0 % DAY == 0 && delay.nanos() % DAY == 0 => {
            Ok((at(before), None))
        }
        // An interval that ends just after the change began before it.
        AmbiguousOffset::Gap { after, .. } if delay.nanos() > 0 => {
            let stamp = start.shifted(delay.nanos());
            place_near_change(stamp, Length::default(), zone).and(Ok((at(after), None)))
        }
        AmbiguousOffset::Gap { .. } => Err(Flaw::SkippedTime),
    }
}

/// Whether the clocks go forward during an interval, or at its end.
pub fn meets_skipped_hour(start: Timestamp, length: Length, zone: &Zone) -> bool {
    let offset = |time: Timestamp| zone.rules().to_offset(time.to_jiff());
    length.nanos() < DAY && offset(start.shifted(length.nanos())) > offset(start)
}

/// A stamp in the hour that is repeated when the clocks go back.
#[derive(Clone, Copy)]
pub struct Repeat {
    pub earlier: Timestamp,
    pub later: Timestamp,
}

/// Decides from the order of a series' rows which time round each of them means.
#[derive(Default)]
pub struct RepeatedHours {
    /// The latest row's time outside a repeated hour. It tells from which side the file comes.
    latest: Option<Timestamp>,
    /// By series and day.
    courses: HashMap<(u64, i64), Course>,
    /// By series and stamp: whether its first row was the second time round, or `None` if it has
    /// had both. This keeps the two apart in a file that has no order.
    taken: HashMap<(u64, Timestamp), Option<bool>>,
}

/// How far a series has come through a repeated hour.
struct Course {
    is_newest_first: bool,
    furthest: i64,
    has_turned_back: bool,
}

impl RepeatedHours {
    /// Past this many stamps, order alone decides.
    const MAX_TAKEN: usize = 200_000;

    /// Takes note of rows that lie outside a repeated hour.
    pub fn pass(&mut self, times: &[Timestamp]) {
        self.latest = times.iter().copied().rfind(|time| *time != Timestamp::NULL).or(self.latest);
    }

    pub fn choose(&mut self, series: u64, repeat: Repeat) -> Result<Timestamp, Flaw> {
        let Repeat { earlier, later } = repeat;
        let is_newest_first = self.latest > Some(later);
        let fresh = Course { is_newest_first, furthest: i64::MIN, has_turned_back: false };
        let course = self.courses.entry((series, earlier.0.div_euclid(DAY))).or_insert(fresh);
        let progress = if course.is_newest_first { -earlier.0 } else { earlier.0 };
        course.has_turned_back |= progress < course.furthest;
        let mut is_second = course.has_turned_back || progress == course.furthest;
        course.furthest = course.furthest.max(progress);

        if let Some(taken) = self.taken.get_mut(&(series, earlier)) {
            is_second = !taken.take().ok_or(Flaw::ThirdTime)?;
        } else if self.taken.len() < Self::MAX_TAKEN {
            self.taken.insert((series, earlier), Some(is_second));
        }
        Ok(if is_second == course.is_newest_first { earlier } else { later })
    }
}
