//! A file's readings: in time order for each series, and one for each time.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use jadeflow_flow::{
    BATCH_ROWS, Batch, Error, Length, Rejects, Schema, Timestamp, Type, Value, reading,
};
use jadeflow_spill::{DiskSort, Sorted};
use parking_lot::Mutex;

use super::{
    findings::Omitted,
    json::senml,
    mapping::Mapping,
    reader::Reader,
    resume::{Replay, Setting},
    series::{Keys, Latest, Reading, Sequel},
    sieve::series_of,
    table::Table,
    verdict::{line_in_file, quote},
};
use crate::{display, format::Format};

/// Checks the whole file before it yields anything.
pub struct Readings {
    pub omitted: Arc<Mutex<Omitted>>,
    mapping: Mapping,
    ahead: Length,
    origin: (u64, i64),
    schema: Schema,
    keys: Keys,
    /// `None` until the file has been checked.
    supply: Option<Supply>,
    latest: Latest,
}

enum Supply {
    InOrder(Box<Reader>),
    Sorted { sorted: Box<Sorted>, taken: usize, total: usize },
}

enum Clash {
    Disorder,
    Conflict(Reading, Reading),
}

/// A row that takes part in a conflict.
struct Witness {
    file: String,
    line: u64,
    cells: Vec<Vec<u8>>,
}

impl Readings {
    /// Rejects the readings that lie more than `ahead` in the future.
    pub fn new(table: &Table, ahead: Length) -> Result<Self, Error> {
        let (mapping, origin) =
            (Mapping::of_readings(table)?, (table.fingerprint(), ahead.nanos()));
        let (omitted, keys, supply, latest) = Default::default();
        Ok(Self {
            omitted,
            mapping,
            ahead,
            origin,
            schema: reading::schema(),
            keys,
            supply,
            latest,
        })
    }

    fn check(&mut self, setting: Setting, rejects: &mut Rejects) -> Result<Supply, Error> {
        let (table, horizon) = (&self.mapping.table, setting.now.shifted(self.ahead.nanos()));
        if table.parts[0].file.format == Format::Senml {
            check_senml_series(table)?;
        }
        let open = || Reader::new(&self.mapping, horizon, setting.threads);
        let (mut reader, mut latest, mut repeats) = (open()?, Latest::default(), 0);
        while let Some(rows) = reader.next(&mut Rejects::default())? {
            match admit(&mut latest, &mut self.keys.unpack(table, &rows)) {
                Ok(dropped) => repeats += dropped,
                Err(Clash::Disorder) => return self.sort(open()?, rejects),
                Err(clash) => return Err(self.explain(clash)),
            }
        }
        *self.omitted.lock() = Omitted { repeats, voids: reader.sieve.voids };
        Ok(Supply::InOrder(Box::new(open()?)))
    }

    fn sort(&mut self, mut reader: Reader, rejects: &mut Rejects) -> Result<Supply, Error> {
        let (table, mut sort) = (&self.mapping.table, DiskSort::new(reading::TIME));
        let mut total = 0;
        while let Some(rows) = reader.next(rejects)? {
            let readings = self.keys.unpack(table, &rows);
            total += readings.len();
            sort.push(Reading::to_sortable(&readings))?;
        }
        let sorted = Box::new(sort.finish()?);
        let (mut trial, mut latest, mut repeats) = (sorted.clone(), Latest::default(), 0);
        while let Some((batch, _)) = trial.next_batch()? {
            let mut readings = Reading::from_sortable(&batch);
            repeats += admit(&mut latest, &mut readings).map_err(|clash| self.explain(clash))?;
        }
        *self.omitted.lock() = Omitted { repeats, voids: reader.sieve.voids };
        Ok(Supply::Sorted { sorted, taken: 0, total })
    }

    fn explain(&self, clash: Clash) -> Error {
        let table = &self.mapping.table;
        let changed = Error::Failed(format!("{} changed while it was read", table.name()));
        let Clash::Conflict(one, other) = clash else { return changed };
        let (first, second) = match (witness(table, one.ordinal), witness(table, other.ordinal)) {
            (Ok(Some(first)), Ok(Some(second))) => (first, second),
            (Err(error), _) | (_, Err(error)) => return error,
            _ => return changed,
        };
        let show = |reading: Reading| match reading.value {
            value if value.is_nan() => "none".to_owned(),
            value => display(Value::Number(value), &table.schema.zone).to_string(),
        };
        let series = match self.keys.0.dictionary().get(one.series) {
            "" => String::new(),
            key => format!(" of {}", quote(key.as_bytes())),
        };
        let places = match first.file == second.file {
            true => format!("{}: lines {} and {}", first.file, first.line, second.line),
            false => format!("{}:{} and {}:{}", first.file, first.line, second.file, second.line),
        };
        Error::Input(format!(
            "{places} give different values{series} for {} ({} and {}); {}",
            one.time.in_zone(&table.options.zone),
            show(one),
            show(other),
            advise(table, &first, &second),
        ))
    }
}

