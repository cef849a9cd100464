//! Rows as CSV.

use std::{
    fmt::{self, Display},
    io::{self, Write},
};

use jadeflow_flow::{Batch, Column, Schema, Timestamp, Value, Zone};

/// Writes batches as CSV, with one call to the underlying writer for each.
///
/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
pub struct CsvWriter<W: Write> {
    writer: W,
    zone: Zone,
    pending: Vec<u8>,
    /// Each column's latest time and its text. Neighbouring rows mostly share them.
    latest_times: Vec<(Timestamp, Vec<u8>)>,
}

/// A cell as text, unescaped. Whole numbers have no `.0`, and null is empty.
pub fn display(value: Value<'_>, zone: &Zone) -> impl Display {
    fmt::from_fn(move |f| match value {
        Value::Null => f.pad(""),
        Value::Number(number) => f.pad(shortest(number, &mut zmij::Buffer::new())),
        Value::Boolean(truth) => truth.fmt(f),
        Value::Time(time) => time.in_zone(zone).fmt(f),
        Value::Text(text) => f.pad(text),
    })
}

impl<W: Write> CsvWriter<W> {
    /// Writes the header.
    pub fn new(mut writer: W, schema: &Schema) -> io::Result<Self> {
        let mut pending = Vec::new();
        for field in &schema.fields {
            push_text(&mut pending, &field.name);
            pending.push(b',');
        }
        end_row(&mut pending);
        writer.write_all(&pending)?;
        let latest_times = vec![(Timestamp::NULL, Vec::new()); schema.fields.len()];
        Ok(Self { writer, zone: schema.zone.clone(), pending, latest_times })
    }

    /// Writes rows that have the header's columns.
    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        let Self { writer, zone, pending, latest_times } = self;
        let mut digits = zmij::Buffer::new();
        pending.clear();
        for row in 0..batch.len() {
            for (column, (latest, text)) in batch.columns().iter().zip(&mut *latest_times) {
                match column {
                    Column::Number(numbers) if numbers[row].is_nan() => {}
                    Column::Number(numbers) => {
                        pending.extend_from_slice(shortest(numbers[row], &mut digits).as_bytes());
                    }
                    Column::Text(texts) => push_text(pending, texts.get(row)),
                    Column::Boolean(_) => write!(pending, "{}", display(column.get(row), zone))?,
                    Column::Time(times) => {
                        if *latest != times[row] {
                            *latest = times[row];
                            text.clear();
                            write!(text, "{}", display(column.get(row), zone))?;
                        }
                        pending.extend_from_slice(text);
                    }
                }
                pending.push(b',');
            }
            end_row(pending);
        }
        writer.write_all(pending)
    }

    /// Flushes the underlying writer and hands it back.
    pub fn finish(mut self) -> io::Result<W> {
        self.writer.flush()?;
        Ok(self.writer)
    }
}

/// The fewest digits that read back as `number`.
fn shortest(number: f64, digits: &mut zmij::Buffer) -> &str {
    let text = digits.format(number);
    text.strip_suffix(".0").unwrap_or(text)
}

fn push_text(output: &mut Vec<u8>, text: &str) {
    // Some spreadsheets split at semicolons and tabs, which would start a new cell.
    let is_special = |byte| matches!(byte, b',' | b';' | b'\t' | b'"' | b'\n' | b'\r');
    if is_formula(text) {
        push_text(output, &format!("'{text}"));
    } else if text.bytes().any(is_special) {
        output.extend_from_slice(format!("\"{}\"", text.replace('"', "\"\"")).as_bytes());
    } else {
        output.extend_from_slice(text.as_bytes());
    }
}

fn is_formula(text: &str) -> bool {
    let is_number = || text.parse().is_ok_and(f64::is_finite);
    text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number()
}

/// Turns the comma after a row's last cell into a line break.
fn end_row(output: &mut Vec<u8>) {
    output.pop_if(|last| *last == b',');
    // Readers skip empty lines, so a lone null is written as empty text.
    if output.last().is_none_or(|last| *last == b'\n') {
        output.extend_from_slice(b"\"\"");
    }
    output.push(b'\n');
}
