//! A file's columns: their names, their types, and which of them hold the time and the keys.

use std::{
    ops::{Range, RangeInclusive},
    sync::{Arc, OnceLock},
};

use jadeflow_flow::{Error, Field, Length, Mistakes, Schema, Type};

use super::{
    block::Block,
    layout::{commonest, is_same_name},
    number::{Decimal, is_missing},
    options::Options,
    parts::Part,
    records::{Records, Syntax},
    sample::Sample,
    stamp::DateOrder,
    wide::Spread,
};
use crate::{format::Format, position::digest};

/// How many of a column's values decide its type.
const SAMPLE_VALUES: usize = 1000;

/// Some files with the same columns, and how to read them.
#[derive(Clone)]
pub struct Table {
    pub options: Options,
    pub parts: Arc<[Part]>,
    pub spread: Option<Arc<Spread>>,
    pub schema: Schema,
    /// The column with the time of day, if the time column has only the date.
    pub clock: Option<usize>,
    /// The column of readings, if there is one.
    pub value: Option<usize>,
    /// Whether each time is a range, whose start counts.
    pub has_ranges: bool,
    /// Whether the file says that its time is the start of an interval.
    pub states_start: bool,
    /// How long after its row's time a stamp lies.
    pub stamp_delay: Length,
    pub conventions: Arc<Conventions>,
    /// For each column, what its sample holds. `None` once a setting has given its type.
    samples: Vec<Option<Sample>>,
}

/// For each column, once some cell has needed the whole file's answer.
#[derive(Default)]
pub struct Conventions {
    pub decimals: OnceLock<Vec<Decimal>>,
    pub date_orders: OnceLock<Vec<DateOrder>>,
}

/// A pass over the rows of all parts, on one thread.
pub struct Scan {
    table: Table,
    unopened: Range<usize>,
    records: Option<Records>,
}

impl Table {
    /// Guesses the columns' types from the first rows. No column has a role yet.
    pub fn new(options: &Options, parts: Vec<Part>) -> Result<Self, Error> {
        let names = &parts[0].layout.names;
        let fields = names.iter().map(|name| Field::new(name, Type::Number)).collect();
        let mut table = Self {
            options: options.clone(),
            spread: None,
            schema: Schema { fields, zone: options.zone.clone(), ..Schema::default() },
            clock: None,
            value: None,
            has_ranges: false,
            states_start: false,
            stamp_delay: Length::default(),
            conventions: Arc::default(),
            samples: vec![Some(Sample::default()); names.len()],
            parts: parts.into(),
        };
        if let Some(block) = table.scan().next()? {
            table.take_samples(&block, SAMPLE_VALUES);
        }
        Ok(table)
    }

    /// Makes a row of each reading. Returns the columns of their labels and of their values.
    pub fn spread(&mut self, spread: Spread) -> [usize; 2] {
        let kept = &spread.kept;
        let (label, value) = (kept.len(), kept.len() + 1);
        self.schema = self.schema.select(kept);
        let added = spread.added_names().into_iter().zip([Type::Text, Type::Number]);
        self.schema.fields.extend(added.map(|(name, value_type)| Field::new(name, value_type)));
        self.samples = kept.iter().map(|at| self.samples[*at].take()).chain([None, None]).collect();
        self.clock = self.clock.and_then(|clock| kept.iter().position(|at| *at == clock));
        (self.value, self.spread) = (Some(value), Some(spread.into()));
        [label, value]
    }

    /// What [`Self::spread`] returned.
    pub fn spread_columns(&self) -> Option<[usize; 2]> {
        self.spread.as_ref().map(|spread| [spread.kept.len(), spread.kept.len() + 1])
    }

    /// Finds a column by its name or, as `column 3`, by its place.
    pub fn find(&self, name: &str) -> Result<usize, String> {
        let by_place = self.columns().find(|column| name == self.place_of(*column));
        self.schema.find(name).or_else(|cause| by_place.ok_or(cause))
    }

    /// What a setting must call a column.
    pub fn name_of(&self, column: usize) -> String {
        let name = &self.schema.fields[column].name;
        if self.schema.find(name) == Ok(column) { name.clone() } else { self.place_of(column) }
    }

