//! A file's readings: in time order for each series, and one for each time.

use std::{cmp::Ordering, hash::Hash, vec};

use jadeflow_flow::{
    BATCH_ROWS, Batch, Error, Expression, Interner, Rejects, Schema, Timestamp, Type, Value,
    reading,
};

use super::{
    reader::{Reader, Rows},
    resume::Replay,
    table::Table,
    verdict::quote,
};
use crate::{display, position::digest};

/// A file that is out of order is sorted in memory, at 32 bytes a reading.
const MAX_UNSORTED: usize = 10_000_000;

/// Where in a table the readings are.
pub struct Mapping {
    pub table: Table,
    /// The time, the value, the key if there is one, and then what else the condition reads.
    pub columns: Vec<usize>,
    pub condition: Option<Expression>,
}

/// Checks the whole file before it yields anything.
pub struct Readings {
    mapping: Mapping,
    origin: u64,
    schema: Schema,
    keys: Interner,
    /// `None` until the file has been checked.
    supply: Option<Supply>,
    latest: Latest,
}

enum Supply {
    InOrder(Box<Reader>),
    Sorted { left: vec::IntoIter<Reading>, total: usize },
}

#[derive(Clone, Copy)]
struct Reading {
    series: u32,
    time: Timestamp,
    value: f64,
    line: u64,
}

impl Readings {
    pub fn new(mapping: Mapping, condition: Option<&str>) -> Self {
        let origin = digest((mapping.table.fingerprint(), &mapping.columns, condition));
        let (keys, supply, latest) = Default::default();
        Self { mapping, origin, schema: reading::schema(), keys, supply, latest }
    }

    fn check(&mut self, threads: usize, rejects: &mut Rejects) -> Result<Supply, Error> {
        let (mut reader, mut latest) = (self.mapping.reader(threads)?, Latest::default());
        while let Some(rows) = reader.next(&mut Rejects::default())? {
            match latest.admit(&mut self.mapping.unpack(&rows, &mut self.keys)) {
                Ok(()) => {}
                Err(Clash::Disorder) => return self.sort(threads, rejects),
                Err(clash) => return Err(self.explain(clash)),
            }
        }
        Ok(Supply::InOrder(Box::new(self.mapping.reader(threads)?)))
    }

    fn sort(&mut self, threads: usize, rejects: &mut Rejects) -> Result<Supply, Error> {
        let (mut reader, mut readings) = (self.mapping.reader(threads)?, Vec::new());
        while let Some(rows) = reader.next(rejects)? {
            if readings.len() + rows.batch.len() > MAX_UNSORTED {
                return Err(Error::Limit(format!(
                    "{} is out of order and has more than {MAX_UNSORTED} readings; sort it by time",
                    self.mapping.table.file.name
                )));
            }
            readings.extend(self.mapping.unpack(&rows, &mut self.keys));
        }
        readings.sort_unstable_by_key(|reading| (reading.time, reading.line));
        Latest::default().admit(&mut readings).map_err(|clash| self.explain(clash))?;
        Ok(Supply::Sorted { total: readings.len(), left: readings.into_iter() })
    }

