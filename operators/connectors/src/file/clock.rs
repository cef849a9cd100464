//! Turns what a wall clock showed into instants, also when the clocks change.

use std::collections::HashMap;

use jadeflow_flow::{Length, Timestamp, Zone};
use jiff::tz::{AmbiguousOffset, Offset};

use super::{
    flaw::Flaw,
    stamp::{DAY, SECOND, Stamp, in_range},
};

/// The instant of a stamp, and a later one if the clocks showed it twice.
pub type Instants = (Timestamp, Option<Timestamp>);

/// When the interval began that `stamp` marks `delay` later.
#[inline]
pub fn place(stamp: Stamp, delay: Length, zone: &Zone) -> Result<Instants, Flaw> {
    let (Stamp::Instant(nanos) | Stamp::Wall(nanos)) = stamp;
    let start = Timestamp(in_range(i128::from(nanos) - i128::from(delay.nanos()))?);
    if matches!(stamp, Stamp::Instant(_)) || *zone == Zone::UTC {
        return Ok((start, None));
    }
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
            place(stamp, Length::default(), zone).and(Ok((at(after), None)))
        }
        AmbiguousOffset::Gap { .. } => Err(Flaw::SkippedTime),
    }
}

/// A stamp in the hour that is repeated when the clocks go back.
pub struct Repeat {
    pub earlier: Timestamp,
    pub later: Timestamp,
    /// Whether the file came to this hour from a later one.
    pub is_newest_first: bool,
}

/// Decides from the order of a series' rows which time round each of them means.
#[derive(Default)]
pub struct RepeatedHours {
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

    pub fn choose(&mut self, series: u64, repeat: &Repeat) -> Result<Timestamp, Flaw> {
        let Repeat { earlier, later, is_newest_first } = *repeat;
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
