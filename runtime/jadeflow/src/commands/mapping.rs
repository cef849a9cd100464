//! The options that say where in a file a sensor's readings are.

use std::{collections::BTreeSet, path::Path};

use anstream::eprintln;
use clap::Args;
use jadeflow_connectors::{Findings, GraphFile, SensorFile};
use jadeflow_flow::{
    self as flow, Batch, Mistake, Mistakes, OpenSource, Polled, Rejects, Schema, Settings, Source,
    reading::{self, Kind},
};
use serde_json::{Value as Json, json};

use super::{output::plural, question::positive_length};
use crate::{Error, Length, Zone};

/// Each key of a `source` table that a flag sets, with that flag.
const FLAGS: [(&str, &str); 13] = [
    ("time", "--time"),
    ("value", "--value"),
    ("key", "--key"),
    ("where", "--where"),
    ("tz", "--file-tz"),
    ("stamp", "--stamp"),
    ("interval", "--interval"),
    ("ahead", "--ahead"),
    ("records", "--records"),
    ("decimal", "--decimal"),
    ("date_order", "--date-order"),
    ("epoch", "--epoch"),
    ("encoding", "--encoding"),
];

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Reading a file (only what it cannot settle itself)")]
pub(super) struct Mapping {
    /// The column of times, or those of the date and the time of day
    #[arg(long, value_name = "COL[,COL]", value_delimiter = ',')]
    time: Option<Vec<String>>,
    /// The column of values; or, with a column for each meter, "A,B" or a pattern such as "*"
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
    #[arg(long, value_parser = ["start", "end"])]
    pub stamp: Option<String>,
    /// The time between two readings of a series [default with --stamp end: the usual one]
    #[arg(long, value_name = "LENGTH", value_parser = positive_length)]
    pub interval: Option<Length>,
    /// How far in the future a reading may lie [default: 2d]
    #[arg(long, value_name = "LENGTH")]
    ahead: Option<Length>,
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
#[derive(Args, Clone, Default, PartialEq)]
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
    /// The array of a JSON document that holds the records, such as data.readings
    #[arg(long, value_name = "PATH")]
    records: Option<String>,
}

/// A file whose columns are known.
pub(super) struct OpenFile<'a> {
    pub path: &'a Path,
    source: Box<dyn Source>,
    settles_stamp: bool,
    interval: Option<Length>,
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
        Ok(self.open_with_findings(file, zone)?.0)
    }

    /// As [`Self::open`], but refuses to take several meters for one series. Where their stamps differ,
    /// only a column's name can show that.
    pub fn open_meters<'a>(&self, path: &'a Path, zone: &Zone) -> Result<OpenFile<'a>, Error> {
        const METER_NAMES: [&str; 8] =
            ["entityid", "meter", "meterid", "device", "deviceid", "sensor", "sensorid", "lclid"];
        let (file, findings) = self.open_with_findings(path, zone)?;
        let is_meter = |name: &&String| {
            let letters = name.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
            METER_NAMES.contains(&letters.as_str())
        };
        let can_check = self.key.is_none() && path != "-";
        let Some(column) = findings.columns().iter().find(is_meter).filter(|_| can_check) else {
            return Ok(file);
        };
        // Whatever else is wrong with the file is for its real reading to report.
        let mut keys = BTreeSet::new();
        if let Ok(mut keyed) = (Self { key: Some(column.clone()), ..self.clone() }).open(path, zone)
        {
            while keys.len() < 2
                && let Ok(Polled::Rows(batch)) = keyed.source.poll(&mut Rejects::default())
            {
                let named = reading::columns(&batch).0.iter().filter(|key| !key.is_empty());
                keys.extend(BTreeSet::from_iter(named).into_iter().map(String::from));
            }
        }
        match keys.len() {
            0 | 1 => Ok(file),
            _ => Err(file.refuse(format!(
                "column {column:?} names several meters; give it as --key, or pick one with --where"
            ))),
        }
    }

    /// As [`Self::open`], and also tells what is decided about the file.
    pub fn open_with_findings<'a>(
        &self,
        path: &'a Path,
        zone: &Zone,
    ) -> Result<(OpenFile<'a>, Findings), Error> {
        let keys = json!({
            "time": self.time,
            "value": self.value,
            "key": self.key,
            "where": self.condition,
            "tz": self.file_tz,
            "stamp": self.stamp,
            "interval": self.interval,
            "ahead": self.ahead,
        });
        let read = |keys: &mut Settings<'_>| SensorFile::read(keys, Path::new(""), zone);
        let file = self.dialect.configure(path, keys, read)?;
        let (source, findings) = file.open_whole().map_err(|error| explain(error, path))?;
        let (settles_stamp, interval) = (findings.settles_stamp(), findings.interval());
        Ok((OpenFile { path, source, settles_stamp, interval }, findings))
    }
}

impl Dialect {
    /// Opens a file as a table of any columns, with no event time.
    pub fn open_table<'a>(&self, path: &'a Path) -> Result<OpenFile<'a>, Error> {
        let file =
            self.configure(path, json!({}), |keys| GraphFile::read_table(keys, Path::new("")))?;
        let source = file.open().map_err(|error| explain(error, path))?;
        Ok(OpenFile { path, source, settles_stamp: false, interval: None })
    }

    /// Hands `read` the `source` table that says the same as `keys` and these flags.
    fn configure<S>(
        &self,
        path: &Path,
        mut keys: Json,
        read: impl FnOnce(&mut Settings<'_>) -> Option<S>,
    ) -> Result<S, Error> {
        keys["path"] = json!(path.to_string_lossy());
        keys["decimal"] = json!(self.decimal);
        keys["date_order"] = json!(self.date_order);
        keys["epoch"] = json!(self.epoch);
        keys["encoding"] = json!(self.encoding);
        keys["records"] = json!(self.records);
        keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        let mut mistakes = Mistakes::default();
        let origin = Settings::read(&keys, &[""; 0], &mut mistakes, read);
        mistakes.or_ok(origin).map_err(|mistakes| explain(mistakes.into(), path))
    }
}

impl OpenFile<'_> {
    pub fn schema(&self) -> &Schema {
        self.source.schema()
    }

    /// Whether the file itself says which end of its interval the time marks, with a range in one
    /// cell or with columns for a start and an end.
    pub fn settles_stamp(&self) -> bool {
        self.settles_stamp
    }

    /// The interval that was given, or inferred for `--stamp end`.
    pub fn interval(&self) -> Option<Length> {
        self.interval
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
    Error::Invalid(format!("{}: {cause}", name_of(file)))
}

fn name_of(file: &Path) -> String {
    if file == "-" { "standard input".to_owned() } else { file.display().to_string() }
}

fn warn(rejects: &Rejects, file: &Path) {
    for reject in &rejects.first {
        eprintln!("warning: rejected {}: {}", reject.place, with_flags(&reject.reason));
    }
    if rejects.count > rejects.first.len() as u64 {
        eprintln!("warning: rejected {} of {}", plural(rejects.count, "row"), name_of(file));
    }
}

/// Words a source's error for someone who typed flags, and has no `source` table.
fn explain(error: flow::Error, file: &Path) -> Error {
    let line = |Mistake { path, message }: &Mistake| {
        let flag = FLAGS.iter().find(|(key, _)| path.first().is_some_and(|first| first == key));
        let flag = flag.map(|(_, flag)| format!("{flag}: ")).unwrap_or_default();
        let name = name_of(file);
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