    fn explain(&self, clash: Clash) -> Error {
        let table = &self.mapping.table;
        let Clash::Conflict(one, other) = clash else {
            return Error::Failed(format!("{} changed while it was read", table.file.name));
        };
        let show = |reading: Reading| match reading.value {
            value if value.is_nan() => "none".to_owned(),
            value => display(Value::Number(value), &table.schema.zone).to_string(),
        };
        let series = match self.keys.dictionary().get(one.series) {
            "" => String::new(),
            key => format!(" of {}", quote(key.as_bytes())),
        };
        let advice = match self.mapping.difference([one.line, other.line]) {
            Ok(Some(difference)) => format!("{difference}; name it in `key` or `where`"),
            Ok(None) => "remove one, or set `tz` if the clocks went back then".to_owned(),
            Err(error) => return error,
        };
        Error::Input(format!(
            "{}: lines {} and {} give different values{series} for {} ({} and {}); {advice}",
            table.file.name,
            one.line,
            other.line,
            one.time.in_zone(&table.schema.zone),
            show(one),
            show(other),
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
            Some(Supply::Sorted { left, total }) => 1.0 - left.len() as f64 / *total as f64,
        }
    }

    fn next(&mut self, threads: usize, rejects: &mut Rejects) -> Result<Option<Batch>, Error> {
        let mut readings = match &mut self.supply {
            None => {
                self.supply = Some(self.check(threads, rejects)?);
                return self.next(threads, rejects);
            }
            Some(Supply::Sorted { left, .. }) => left.take(BATCH_ROWS).collect(),
            Some(Supply::InOrder(reader)) => reader
                .next(rejects)?
                .map_or(Vec::new(), |rows| self.mapping.unpack(&rows, &mut self.keys)),
        };
        if readings.is_empty() {
            return Ok(None);
        }
        self.latest.admit(&mut readings).map_err(|clash| self.explain(clash))?;
        Ok(Some(reading::batch(
            self.keys.column(readings.iter().map(|reading| reading.series).collect()),
            readings.iter().map(|reading| reading.time).collect(),
            readings.iter().map(|reading| reading.value).collect(),
        )))
    }
}

impl Mapping {
    fn reader(&self, threads: usize) -> Result<Reader, Error> {
        Reader::new(&self.table, &self.columns, self.condition.clone(), threads)
    }

    fn unpack(&self, rows: &Rows, keys: &mut Interner) -> Vec<Reading> {
        let columns = rows.batch.columns();
        let (times, values) = (columns[0].times(), columns[1].numbers());
        let key_texts = self.table.schema.keys.first().map(|_| columns[2].texts());
        let reading = |(row, line): (usize, u64)| Reading {
            series: key_texts.map_or(0, |texts| keys.intern(texts.get(row))),
            time: times[row],
            value: values[row],
            line,
        };
        rows.lines().enumerate().map(reading).collect()
    }

    /// Names a column that tells the rows on two lines apart. Text is likelier to than a number.
    fn difference(&self, lines: [u64; 2]) -> Result<Option<String>, Error> {
        let table = &self.table;
        let (mut records, mut rows) = (table.records()?, Vec::new());
        while rows.len() < lines.len()
            && let Some(block) = records.next()?
        {
            let found = block.rows().filter(|row| lines.contains(&row.line()));
            let cells = found.map(|row| table.columns().map(move |at| row.cell(at).to_vec()));
            rows.extend(cells.map(Vec::from_iter));
        }
        let [one, other] = &rows[..] else { return Ok(None) };
        let differing = (table.columns())
            .filter(|column| !self.columns[..2].contains(column) && one[*column] != other[*column]);
        Ok(differing.min_by_key(|column| table.type_of(*column) != Type::Text).map(|column| {
            let (name, one, other) = (&table.layout.names[column], &one[column], &other[column]);
            format!("column {name:?} tells them apart ({} and {})", quote(one), quote(other))
        }))
    }
}

/// Each series' latest reading.
#[derive(Default)]
struct Latest(Vec<Option<Reading>>);

enum Clash {
    Disorder,
    Conflict(Reading, Reading),
}

impl Latest {
    /// Checks that each reading follows on from the one before it, and drops exact repeats.
    fn admit(&mut self, readings: &mut Vec<Reading>) -> Result<(), Clash> {
        let mut kept = 0;
        for index in 0..readings.len() {
            let reading = readings[index];
            let series = reading.series as usize;
            self.0.resize(self.0.len().max(series + 1), None);
            if let Some(latest) = self.0[series] {
                let are_missing = latest.value.is_nan() && reading.value.is_nan();
                match reading.time.cmp(&latest.time) {
                    Ordering::Greater => {}
                    Ordering::Less => return Err(Clash::Disorder),
                    Ordering::Equal if latest.value == reading.value || are_missing => continue,
                    Ordering::Equal => return Err(Clash::Conflict(latest, reading)),
                }
            }
            self.0[series] = Some(reading);
            readings[kept] = reading;
            kept += 1;
        }
        readings.truncate(kept);
        Ok(())
    }
}
