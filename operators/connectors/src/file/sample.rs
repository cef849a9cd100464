//! Guesses a column's type from its first values.

use jadeflow_flow::Type;

use super::{
    number::{is_code, is_number, parse_boolean},
    range::{is_clock_range, is_range},
    stamp::{is_clock, is_date_and_hour, is_stamp},
};

/// How many of a column's first values could be of each sort.
#[derive(Clone, Default)]
pub struct Sample {
    pub values: usize,
    pub numbers: usize,
    codes: usize,
    pub epochs: usize,
    pub dates_with_hours: usize,
    booleans: usize,
    pub dates: usize,
    pub clocks: usize,
    /// Ranges that start with a date, and those of two times of day.
    pub ranges: usize,
    pub clock_ranges: usize,
}

impl Sample {
    pub fn add(&mut self, cell: &[u8]) {
        self.values += 1;
        if is_number(cell) {
            self.numbers += 1;
            self.codes += usize::from(is_code(cell));
            self.epochs += usize::from(is_stamp(cell));
            self.dates_with_hours += usize::from(is_date_and_hour(cell));
        } else {
            self.booleans += usize::from(parse_boolean(cell).is_ok());
            self.dates += usize::from(is_stamp(cell));
            self.clocks += usize::from(is_clock(cell));
            self.ranges += usize::from(is_range(cell));
            self.clock_ranges += usize::from(is_clock_range(cell));
        }
    }

    /// A few bad cells must not turn a column of numbers into text.
    pub fn is_mostly(&self, count: usize) -> bool {
        2 * count >= self.values
    }

    /// Whether it has values, and `count` is most of them.
    pub fn holds(&self, count: usize) -> bool {
        self.values > 0 && self.is_mostly(count)
    }

    pub fn value_type(&self) -> Type {
        if self.is_mostly(self.numbers) && self.codes == 0 {
            Type::Number
        } else if self.is_mostly(self.dates) {
            Type::Time
        } else if self.booleans == self.values {
            Type::Boolean
        } else {
            Type::Text
        }
    }
}
