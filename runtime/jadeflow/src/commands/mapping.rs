//! The options that say where in a file a sensor's readings are.

use std::path::Path;

use clap::Args;
use jadeflow_connectors::{GraphFile, SensorSource};
use jadeflow_flow::{
    self as flow, Batch, Mistake, Mistakes, OpenSource, Polled, Rejects, Schema, Settings, Source,
    reading::Kind,
};
use serde_json::{Value as Json, json};

use super::{output::plural, question::positive_length};
use crate::{Error, Length, Zone};

/// Each key of a `source` table that a flag sets, with that flag.
const FLAGS: [(&str, &str); 11] = [
    ("time", "--time"),
    ("value", "--value"),
    ("key", "--key"),
    ("where", "--where"),
    ("tz", "--file-tz"),
    ("stamp", "--stamp"),
    ("interval", "--interval"),
    ("decimal", "--decimal"),
    ("date_order", "--date-order"),
    ("epoch", "--epoch"),
    ("encoding", "--encoding"),
];

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Reading a file (only what it cannot settle itself)")]
pub(super) struct Mapping {
    /// The column of times, or those of the date and the time of day
    #[arg(long, value_name = "COL[,COL]", value_delimiter = ',')]
    time: Option<Vec<String>>,
    /// The column of values
    #[arg(long, value_name = "COL")]
    value: Option<String>,
    /// The column that tells series apart
    #[arg(long, value_name = "COL")]
    key: Option<String>,
    /// Only rows that meet this SQL condition
    #[arg(long = "where", value_name = "EXPR")]
    condition: Option<String>,
    /// The zone of stamps that have no offset [default: --tz]
    #[arg(long, value_name = "ZONE")]
    file_tz: Option<Zone>,
    /// Which end of its interval a stamp marks
    #[arg(long, value_parser = ["start", "end"], requires_if("end", "interval"))]
    pub stamp: Option<String>,
    /// The time between two readings of a series
    #[arg(long, value_name = "LENGTH", value_parser = positive_length)]
    pub interval: Option<Length>,
    /// What a value stands for: gauge, counter, interval-energy or mean-power
    #[arg(long)]
    pub kind: Option<Kind>,
    /// The unit of the values
    #[arg(long)]
    pub unit: Option<String>,
    #[command(flatten)]
    dialect: Dialect,
}

/// How a file writes its cells.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Reading a file (only what it cannot settle itself)")]
pub(super) struct Dialect {
    /// The decimal mark
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
    /// How to read a date such as 01/02/03
    #[arg(long, value_name = "ORDER", value_parser = ["day-first", "month-first", "year-first"])]
    date_order: Option<String>,
    /// The unit of times that count from 1970, such as s or ms
    #[arg(long, value_name = "UNIT")]
    epoch: Option<String>,
    /// The file's encoding, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

/// A file whose columns are known.
pub(super) struct OpenFile<'a> {
    pub path: &'a Path,
    source: Box<dyn Source>,
}

impl Mapping {
    /// Whether any of its options is set.
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Opens a file as readings, which come with each series in order of time.
    ///
    /// Stamps with no offset are local to `--file-tz` or, without that, to `zone`.
    pub fn open<'a>(&self, file: &'a Path, zone: &Zone) -> Result<OpenFile<'a>, Error> {
        let keys = json!({
            "type": "file",
            "time": self.time,
            "value": self.value,
            "key": self.key,
            "where": self.condition,
            "tz": self.file_tz,
            "stamp": self.stamp,
            "interval": self.interval,
        });
        self.dialect.open(file, keys, |keys| SensorSource::read(keys, Path::new(""), zone))
    }
}