    /// Finds the column that the setting at `path` names, and fixes its type.
    pub fn declare(
        &mut self,
        path: &[&str],
        name: &str,
        wanted: Type,
        mistakes: &mut Mistakes,
    ) -> Option<usize> {
        let found = self.find(name).map_err(|cause| self.tell_apart(path[0], name, cause));
        let column = found.map_err(|cause| mistakes.add(path, cause)).ok()?;
        if self.has_role(column) {
            mistakes.add(path, format!("column {name:?} already holds the time or a key"));
        }
        self.fix_type(column, wanted);
        Some(column)
    }

    pub fn fix_type(&mut self, column: usize, wanted: Type) {
        self.schema.fields[column].value_type = wanted;
        self.samples[column] = None;
    }

    /// Whether a column holds the time or a key.
    pub fn has_role(&self, column: usize) -> bool {
        self.schema.keys.contains(&column) || [self.schema.time, self.clock].contains(&Some(column))
    }

    /// Reads on until each column that was empty at the top, and `matters`, has shown its type.
    pub fn settle_types(&mut self, matters: impl Fn(&str) -> bool) -> Result<(), Error> {
        const ENOUGH: usize = 20;
        let is_open = |(sample, field): (&Option<Sample>, &Field)| {
            sample.as_ref().is_some_and(|sample| sample.values < ENOUGH) && matters(&field.name)
        };
        let mut scan = self.scan();
        // The first block has been sampled, or most of it if the table has been spread since.
        scan.next()?;
        while self.samples.iter().zip(&self.schema.fields).any(is_open)
            && let Some(block) = scan.next()?
        {
            self.take_samples(&block, ENOUGH);
        }
        let has_ended = !self.options.is_live();
        for (field, sample) in self.schema.fields.iter_mut().zip(&self.samples) {
            let is_empty = sample.as_ref().is_some_and(|sample| sample.values == 0);
            field.is_blank = has_ended && is_empty && matters(&field.name);
        }
        Ok(())
    }

