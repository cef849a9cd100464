//! What the reader decided about a file.

use std::{collections::BTreeSet, sync::Arc};

use encoding_rs::Encoding;
use jadeflow_flow::{Length, Type};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::{flaw::only, options::Marks, records::Syntax, table::Table, wide::Across};

/// How a sensor's file is read. Some of it is known only once the file has been polled.
pub struct Findings {
    pub(super) table: Table,
    pub(super) ahead: Option<Length>,
    pub(super) omitted: Arc<Mutex<Omitted>>,
}

/// Rows that give no reading, though nothing is wrong with them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Omitted {
    /// They give a series the same value for the same time again.
    pub repeats: u64,
    /// They have no value, and stand for a time that the clocks skipped.
    pub voids: u64,
}

impl Findings {
    /// Whether the file itself says which end of its interval the time marks.
    pub fn settles_stamp(&self) -> bool {
        self.table.states_start
    }

    /// The interval that was given, or inferred for stamps that mark its end.
    pub fn interval(&self) -> Option<Length> {
        self.table.options.interval.or(self.table.stamp_delay.positive().ok())
    }

    /// The names in its header.
    pub fn columns(&self) -> &[String] {
        &self.table.parts[0].layout.names
    }

    /// The rows that were neither yielded nor rejected, apart from those that fail `where`.
    pub fn omitted(&self) -> Omitted {
        *self.omitted.lock()
    }

    /// A `source` table that gives the same readings from any folder, and leaves nothing to guess.
    pub fn source(&self) -> Map<String, Value> {
        let (table, options) = (&self.table, &self.table.options);
        let header = &table.parts[0].layout.names;
        let (clock, values, keys) = match table.spread.as_deref() {
            None => (table.clock, self.names(table.value), &table.schema.keys[..]),
            Some(days) if days.across == Across::TimesOfDay => {
                (None, Value::Null, &table.schema.keys[..])
            }
            Some(meters) => {
                let names = Vec::from_iter(meters.readings.iter().map(|at| &header[at.column]));
                // A list of one name would mean a series with no key.
                let names = if names.len() > 1 { json!(names) } else { json!(options.values) };
                (table.clock, names, &[][..])
            }
        };
        let marks =
            if table.states_start { options.marks.and(Some(Marks::Start)) } else { options.marks };
        let conventions = &table.conventions;
        let source = json!({
            "type": "file",
            "path": if options.location.is_pipe { "-".into() } else { options.location.absolute() },
            "format": options.format,
            "records": Some(&table.parts[0].file.records).filter(|path| !path.is_empty()),
            "time": self.names(table.schema.time.into_iter().chain(clock)),
            "value": values,
            "key": self.names(keys.iter().copied()),
            "where": options.condition,
            "tz": options.zone,
            "stamp": marks,
            "interval": self.interval(),
            "ahead": self.ahead,
            "date_order": options.date_order.or(self.shared(Type::Time, conventions.date_orders.get())),
            "decimal": options.decimal.or(self.shared(Type::Number, conventions.decimals.get())),
            "epoch": options.epoch,
            "encoding": options.encoding.or(self.legacy_encoding()).map(Encoding::name),
        });
        let keys = source.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        keys.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// What the `source` table does not show, as labels and their values.
    pub fn layout(&self) -> Vec<(&'static str, String)> {
        let (table, first) = (&self.table, &self.table.parts[0]);
        let mut facts = vec![("format", format!("{:?}", first.file.format).to_lowercase())];
        facts.extend(first.file.bytes.is_gzip().then(|| ("packed", "gzip".to_owned())));
        facts.extend((table.parts.len() > 1).then(|| ("files", table.parts.len().to_string())));
        if let Syntax::Csv { delimiter, .. } = first.layout.syntax {
            facts.extend([
                ("encoding", first.file.encoding.map_or("UTF-8", Encoding::name).to_owned()),
                ("delimiter", format!("{:?}", char::from(delimiter))),
                ("first row", format!("line {}", first.layout.first_line)),
            ]);
        }
        facts.push(("columns", first.layout.names.join(", ")));
        facts.extend(table.spread.as_ref().map(|spread| {
            let each = if spread.across == Across::Series { "series" } else { "times of day" };
            ("shape", format!("{} {each} in each row", spread.readings.len()))
        }));
        if table.states_start {
            let form = if table.has_ranges { "ranges" } else { "a start and an end" };
            facts.push(("times", format!("{form}; the start counts")));
        }
        facts
    }

    /// One name, a list of them, or null.
    fn names(&self, columns: impl IntoIterator<Item = usize>) -> Value {
        match &Vec::from_iter(columns.into_iter().map(|at| self.table.name_of(at)))[..] {
            [] => Value::Null,
            [name] => json!(name),
            names => json!(names),
        }
    }

    /// The convention of all columns of a type, if they have one.
    fn shared<T: Copy + Ord>(&self, value_type: Type, by_column: Option<&Vec<T>>) -> Option<T> {
        let of_type =
            self.table.schema.types().zip(by_column?).filter(|(own, _)| *own == value_type);
        only(BTreeSet::from_iter(of_type.map(|(_, found)| *found)), |_| true)
    }

    /// The encoding that was guessed for all files, unless it is Unicode.
    fn legacy_encoding(&self) -> Option<&'static Encoding> {
        let guess = self.table.parts[0].file.encoding?;
        let is_shared = self.table.parts.iter().all(|part| part.file.encoding == Some(guess));
        (is_shared && guess.output_encoding() != encoding_rs::UTF_8).then_some(guess)
    }
}
