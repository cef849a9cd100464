//! The sensor source `file`: which cells of a table are its readings.

use std::path::Path;

use jadeflow_flow::{
    Error, Expression, Length, Mistakes, OpenSource, Settings, Source, Type, Zone,
};
use serde::Deserialize;

use super::{
    options::Options,
    readings::{Mapping, Readings},
    resume::Resumable,
    table::Table,
};

/// The settings of a sensor's source with `type = "file"`.
#[derive(Debug, Clone)]
pub struct SensorFile {
    options: Options,
    value: Option<String>,
    condition: Option<String>,
    interval: Option<Length>,
}

/// Which end of its interval a stamp marks.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Marks {
    Start,
    End,
}

impl SensorFile {
    pub fn read(settings: &mut Settings<'_>, folder: &Path, zone: &Zone) -> Option<Self> {
        let (value, condition) = (settings.optional("value"), settings.optional("where"));
        let interval = settings.optional("interval").map(Length::positive);
        let interval = interval.and_then(|interval| settings.check("interval", interval));
        let marks_end = settings.optional("stamp") == Some(Marks::End);
        if marks_end && !settings.has("interval") {
            settings.refuse("stamp", "a stamp at the end needs `interval`, such as \"15m\"");
        }
        let keys = Vec::from_iter(settings.optional("key"));
        let options = Options {
            requires_keys: true,
            stamp_delay: interval.filter(|_| marks_end).unwrap_or_default(),
            ..Options::read(settings, folder, keys, zone)?
        };
        Some(Self { options, value, condition, interval })
    }

    pub fn interval(&self) -> Option<Length> {
        self.interval
    }

    pub fn is_keyed(&self) -> bool {
        !self.options.keys.is_empty()
    }

    fn find_value(&self, table: &mut Table, mistakes: &mut Mistakes) -> Option<usize> {
        let name = self.value.clone().map_or_else(|| table.obvious_value(), Ok);
        let name = name.map_err(|cause| mistakes.add(&["value"], cause)).ok()?;
        table.declare(&["value"], &name, Type::Number, mistakes)
    }
}

impl OpenSource for SensorFile {
    fn open(&self) -> Result<Box<dyn Source>, Error> {
        let mut mistakes = Mistakes::default();
        let mut table = Table::open(&self.options, self.value.as_ref(), &mut mistakes)?;
        let value = self.find_value(&mut table, &mut mistakes);
        let leading = table.schema.time.into_iter().chain(value);
        let mut columns: Vec<_> = leading.chain(table.schema.keys.iter().copied()).collect();

        let mut condition = None;
        if let Some(text) = &self.condition {
            table.settle_types(|name| text.to_lowercase().contains(&name.to_lowercase()))?;
            // It is compiled once to learn its columns, and again for just the columns to be read.
            let compiled =
                Expression::compile(text, &table.schema, Type::Boolean).and_then(|all| {
                    for column in all.columns() {
                        if !columns.contains(&column) {
                            columns.push(column);
                        }
                    }
                    Expression::compile(text, &table.schema.select(&columns), Type::Boolean)
                });
            condition = compiled.map_err(|cause| mistakes.add(&["where"], cause)).ok();
        }
        let mapping = mistakes.or_ok(Some(Mapping { table, columns, condition }))?;
        Ok(Resumable::boxed(Readings::new(mapping, self.condition.as_deref())))
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.options.path)
    }
}
