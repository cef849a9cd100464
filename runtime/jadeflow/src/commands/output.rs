//! Results on standard output, as a table, CSV or JSON.

use std::{
    io::{self, BufWriter, Write},
    time::Duration,
};

use clap::{Args, ValueEnum};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use jadeflow_connectors::{CsvWriter, display};
use jadeflow_flow::{Batch, Column, Field, Schema, Type};
use serde_json::Value as Json;

use crate::{Error, Table, Value, Zone};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Args)]
pub(super) struct FormatOption {
    /// How to print the result
    #[arg(long, default_value = "table")]
    pub format: Format,
}

/// A bar that appears after a second, on a terminal only, and goes when this is dropped.
pub(super) struct Progress(ProgressBar);

impl Progress {
    const STEPS: f64 = 1000.0;

    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{wide_bar} {percent:>3}%  {msg} rows, {eta} left");
        Self(ProgressBar::new(Self::STEPS as u64).with_style(style.expect("the template is valid")))
    }

    pub fn show(&self, rows: u64, share: f64) {
        if self.0.elapsed() >= Duration::from_secs(1) {
            self.0.set_message(HumanCount(rows).to_string());
            self.0.set_position((share * Self::STEPS) as u64);
        }
    }
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no failure.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the result: {cause}")))
        }
        _ => Ok(()),
    }
}

pub(super) fn json(value: &Json) -> Result<(), Error> {
    print(|out| writeln!(out, "{value}"))
}

/// Prints one object: as it is, or as a table of one row.
pub(super) fn record(record: Json, format: Format) -> Result<(), Error> {
    if format == Format::Json { json(&record) } else { table(&tabulate(&[record]), format) }
}

pub(super) fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

pub(super) fn table(table: &Table, format: Format) -> Result<(), Error> {
    match format {
        Format::Table => print(|out| write_aligned(table, out)),
        Format::Json => json(&json_rows(table)),
        Format::Csv => print(|out| {
            let mut writer = CsvWriter::new(out, &table.schema)?;
            table.batches.iter().try_for_each(|batch| writer.write(batch))?;
            writer.finish().map(drop)
        }),
    }
}

/// An object for each row.
pub(super) fn json_rows(table: &Table) -> Json {
    let cell = |value| match value {
        Value::Null => Json::Null,
        Value::Boolean(truth) => truth.into(),
        Value::Number(number) if number as i64 as f64 == number && number.abs() < 1e18 => {
            (number as i64).into()
        }
        Value::Number(number) => number.into(),
        Value::Time(_) | Value::Text(_) => display(value, &table.schema.zone).to_string().into(),
    };
    let names = || table.schema.fields.iter().map(|field| field.name.clone());
    table.rows().map(|row| Json::from_iter(names().zip(row.into_iter().map(cell)))).collect()
}

/// A table of objects that have the same keys, and hold numbers and text.
pub(super) fn tabulate(rows: &[Json]) -> Table {
    let names = rows.first().and_then(Json::as_object).into_iter().flat_map(|row| row.keys());
    let column = |name: &String| {
        let cells = rows.iter().map(|row| &row[name]);
        let value_type = if cells.clone().any(Json::is_number) { Type::Number } else { Type::Text };
        let values =
            cells.map(|cell| cell.as_f64().map(Value::Number).or(cell.as_str().map(Value::Text)));
        let column = Column::collect(value_type, values.map(|value| value.unwrap_or(Value::Null)));
        (Field::new(name, value_type), column)
    };
    let (fields, columns) = names.map(column).unzip();
    Table { schema: Schema { fields, ..Schema::default() }, batches: vec![Batch::new(columns)] }
}

pub(super) fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn write_aligned(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let Schema { fields, zone, .. } = &table.schema;
    let header = fields.iter().map(|field| readable(Value::Text(&field.name), zone)).collect();
    let body = table.rows().map(|row| row.into_iter().map(|value| readable(value, zone)).collect());
    let lines: Vec<Vec<String>> = [header].into_iter().chain(body).collect();
    let width = |column: usize| {
        lines.iter().filter_map(|line| Some(line.get(column)?.chars().count())).max()
    };
    let widths: Vec<usize> = (0..fields.len()).filter_map(width).collect();
    for line in &lines {
        let cells = line.iter().zip(fields).zip(&widths).map(|((cell, field), width)| match field
            .value_type
        {
            Type::Number => format!("{cell:>width$}"),
            _ => format!("{cell:<width$}"),
        });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// A cell for people: without the noise in a float's last digits, and with nothing that a terminal
/// would act on.
fn readable(value: Value<'_>, zone: &Zone) -> String {
    let value = match value {
        Value::Number(number) if number.abs() >= 1.0 && number.abs() < 1e11 => {
            Value::Number((number * 1e4).round() / 1e4)
        }
        Value::Number(number) if number.abs() < 1.0 => {
            Value::Number(format!("{number:.4e}").parse().unwrap_or(number))
        }
        other => other,
    };
    display(value, zone).to_string().replace(char::is_control, "\u{FFFD}")
}
