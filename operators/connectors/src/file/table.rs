//! A file's columns: their names, their types, and which of them hold the time and the keys.

use std::ops::{Range, RangeInclusive};

use jadeflow_flow::{Error, Field, Mistakes, Schema, Type};

use super::{
    block::Block,
    fields,
    flaw::only,
    layout::{Layout, commonest},
    number::is_missing,
    options::Options,
    records::Records,
    sample::Sample,
    text::TextFile,
};
use crate::{format::Format, position::digest};

/// How many of a column's values decide its type.
const SAMPLE_VALUES: usize = 1000;

/// A file, and how to read it.
#[derive(Clone)]
pub struct Table {
    pub options: Options,
    pub file: TextFile,
    pub layout: Layout,
    pub schema: Schema,
    /// The column with the time of day, if the time column has only the date.
    pub clock: Option<usize>,
    /// For each column, what its sample holds. `None` once a setting has given its type.
    samples: Vec<Option<Sample>>,
}

impl Table {
    /// Reads the top of the file, and finds the columns that `options` and `value` name.
    ///
    /// Wrong names go to `mistakes`. A table is of no use while there are any.
    pub fn open(
        options: &Options,
        value: Option<&String>,
        mistakes: &mut Mistakes,
    ) -> Result<Self, Error> {
        let file = TextFile::open(options)?;
        let expected = options.time.iter().flatten().chain(&options.keys).chain(value);
        let layout = match options.format {
            Format::Csv => {
                Layout::detect(&file, &Vec::from_iter(expected), options.time.is_some())?
            }
            Format::Jsonl => {
                let typed = options.types.iter().map(|(name, _)| name);
                fields::detect(&file, expected.chain(typed).collect())?
            }
        };
        let fields = layout.names.iter().map(|name| Field::new(name, Type::Number)).collect();
        let schema = Schema { fields, zone: options.zone.clone(), ..Schema::default() };
        let samples = vec![Some(Sample::default()); layout.names.len()];
        let mut table =
            Self { options: options.clone(), file, layout, schema, clock: None, samples };
        if let Some(block) = table.records()?.next()? {
            table.take_samples(&block, SAMPLE_VALUES);
        }

        for (name, wanted) in &options.types {
            table.declare(&["types", name], name, *wanted, mistakes);
        }
        let key = |name: &String| table.declare(&["key"], name, Type::Text, mistakes);
        table.schema.keys = options.keys.iter().filter_map(key).collect();
        if let Some(names) = &options.time {
            table.find_time(names, mistakes);
        }
        Ok(table)
    }

    /// Finds the column that the setting at `path` names, and fixes its type.
    pub fn declare(
        &mut self,
        path: &[&str],
        name: &str,
        wanted: Type,
        mistakes: &mut Mistakes,
    ) -> Option<usize> {
        let column = self.schema.find(name).map_err(|cause| mistakes.add(path, cause)).ok()?;
        if self.schema.keys.contains(&column) || self.schema.time == Some(column) {
            mistakes.add(path, format!("column {name:?} already holds the time or a key"));
        }
        self.schema.fields[column].value_type = wanted;
        self.samples[column] = None;
        Some(column)
    }

    /// The name of the only column that could hold numbers, or why there is doubt.
    pub fn obvious_value(&self) -> Result<String, String> {
        let holds_values = |column: usize| match &self.samples[column] {
            Some(sample) => sample.is_mostly(sample.numbers),
            None => self.type_of(column) == Type::Number,
        };
        let is_unclaimed = |column| self.is_guessed(column);
        only(self.columns(), holds_values)
            .or_else(|| only(self.columns(), is_unclaimed))
            .map(|column| self.layout.names[column].clone())
            .ok_or_else(|| self.ask_for("the readings"))
    }

    /// Reads on until each column that was empty at the top, and `matters`, has shown its type.
    pub fn settle_types(&mut self, matters: impl Fn(&str) -> bool) -> Result<(), Error> {
        const ENOUGH: usize = 20;
        let is_open = |(sample, name): (&Option<Sample>, &String)| {
            sample.as_ref().is_some_and(|sample| sample.values < ENOUGH) && matters(name)
        };
        let mut records = self.records()?;
        // The first block has been sampled.
        records.next()?;
        while self.samples.iter().zip(&self.layout.names).any(is_open)
            && let Some(block) = records.next()?
        {
            self.take_samples(&block, ENOUGH);
        }
        for (field, sample) in self.schema.fields.iter_mut().zip(&self.samples) {
            field.is_blank = matters(&field.name) && sample.as_ref().is_some_and(|s| s.values == 0);
        }
        Ok(())
    }

