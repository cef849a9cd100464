//! Finds the table in a CSV file: its delimiter, its header and its first row of data.

use std::{cmp::Reverse, collections::BTreeMap};

use jadeflow_flow::Error;

use super::{
    block::Row,
    input::text::TextFile,
    number::is_number,
    range::is_range,
    records::{Records, Syntax},
    stamp::is_stamp,
};

pub const MAX_COLUMNS: usize = 4096;
const SAMPLE_ROWS: usize = 200;
/// A tie goes to the later one, since commas also stand inside numbers.
const DELIMITERS: [u8; 4] = *b",|;\t";

/// Where a file's table stands.
#[derive(Clone)]
pub struct Layout {
    pub syntax: Syntax,
    pub names: Vec<String>,
    /// The line after the header and any rows of units.
    pub first_line: u64,
}

impl Layout {
    /// Looks at the top of `file`. The header is likely to hold the `expected` names.
    pub fn detect(file: &TextFile, expected: &[&String], has_time: bool) -> Result<Self, Error> {
        let refuse = |cause: &str| Error::Input(format!("{} {cause}", file.name));
        let mut best = (b',', Vec::new());
        for delimiter in DELIMITERS {
            let rows = sample(file, delimiter)?;
            if fit(&rows) >= fit(&best.1) {
                best = (delimiter, rows);
            }
        }
        let (delimiter, rows) = best;
        if rows.first().ok_or_else(|| refuse("is empty"))?.cells.concat().contains('\0') {
            return Err(refuse("is not CSV text; export it as CSV, or set `encoding`"));
        }
        let at = if has_time { find_header(&rows, expected) } else { find_top(&rows, expected) };
        let at =
            at.ok_or_else(|| refuse("has no header; add a first line that names the columns"))?;
        let (header, below) = (&rows[at], &rows[at + 1..]);
        if header.cells.len() > MAX_COLUMNS {
            return Err(too_many_columns(file, header.line));
        }
        let name = |(cell, number): (&String, usize)| {
            if cell.is_empty() { format!("column {number}") } else { cell.clone() }
        };
        // A row of units counts as one only if data follows. Else it is data that cannot be read.
        let units = below
            .iter()
            .position(|row| !row.could_be_units())
            .filter(|count| has_time && *count <= 2);
        let usual_width = commonest(below.iter().map(|row| row.width)).unwrap_or(0);
        Ok(Self {
            syntax: Syntax::Csv { delimiter, usual_width },
            names: header.cells.iter().zip(1..).map(name).collect(),
            first_line: rows[at + units.unwrap_or(0)].next_line,
        })
    }
}

pub fn too_many_columns(file: &TextFile, line: u64) -> Error {
    Error::Limit(format!("{}:{line}: there may be at most {MAX_COLUMNS} columns", file.name))
}

pub fn is_same_name(one: &str, other: &str) -> bool {
    one.trim().to_lowercase() == other.trim().to_lowercase()
}

/// The value that comes most often, or the greatest of those that do.
pub fn commonest<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value)
}

struct SampleRow {
    line: u64,
    next_line: u64,
    width: usize,
    /// Without the empty ones at the end.
    cells: Vec<String>,
    first_stamp: Option<usize>,
    has_number: bool,
}

impl SampleRow {
    fn new(row: Row<'_>) -> Self {
        let cells = || row.cells().take(row.filled_width().min(MAX_COLUMNS + 1));
        let text = |cell| String::from_utf8_lossy(cell).trim().to_owned();
        Self {
            line: row.line(),
            next_line: row.next_line(),
            width: row.width(),
            cells: cells().map(text).collect(),
            first_stamp: cells().position(|cell| is_stamp(cell) || is_range(cell)),
            has_number: cells().any(is_number),
        }
    }

    /// What rows of data have in common.
    fn shape(&self) -> Option<(Option<usize>, usize)> {
        let is_data = self.first_stamp.is_some() || self.has_number;
        is_data.then_some((self.first_stamp, self.cells.len()))
    }

    fn count_named(&self, names: &[&String]) -> usize {
        names.iter().filter(|name| self.cells.iter().any(|cell| is_same_name(cell, name))).count()
    }

    fn could_be_units(&self) -> bool {
        let is_numeric = |cell: &String| cell.starts_with(|c: char| c.is_ascii_digit());
        self.width > 1 && self.shape().is_none() && !self.cells.iter().any(is_numeric)
    }
}

fn sample(file: &TextFile, delimiter: u8) -> Result<Vec<SampleRow>, Error> {
    const MAX_BLOCKS: usize = 8;
    let mut records = Records::open(file, Syntax::Csv { delimiter, usual_width: 1 }, 1)?;
    let mut rows = Vec::new();
    for _ in 0..MAX_BLOCKS {
        let wanted = SAMPLE_ROWS - rows.len();
        if wanted > 0
            && let Some(block) = records.next()?
        {
            rows.extend(block.rows().take(wanted).map(SampleRow::new));
        }
    }
    Ok(rows)
}

/// How well a delimiter splits the sample: first by the times that it sets free, then by numbers.
fn fit(rows: &[SampleRow]) -> [usize; 4] {
    let split = || rows.iter().filter(|row| row.width > 1);
    let with_stamp = split().filter(|row| row.first_stamp.is_some()).count();
    [with_stamp, split().count(), split().filter(|row| row.has_number).count(), rows.len()]
}

/// The row with most of the `expected` names, or else the fullest row of labels above the data.
fn find_header(rows: &[SampleRow], expected: &[&String]) -> Option<usize> {
    let shape = commonest(rows.iter().filter_map(SampleRow::shape));
    let (stamp_column, width) = shape.unwrap_or((None, usize::MAX));
    let is_stamped = |row: &SampleRow| stamp_column.is_some() && row.first_stamp == stamp_column;
    // A title may hold a date, so one row of an unusual shape does not start the data.
    let starts_data = |index: &usize| {
        let are_stamped =
            rows[*index..].first_chunk::<2>().is_some_and(|two| two.iter().all(is_stamped));
        are_stamped || shape.is_some() && rows[*index].shape() == shape
    };
    let first_data = (1..rows.len()).find(starts_data).unwrap_or(1);

    let rank = |(index, row): (usize, &SampleRow)| {
        let named = row.count_named(expected);
        let labels = row.cells.iter().filter(|cell| !cell.is_empty()).count().min(width);
        let (is_above_data, nearness) = (index < first_data, Reverse(index.abs_diff(first_data)));
        (named > 0 || is_above_data && !is_stamped(row))
            .then_some(((named, is_above_data, !row.has_number, labels, nearness), index))
    };
    rows.iter().enumerate().filter_map(rank).max().map(|(_, index)| index)
}

/// The header of a table with no times, whose data may look just like labels: the first row with
/// most of the `expected` names, or else the first that is as wide as most.
fn find_top(rows: &[SampleRow], expected: &[&String]) -> Option<usize> {
    let width = commonest(rows.iter().map(|row| row.cells.len()))?;
    let rank = |index: &usize| {
        let row = &rows[*index];
        (row.count_named(expected), row.cells.len() >= width, Reverse(*index))
    };
    (0..rows.len()).max_by_key(rank)
}
