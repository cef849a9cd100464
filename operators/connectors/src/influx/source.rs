//! The sensor source `influx`: which lines are a sensor's, and what keys them.

use std::collections::BTreeMap;

use jadeflow_flow::{Length, Settings};

use super::syntax::{Series, escaped};
use crate::file::Marks;

/// The settings of a sensor's source with `type = "influx"`.
#[derive(Debug, Clone)]
pub struct InfluxSource {
    pub(super) measurement: String,
    pub(super) field: String,
    /// The tags that make a key, or else all of them.
    key: Option<Vec<String>>,
    /// Tags that a line must have.
    tags: BTreeMap<String, String>,
    database: Option<String>,
    marks: Option<Marks>,
    pub(crate) interval: Option<Length>,
    pub(super) ahead: Option<Length>,
}

impl InfluxSource {
    /// Checks a source's table, without its `type`.
    pub(crate) fn read(settings: &mut Settings<'_>) -> Option<Self> {
        let (measurement, field) = (settings.required("measurement"), settings.required("field"));
        let interval = settings.optional("interval").map(Length::positive);
        let interval = interval.and_then(|interval| settings.check("interval", interval));
        let (key, tags) = (settings.list("key"), settings.optional("tags").unwrap_or_default());
        Some(Self {
            database: settings.optional("database"),
            ahead: settings.optional("ahead"),
            marks: settings.optional("stamp"),
            measurement: measurement?,
            field: field?,
            key,
            tags,
            interval,
        })
    }

    /// Whether a line's time is the end of the interval that it covers.
    pub fn stamps_end(&self) -> bool {
        self.marks == Some(Marks::End)
    }

    /// Whether one value could be a reading of both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let agrees = |(name, value)| other.tags.get(name).is_none_or(|theirs| theirs == value);
        (&self.measurement, &self.field) == (&other.measurement, &other.field)
            && self.database.as_ref().is_none_or(|database| other.listens_to(database))
            && self.tags.iter().all(agrees)
    }

    pub(crate) fn is_keyed(&self) -> bool {
        self.key.as_ref().is_none_or(|tags| !tags.is_empty())
    }

    pub(super) fn listens_to(&self, database: &str) -> bool {
        self.database.as_ref().is_none_or(|own| own == database)
    }

    pub(super) fn takes(&self, series: &Series) -> bool {
        series.measurement == self.measurement
            && self.tags.iter().all(|(name, value)| series.tag(name) == Some(value))
    }

    /// One tag's value, or several tags as a line would have them in order of name.
    pub(super) fn key_of(&self, series: &Series) -> Result<String, String> {
        let value = |name: &String| {
            series.tag(name).ok_or_else(|| format!("has no tag {name:?} to key its series"))
        };
        match self.key.as_deref() {
            Some([name]) => return value(name).map(String::from),
            names => names.into_iter().flatten().try_for_each(|name| value(name).map(drop))?,
        }
        let is_key = |name| self.key.as_ref().is_none_or(|names| names.contains(name));
        let tags = series.tags.iter().filter(|(name, _)| is_key(name));
        let written = tags.map(|(name, value)| {
            String::from_iter(escaped(name).chain(['=']).chain(escaped(value)))
        });
        Ok(Vec::from_iter(written).join(","))
    }
}