impl Replay for Readings {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn origin(&self) -> impl Hash {
        self.origin
    }

    fn progress(&self) -> f64 {
        match &self.supply {
            None => 0.0,
            Some(Supply::InOrder(reader)) => reader.progress(),
            Some(Supply::Sorted { taken, total, .. }) => *taken as f64 / *total as f64,
        }
    }

    fn next(&mut self, setting: Setting, rejects: &mut Rejects) -> Result<Option<Batch>, Error> {
        let mut readings = match &mut self.supply {
            None => {
                self.supply = Some(self.check(setting, rejects)?);
                return self.next(setting, rejects);
            }
            Some(Supply::Sorted { sorted, taken, .. }) => {
                // The sort may give short batches, and each costs a node a commit.
                let mut readings = Vec::new();
                while readings.len() < BATCH_ROWS
                    && let Some((batch, _)) = sorted.next_batch()?
                {
                    readings.extend(Reading::from_sortable(&batch));
                }
                *taken += readings.len();
                readings
            }
            Some(Supply::InOrder(reader)) => reader
                .next(rejects)?
                .map_or(Vec::new(), |rows| self.keys.unpack(&self.mapping.table, &rows)),
        };
        if readings.is_empty() {
            return Ok(None);
        }
        admit(&mut self.latest, &mut readings).map_err(|clash| self.explain(clash))?;
        Ok(Some(self.keys.pack(&readings)))
    }
}

/// Checks that each reading follows on from the one before it. Drops exact repeats, and counts them.
fn admit(latest: &mut Latest, readings: &mut Vec<Reading>) -> Result<u64, Clash> {
    let mut kept = 0;
    for index in 0..readings.len() {
        let reading = readings[index];
        match latest.admit(reading) {
            Sequel::Later => (readings[kept], kept) = (reading, kept + 1),
            Sequel::Repeat => {}
            Sequel::Earlier => return Err(Clash::Disorder),
            Sequel::Conflict(latest) => return Err(Clash::Conflict(latest, reading)),
        }
    }
    Ok(readings.drain(kept..).len() as u64)
}

fn witness(table: &Table, ordinal: u64) -> Result<Option<Witness>, Error> {
    let mut scan = table.scan();
    while let Some(block) = scan.next()? {
        if let Some(row) = block.rows().find(|row| row.ordinal() == ordinal) {
            let file = &table.parts[row.part()].file;
            let cells = table.columns().map(|column| row.cell(column).to_vec()).collect();
            return Ok(Some(Witness {
                file: file.name.clone(),
                line: line_in_file(file, row),
                cells,
            }));
        }
    }
    Ok(None)
}

/// Names a column that tells two rows apart. Text is likelier to than a number.
fn advise(table: &Table, one: &Witness, other: &Witness) -> String {
    const ZONE: &str = "set `tz` if the clocks went back then";
    let could_tell = |column: &usize| !table.has_role(*column) && Some(*column) != table.value;
    let differing =
        table.columns().filter(could_tell).filter(|at| one.cells[*at] != other.cells[*at]);
    let Some(column) = differing.min_by_key(|column| table.type_of(*column) != Type::Text) else {
        return format!("remove one, or {ZONE}");
    };
    let (name, one, other) = (table.name_of(column), &one.cells[column], &other.cells[column]);
    let (one, other) = (quote(one), quote(other));
    format!(
        "column {name:?} tells them apart ({one} and {other}); name it in `key` or `where`, or {ZONE}"
    )
}

/// SenML says which records belong together, so others are not mixed even if their times differ.
fn check_senml_series(table: &Table) -> Result<(), Error> {
    let columns = senml::SERIES.map(|name| table.find(name).ok());
    let mut as_text = table.clone();
    let guessed = columns.iter().flatten().filter(|column| table.is_guessed(**column));
    guessed.for_each(|column| as_text.fix_type(*column, Type::Text));
    let mapping = Mapping::new(&as_text, Vec::from_iter(table.value))?;
    let (mut reader, mut firsts) = (Reader::new(&mapping, Timestamp::MAX, 1)?, HashMap::new());
    while let Some(rows) = reader.next(&mut Rejects::default())? {
        let values = rows.batch.columns()[0].numbers();
        for (row, _) in rows.kept().zip(values).filter(|(_, value)| !value.is_nan()) {
            for &column in columns.iter().flatten() {
                let (series, cell) = (series_of(row, &table.schema.keys), row.cell(column));
                let first = firsts.entry((series, column)).or_insert_with(|| cell.to_vec());
                if first != cell {
                    let (file, name) = (table.name(), table.name_of(column));
                    return Err(Error::Input(format!(
                        "{file} has several series; column {name:?} tells them apart ({} and {}); \
                         name it in `key` or `where`",
                        quote(first),
                        quote(cell),
                    )));
                }
            }
        }
    }
    Ok(())
}
