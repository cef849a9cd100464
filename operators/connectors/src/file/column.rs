//! Turns one column of a block into values.

use jadeflow_flow::{Column, Interner, Length, Timestamp};

use super::{
    block::{Block, content},
    clock::{Repeat, WallClock},
    digits,
    flaw::Flaw,
    number::{self, Decimal, is_code, is_missing, parse_boolean},
    range,
    stamp::{DateOrder, StampParser},
    table::Table,
};

/// An interner is replaced when it holds this much, so that endless new texts take flat memory.
const MAX_INTERNER_BYTES: usize = 64 << 20;
/// Other text is seldom looked up by its id, so less of it is worth remembering.
const MAX_NOTE_BYTES: usize = 2 << 20;

/// One column of a block.
pub struct Values {
    /// One value for each row. A cell that cannot be read is null.
    pub column: Column,
    /// The rows whose cells cannot be read.
    pub flaws: Vec<(usize, Flaw)>,
    /// The rows that lie in a repeated hour. For now each has its earlier instant.
    pub repeats: Vec<(usize, Repeat)>,
}

/// Where a column's cells are.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub table: &'a Table,
    pub block: &'a Block,
    pub column: usize,
}

impl Cells<'_> {
    pub fn numbers(self, decimal: Option<Decimal>) -> Values {
        let is_guessed = self.table.is_guessed(self.column);
        let strip = self.block.strip(self.column);
        let is_json = self.table.is_json();
        // JSON's own numbers have a point, whatever the mark in its strings.
        let sure_mark = if is_json {
            decimal.is_none_or(|mark| mark == Decimal::Point).then_some(Decimal::Point)
        } else {
            decimal
        };
        let (mut numbers, mut flaws) = (digits::parse(strip.words(), sure_mark), Vec::new());
        // With no early exit, this test is done on several numbers at once.
        if numbers.iter().fold(false, |found, number| found | number.is_nan()) {
            let cells = numbers.iter_mut().zip(strip.raw()).enumerate();
            for (row, (number, raw)) in cells.filter(|(_, (number, _))| number.is_nan()) {
                let parsed = match content(raw) {
                    cell if is_guessed && is_code(cell) => Err(Flaw::Code),
                    cell if is_json => number::parse_json(cell, raw.starts_with(b"\""), decimal),
                    cell => number::parse(cell, decimal),
                };
                match parsed {
                    Ok(parsed) => *number = parsed,
                    Err(flaw) => flaws.push((row, flaw)),
                }
            }
        }
        Values { column: numbers.into(), flaws, repeats: Vec::new() }
    }

    pub fn booleans(self) -> Values {
        let mut flaws = Vec::new();
        let parse = |(row, raw)| {
            parse_boolean(content(raw)).map_err(|flaw| flaws.push((row, flaw))).ok()?
        };
        let truths: Vec<_> = self.block.strip(self.column).raw().enumerate().map(parse).collect();
        Values { column: truths.into(), flaws, repeats: Vec::new() }
    }

    pub fn times(self, date_order: Option<DateOrder>) -> Values {
        let (options, is_event_time) = (&self.table.options, self.is_event_time());
        let delay = if is_event_time { self.table.stamp_delay } else { Length::default() };
        let mut stamps = StampParser::new(date_order, options.epoch);
        let mut wall_clock = WallClock::new(&options.zone, delay);
        let has_ranges = is_event_time && self.table.has_ranges;
        let dates = self.block.strip(self.column);
        let clocks = self.table.clock.filter(|_| is_event_time).map(|at| self.block.strip(at));

        let (mut flaws, mut repeats) = (Vec::new(), Vec::new());
        let mut times = Vec::with_capacity(self.block.len());
        let (mut end_of_date, mut end_of_clock) = (0, 0);
        while times.len() < self.block.len() {
            let row = times.len();
            let (date, clock) =
                (content(dates.get(row)), clocks.as_ref().map(|all| content(all.get(row))));
            let (date, clock) = match clock {
                _ if !has_ranges => (date, clock),
                Some(clock) => (date, Some(range::start(clock))),
                None => (range::start(date), None),
            };
            let placed = match stamps.parse(date, clock) {
                Err(_) if !is_event_time && is_missing(date) => Ok((Timestamp::NULL, None)),
                stamp => stamp.and_then(|stamp| wall_clock.place(stamp)),
            };
            match placed {
                Err(flaw) => {
                    flaws.push((row, flaw));
                    times.push(Timestamp::NULL);
                }
                Ok((earlier, Some(later))) => {
                    repeats.push((row, Repeat { earlier, later }));
                    times.push(earlier);
                }
                // A fleet's rows come in runs with one stamp, which need not be parsed again.
                Ok((time, None)) if times.last() == Some(&time) => {
                    if end_of_date <= row {
                        end_of_date = dates.end_of_run(row);
                    }
                    if end_of_clock <= row {
                        end_of_clock =
                            clocks.as_ref().map_or(usize::MAX, |all| all.end_of_run(row));
                    }
                    times.resize(end_of_date.min(end_of_clock), time);
                }
                Ok((time, None)) => times.push(time),
            }
        }
        Values { column: times.into(), flaws, repeats }
    }

    /// `interner` is the column's own, from block to block.
    pub fn texts(self, interner: &mut Interner) -> Values {
        let is_key = self.table.schema.keys.contains(&self.column);
        let is_required = is_key && self.table.options.is_sensor;
        if interner.memory() > if is_key { MAX_INTERNER_BYTES } else { MAX_NOTE_BYTES } {
            *interner = Interner::default();
        }
        let strip = self.block.strip(self.column);
        let cells: Vec<_> = strip.raw().map(content).collect();
        let mut flaws = Vec::new();
        let ids = interner.intern_all(&cells, |row| flaws.push((row, Flaw::NotUtf8)));
        if is_required {
            flaws.extend(
                (0..cells.len()).filter(|row| cells[*row].is_empty()).map(|row| (row, Flaw::NoKey)),
            );
        }
        Values { column: interner.column(ids).into(), flaws, repeats: Vec::new() }
    }

    fn is_event_time(self) -> bool {
        self.table.schema.time == Some(self.column)
    }
}