impl Dialect {
    /// Opens a file as a table of any columns, with no event time.
    pub fn open_table<'a>(&self, path: &'a Path) -> Result<OpenFile<'a>, Error> {
        self.open(path, json!({}), |keys| GraphFile::read_table(keys, Path::new("")))
    }

    /// Has `configure` read the `source` table that says the same as `keys` and these flags.
    fn open<'a, S: OpenSource>(
        &self,
        path: &'a Path,
        mut keys: Json,
        configure: impl FnOnce(&mut Settings<'_>) -> Option<S>,
    ) -> Result<OpenFile<'a>, Error> {
        keys["path"] = json!(path.to_string_lossy());
        keys["decimal"] = json!(self.decimal);
        keys["date_order"] = json!(self.date_order);
        keys["epoch"] = json!(self.epoch);
        keys["encoding"] = json!(self.encoding);
        keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        let mut mistakes = Mistakes::default();
        let origin = Settings::read(&keys, &[""; 0], &mut mistakes, configure);
        let source = mistakes.or_ok(origin).map_err(flow::Error::from).and_then(|o| o.open());
        Ok(OpenFile { path, source: source.map_err(|error| explain(error, path))? })
    }
}

impl OpenFile<'_> {
    pub fn schema(&self) -> &Schema {
        self.source.schema()
    }

    /// An error that names the file.
    pub fn refuse(&self, cause: String) -> Error {
        refusal(self.path, cause)
    }

    /// As [`Self::stream`], where `take` may refuse the file for some cause.
    pub fn read(self, mut take: impl FnMut(Batch) -> Result<(), String>) -> Result<u64, Error> {
        let path = self.path;
        self.stream(|batch, _| take(batch).map_err(|cause| refusal(path, cause)))
    }

    /// Hands its rows to `take`, with the share of the file that is done. Warns of those that were
    /// rejected, and returns their number.
    pub fn stream(
        mut self,
        mut take: impl FnMut(Batch, Option<f64>) -> Result<(), Error>,
    ) -> Result<u64, Error> {
        let mut rejects = Rejects::default();
        let mut read_all = || {
            while let Polled::Rows(batch) =
                self.source.poll(&mut rejects).map_err(|e| explain(e, self.path))?
            {
                take(batch, self.source.progress())?;
            }
            Ok(())
        };
        let outcome = read_all();
        warn(&rejects, self.path);
        outcome.map(|()| rejects.count)
    }
}

fn refusal(file: &Path, cause: String) -> Error {
    Error::Invalid(format!("{}: {cause}", file.display()))
}

fn warn(rejects: &Rejects, file: &Path) {
    for reject in &rejects.first {
        eprintln!("warning: rejected {}: {}", reject.place, with_flags(&reject.reason));
    }
    if rejects.count > rejects.first.len() as u64 {
        eprintln!("warning: rejected {} of {}", plural(rejects.count, "row"), file.display());
    }
}

/// Words a source's error for someone who typed flags, and has no `source` table.
fn explain(error: flow::Error, file: &Path) -> Error {
    let line = |Mistake { path, message }: &Mistake| {
        let flag = FLAGS.iter().find(|(key, _)| path.first().is_some_and(|first| first == key));
        let flag = flag.map(|(_, flag)| format!("{flag}: ")).unwrap_or_default();
        let name = file.display().to_string();
        let place = if message.contains(&name) { String::new() } else { format!("{name}: ") };
        format!("{place}{flag}{}", with_flags(message))
    };
    match error {
        flow::Error::Invalid(mistakes) => {
            Error::Invalid(Vec::from_iter(mistakes.0.iter().map(line)).join("\n"))
        }
        flow::Error::Input(cause) => Error::Invalid(with_flags(&cause)),
        other => other.into(),
    }
}

/// Replaces each key that `advice` names, as `` `key` `` or as `key = "value"`, with its flag.
fn with_flags(advice: &str) -> String {
    FLAGS.iter().fold(advice.to_owned(), |advice, (key, flag)| {
        advice
            .replace(&format!("`{key}`"), flag)
            .replace(&format!(" {key} = \""), &format!(" {flag} \""))
    })
}
