//! Turns one column of a block into values.

use jadeflow_flow::{Column, Interner, Length, Timestamp};

use super::{
    block::{Block, are_same, content},
    clock::{Repeat, WallClock},
    digits,
    flaw::Flaw,
    number::{self, Decimal, is_code, is_missing, parse_boolean},
    stamp::{DateOrder, StampParser},
    table::Table,
};
use crate::format::Format;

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
        let is_json = self.table.options.format == Format::Jsonl;
        // JSON's own numbers have a point, whatever the mark in its strings.
        let sure_mark = if is_json {
            decimal.is_none_or(|mark| mark == Decimal::Point).then_some(Decimal::Point)
        } else {
            decimal
        };
        let (mut numbers, mut flaws) = (digits::parse(&strip.words(), sure_mark), Vec::new());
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
        let strip = self.block.strip(self.column);
        let (truths, flaws) = self.read(strip.raw(), None, |_, raw| parse_boolean(content(raw)));
        Values { column: truths.into(), flaws, repeats: Vec::new() }
    }

    pub fn times(self, date_order: Option<DateOrder>) -> Values {
        let dates = self.block.strip(self.column);
        match self.table.clock.filter(|_| self.is_event_time()) {
            None => self.read_times(dates.raw().map(|date| (date, None)), date_order),
            Some(clock) => {
                let clocks = self.block.strip(clock);
                self.read_times(dates.raw().zip(clocks.raw().map(Some)), date_order)
            }
        }
    }

    /// `interner` is the column's own, from block to block.
    pub fn texts(self, interner: &mut Interner) -> Values {
        let is_key = self.table.schema.keys.contains(&self.column);
        let is_required = is_key && self.table.options.requires_keys;
        if interner.memory() > if is_key { MAX_INTERNER_BYTES } else { MAX_NOTE_BYTES } {
            *interner = Interner::default();
        }
        let strip = self.block.strip(self.column);
        let (ids, flaws) = self.read(strip.raw(), 0, |_, raw| match content(raw) {
            [] if is_required => Err(Flaw::NoKey),
            cell => interner.intern_bytes(cell).map_err(|_| Flaw::NotUtf8),
        });
        Values { column: interner.column(ids).into(), flaws, repeats: Vec::new() }
    }

    fn read_times<'a>(
        self,
        cells: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
        date_order: Option<DateOrder>,
    ) -> Values {
        let (options, is_event_time) = (&self.table.options, self.is_event_time());
        let delay = if is_event_time { options.stamp_delay } else { Length::default() };
        let mut stamps = StampParser::new(date_order, options.epoch);
        let mut wall_clock = WallClock::new(&options.zone, delay);
        let mut repeats = Vec::new();
        // A fleet's rows come in runs with one stamp, which is parsed once.
        let mut run = None;
        let (times, flaws) = self.read(cells, Timestamp::NULL, |row, (date, clock)| {
            if let Some((known_date, known_clock, time)) = run
                && are_same(known_date, date)
                && clock.is_none_or(|clock| known_clock == Some(clock))
            {
                return Ok(time);
            }
            let (earlier, later) = match stamps.parse(content(date), clock.map(content)) {
                Err(_) if !is_event_time && is_missing(content(date)) => (Timestamp::NULL, None),
                stamp => wall_clock.place(stamp?)?,
            };
            match later {
                None => run = Some((date, clock, earlier)),
                Some(later) => repeats.push((row, Repeat { earlier, later })),
            }
            Ok(earlier)
        });
        Values { column: times.into(), flaws, repeats }
    }

    // Each type of column gets a loop of its own, with the registers to itself.
    #[inline(never)]
    fn read<C, T: Copy>(
        self,
        cells: impl Iterator<Item = C>,
        null: T,
        mut parse: impl FnMut(usize, C) -> Result<T, Flaw>,
    ) -> (Vec<T>, Vec<(usize, Flaw)>) {
        let (mut values, mut flaws) = (vec![null; self.block.len()], Vec::new());
        let slots = values.as_mut_slice();
        cells.enumerate().for_each(|(row, cell)| match parse(row, cell) {
            Ok(parsed) => slots[row] = parsed,
            Err(flaw) => flaws.push((row, flaw)),
        });
        (values, flaws)
    }

    fn is_event_time(self) -> bool {
        self.table.schema.time == Some(self.column)
    }
}
