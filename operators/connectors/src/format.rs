//! The forms in which files hold rows.

use std::path::Path;

use jadeflow_flow::Settings;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    /// JSON Lines: one object on each line.
    Jsonl,
}

impl Format {
    /// The setting `format`, or else what the extension of `path` says.
    pub fn read(settings: &mut Settings<'_>, path: Option<&str>) -> Self {
        let extension = path.and_then(|path| Path::new(path).extension()).unwrap_or_default();
        let is_jsonl =
            ["jsonl", "ndjson"].iter().any(|known| extension.eq_ignore_ascii_case(known));
        settings.optional("format").unwrap_or(if is_jsonl { Self::Jsonl } else { Self::Csv })
    }
}
