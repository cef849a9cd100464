//! The columns `revision` and `status`, and the rows in which two editions of some windows differ.

use std::collections::BTreeMap;

use crate::{Batch, Column, Field, Schema, Texts, Timestamp, Type, Value};

/// Readings that are added in another order round differently. That alone makes no revision.
const ROUNDING: f64 = 1e-12;

/// One working-out of a sink's rows. A row is known by its keys and its time.
#[derive(Debug, Clone, Copy)]
pub struct Edition {
    /// Higher than that of each earlier edition of the same rows.
    pub revision: u64,
    /// Rows from this time on may lack a site.
    pub partial_from: Timestamp,
}

/// Where each row stands, as a batch's number and a row's, by the row's time and keys.
type Index = BTreeMap<(Timestamp, Vec<String>), Vec<(usize, usize)>>;

impl Edition {
    /// A sink's columns, with the two that follow them.
    pub fn schema(rows: &Schema) -> Result<Schema, String> {
        let mut schema = rows.clone();
        schema.add(Field::new("revision", Type::Number))?;
        schema.add(Field::new("status", Type::Text))?;
        Ok(schema)
    }

    /// Adds those columns.
    pub fn label(self, schema: &Schema, rows: &Batch) -> Batch {
        let statuses = times(schema, rows).iter().map(|time| self.status(*time));
        self.extend(rows.columns().to_vec(), Texts::from_iter(statuses))
    }

    /// The labelled rows that turn an `earlier` edition into this one.
    pub fn changes(
        self,
        schema: &Schema,
        rows: &[Batch],
        (earlier, earlier_rows): (Self, &[Batch]),
    ) -> Vec<Batch> {
        let (mut vanished, mut changed) = (index(schema, earlier_rows), Vec::new());
        for (id, places) in index(schema, rows) {
            let old_places = vanished.remove(&id).unwrap_or_default();
            let is_same = self.status(id.0) == earlier.status(id.0)
                && old_places.len() == places.len()
                && (old_places.iter().zip(&places)).all(|(old, new)| {
                    cells(earlier_rows, *old).zip(cells(rows, *new)).all(is_close)
                });
            if !is_same {
                changed.extend(places);
            }
        }
        let changed = pick(rows, changed).map(|rows| self.label(schema, &rows));
        let vanished = pick(earlier_rows, vanished.into_values().flatten().collect());
        changed.chain(vanished.map(|rows| self.withdraw(schema, &rows))).collect()
    }

    /// Its numbers are null, so that they count for nothing even where the status is not read.
    fn withdraw(self, schema: &Schema, rows: &Batch) -> Batch {
        let blank = |(number, column): (usize, &Column)| {
            let is_measure = column.value_type() == Type::Number && !schema.keys.contains(&number);
            if is_measure { vec![f64::NAN; rows.len()].into() } else { column.clone() }
        };
        let columns = rows.columns().iter().enumerate().map(blank).collect();
        self.extend(columns, Texts::repeat("withdrawn", rows.len()))
    }

    fn extend(self, mut columns: Vec<Column>, statuses: Texts) -> Batch {
        columns.extend([vec![self.revision as f64; statuses.ids().len()].into(), statuses.into()]);
        Batch::new(columns)
    }

    fn status(self, time: Timestamp) -> &'static str {
        if time < self.partial_from { "whole" } else { "partial" }
    }
}

fn times<'a>(schema: &Schema, rows: &'a Batch) -> &'a [Timestamp] {
    rows.columns()[schema.time.expect("only timed rows have editions")].times()
}

fn index(schema: &Schema, batches: &[Batch]) -> Index {
    let mut index = Index::new();
    for (number, batch) in batches.iter().enumerate() {
        for (row, time) in times(schema, batch).iter().enumerate() {
            let keys = schema.keys.iter().map(|key| batch.columns()[*key].get(row).to_string());
            index.entry((*time, keys.collect())).or_default().push((number, row));
        }
    }
    index
}

fn cells(batches: &[Batch], (batch, row): (usize, usize)) -> impl Iterator<Item = Value<'_>> {
    batches[batch].columns().iter().map(move |column| column.get(row))
}

fn is_close(cells: (Value<'_>, Value<'_>)) -> bool {
    match cells {
        (Value::Number(a), Value::Number(b)) => (a - b).abs() <= ROUNDING * a.abs().max(b.abs()),
        (a, b) => a == b,
    }
}

fn pick(batches: &[Batch], mut places: Vec<(usize, usize)>) -> impl Iterator<Item = Batch> {
    places.sort_unstable();
    let take = |run: &[(usize, usize)]| {
        batches[run[0].0].take(&Vec::from_iter(run.iter().map(|place| place.1 as u32)))
    };
    Vec::from_iter(places.chunk_by(|a, b| a.0 == b.0).map(take)).into_iter()
}
