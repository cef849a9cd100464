//! Does the work on a block that depends on those before it, and accounts for each row left out.

use std::sync::Arc;

use jadeflow_flow::{
    Batch, Column, Error, Expression, Interner, Reject, Rejects, Schema, Timestamp,
};

use super::{
    block::{Block, Row},
    clock::{RepeatedHours, meets_skipped_hour},
    column::{Cells, Values},
    flaw::Flaw,
    mapping::Mapping,
    parser::{Parsed, Parser},
    verdict::{Verdict, describe},
};
use crate::position::digest;

/// Takes a table's blocks in order.
pub struct Sieve {
    pub parser: Arc<Parser>,
    /// Rows that are stamped then or later are rejected.
    pub horizon: Timestamp,
    /// The rejects before this line have been counted already.
    pub first_new_line: u64,
    /// How many rows have been [`Verdict::Void`].
    pub voids: u64,
    memories: Vec<Memory>,
    condition: Option<Expression>,
    first_reject: Option<Reject>,
    has_yielded: bool,
}

/// A batch, and where its rows came from.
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
    /// Each row of the batch, as it was written.
    pub fn kept(&self) -> impl Iterator<Item = Row<'_>> {
        let rows = self.block.rows().zip(&self.verdicts);
        rows.filter(|(_, verdict)| **verdict == Verdict::Kept).map(|(row, _)| row)
    }
}

/// A number for the series of `row`.
pub fn series_of(row: Row<'_>, keys: &[usize]) -> u64 {
    keys.iter().fold(0, |so_far, key| digest((so_far, row.cell(*key))))
}

impl Sieve {
    pub fn new(mapping: &Mapping) -> Self {
        Self {
            parser: Arc::new(Parser::new(&mapping.table, &mapping.columns)),
            horizon: Timestamp::MAX,
            first_new_line: 0,
            voids: 0,
            memories: mapping.columns.iter().map(|_| Memory::default()).collect(),
            condition: mapping.condition.clone(),
            first_reject: None,
            has_yielded: false,
        }
    }

    pub fn sift(&mut self, parsed: Parsed, rejects: &mut Rejects) -> Result<Rows, Error> {
        let Parsed { block, values, mut verdicts, .. } = parsed;
        let mut values = self.add_texts(&block, values);
        self.judge(&values, &mut verdicts);
        if self.settle(&block, &values, &verdicts)? {
            return self.sift(self.parser.parse(block), rejects);
        }
        self.order_repeated_hours(&block, &mut values, &mut verdicts);
        self.judge_times(&values, &mut verdicts);

        let mut batch = Batch::new(values.into_iter().map(|values| values.column).collect());
        if verdicts.iter().any(|verdict| *verdict != Verdict::Kept) {
            for (row, verdict) in block.rows().zip(&verdicts) {
                self.voids += u64::from(*verdict == Verdict::Void);
                let is_rejected = matches!(verdict, Verdict::Misshapen | Verdict::Flawed { .. });
                if is_rejected && row.line() >= self.first_new_line {
                    let describe = || describe(&self.parser.table, row, *verdict);
                    self.first_reject.get_or_insert_with(describe);
                    rejects.add(describe);
                }
            }
            batch = batch.filter(verdicts.iter().map(|verdict| *verdict == Verdict::Kept));
        }
        self.has_yielded |= !batch.is_empty();
        Ok(Rows { batch, block, verdicts })
    }

    /// Refuses a file that has ended, if it had rows and none was kept.
    pub fn conclude(&self) -> Result<(), Error> {
        match (&self.first_reject, &self.condition) {
            _ if self.has_yielded => Ok(()),
            (Some(Reject { place, reason, .. }), _) => {
                Err(Error::Input(format!("no row can be read; {place}: {reason}")))
            }
            (None, Some(_)) => {
                Err(Error::Input(format!("no row of {} meets `where`", self.parser.table.name())))
            }
            (None, None) => Ok(()),
        }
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

    /// Finds the rows that lie in the future, and the empty ones that only fill out a day's grid.
    fn judge_times(&self, values: &[Values], verdicts: &mut [Verdict]) {
        let Parser { table, columns } = &*self.parser;
        let Some(index) = columns.iter().position(|at| Some(*at) == table.schema.time) else {
            return;
        };
        let (column, times) = (columns[index], values[index].column.times());
        let is_empty = |row: usize| {
            let mut numbers = values.iter().filter(|of| matches!(of.column, Column::Number(_)));
            let is_missing = |of: &Values| {
                of.column.numbers()[row].is_nan() && of.flaws.iter().all(|(at, _)| *at != row)
            };
            numbers.next().is_some_and(is_missing) && numbers.all(is_missing)
        };
        for &(row, _) in &values[index].flaws {
            if verdicts[row] == Verdict::flawed(column, Flaw::SkippedTime) && is_empty(row) {
                verdicts[row] = Verdict::Void;
            }
        }
        if self.horizon == Timestamp::MAX && table.stamp_delay.nanos() == 0 {
            return;
        }
        for (row, (time, verdict)) in times.iter().zip(verdicts).enumerate() {
            // An export labels the interval before the change by either end of the skipped hour, and
            // may leave an empty row under the other.
            let is_spare = || {
                let (zone, delay) = (&table.options.zone, table.stamp_delay);
                delay.nanos() > 0 && is_empty(row) && meets_skipped_hour(*time, delay, zone)
            };
            match verdict {
                Verdict::Kept if *time >= self.horizon => {
                    *verdict = Verdict::flawed(column, Flaw::Ahead);
                }
                Verdict::Kept if is_spare() => *verdict = Verdict::Void,
                _ => {}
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
        if self.parser.settle(flaw, block)? {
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
                match repeated_hours.choose(series_of(block.row(row), keys), repeat) {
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
