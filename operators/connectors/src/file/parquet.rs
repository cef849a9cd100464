//! Turns a Parquet file into JSON Lines, so that its columns are found and checked as any others.

use std::{
    fs::File,
    io::{self, BufReader, Read, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use jadeflow_flow::BATCH_ROWS;
use jiff::{Timestamp, tz::Offset};
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit},
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::{AsBytes, DataType},
    errors::Result,
    file::reader::{ChunkReader, FileReader, Length, SerializedFileReader},
    schema::types::{ColumnDescPtr, ColumnDescriptor},
};

use super::{
    input::{
        bytes::{Bytes, ReadAt, Stream, malformed, over_limit, too_tightly_packed},
        chunks::MAX_LINE_BYTES,
        generated,
    },
    layout::MAX_COLUMNS,
};
use crate::day::{DAY, SECOND};

/// How many cells are held as text at a time.
const BATCH_CELLS: usize = 1 << 16;
const BATCH_BYTES: usize = 64 << 20;

/// A field of a struct is a column called `outer.inner`. Lists and maps are left out.
pub fn as_lines(bytes: &Bytes) -> io::Result<Stream> {
    let shared = Shared { file: bytes.file()?, length: bytes.length };
    let file = guarded(|| Ok(SerializedFileReader::new(shared)?))?;
    let leaves = file.metadata().file_metadata().schema_descr().columns().iter().cloned();
    let leaves = Vec::from_iter(leaves.enumerate().filter(|(_, leaf)| leaf.max_rep_level() == 0));
    if leaves.len() > MAX_COLUMNS {
        return Err(over_limit(format!("there may be at most {MAX_COLUMNS} columns")));
    }
    let chunks = file.metadata().row_groups().iter().flat_map(|group| group.columns());
    let sizes = chunks.map(|chunk| chunk.uncompressed_size().unsigned_abs());
    if sizes.fold(0, u64::saturating_add) > bytes.max_unpacked() {
        return Err(too_tightly_packed());
    }
    let total = file.metadata().file_metadata().num_rows().max(1) as f64;
    let done = Arc::new(AtomicU64::new(0));
    let mut rows = Rows { file, leaves, next_group: 0, columns: Vec::new(), done: done.clone() };
    Ok(Stream {
        reader: generated::reader(move |output| guarded(|| rows.write(output))),
        progress: Box::new(move || done.load(Relaxed) as f64 / total),
    })
}

/// The library panics on some damaged files.
fn guarded<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Err(cause)) if cause.kind() == io::ErrorKind::Other => Err(malformed(cause)),
        Ok(outcome) => outcome,
        Err(_) => Err(malformed("its Parquet data is damaged")),
    }
}

struct Rows {
    file: SerializedFileReader<Shared>,
    /// Each with its place among all of the file's leaves.
    leaves: Vec<(usize, ColumnDescPtr)>,
    next_group: usize,
    /// One for each leaf, in the current row group.
    columns: Vec<ColumnReader>,
    done: Arc<AtomicU64>,
}

/// Some values of a column as JSON, each with its field's name.
#[derive(Default)]
struct Cells {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    /// Adds some rows, and says whether more may follow.
    fn write(&mut self, output: &mut Vec<u8>) -> io::Result<bool> {
        let count = BATCH_ROWS.min(BATCH_CELLS / self.leaves.len().max(1));
        let room = BATCH_BYTES / self.leaves.len().max(1) + MAX_LINE_BYTES;
        let columns = self.columns.iter_mut().zip(&self.leaves);
        let columns = columns.map(|(column, (_, leaf))| read(column, leaf, count, room));
        let columns = columns.collect::<io::Result<Vec<_>>>()?;
        let rows = columns.first().map_or(0, |cells| cells.ends.len());
        if columns.iter().any(|cells| cells.ends.len() != rows) {
            return Err(malformed("its columns differ in length"));
        }
        for row in 0..rows {
            for (index, Cells { text, ends }) in columns.iter().enumerate() {
                output.push(if index == 0 { b'{' } else { b',' });
                output.extend(&text[row.checked_sub(1).map_or(0, |above| ends[above])..ends[row]]);
            }
            output.extend(b"}\n");
        }
        self.done.fetch_add(rows as u64, Relaxed);
        if rows == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            let group = self.file.get_row_group(self.next_group)?;
            let readers = self.leaves.iter().map(|(index, _)| group.get_column_reader(*index));
            self.columns = readers.collect::<Result<_>>()?;
            self.next_group += 1;
        }
        Ok(true)
    }
}

/// Up to `count` values, whose text may take `room` bytes.
fn read(
    column: &mut ColumnReader,
    leaf: &ColumnDescriptor,
    count: usize,
    room: usize,
) -> io::Result<Cells> {
    let (meaning, limits) = (Meaning::of(leaf), (count, room));
    match column {
        ColumnReader::BoolColumnReader(column) => {
            read_as(column, leaf, limits, |value, out| write!(out, "{value}"))
        }
        ColumnReader::Int32ColumnReader(column) => read_as(column, leaf, limits, |value, out| {
            let is_unsigned = matches!(meaning, Meaning::Unsigned);
            meaning.write(
                if is_unsigned { value.cast_unsigned().into() } else { (*value).into() },
                out,
            )
        }),
        ColumnReader::Int64ColumnReader(column) => read_as(column, leaf, limits, |value, out| {
            let is_unsigned = matches!(meaning, Meaning::Unsigned);
            meaning.write(
                if is_unsigned { value.cast_unsigned().into() } else { (*value).into() },
                out,
            )
        }),
        // Spark's and Hive's old stamps.
        ColumnReader::Int96ColumnReader(column) => read_as(column, leaf, limits, |value, out| {
            Meaning::Stamp { nanos: 1, is_utc: true }.write(value.to_nanos().into(), out)
        }),
        ColumnReader::FloatColumnReader(column) => {
            read_as(column, leaf, limits, |value, out| write_float(*value, out))
        }
        ColumnReader::DoubleColumnReader(column) => {
            read_as(column, leaf, limits, |value, out| write_float(*value, out))
        }
        ColumnReader::ByteArrayColumnReader(column) => {
            read_as(column, leaf, limits, |value, out| meaning.write_bytes(value.as_bytes(), out))
        }
        ColumnReader::FixedLenByteArrayColumnReader(column) => {
            read_as(column, leaf, limits, |value, out| meaning.write_bytes(value.as_bytes(), out))
        }
    }
}

