//! Many readings as one row, from which some aggregates can be had without the readings.

use std::ops::Range;

use crate::{Batch, Timestamp, reading::Conversion};

/// What is known of some values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Summary {
    /// How many there are, null ones included.
    pub rows: u64,
    /// How many are not null. The other fields are of those.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
    /// The least, or infinity.
    pub min: f64,
    /// The greatest, or minus infinity.
    pub max: f64,
}

/// Summaries of readings.
pub struct Condensed {
    /// For each, the key and the time of a reading in its group, as a batch of readings.
    pub rows: Batch,
    /// What each row stands for.
    pub summaries: Vec<Summary>,
}

/// Which readings one summary may hold.
pub struct Grouping {
    /// Whether they must be of one series.
    pub is_by_key: bool,
    /// They must lie in one pane. This gives the pane that a time is in.
    pub pane_of: Box<dyn Fn(Timestamp) -> Range<Timestamp>>,
}

impl Summary {
    /// Of no values.
    pub const EMPTY: Self =
        Self { rows: 0, count: 0, sum: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY };

    /// Of values in which NaN is null.
    pub fn of(values: &[f64]) -> Self {
        // Separate lanes need not wait for each other, and so become vector instructions.
        const LANES: usize = 4;
        let Self { sum, min, max, .. } = Self::EMPTY;
        let (mut sums, mut mins, mut maxes) = ([sum; LANES], [min; LANES], [max; LANES]);
        let (groups, mut rest) = values.as_chunks::<LANES>();
        for group in groups {
            for (lane, value) in group.iter().copied().enumerate() {
                sums[lane] += value;
                mins[lane] = if mins[lane] < value { mins[lane] } else { value };
                maxes[lane] = if maxes[lane] > value { maxes[lane] } else { value };
            }
        }
        let count = (values.len() - rest.len()) as u64;
        let (min, max) =
            (mins.into_iter().fold(min, f64::min), maxes.into_iter().fold(max, f64::max));
        let mut summary = Self { rows: count, count, sum: sums.iter().sum(), min, max };
        if summary.sum.is_nan() {
            (summary, rest) = (Self::EMPTY, values);
        }
        for &value in rest {
            let one = Self { rows: 1, count: 1, sum: value, min: value, max: value };
            summary.merge(if value.is_nan() { &Self { rows: 1, ..Self::EMPTY } } else { &one });
        }
        summary
    }

    /// Takes in another.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.count += other.count;
        self.sum += other.sum;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    /// Of the same values in another unit.
    pub fn converted(self, conversion: Conversion) -> Self {
        let [sum, min, max] = [self.sum, self.min, self.max].map(|value| conversion.apply(value));
        Self { sum, min, max, ..self }
    }
}
