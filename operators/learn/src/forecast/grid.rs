//! Time, cut into numbered slots of equal length.

use jadeflow_flow::{Length, Timestamp, Zone};
use serde::{Deserialize, Serialize};

pub(super) const MINUTE: Length = Length::seconds(60);
pub(super) const HOUR: Length = Length::seconds(3600);
pub(super) const DAY: Length = Length::seconds(86_400);
pub(super) const WEEK: Length = Length::seconds(7 * 86_400);

/// Slots of one step each. Slot 0 starts at the anchor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(Length, Timestamp)", into = "(Length, Timestamp)")]
pub(super) struct Grid {
    /// From a minute to a day.
    step: Length,
    anchor: Timestamp,
}

impl Grid {
    pub fn new(step: Length, anchor: Timestamp) -> Self {
        Self { step: step.clamp(MINUTE, DAY), anchor }
    }

    /// The grid for readings that come every `interval`, one of them at `stamp`. It follows the
    /// clock of `zone`, unless the readings clearly do not.
    pub fn through(stamp: Timestamp, interval: Length, zone: &Zone) -> Self {
        let Self { step, .. } = Self::new(interval, stamp);
        let step = step.nanos();
        let clock = zone.local(stamp).time().duration_since(Default::default()).as_nanos() as i64;
        let past_the_mark = (clock + step / 2) % step - step / 2;
        let follows_clock = interval < MINUTE || past_the_mark.abs() <= step / 4;
        Self::new(interval, if follows_clock { stamp.shifted(-past_the_mark) } else { stamp })
    }

    /// The same slots, numbered from the first one that starts after `time`.
    pub fn after(self, time: Timestamp) -> Self {
        Self { anchor: self.start(self.slot(time) + 1), ..self }
    }

    pub fn step(self) -> Length {
        self.step
    }

    /// The slot that holds `time`.
    pub fn slot(self, time: Timestamp) -> i64 {
        let elapsed = i128::from(time.0) - i128::from(self.anchor.0);
        elapsed.div_euclid(self.step.nanos().into()) as i64
    }

    /// When a slot starts. It stops at the ends of time.
    pub fn start(self, slot: i64) -> Timestamp {
        let nanos = i128::from(self.anchor.0) + i128::from(slot) * i128::from(self.step.nanos());
        Timestamp(nanos.clamp(Timestamp::MIN.0.into(), Timestamp::MAX.0.into()) as i64)
    }

    pub fn middle(self, slot: i64) -> Timestamp {
        self.start(slot).shifted(self.step.nanos() / 2)
    }

    /// The number of steps that is nearest to `length`, and at least one.
    pub fn steps_in(self, length: Length) -> i64 {
        (length.nanos().saturating_add(self.step.nanos() / 2) / self.step.nanos()).max(1)
    }

    /// The fewest steps that last at least `length`.
    pub fn steps_over(self, length: Length) -> i64 {
        round_up(length.nanos(), self.step.nanos()) / self.step.nanos()
    }
}

/// The least multiple of `unit` that is at least `count`, which is positive.
pub(super) fn round_up(count: i64, unit: i64) -> i64 {
    (count + unit - 1) / unit * unit
}

impl From<(Length, Timestamp)> for Grid {
    fn from((step, anchor): (Length, Timestamp)) -> Self {
        Self::new(step, anchor)
    }
}

impl From<Grid> for (Length, Timestamp) {
    fn from(grid: Grid) -> Self {
        (grid.step, grid.anchor)
    }
}