    /// Settles a convention, such as the decimal mark, for all columns of `value_type`.
    ///
    /// Reads until some cell shows one. A column with no such cell follows the others.
    pub fn survey<T: Ord + Copy>(
        &self,
        value_type: Type,
        shown_by: impl Fn(&[u8]) -> Option<T>,
        failing_that: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Option<Vec<T>>, Error> {
        let mut records = self.records()?;
        while let Some(block) = records.next()? {
            let poll = |vote: &dyn Fn(&[u8]) -> Option<T>| {
                let winner = |column| {
                    let voters = block.rows().filter(|_| self.type_of(column) == value_type);
                    commonest(voters.filter_map(|row| vote(row.cell(column))))
                };
                let winners: Vec<_> = self.columns().map(winner).collect();
                let usual = commonest(winners.iter().flatten().copied())?;
                Some(winners.iter().map(|winner| winner.unwrap_or(usual)).collect())
            };
            if let Some(answers) = poll(&shown_by).or_else(|| poll(&failing_that)) {
                return Ok(Some(answers));
            }
        }
        Ok(None)
    }

    /// Changes when the file or the way of reading it does, but not when the file is moved.
    pub fn fingerprint(&self) -> u64 {
        let (name, path) = Default::default();
        let options = Options { name, path, ..self.options.clone() };
        digest((self.file.fingerprint, format!("{options:?}")))
    }

    /// A pass over the rows of data.
    pub fn records(&self) -> Result<Records, Error> {
        Records::open(&self.file, self.layout.syntax.clone(), self.layout.first_line)
    }

    pub fn columns(&self) -> Range<usize> {
        0..self.schema.fields.len()
    }

    pub fn type_of(&self, column: usize) -> Type {
        self.schema.fields[column].value_type
    }

    /// Whether a column's type comes from its sample, not from a setting.
    pub fn is_guessed(&self, column: usize) -> bool {
        self.samples[column].is_some()
    }

    /// How many cells a row may have. Spreadsheets drop empty notes from a row's end, and some end
    /// every row with a delimiter. In any other row, cells have been cut off or have moved.
    pub fn widths(&self) -> RangeInclusive<usize> {
        let is_vital = |column: &usize| match &self.samples[*column] {
            Some(sample) => sample.values > 0 && self.type_of(*column) != Type::Text,
            None => true,
        };
        let vital = self.columns().rfind(is_vital).map_or(0, |last| last + 1);
        let usual = self.layout.syntax.usual_width();
        vital.min(usual).max(1)..=self.columns().len().max(usual)
    }

    fn take_samples(&mut self, block: &Block, enough: usize) {
        for (column, sample) in self.samples.iter_mut().enumerate() {
            let Some(sample) = sample else { continue };
            let values = block.rows().map(|row| row.cell(column)).filter(|cell| !is_missing(cell));
            values.take(enough.saturating_sub(sample.values)).for_each(|cell| sample.add(cell));
            self.schema.fields[column].value_type = sample.value_type();
        }
    }

    fn find_time(&mut self, given: &[String], mistakes: &mut Mistakes) {
        let given = Some(given.to_vec()).filter(|names| !names.is_empty());
        let Some(names) = given.or_else(|| self.obvious_time()) else {
            return mistakes.add(&["time"], self.ask_for("the time"));
        };
        let sample = self.schema.find(&names[0]).ok().and_then(|at| self.samples[at].as_ref());
        let is_doubtful = sample.is_some_and(|s| s.values > 0 && s.dates_with_hours == s.values);
        if is_doubtful && self.options.epoch.is_none() {
            let message = "these times could be seconds since 1970 or dates with an hour; \
                set epoch = \"s\", or write them as 2021-07-01T12:00";
            mistakes.add(&["time"], message);
        }
        self.schema.time = self.declare(&["time"], &names[0], Type::Time, mistakes);
        self.clock =
            names.get(1).and_then(|name| self.declare(&["time"], name, Type::Text, mistakes));
    }

    /// The only column of dates with the only one of times of day, or else the only one of epochs.
    fn obvious_time(&self) -> Option<Vec<String>> {
        let mostly = |count: fn(&Sample) -> usize| -> Vec<usize> {
            let holds = |sample: &Sample| sample.values > 0 && sample.is_mostly(count(sample));
            self.columns().filter(|at| self.samples[*at].as_ref().is_some_and(holds)).collect()
        };
        let (dates, clocks) = (mostly(|sample| sample.dates), mostly(|sample| sample.clocks));
        let epochs = mostly(|sample| sample.epochs);
        let name = |column: &usize| self.layout.names[*column].clone();
        match (&dates[..], &clocks[..], &epochs[..]) {
            ([date], [clock], _) => Some(vec![name(date), name(clock)]),
            ([time], [], _) | ([], [], [time]) => Some(vec![name(time)]),
            _ => None,
        }
    }

    fn ask_for(&self, what: &str) -> String {
        const LISTED: usize = 40;
        let names = &self.layout.names;
        let listing = names[..names.len().min(LISTED)].join(", ");
        let more = if names.len() > LISTED { " and more" } else { "" };
        let has = if self.layout.syntax.usual_width() == 0 {
            "has no rows, only a header"
        } else {
            "has"
        };
        format!("say which column of {} holds {what}; it {has}: {listing}{more}", self.file.name)
    }
}
