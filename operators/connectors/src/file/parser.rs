//! The work on a block that needs no earlier block, and so can be done on any thread.

use jadeflow_flow::{Error, Type};

use super::{
    block::{Block, Row},
    column::{Cells, Values},
    flaw::Flaw,
    number::Decimal,
    records::Syntax,
    stamp::DateOrder,
    table::Table,
    verdict::Verdict,
};

/// Parses some columns of a table.
pub struct Parser {
    pub table: Table,
    pub columns: Vec<usize>,
}

/// A block and its values.
pub struct Parsed {
    pub block: Block,
    /// `None` for text, which gets its ids in the order of the file.
    pub values: Vec<Option<Values>>,
    /// By the rows' shapes alone.
    pub verdicts: Vec<Verdict>,
    /// Whether the decimal marks and the date orders had been settled.
    settled: [bool; 2],
}

impl Parser {
    pub fn new(table: &Table, columns: &[usize]) -> Self {
        Self { table: table.clone(), columns: columns.to_vec() }
    }

    pub fn parse(&self, block: Block) -> Parsed {
        let (table, options) = (&self.table, &self.table.options);
        let (decimals, date_orders) =
            (self.table.conventions.decimals.get(), self.table.conventions.date_orders.get());
        let parse = |&column: &usize| {
            let cells = Cells { table, block: &block, column };
            let decimal = decimals.map(|marks| marks[column]).or(options.decimal);
            let date_order = date_orders.map(|orders| orders[column]).or(options.date_order);
            match table.type_of(column) {
                Type::Number => Some(cells.numbers(decimal)),
                Type::Boolean => Some(cells.booleans()),
                Type::Time => Some(cells.times(date_order)),
                Type::Text => None,
            }
        };
        Parsed {
            values: self.columns.iter().map(parse).collect(),
            verdicts: self.judge_shapes(&block),
            settled: [decimals.is_some(), date_orders.is_some()],
            block,
        }
    }

    /// Parses a block again if something was settled after it had been parsed.
    pub fn refresh(&self, parsed: Parsed) -> Parsed {
        let settled = [
            self.table.conventions.decimals.get().is_some(),
            self.table.conventions.date_orders.get().is_some(),
        ];
        if parsed.settled == settled { parsed } else { self.parse(parsed.block) }
    }

    /// Answers from the whole file what a cell with `flaw` leaves open. False if the file cannot.
    pub fn settle(&self, flaw: Flaw, block: &Block) -> Result<bool, Error> {
        let (table, conventions) = (&self.table, &self.table.conventions);
        if flaw == Flaw::OpenDecimal {
            // Where commas separate cells, 1.234 is taken as most of the world would.
            let syntax = &table.parts[0].layout.syntax;
            let has_commas = matches!(syntax, Syntax::Csv { delimiter: b',', .. });
            let by_custom =
                |cell: &[u8]| (has_commas && cell.contains(&b'.')).then_some(Decimal::Point);
            let marks = table.survey(block, Type::Number, Decimal::shown_by, by_custom)?;
            Ok(marks.is_some_and(|marks| conventions.decimals.set(marks).is_ok()))
        } else {
            let orders = table.survey(block, Type::Time, DateOrder::shown_by, |_| None)?;
            Ok(orders.is_some_and(|orders| conventions.date_orders.set(orders).is_ok()))
        }
    }

    fn judge_shapes(&self, block: &Block) -> Vec<Verdict> {
        let (widths, named) = (self.table.widths(block.usual_width()), self.table.columns().len());
        if block.even_width().is_some_and(|width| widths.contains(&width) && width <= named) {
            return vec![Verdict::Kept; block.len()];
        }
        let judge = |row: Row<'_>| {
            let has_stray_cells = row.width() > named && row.filled_width() > named;
            let fits = widths.contains(&row.width()) && !has_stray_cells;
            if fits { Verdict::Kept } else { Verdict::Misshapen }
        };
        block.rows().map(judge).collect()
    }
}
