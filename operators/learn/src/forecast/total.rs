//! The sum of a node's series.

use jadeflow_flow::Zone;

use super::{
    Series,
    grid::{DAY, Grid, WEEK},
};

/// A sum over the slots before slot 0.
///
/// Among many series some are always missing, and a plain sum would dip each time. So for up to a
/// week, a silent series counts with its value of a day before or, failing that, its last one.
pub(super) struct Total {
    grid: Grid,
    /// The last is slot -1.
    slots: Vec<Sum>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    value: f64,
    measured: u32,
    filled: u32,
}

impl Total {
    /// An empty sum of so many slots.
    pub fn new(grid: Grid, slots: i64) -> Self {
        Self { grid, slots: vec![Sum::default(); slots as usize] }
    }

    /// Adds a series, whose slots are in ascending order.
    pub fn add(&mut self, series: impl Iterator<Item = (i64, f64)>) {
        let length = self.slots.len() as i64;
        let mut series = series.skip_while(|(slot, _)| *slot < -length).peekable();
        let Some(&(first, _)) = series.peek() else { return };
        let (day, week) = (self.grid.steps_in(DAY) as usize, self.grid.steps_in(WEEK));
        let (mut counted, mut latest) = (Vec::new(), (first, f64::NAN));
        for (slot, sum) in (first..0).zip(self.slots.iter_mut().skip((first + length) as usize)) {
            let value = if let Some(reading) = series.next_if(|next| next.0 == slot) {
                (latest, sum.measured) = (reading, sum.measured + 1);
                reading.1
            } else if slot - latest.0 <= week {
                sum.filled += 1;
                let day_before = counted.len().checked_sub(day).map(|at| counted[at]);
                day_before.flatten().unwrap_or(latest.1)
            } else {
                counted.push(None);
                continue;
            };
            sum.value += value;
            counted.push(Some(value));
        }
    }

    /// The sum, in the slots for which at least half of the series were measured.
    pub fn series(&self, zone: Zone) -> Series {
        let slots = (-(self.slots.len() as i64)..).zip(&self.slots);
        let known = slots.filter(|(_, sum)| sum.measured >= sum.filled.max(1));
        Series::new(self.grid, zone, known.map(|(slot, sum)| (slot, sum.value)))
    }
}
