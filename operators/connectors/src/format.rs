//! The forms in which files hold rows.

use std::path::Path;

use jadeflow_flow::Settings;
use serde::{Deserialize, Serialize};

/// Why a build cannot read or write Parquet.
#[cfg(not(feature = "parquet"))]
pub const NO_PARQUET: &str = "Parquet needs the cargo feature `parquet`, which this build lacks; \
    build with `--features parquet`";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    /// JSON Lines: one object on each line.
    Jsonl,
    /// A document with an array of objects.
    Json,
    /// The JSON form of RFC 8428.
    Senml,
    Parquet,
}

impl Format {
    /// The setting `format`, or else what the extension of `path` leaves no doubt about.
    pub fn read(settings: &mut Settings<'_>, path: Option<&str>) -> Option<Self> {
        let path = path.unwrap_or_default().to_ascii_lowercase();
        let extension = Path::new(path.trim_end_matches(".gz")).extension().unwrap_or_default();
        settings.optional("format").or(match extension.to_str() {
            Some("jsonl" | "ndjson") => Some(Self::Jsonl),
            Some("senml") => Some(Self::Senml),
            Some("parquet") => Some(Self::Parquet),
            _ => None,
        })
    }

    /// Whether a record may take several lines, or share one.
    pub fn is_document(self) -> bool {
        matches!(self, Self::Json | Self::Senml)
    }
}
