//! Which columns and rows of a table a pass reads.

use jadeflow_flow::{Batch, Error, Expression, Type};

use super::table::Table;

#[derive(Clone)]
pub struct Mapping {
    pub table: Table,
    /// Those that were asked for, and then what else the condition reads.
    pub columns: Vec<usize>,
    pub condition: Option<Expression>,
    asked: usize,
}

impl Mapping {
    /// Reads `columns` of the rows that meet the table's `where`.
    pub fn new(table: &Table, mut columns: Vec<usize>) -> Result<Self, Error> {
        let (asked, mut condition) = (columns.len(), None);
        if let Some(text) = &table.options.condition {
            let compile = |schema: &_| {
                Expression::compile(text, schema, Type::Boolean)
                    .map_err(|cause| Error::at(&["where"], cause))
            };
            // It is compiled once to learn its columns, and again for just the columns to be read.
            for column in compile(&table.schema)?.columns() {
                if !columns.contains(&column) {
                    columns.push(column);
                }
            }
            condition = Some(compile(&table.schema.select(&columns))?);
        }
        Ok(Self { table: table.clone(), columns, condition, asked })
    }

    /// Reads the time, the value, and the key if there is one.
    pub fn of_readings(table: &Table) -> Result<Self, Error> {
        let leading = table.schema.time.into_iter().chain(table.value);
        Self::new(table, leading.chain(table.schema.keys.iter().copied()).collect())
    }

    /// Leaves the columns that were asked for.
    pub fn narrow(&self, batch: Batch) -> Batch {
        match batch.columns().len() > self.asked {
            true => Batch::new(batch.columns()[..self.asked].to_vec()),
            false => batch,
        }
    }
}
