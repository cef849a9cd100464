//! Reads a table into batches, and accounts for each row that it leaves out.

use std::sync::Arc;

use jadeflow_flow::{
    Batch, Column, Error, Expression, Interner, Reject, Rejects, Schema, Timestamp,
};

use super::{
    block::Block,
    clock::RepeatedHours,
    column::{Cells, Values},
    flaw::Flaw,
    parser::{Parsed, Parser},
    pass::Pass,
    table::Table,
    verdict::{Verdict, describe},
};
use crate::position::digest;

/// One pass over some columns of a table.
pub struct Reader {
    pass: Pass,
    parser: Arc<Parser>,
    memories: Vec<Memory>,
    condition: Option<Expression>,
    first_reject: Option<Reject>,
    has_yielded: bool,
}

/// A batch that is not empty, and where its rows came from.
pub struct Rows {
    pub batch: Batch,
    block: Block,
    verdicts: Vec<Verdict>,
}

/// What a column carries from one block to the next.
#[derive(Default)]
struct Memory {
    interner: Interner,
    repeated_hours: RepeatedHours,
}

impl Rows {
    /// The line of each row.
    pub fn lines(&self) -> impl Iterator<Item = u64> {
        let rows = self.block.rows().zip(&self.verdicts);
        rows.filter(|(_, verdict)| **verdict == Verdict::Kept).map(|(row, _)| row.line())
    }
}

impl Reader {
    /// Reads `columns` of the rows that meet `condition`, which was compiled for those columns.
    pub fn new(
        table: &Table,
        columns: &[usize],
        condition: Option<Expression>,
        threads: usize,
    ) -> Result<Self, Error> {
        let parser = Arc::new(Parser::new(table, columns));
        Ok(Self {
            pass: Pass::new(parser.clone(), threads)?,
            parser,
            memories: columns.iter().map(|_| Memory::default()).collect(),
            condition,
            first_reject: None,
            has_yielded: false,
        })
    }

    /// The next rows, or `None` at the end of the file.
    pub fn next(&mut self, rejects: &mut Rejects) -> Result<Option<Rows>, Error> {
        while let Some(parsed) = self.pass.next()? {
            let rows = self.finish(parsed, rejects)?;
            if !rows.batch.is_empty() {
                self.has_yielded = true;
                return Ok(Some(rows));
            }
        }
        match (&self.first_reject, &self.condition) {
            _ if self.has_yielded => Ok(None),
            (Some(Reject { place, reason, .. }), _) => {
                Err(Error::Input(format!("no row can be read; {place}: {reason}")))
            }
            (None, Some(_)) => {
                let name = &self.parser.table.file.name;
                Err(Error::Input(format!("no row of {name} meets `where`")))
            }
            (None, None) => Ok(None),
        }
    }

    /// The share of the file that has been read.
    pub fn progress(&self) -> f64 {
        self.pass.progress()
    }

    /// Does the work on a block that depends on those before it.
    fn finish(&mut self, parsed: Parsed, rejects: &mut Rejects) -> Result<Rows, Error> {
        let Parsed { block, values, mut verdicts, .. } = parsed;
        let mut values = self.add_texts(&block, values);
        self.judge(&values, &mut verdicts);
        if self.settle(&block, &values, &verdicts)? {
            return self.finish(self.parser.parse(block), rejects);
        }
        self.order_repeated_hours(&block, &mut values, &mut verdicts);

        let mut batch = Batch::new(values.into_iter().map(|values| values.column).collect());
        if verdicts.iter().any(|verdict| *verdict != Verdict::Kept) {
            for (row, verdict) in block.rows().zip(&verdicts) {
                if !matches!(verdict, Verdict::Kept | Verdict::Unwanted) {
                    let describe = || describe(&self.parser.table, row, *verdict);
                    self.first_reject.get_or_insert_with(describe);
                    rejects.add(describe);
                }
            }
            batch = batch.filter(verdicts.iter().map(|verdict| *verdict == Verdict::Kept));
        }
        Ok(Rows { batch, block, verdicts })
    }

    fn add_texts(&mut self, block: &Block, values: Vec<Option<Values>>) -> Vec<Values> {
        let Parser { table, columns, .. } = &*self.parser;
        let complete = |((values, &column), memory): ((Option<_>, _), &mut Memory)| {
            values.unwrap_or_else(|| Cells { table, block, column }.texts(&mut memory.interner))
        };
        values.into_iter().zip(columns).zip(&mut self.memories).map(complete).collect()
    }

    fn judge(&self, values: &[Values], verdicts: &mut [Verdict]) {
        let mut tested = Vec::new();
        if let Some(condition) = &self.condition {
            tested.extend(condition.columns());
            let batch = Batch::new(values.iter().map(|values| values.column.clone()).collect());
            for (verdict, truth) in verdicts.iter_mut().zip(condition.evaluate(&batch).booleans()) {
                if *verdict == Verdict::Kept && *truth != Some(true) {
                    *verdict = Verdict::Unwanted;
                }
            }
        }
        for (index, values) in values.iter().enumerate() {
            for &(row, flaw) in &values.flaws {
                let is_in_doubt = verdicts[row] == Verdict::Unwanted && tested.contains(&index);
                if verdicts[row] == Verdict::Kept || is_in_doubt {
                    verdicts[row] = Verdict::flawed(self.parser.columns[index], flaw);
                }
            }
        }
    }

    /// Whether a cell left something open that has now been settled. If it cannot be, the file is
    /// refused.
    fn settle(
        &self,
        block: &Block,
        values: &[Values],
        verdicts: &[Verdict],
    ) -> Result<bool, Error> {
        let is_open = |(row, flaw): &&(usize, Flaw)| {
            matches!(flaw, Flaw::OpenDecimal | Flaw::OpenDateOrder)
                && matches!(verdicts[*row], Verdict::Flawed { .. })
        };
        let open = (values.iter().zip(&self.parser.columns))
            .find_map(|(values, column)| Some((*column, values.flaws.iter().find(is_open)?)));
        let Some((column, &(row, flaw))) = open else { return Ok(false) };
        if self.parser.settle(flaw)? {
            return Ok(true);
        }
        let reject = describe(&self.parser.table, block.row(row), Verdict::flawed(column, flaw));
        Err(Error::Input(format!("{}: {}", reject.place, reject.reason)))
    }

    /// Comes after the condition, because rows that it drops belong to other series.
    fn order_repeated_hours(
        &mut self,
        block: &Block,
        values: &mut [Values],
        verdicts: &mut [Verdict],
    ) {
        let Schema { keys, time, .. } = &self.parser.table.schema;
        let columns = self.parser.columns.iter().zip(&mut self.memories);
        for (values, (&column, Memory { repeated_hours, .. })) in values.iter_mut().zip(columns) {
            let Column::Time(times) = &mut values.column else { continue };
            let times: &mut Vec<Timestamp> = Arc::make_mut(times);
            let mut passed = 0;
            for &(row, repeat) in &values.repeats {
                repeated_hours.pass(&times[passed..row]);
                passed = row + 1;
                if matches!(verdicts[row], Verdict::Unwanted | Verdict::Misshapen) {
                    continue;
                }
                let series =
                    keys.iter().fold(0, |so_far, key| digest((so_far, block.row(row).cell(*key))));
                match repeated_hours.choose(series, repeat) {
                    Ok(instant) => times[row] = instant,
                    Err(flaw) if *time == Some(column) => {
                        verdicts[row] = Verdict::flawed(column, flaw);
                    }
                    Err(_) => {}
                }
            }
            repeated_hours.pass(&times[passed..]);
        }
    }
}
