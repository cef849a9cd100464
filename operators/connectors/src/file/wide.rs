//! Tables with several readings in a row: a column for each meter, or for each time of day.
//!
//! Each such cell becomes a row of its own, so a bad one costs no other reading.

use super::{
    block::Block,
    range::{self, is_clock_range},
    stamp::{is_clock, time_of_day},
};

/// How a row becomes several. Each has the `kept` cells, then a label, and then a value.
pub struct Spread {
    pub kept: Vec<usize>,
    pub readings: Vec<Reading>,
    pub across: Across,
}

/// What the columns of readings stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Across {
    Series,
    TimesOfDay,
}

pub struct Reading {
    pub column: usize,
    pub label: String,
    /// The second column for an hour is empty on all days but one, and is then no missing value.
    is_spare: bool,
}

impl Spread {
    /// One series for each of `columns`, called as its column is.
    pub fn of_series(names: &[String], columns: &[usize]) -> Self {
        let reading =
            |&column: &usize| Reading { column, label: names[column].clone(), is_spare: false };
        Self::new(names, columns.iter().map(reading).collect(), Across::Series)
    }

    /// The columns that are called as times of day, if there are several.
    pub fn of_day(names: &[String]) -> Result<Option<Self>, &'static str> {
        /// As in `02:00b`, `02:00.1` or `02:00 (2)`.
        const LONGEST_SUFFIX: usize = 4;
        let mut readings: Vec<Reading> = Vec::new();
        for (column, name) in names.iter().enumerate() {
            let is_time = is_clock(name.as_bytes()) || is_clock_range(name.as_bytes());
            let is_repeated = |earlier: &&Reading| {
                let longest = if is_time { 0 } else { LONGEST_SUFFIX };
                name.strip_prefix(&earlier.label).is_some_and(|rest| rest.len() <= longest)
            };
            if let Some(Reading { label, .. }) = readings.iter().find(is_repeated) {
                readings.push(Reading { column, label: label.clone(), is_spare: true });
            } else if is_time {
                readings.push(Reading { column, label: name.clone(), is_spare: false });
            }
        }
        let time = |reading: &Reading| time_of_day(range::start(reading.label.as_bytes()));
        let mut usual = Vec::from_iter(readings.iter_mut().filter(|reading| !reading.is_spare));
        let times = Vec::from_iter(usual.iter().filter_map(|reading| time(reading)));
        let [_, .., last] = &mut usual[..] else { return Ok(None) };
        let falls = times.array_windows().filter(|[one, next]| next < one).count();
        if falls == 1 && times.last() < times.first() {
            // Exports that label each interval by its end close the day with 0:00.
            if time(last) != Some(0) || !is_clock(last.label.as_bytes()) || times.len() < 3 {
                return Err("has columns that run past midnight, so their dates are in doubt");
            }
            last.label = "24:00".to_owned();
        }
        Ok(Some(Self::new(names, readings, Across::TimesOfDay)))
    }

    fn new(names: &[String], readings: Vec<Reading>, across: Across) -> Self {
        let is_kept = |column: &usize| readings.iter().all(|reading| reading.column != *column);
        Self { kept: (0..names.len()).filter(is_kept).collect(), readings, across }
    }

    /// What the columns of labels and of values are called.
    pub fn added_names(&self) -> [&'static str; 2] {
        [if self.across == Across::Series { "series" } else { "time of day" }, "value"]
    }

    pub fn width(&self) -> usize {
        self.kept.len() + 2
    }

    /// Spreads the rows of `block`, most of which have `usual_width` cells.
    pub fn apply(&self, mut block: Block, usual_width: usize) -> Block {
        let named = self.kept.len() + self.readings.len();
        let vital = self.readings.iter().rfind(|reading| !reading.is_spare);
        let vital = vital.map_or(0, |last| last.column + 1);
        let fewest = if usual_width == 0 { vital } else { vital.min(usual_width) };
        let label = |reading: &Reading| block.keep_unescaped([reading.label.as_bytes()]);
        let labels = Vec::from_iter(self.readings.iter().map(label));
        block.multiply(self.width(), self.readings.len(), |row, cells| {
            let fits = (fewest..=named.max(usual_width)).contains(&row.width());
            if !fits || row.width() > named && row.filled_width() > named {
                return;
            }
            let kept = Vec::from_iter(self.kept.iter().map(|column| row.place(*column)));
            let written = self.readings.iter().take_while(|reading| reading.column < row.width());
            for (reading, label) in written.zip(&labels) {
                if !reading.is_spare || !row.cell(reading.column).is_empty() {
                    cells.extend_from_slice(&kept);
                    cells.extend([label.clone(), row.place(reading.column)]);
                }
            }
        })
    }
}
