//! Rows as CSV, JSON Lines or Parquet.

#[cfg(feature = "parquet")]
pub mod parquet;
mod text;
mod time;

use std::{
    fmt::{self, Display},
    io::{self, Write},
};

use jadeflow_flow::{Batch, Column, Error, Field, Schema, Texts, Timestamp, Value, Zone};

pub use self::text::is_formula;
use self::time::TimeWriter;
use crate::format::Format;

/// Writes batches as CSV, with one call to the underlying writer for each.
///
/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
pub struct CsvWriter<W: Write>(RowWriter<W>);

/// Writes batches as JSON Lines, or else as CSV, with one call to the underlying writer for each.
pub struct RowWriter<W: Write> {
    writer: W,
    format: Format,
    columns: Vec<ColumnWriter>,
    pending: Vec<u8>,
}

struct ColumnWriter {
    /// What stands between the cell before and this one.
    lead: Vec<u8>,
    times: TimeWriter,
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

/// Each row as a JSON object.
pub(crate) fn json_lines(schema: &Schema, batch: &Batch) -> Result<Vec<String>, Error> {
    let written = RowWriter::new(Vec::new(), schema, Format::Jsonl)
        .and_then(|mut rows| rows.write(batch).and_then(|()| rows.finish()))
        .map_err(|cause| Error::Failed(cause.to_string()))?;
    Ok(String::from_utf8_lossy(&written).lines().map(String::from).collect())
}

impl<W: Write> CsvWriter<W> {
    /// Writes the header.
    pub fn new(writer: W, schema: &Schema) -> io::Result<Self> {
        RowWriter::new(writer, schema, Format::Csv).map(Self)
    }

    /// Writes rows that have the header's columns.
    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        self.0.write(batch)
    }

    /// Flushes the underlying writer and hands it back.
    pub fn finish(self) -> io::Result<W> {
        self.0.finish()
    }
}

impl<W: Write> RowWriter<W> {
    /// Writes the header, if the format has one.
    pub fn new(writer: W, schema: &Schema, format: Format) -> io::Result<Self> {
        let column = |(index, field): (usize, &Field)| {
            let mut lead = if index == 0 { Vec::new() } else { vec![b','] };
            if format == Format::Jsonl {
                text::push_json(&mut lead, &field.name);
                lead.push(b':');
            }
            ColumnWriter { lead, times: TimeWriter::new(&schema.zone) }
        };
        let columns = schema.fields.iter().enumerate().map(column).collect();
        let mut rows = Self { writer, format, columns, pending: Vec::new() };
        if format == Format::Csv {
            let name = |field: &Field| Column::from(Texts::repeat(&field.name, 1));
            rows.write(&Batch::new(schema.fields.iter().map(name).collect()))?;
        }
        Ok(rows)
    }

    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        let Self { writer, format, columns, pending } = self;
        pending.clear();
        for row in 0..batch.len() {
            let start = pending.len();
            if *format == Format::Jsonl {
                pending.push(b'{');
            }
            for (values, column) in batch.columns().iter().zip(&mut *columns) {
                column.push(pending, values, row, *format);
            }
            match format {
                Format::Jsonl => pending.push(b'}'),
                // Readers skip empty lines, so a lone null is written as empty text.
                _ if pending.len() == start => pending.extend_from_slice(b"\"\""),
                _ => {}
            }
            pending.push(b'\n');
        }
        writer.write_all(pending)
    }

    pub fn output(&mut self) -> &mut W {
        &mut self.writer
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.writer.flush()?;
        Ok(self.writer)
    }
}

impl ColumnWriter {
    #[inline]
    fn push(&mut self, output: &mut Vec<u8>, values: &Column, row: usize, format: Format) {
        match self.lead[..] {
            [byte] => output.push(byte),
            _ => output.extend_from_slice(&self.lead),
        }
        let is_json = format == Format::Jsonl;
        match values {
            Column::Number(numbers) if numbers[row].is_finite() => {
                push_number(output, numbers[row])
            }
            Column::Boolean(truths) if truths[row] == Some(true) => output.extend(b"true"),
            Column::Boolean(truths) if truths[row] == Some(false) => output.extend(b"false"),
            Column::Time(times) if times[row] != Timestamp::NULL => {
                output.extend(is_json.then_some(b'"'));
                self.times.push(output, times[row]);
                output.extend(is_json.then_some(b'"'));
            }
            Column::Text(texts) if !is_json => text::push_csv(output, texts.get(row)),
            Column::Text(texts) if texts.ids()[row] != 0 => text::push_json(output, texts.get(row)),
            _ if is_json => output.extend(b"null"),
            _ => {}
        }
    }
}

/// Writes what `shortest` gives. Counts and most readings are whole thousandths, which is faster.
#[inline]
pub(crate) fn push_number(output: &mut Vec<u8>, number: f64) {
    let thousandths = (number.abs() * 1e3 + 0.5) as i64;
    // Up to 15 digits, no other decimal reads back as the same float.
    if thousandths >= 10_i64.pow(15) || thousandths as f64 / 1e3 != number.abs() {
        return output.extend_from_slice(shortest(number, &mut zmij::Buffer::new()).as_bytes());
    }
    output.extend(number.is_sign_negative().then_some(b'-'));
    itoa::Buffer::new().format(thousandths / 1000).bytes().for_each(|digit| output.push(digit));
    let fraction = thousandths % 1000;
    let digit = |worth: i64| b'0' + (fraction / worth % 10) as u8;
    output.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
    let zeros = [10, 100, 1000].iter().filter(|worth| fraction % **worth == 0).count();
    output.truncate(output.len() - zeros - usize::from(fraction == 0));
}

/// The fewest digits that read back as `number`.
fn shortest(number: f64, digits: &mut zmij::Buffer) -> &str {
    let text = digits.format(number);
    text.strip_suffix(".0").unwrap_or(text)
}
