//! The settings that all file sources share.

use std::path::Path;

use encoding_rs::Encoding;
use jadeflow_flow::{Length, Settings, Type, Zone};
use serde::{Deserialize, Serialize};

use super::{
    input::location::Location,
    number::Decimal,
    stamp::{DateOrder, EpochUnit},
};
use crate::format::Format;

/// Which file to read, and what it cannot say for itself.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub location: Location,
    pub format: Option<Format>,
    /// Where in a JSON document the records are.
    pub records: Option<String>,
    /// One column, or a date and a time of day. Empty if the file is to settle it, and `None` if
    /// its rows have no event time.
    pub time: Option<Vec<String>>,
    pub keys: Vec<String>,
    /// Names or patterns of the columns of readings.
    pub values: Vec<String>,
    /// Whether its rows are readings, which need a value and, if there are keys, a key.
    pub is_sensor: bool,
    pub condition: Option<String>,
    pub zone: Zone,
    /// Whether the zone was set for this file, and so overrules its header.
    pub has_own_zone: bool,
    pub marks: Option<Marks>,
    pub interval: Option<Length>,
    pub follows: bool,
    pub encoding: Option<&'static Encoding>,
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
    pub epoch: Option<EpochUnit>,
    pub types: Vec<(String, Type)>,
}

/// Which end of its interval a stamp marks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Marks {
    Start,
    End,
}

impl Options {
    /// Reads all shared keys. `key` is the caller's, since only graphs allow several.
    pub fn read(
        settings: &mut Settings<'_>,
        folder: &Path,
        keys: Vec<String>,
        usual_zone: &Zone,
    ) -> Option<Self> {
        let time = settings.list("time");
        if time.as_ref().is_some_and(|names| !matches!(names.len(), 1 | 2)) {
            settings.refuse("time", "expected one column, or two for the date and the time of day");
        }
        let interval = settings.optional("interval").map(Length::positive);
        let interval = interval.and_then(|interval| settings.check("interval", interval));
        let values = settings.list("value").unwrap_or_default();
        let (marks, condition) = (settings.optional("stamp"), settings.optional("where"));
        let follows = settings.optional("follow").unwrap_or(false);
        let timeless = Self::read_timeless(settings, folder, keys, usual_zone)?;
        if follows && timeless.location.is_pattern() {
            settings.refuse("follow", "only one file can be followed, and `path` is a pattern");
        }
        let time = Some(time.unwrap_or_default());
        Some(Self { time, values, condition, marks, interval, follows, ..timeless })
    }

    /// Reads the keys that do not need event time.
    pub fn read_timeless(
        settings: &mut Settings<'_>,
        folder: &Path,
        keys: Vec<String>,
        usual_zone: &Zone,
    ) -> Option<Self> {
        let name: Option<String> = settings.required("path");
        let encoding = settings.optional::<String>("encoding").and_then(|label| {
            let unknown = format!("unknown encoding {label:?}; try \"windows-1252\" or \"utf-16\"");
            let encoding = Encoding::for_label_no_replacement(label.as_bytes());
            settings.check("encoding", encoding.ok_or(unknown))
        });
        let types = settings.named("types", |name, wanted| Ok((name.to_owned(), wanted)));
        Some(Self {
            format: Format::read(settings, name.as_deref()),
            records: settings.optional("records"),
            keys,
            zone: settings.optional("tz").unwrap_or_else(|| usual_zone.clone()),
            has_own_zone: settings.has("tz"),
            encoding,
            decimal: settings.optional("decimal"),
            date_order: settings.optional("date_order"),
            epoch: settings.optional("epoch"),
            types: types.unwrap_or_default(),
            location: Location::new(name?, folder),
            ..Self::default()
        })
    }

    /// Whether rows are read as they come, with no end in sight.
    pub fn is_live(&self) -> bool {
        self.time.is_some() && (self.follows || self.location.is_pipe)
    }

    /// The names that its header is likely to hold.
    pub fn expected_names(&self) -> Vec<&String> {
        self.time.iter().flatten().chain(&self.keys).chain(&self.values).collect()
    }
}
