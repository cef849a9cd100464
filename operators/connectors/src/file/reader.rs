//! Reads a table into batches, and accounts for each row that it leaves out.

use std::sync::Arc;

use jadeflow_flow::{Batch, Column, Error, Expression, Reject, Rejects, Schema, Type};

use super::{
    column::{Cells, ColumnParser, Fault},
    flaw::Flaw,
    number::Decimal,
    records::{Block, Records, Row},
    stamp::DateOrder,
    table::Table,
};
use crate::position::digest;

/// One pass over some columns of a table.
pub struct Reader {
    records: Records,
    parser: BlockParser,
    has_yielded: bool,
}

/// A batch that is not empty, and the line of each row.
pub struct Rows {
    pub batch: Batch,
    pub lines: Vec<u64>,
}

impl Reader {
    /// Reads `columns` of the rows that meet `condition`, which was compiled for those columns.
    pub fn new(
        table: &Table,
        columns: &[usize],
        condition: Option<Expression>,
    ) -> Result<Self, Error> {
        let parser = BlockParser {
            table: table.clone(),
            columns: columns.iter().map(|column| ColumnParser::new(table, *column)).collect(),
            condition,
            first_reject: None,
        };
        Ok(Self { records: table.records()?, parser, has_yielded: false })
    }

    /// The next rows, or `None` at the end of the file.
    pub fn next(&mut self, rejects: &mut Rejects) -> Result<Option<Rows>, Error> {
        while let Some(block) = self.records.next()? {
            let rows = self.parser.parse(block, rejects)?;
            if !rows.batch.is_empty() {
                self.has_yielded = true;
                return Ok(Some(rows));
            }
        }
        let BlockParser { table, condition, first_reject, .. } = &self.parser;
        match (first_reject, condition) {
            _ if self.has_yielded => Ok(None),
            (Some(Reject { place, reason, .. }), _) => {
                Err(Error::Input(format!("no row can be read; {place}: {reason}")))
            }
            (None, Some(_)) => {
                Err(Error::Input(format!("no row of {} meets `where`", table.file.name)))
            }
            (None, None) => Ok(None),
        }
    }
}

struct BlockParser {
    table: Table,
    columns: Vec<ColumnParser>,
    condition: Option<Expression>,
    first_reject: Option<Reject>,
}

/// What becomes of a row.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Kept,
    /// It does not meet the condition, so its other cells do not matter.
    Unwanted,
    /// Its cells do not line up with the header.
    Misshapen,
    Flawed {
        column: usize,
        flaw: Flaw,
    },
}

impl BlockParser {
    fn parse(&mut self, block: &Block, rejects: &mut Rejects) -> Result<Rows, Error> {
        let (mut columns, mut verdicts) = loop {
            let mut faults = Vec::new();
            let parse = |column: &mut ColumnParser| column.parse(block, &mut faults);
            let columns: Vec<_> = self.columns.iter_mut().map(parse).collect();
            let verdicts = self.judge(block, &columns, &faults);
            let is_open = |fault: &&Fault| {
                matches!(fault.flaw, Flaw::OpenDecimal | Flaw::OpenDateOrder)
                    && matches!(verdicts[fault.row], Verdict::Flawed { .. })
            };
            match faults.iter().find(is_open) {
                Some(fault) => self.settle(block, fault)?,
                None => break (columns, verdicts),
            }
        };
        self.order_repeated_hours(block, &mut columns, &mut verdicts);

        let mut lines: Vec<_> = block.lines().collect();
        let mut batch = Batch::new(columns);
        if verdicts.iter().any(|verdict| *verdict != Verdict::Kept) {
            lines.clear();
            for (row, verdict) in block.rows().zip(&verdicts) {
                match verdict {
                    Verdict::Kept => lines.push(row.line),
                    Verdict::Unwanted => {}
                    _ => {
                        let describe = || describe(&self.table, row, *verdict);
                        self.first_reject.get_or_insert_with(describe);
                        rejects.add(describe);
                    }
                }
            }
            batch = batch.filter(verdicts.iter().map(|verdict| *verdict == Verdict::Kept));
        }
        Ok(Rows { batch, lines })
    }

