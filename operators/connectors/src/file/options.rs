//! The settings that all file sources share.

use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use jadeflow_flow::{Length, Settings, Type, Zone};

use super::{
    number::Decimal,
    stamp::{DateOrder, EpochUnit},
};
use crate::format::Format;

/// Which file to read, and what it cannot say for itself.
#[derive(Debug, Clone)]
pub struct Options {
    /// The path as it was written, for messages.
    pub name: String,
    pub path: PathBuf,
    pub format: Format,
    /// One column, or a date and a time of day. Empty if the file is to settle it, and `None` if
    /// its rows have no event time.
    pub time: Option<Vec<String>>,
    pub keys: Vec<String>,
    /// Whether a row with an empty key is rejected.
    pub requires_keys: bool,
    pub zone: Zone,
    /// How long after its row's time a stamp lies.
    pub stamp_delay: Length,
    pub encoding: Option<&'static Encoding>,
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
    pub epoch: Option<EpochUnit>,
    pub types: Vec<(String, Type)>,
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
        let timeless = Self::read_timeless(settings, folder, keys, usual_zone)?;
        Some(Self { time: Some(time.unwrap_or_default()), ..timeless })
    }

    /// Reads all shared keys but `time`.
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
            time: None,
            keys,
            requires_keys: false,
            zone: settings.optional("tz").unwrap_or_else(|| usual_zone.clone()),
            stamp_delay: Length::default(),
            encoding,
            decimal: settings.optional("decimal"),
            date_order: settings.optional("date_order"),
            epoch: settings.optional("epoch"),
            types: types.unwrap_or_default(),
            path: folder.join(name.as_ref()?),
            name: name?,
        })
    }
}