fn read_as<T: DataType>(
    column: &mut ColumnReaderImpl<T>,
    leaf: &ColumnDescriptor,
    (count, room): (usize, usize),
    write: impl Fn(&T::T, &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<Cells> {
    let (mut levels, mut values, mut cells) = (Vec::new(), Vec::new(), Cells::default());
    let (rows, ..) = column.read_records(count, Some(&mut levels), None, &mut values)?;
    let (mut values, name) = (values.iter(), serde_json::to_vec(&leaf.path().string())?);
    for row in 0..rows {
        cells.text.extend(name.iter().chain(b":"));
        let is_present = levels.get(row).is_none_or(|level| *level == leaf.max_def_level());
        match is_present.then(|| values.next()).flatten() {
            Some(value) => write(value, &mut cells.text)?,
            None => cells.text.extend(b"null"),
        }
        cells.ends.push(cells.text.len());
        if cells.text.len() > room {
            return Err(over_limit(format!("the values of {} are too long", leaf.path())));
        }
    }
    Ok(cells)
}

/// JSON as Python writes it has names for what is not finite.
fn write_float<T: zmij::Float + Into<f64> + Copy>(
    value: T,
    output: &mut Vec<u8>,
) -> io::Result<()> {
    let mut digits = zmij::Buffer::new();
    output.write_all(match value.into() {
        f64::INFINITY => b"Infinity",
        f64::NEG_INFINITY => b"-Infinity",
        _ => digits.format(value).as_bytes(),
    })
}

/// What a column's integers or bytes stand for. `nanos` is the worth of one.
#[derive(Clone, Copy)]
enum Meaning {
    Plain,
    Unsigned,
    /// Bytes that are not text, such as a UUID.
    Binary,
    Decimal {
        scale: i32,
    },
    Stamp {
        nanos: i64,
        is_utc: bool,
    },
    TimeOfDay {
        nanos: i64,
    },
}

impl Meaning {
    fn of(leaf: &ColumnDescriptor) -> Self {
        let nanos = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        // Older writers give only the converted type.
        match (leaf.logical_type_ref(), leaf.converted_type()) {
            (Some(LogicalType::Timestamp(stamp)), _) => {
                Self::Stamp { nanos: nanos(&stamp.unit), is_utc: stamp.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(time)), _) => Self::TimeOfDay { nanos: nanos(&time.unit) },
            (Some(LogicalType::Uuid | LogicalType::Float16), _) => Self::Binary,
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Stamp { nanos: 1_000_000, is_utc: true },
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Stamp { nanos: 1_000, is_utc: true },
            (_, ConvertedType::DATE) => Self::Stamp { nanos: DAY, is_utc: false },
            (_, ConvertedType::DECIMAL) => Self::Decimal { scale: leaf.type_scale() },
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            _ => Self::Plain,
        }
    }

    fn write(self, value: i128, output: &mut Vec<u8>) -> io::Result<()> {
        let wall = |nanos: i64| {
            let nanos = value * i128::from(nanos);
            let (seconds, rest) =
                (nanos.div_euclid(SECOND.into()), nanos.rem_euclid(SECOND.into()));
            let instant = Timestamp::new(seconds.try_into().ok()?, rest as i32).ok()?;
            Some(Offset::UTC.to_datetime(instant))
        };
        match self {
            Self::Decimal { scale } => write!(output, "{value}e{}", -i64::from(scale)),
            Self::Stamp { nanos, is_utc } => match wall(nanos) {
                Some(wall) => write!(output, "\"{wall}{}\"", if is_utc { "Z" } else { "" }),
                None => output.write_all(b"\"out of range\""),
            },
            Self::TimeOfDay { nanos } if let Some(wall) = wall(nanos) => {
                write!(output, "\"{}\"", wall.time())
            }
            _ => output.write_all(itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    fn write_bytes(self, bytes: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        match (self, str::from_utf8(bytes)) {
            (Self::Decimal { .. }, _) if bytes.len() <= size_of::<i128>() => {
                let sign = -i128::from(bytes.first().is_some_and(|byte| *byte >= 0x80));
                self.write(
                    bytes.iter().fold(sign, |high, byte| high << 8 | i128::from(*byte)),
                    output,
                )
            }
            (Self::Plain, Ok(text)) => Ok(serde_json::to_writer(output, text)?),
            _ => {
                output.extend(b"\"0x");
                bytes.iter().try_for_each(|byte| write!(output, "{byte:02x}"))?;
                output.write_all(b"\"")
            }
        }
    }
}

/// A file that several passes read at once.
struct Shared {
    file: Arc<File>,
    length: u64,
}

impl Length for Shared {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Shared {
    type T = BufReader<ReadAt>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::new(ReadAt::new(self.file.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<bytes::Bytes> {
        // A damaged file may claim any length.
        if start.saturating_add(length as u64) > self.length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; length];
        ReadAt::new(self.file.clone(), start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