    fn judge(&self, block: &Block, columns: &[Column], faults: &[Fault]) -> Vec<Verdict> {
        let (widths, named) = (self.table.widths(), self.table.columns().len());
        let shape = |row: Row<'_>| {
            let has_stray_cells = row.width() > named && row.filled_width() > named;
            let fits = widths.contains(&row.width()) && !has_stray_cells;
            if fits { Verdict::Kept } else { Verdict::Misshapen }
        };
        let mut verdicts: Vec<_> = block.rows().map(shape).collect();
        let mut tested = Vec::new();
        if let Some(condition) = &self.condition {
            tested.extend(condition.columns().iter().map(|column| self.columns[*column].index));
            let truths = condition.evaluate(&Batch::new(columns.to_vec()));
            for (verdict, truth) in verdicts.iter_mut().zip(truths.booleans()) {
                if *verdict == Verdict::Kept && *truth != Some(true) {
                    *verdict = Verdict::Unwanted;
                }
            }
        }
        for &Fault { row, column, flaw } in faults {
            let is_in_doubt = verdicts[row] == Verdict::Unwanted && tested.contains(&column);
            if verdicts[row] == Verdict::Kept || is_in_doubt {
                verdicts[row] = Verdict::Flawed { column, flaw };
            }
        }
        verdicts
    }

    /// Answers from the whole file what a cell leaves open, or else refuses the file.
    fn settle(&mut self, block: &Block, fault: &Fault) -> Result<(), Error> {
        let Fault { row, column, flaw } = *fault;
        let table = &self.table;
        let refusal = || {
            let reject = describe(table, block.row(row), Verdict::Flawed { column, flaw });
            Error::Input(format!("{}: {}", reject.place, reject.reason))
        };
        if flaw == Flaw::OpenDecimal {
            // Where commas separate cells, 1.234 is taken as most of the world would.
            let by_custom = |cell: &[u8]| {
                (table.layout.delimiter == b',' && cell.contains(&b'.')).then_some(Decimal::Point)
            };
            let marks = table.survey(Type::Number, Decimal::shown_by, by_custom)?;
            let marks = marks.ok_or_else(refusal)?;
            for column in &mut self.columns {
                if let Cells::Numbers { decimal, .. } = &mut column.cells {
                    *decimal = Some(marks[column.index]);
                }
            }
        } else {
            let orders = table.survey(Type::Time, DateOrder::shown_by, |_| None)?;
            let orders = orders.ok_or_else(refusal)?;
            for column in &mut self.columns {
                if let Cells::Times(times) = &mut column.cells {
                    times.stamps.date_order = Some(orders[column.index]);
                }
            }
        }
        Ok(())
    }

    /// Comes after the condition, because rows that it drops belong to other series.
    fn order_repeated_hours(
        &mut self,
        block: &Block,
        columns: &mut [Column],
        verdicts: &mut [Verdict],
    ) {
        let Schema { keys, time, .. } = &self.table.schema;
        for (parser, values) in self.columns.iter_mut().zip(columns) {
            let (Cells::Times(times), Column::Time(values)) = (&mut parser.cells, values) else {
                continue;
            };
            for (row, repeat) in &times.repeats {
                if matches!(verdicts[*row], Verdict::Unwanted | Verdict::Misshapen) {
                    continue;
                }
                let series =
                    keys.iter().fold(0, |so_far, key| digest((so_far, block.row(*row).cell(*key))));
                match times.repeated_hours.choose(series, repeat) {
                    Ok(instant) => Arc::make_mut(values)[*row] = instant,
                    Err(flaw) if *time == Some(parser.index) => {
                        verdicts[*row] = Verdict::Flawed { column: parser.index, flaw };
                    }
                    Err(_) => {}
                }
            }
        }
    }
}

fn describe(table: &Table, row: Row<'_>, verdict: Verdict) -> Reject {
    let reason = match verdict {
        Verdict::Flawed { column, flaw } => {
            let mut cell = row.cell(column).to_vec();
            if let Some(clock) = table.clock.filter(|_| table.schema.time == Some(column)) {
                cell.extend(b" ".iter().chain(row.cell(clock)));
            }
            let name = &table.layout.names[column];
            let mut reason = format!("{} in column {name:?} {flaw}", quote(&cell));
            let is_type =
                matches!(flaw, Flaw::NotNumber | Flaw::Code | Flaw::NotBoolean | Flaw::NotTime);
            if is_type && table.is_guessed(column) {
                reason += "; if the column holds text, say so in `types`";
            }
            reason
        }
        _ if row.width() == 0 => "a quote is not closed, or closes in the middle of a cell".into(),
        _ => {
            let (found, expected) = (row.width(), table.columns().len());
            format!("expected {expected} cells, as in the header, but found {found}")
        }
    };
    Reject { place: format!("{}:{}", table.file.name, row.line), reason, text: String::new() }
}

/// A cell for a message: short, and with no control characters.
pub fn quote(cell: &[u8]) -> String {
    const SHOWN_BYTES: usize = 60;
    let shown = String::from_utf8_lossy(&cell[..cell.len().min(SHOWN_BYTES)]);
    format!("{shown:?}{}", if cell.len() > SHOWN_BYTES { "…" } else { "" })
}
