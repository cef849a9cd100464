//! Turns one column of a block into values.

use jadeflow_flow::{Column, Interner, Length, Timestamp, Type, Zone};

use super::{
    clock::{self, Instants, Repeat, RepeatedHours},
    flaw::Flaw,
    number::{self, Decimal, is_code, is_missing, parse_boolean},
    records::{Block, Row},
    stamp::StampParser,
    table::Table,
};

/// An interner is replaced when it holds this much, so that endless new texts take flat memory.
const MAX_INTERNER_BYTES: usize = 64 << 20;
/// Other text is seldom looked up by its id, so less of it is worth remembering.
const MAX_NOTE_BYTES: usize = 2 << 20;

/// Reads one column of a file, block after block.
pub struct ColumnParser {
    /// The column's place in the file.
    pub index: usize,
    pub cells: Cells,
}

/// What a column holds, and what is remembered from one cell to the next.
pub enum Cells {
    Numbers { decimal: Option<Decimal>, is_guessed: bool },
    Booleans,
    Texts { interner: Interner, max_bytes: usize, is_required: bool },
    Times(Box<Times>),
}

/// A cell that could not be read.
pub struct Fault {
    pub row: usize,
    pub column: usize,
    pub flaw: Flaw,
}

impl ColumnParser {
    pub fn new(table: &Table, index: usize) -> Self {
        let options = &table.options;
        let cells = match table.type_of(index) {
            Type::Number => {
                Cells::Numbers { decimal: options.decimal, is_guessed: table.is_guessed(index) }
            }
            Type::Boolean => Cells::Booleans,
            Type::Text => {
                let is_key = table.schema.keys.contains(&index);
                Cells::Texts {
                    interner: Interner::default(),
                    max_bytes: if is_key { MAX_INTERNER_BYTES } else { MAX_NOTE_BYTES },
                    is_required: is_key && options.requires_keys,
                }
            }
            Type::Time => Cells::Times(Box::new(Times::new(table, index))),
        };
        Self { index, cells }
    }

    /// One value for each row. A cell that cannot be read is null, and is added to `faults`.
    pub fn parse(&mut self, block: &Block, faults: &mut Vec<Fault>) -> Column {
        let column = self.index;
        let mut each = EachRow { block, column, faults };
        match &mut self.cells {
            &mut Cells::Numbers { decimal, is_guessed } => {
                let number = |_, row: Row<'_>| match row.cell(column) {
                    cell if is_guessed && is_code(cell) => Err(Flaw::Code),
                    cell => number::parse(cell, decimal),
                };
                each.read(f64::NAN, number).into()
            }
            Cells::Booleans => each.read(None, |_, row| parse_boolean(row.cell(column))).into(),
            Cells::Texts { interner, max_bytes, is_required } => {
                if interner.memory() > *max_bytes {
                    *interner = Interner::default();
                }
                let ids = each.read(0, |_, row| match row.cell(column) {
                    [] if *is_required => Err(Flaw::NoKey),
                    cell => interner.intern_bytes(cell).map_err(|_| Flaw::NotUtf8),
                });
                interner.column(ids).into()
            }
            Cells::Times(times) => times.parse(each).into(),
        }
    }
}

/// The state of a column of times.
pub struct Times {
    pub stamps: StampParser,
    /// The latest block's rows that lie in a repeated hour. For now each has its earlier instant.
    pub repeats: Vec<(usize, Repeat)>,
    pub repeated_hours: RepeatedHours,
    zone: Zone,
    is_event_time: bool,
    clock: Option<usize>,
    delay: Length,
    /// The latest time outside a repeated hour.
    latest: Timestamp,
}

impl Times {
    fn new(table: &Table, column: usize) -> Self {
        let (options, is_event_time) = (&table.options, table.schema.time == Some(column));
        Self {
            stamps: StampParser::new(options.date_order, options.epoch),
            repeats: Vec::new(),
            repeated_hours: RepeatedHours::default(),
            zone: options.zone.clone(),
            is_event_time,
            clock: table.clock.filter(|_| is_event_time),
            delay: if is_event_time { options.stamp_delay } else { Length::default() },
            latest: Timestamp::MIN,
        }
    }

    fn parse(&mut self, mut each: EachRow<'_>) -> Vec<Timestamp> {
        let column = each.column;
        self.repeats.clear();
        // A fleet's rows come in runs with one stamp, which is parsed once.
        let mut run = None;
        each.read(Timestamp::NULL, |index, row| {
            let cells = (row.cell(column), self.clock.map(|clock| row.cell(clock)));
            let (earlier, later) = match run {
                Some((known, instants)) if known == cells => instants,
                _ => run.insert((cells, self.instants(cells.0, cells.1)?)).1,
            };
            match later {
                None => self.latest = earlier,
                Some(later) => {
                    let is_newest_first = self.latest > later;
                    self.repeats.push((index, Repeat { earlier, later, is_newest_first }));
                }
            }
            Ok(earlier)
        })
    }

    fn instants(&mut self, cell: &[u8], clock: Option<&[u8]>) -> Result<Instants, Flaw> {
        if !self.is_event_time && is_missing(cell) {
            return Ok((Timestamp::NULL, None));
        }
        clock::place(self.stamps.parse(cell, clock)?, self.delay, &self.zone)
    }
}

struct EachRow<'a> {
    block: &'a Block,
    column: usize,
    faults: &'a mut Vec<Fault>,
}

impl<'a> EachRow<'a> {
    // Each type of column gets a loop of its own, with the registers to itself.
    #[inline(never)]
    fn read<T: Copy>(
        &mut self,
        null: T,
        mut parse: impl FnMut(usize, Row<'a>) -> Result<T, Flaw>,
    ) -> Vec<T> {
        let mut values = vec![null; self.block.len()];
        for (index, (row, value)) in self.block.rows().zip(&mut values).enumerate() {
            match parse(index, row) {
                Ok(parsed) => *value = parsed,
                Err(flaw) => self.faults.push(Fault { row: index, column: self.column, flaw }),
            }
        }
        values
    }
}
