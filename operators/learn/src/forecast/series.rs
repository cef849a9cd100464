//! A value for each slot of a grid, with gaps.

use jadeflow_flow::{Length, Zone};

use super::grid::Grid;

/// A longer gap, in slots, takes no memory.
const MAX_PADDING: i64 = 32;

/// A series that is ready to be forecast. [`Readings::series`](super::Readings::series) makes one.
#[derive(Debug, Clone)]
pub struct Series {
    pub(super) grid: Grid,
    pub(super) zone: Zone,
    runs: Vec<Run>,
    /// Until this slot, forecasts stay at zero or above.
    pub(super) first_negative: Option<i64>,
}

/// Consecutive slots. The first and the last have values, and others may be NaN.
#[derive(Debug, Clone)]
struct Run {
    first: i64,
    values: Vec<f64>,
}

impl Series {
    /// Takes slots in ascending order.
    pub(super) fn new(grid: Grid, zone: Zone, slots: impl Iterator<Item = (i64, f64)>) -> Self {
        let (mut runs, mut first_negative) = (Vec::<Run>::new(), None);
        for (slot, value) in slots {
            match runs.last_mut().filter(|run| slot - run.end() <= MAX_PADDING) {
                Some(run) => {
                    run.values.resize((slot - run.first) as usize, f64::NAN);
                    run.values.push(value);
                }
                None => runs.push(Run { first: slot, values: vec![value] }),
            }
            first_negative = first_negative.or((value < 0.0).then_some(slot));
        }
        runs.iter_mut().for_each(|run| run.values.shrink_to_fit());
        Self { grid, zone, runs, first_negative }
    }

    /// The time between two of its values.
    pub fn step(&self) -> Length {
        self.grid.step()
    }

    /// A slot's value, or NaN.
    pub(super) fn get(&self, slot: i64) -> f64 {
        let value = self.run_at(slot).and_then(|run| run.values.get((slot - run.first) as usize));
        value.copied().unwrap_or(f64::NAN)
    }

    /// The last slot up to `slot` that has a value.
    pub(super) fn latest_by(&self, slot: i64) -> Option<i64> {
        let run = self.run_at(slot)?;
        let so_far = &run.values[..=(slot.min(run.end() - 1) - run.first) as usize];
        Some(run.first + so_far.iter().rposition(|value| !value.is_nan())? as i64)
    }

    /// The slots that have values, in order.
    pub(super) fn slots(&self) -> impl Iterator<Item = i64> {
        let all = self.runs.iter().flat_map(|run| (run.first..).zip(&run.values));
        all.filter(|(_, value)| !value.is_nan()).map(|(slot, _)| slot)
    }

    /// The last run that starts by `slot`.
    fn run_at(&self, slot: i64) -> Option<&Run> {
        self.runs[..self.runs.partition_point(|run| run.first <= slot)].last()
    }
}

impl Run {
    fn end(&self) -> i64 {
        self.first + self.values.len() as i64
    }
}