    /// Settles a convention, such as the decimal mark, for all columns of `value_type`.
    ///
    /// Reads until some cell shows one. A column with no such cell follows the others. `latest`
    /// has the last word, since it may have come after the file was opened.
    pub fn survey<T: Ord + Copy>(
        &self,
        latest: &Block,
        value_type: Type,
        shown_by: impl Fn(&[u8]) -> Option<T>,
        failing_that: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Option<Vec<T>>, Error> {
        let poll = |block: &Block, vote: &dyn Fn(&[u8]) -> Option<T>| {
            let winner = |column| {
                let voters = block.rows().filter(|_| self.type_of(column) == value_type);
                commonest(voters.filter_map(|row| vote(row.cell(column))))
            };
            let winners: Vec<_> = self.columns().map(winner).collect();
            let usual = commonest(winners.iter().flatten().copied())?;
            Some(winners.iter().map(|winner| winner.unwrap_or(usual)).collect())
        };
        let settle = |block: &Block| poll(block, &shown_by).or_else(|| poll(block, &failing_that));
        let mut scan = self.scan();
        while let Some(block) = scan.next()? {
            if let Some(answers) = settle(&block) {
                return Ok(Some(answers));
            }
        }
        Ok(settle(latest))
    }

    /// Changes when a file or the way of reading it does, but not when the file is moved.
    pub fn fingerprint(&self) -> u64 {
        let files = Vec::from_iter(self.parts.iter().map(|part| part.file.fingerprint));
        digest((files, self.method()))
    }

    /// Changes when the way of reading does.
    pub fn method(&self) -> u64 {
        digest(format!("{:?}", Options { location: Default::default(), ..self.options.clone() }))
    }

    /// The path as it was written, for messages.
    pub fn name(&self) -> &str {
        &self.options.location.name
    }

    pub fn scan(&self) -> Scan {
        Scan { table: self.clone(), unopened: 0..self.parts.len(), records: None }
    }

    /// A pass over the rows of data in one part.
    pub fn records(&self, part: usize) -> Result<Records, Error> {
        let Part { file, layout } = &self.parts[part];
        let mut records = Records::open(file, self.syntax(part), layout.first_line)?;
        records.cursor.part = part;
        Ok(records)
    }

    pub fn syntax(&self, part: usize) -> Syntax {
        self.widen(self.parts[part].layout.syntax.clone())
    }

    /// The syntax that gives the table's rows, in a file whose own rows have `syntax`.
    pub fn widen(&self, syntax: Syntax) -> Syntax {
        match &self.spread {
            Some(spread) => Syntax::Wide(syntax.into(), spread.clone()),
            None => syntax,
        }
    }

    /// Whether its cells are JSON values.
    pub fn is_json(&self) -> bool {
        self.parts[0].file.format != Format::Csv
    }

    pub fn columns(&self) -> Range<usize> {
        0..self.schema.fields.len()
    }

    pub fn type_of(&self, column: usize) -> Type {
        self.schema.fields[column].value_type
    }

    /// What a column's first values could be, unless a setting has given its type.
    pub fn sample(&self, column: usize) -> Option<&Sample> {
        self.samples[column].as_ref()
    }

    /// Whether a column's type comes from its sample, not from a setting.
    pub fn is_guessed(&self, column: usize) -> bool {
        self.samples[column].is_some()
    }

    /// How many cells a row may have where most have `usual`. Spreadsheets drop empty notes from a
    /// row's end, and some end every row with a delimiter. In any other row, cells have been cut
    /// off or have moved.
    pub fn widths(&self, usual: usize) -> RangeInclusive<usize> {
        let is_vital = |column: &usize| match &self.samples[*column] {
            Some(sample) => sample.values > 0 && self.type_of(*column) != Type::Text,
            None => true,
        };
        let vital = self.columns().rfind(is_vital).map_or(0, |last| last + 1);
        let fewest = if usual == 0 { vital } else { vital.min(usual) };
        fewest.max(1)..=self.columns().len().max(usual)
    }

    /// Asks which column holds `what`.
    pub fn ask_for(&self, what: &str) -> String {
        const LISTED: usize = 40;
        let show = |column: usize| match (&self.schema.fields[column].name, self.name_of(column)) {
            (name, place) if *name != place => format!("{name} (call it {place:?})"),
            (_, name) => name,
        };
        let listing = Vec::from_iter(self.columns().take(LISTED).map(show)).join(", ");
        let more = if self.columns().len() > LISTED { " and more" } else { "" };
        let has_rows = self.parts.iter().any(|part| part.layout.syntax.usual_width() > 0);
        let has = if has_rows { "has" } else { "has no rows, only a header" };
        format!("say which column of {} holds {what}; it {has}: {listing}{more}", self.name())
    }

    fn place_of(&self, column: usize) -> String {
        let in_file = self.spread.as_ref().map_or(Some(&column), |spread| spread.kept.get(column));
        in_file.map_or(String::new(), |column| format!("column {}", column + 1))
    }

    /// Replaces `cause` if the setting `key` names two columns.
    fn tell_apart(&self, key: &str, name: &str, cause: String) -> String {
        let is_alike = |column: &usize| is_same_name(&self.schema.fields[*column].name, name);
        let mut places = self.columns().filter(is_alike).map(|column| self.place_of(column));
        match (places.next(), places.next()) {
            (Some(one), Some(other)) if key != "types" => format!(
                "{one} and {other} are both called {name:?}; say which, as in {key} = \"{one}\""
            ),
            _ => cause,
        }
    }

    fn take_samples(&mut self, block: &Block, enough: usize) {
        for (column, sample) in self.samples.iter_mut().enumerate() {
            let Some(sample) = sample else { continue };
            let values = block.rows().map(|row| row.cell(column)).filter(|cell| !is_missing(cell));
            values.take(enough.saturating_sub(sample.values)).for_each(|cell| sample.add(cell));
            self.schema.fields[column].value_type = sample.value_type();
        }
    }
}

impl Scan {
    /// The next rows, or `None` at the end of the last part.
    pub fn next(&mut self) -> Result<Option<Block>, Error> {
        loop {
            if let Some(records) = &mut self.records
                && let Some(block) = records.next()?
            {
                return Ok(Some(block));
            }
            let Some(part) = self.unopened.next() else { return Ok(None) };
            self.records = Some(self.table.records(part)?);
        }
    }
}
