//! `jadeflow inspect`.

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;
use jadeflow_connectors::{Findings, Omitted};
use jadeflow_flow::{Batch, Timestamp, reading};
use serde_json::{Map, Value as Json, json};

use super::{
    mapping::Mapping,
    output::{self, Format, FormatOption},
};
use crate::{Error, Zone};

#[derive(Args)]
pub(super) struct Options {
    /// The file, a pattern such as "exports/*.csv", or - for standard input
    file: PathBuf,
    /// The zone in which times are shown
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    tz: Zone,
    #[command(flatten)]
    output: FormatOption,
    #[command(flatten)]
    mapping: Mapping,
}

/// What the readings come to.
#[derive(Default)]
struct Summary {
    valid: u64,
    missing: u64,
    sum: f64,
    /// The least and the greatest, of the valid readings only.
    values: Option<(f64, f64)>,
    times: Option<(Timestamp, Timestamp)>,
    /// A sensor's file has one dictionary of keys, so ids tell its series apart.
    series: BTreeSet<u32>,
}

pub(super) fn inspect(options: &Options) -> Result<(), Error> {
    let Options { file, tz, output, mapping } = options;
    let (file, findings) = mapping.open_with_findings(file, tz)?;
    let mut summary = Summary::default();
    let rejected = file.read(|batch| {
        summary.add(&batch);
        Ok(())
    })?;
    let (mut report, source) =
        (summary.report(rejected, findings.omitted(), tz), findings.source());
    match output.format {
        Format::Table => return describe(&report, &findings, mapping),
        Format::Csv => report["source"] = inline_table(&source)?.into(),
        Format::Json => report["source"] = source.into(),
    }
    output::record(report, output.format)
}

impl Summary {
    fn add(&mut self, readings: &Batch) {
        let (keys, times, values) = reading::columns(readings);
        self.series.extend(keys.ids().chunk_by(u32::eq).map(|run| run[0]));
        for (&time, &value) in times.iter().zip(values) {
            if value.is_nan() {
                self.missing += 1;
                continue;
            }
            let (least, greatest) = self.values.unwrap_or((value, value));
            let (first, last) = self.times.unwrap_or((time, time));
            (self.valid, self.sum) = (self.valid + 1, self.sum + value);
            self.values = Some((least.min(value), greatest.max(value)));
            self.times = Some((first.min(time), last.max(time)));
        }
    }

    fn report(&self, rejected: u64, omitted: Omitted, zone: &Zone) -> Json {
        let ((min, max), (first, last)) = (self.values.unzip(), self.times.unzip());
        let show = |time: Timestamp| time.in_zone(zone).to_string();
        json!({
            "valid": self.valid,
            "missing": self.missing + omitted.voids,
            "rejected": rejected,
            "repeated": omitted.repeats,
            "series": self.series.len(),
            "min": min,
            "max": max,
            "avg": self.values.map(|_| self.sum / self.valid as f64),
            "sum": self.values.map(|_| self.sum),
            "first": first.map(show),
            "last": last.map(show),
        })
    }
}

/// Prints how the file is laid out, what it holds, and the lines for a sensor's table.
fn describe(report: &Json, findings: &Findings, mapping: &Mapping) -> Result<(), Error> {
    let mut lines = String::new();
    for (label, fact) in findings.layout() {
        lines += &format!("{label:<10} {}\n", fact.replace(char::is_control, "\u{FFFD}"));
    }
    output::print(|out| writeln!(out, "{lines}"))?;
    output::record(report.clone(), Format::Table)?;

    let mut lines = "\n# For [nodes.NODE.sensors.SENSOR] in a topology:\n".to_owned();
    for (key, value) in
        [("kind", mapping.kind.map(|kind| kind.to_string())), ("unit", mapping.unit.clone())]
    {
        lines.extend(value.map(|value| format!("{key} = {}\n", toml::Value::from(value))));
    }
    let source = inline_table(&findings.source())?;
    output::print(|out| writeln!(out, "{lines}source = {source}"))
}

fn inline_table(source: &Map<String, Json>) -> Result<String, Error> {
    let table = toml::Value::try_from(source);
    Ok(table.map_err(|cause| Error::Failed(format!("cannot write TOML: {cause}")))?.to_string())
}
