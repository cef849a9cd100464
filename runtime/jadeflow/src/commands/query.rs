//! `jadeflow query`.

use std::{path::PathBuf, process::ExitCode, str::FromStr};

use clap::Args;
use jadeflow_flow::Length;
use serde_json::{Map, json};

use super::{
    Fleet,
    output::{self, Format, FormatOption},
    up::interruption,
};
use crate::{
    Aggregation, Answer, Client, Error, Graph, Job, Period, Query, Registry, Slo, Timestamp, Zone,
};

const PARTIAL: u8 = 3;

#[derive(Args)]
pub(super) struct Options {
    /// The sensor's name in the topology
    #[arg(required_unless_present = "graph")]
    sensor: Option<String>,
    /// Run this graph file, whose sources name the sensors
    #[arg(long, value_name = "FILE", conflicts_with_all = ["sensor", "by", "every", "agg"])]
    graph: Option<PathBuf>,
    /// Only nodes in this area, or in areas inside it
    #[arg(long)]
    area: Option<String>,
    /// Only readings from this date or time on
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only readings before this date or time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// A row for each area, each key, or both
    #[arg(long, value_name = "area[:DEPTH],key", value_delimiter = ',')]
    by: Vec<Grouping>,
    /// A row for each window, such as 15m, 1d, 1w or 1mo
    #[arg(long, value_name = "SIZE")]
    every: Option<Period>,
    /// The zone of days, weeks and months, and of times that have no offset
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    tz: Zone,
    /// The aggregates to compute
    #[arg(
        long,
        value_name = "NAMES",
        value_delimiter = ',',
        default_value = "count,sum,min,max,avg"
    )]
    agg: Vec<String>,
    /// The latency to aim for
    #[arg(long, default_value_t)]
    slo: Slo,
    /// When to settle for a partial answer [default: ten times the SLO, and at least 5s]
    #[arg(long, value_name = "LENGTH", value_parser = |text: &str| Ok::<_, String>(Length::from_str(text)?.positive()?))]
    timeout: Option<Length>,
    /// Exit with 0, and not 3, if some areas did not answer
    #[arg(long)]
    allow_partial: bool,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: FormatOption,
}

#[derive(Clone)]
enum Grouping {
    Area(Option<usize>),
    Key,
}

pub(super) async fn query(options: Options, registry: Registry) -> Result<ExitCode, Error> {
    let graph =
        options.graph.as_ref().map(Graph::load).transpose()?.map(|graph| graph.with(registry));
    let has_sinks = graph.as_ref().is_some_and(|graph| !graph.draft().plan.sinks.is_empty());
    let ask = async |client: &Client| match &graph {
        Some(graph) => options.apply_to_job(client.job(graph))?.await,
        None => options.apply(client.query(options.sensor.as_deref().unwrap_or_default()))?.await,
    };
    let asking = options.fleet.with_client(ask);
    let answer = if has_sinks { until_interrupted(asking).await? } else { asking.await? };
    match options.output.format {
        Format::Json => output::json(&to_json(&answer))?,
        format => {
            if !has_sinks {
                output::table(&answer.table, format)?;
            }
            eprintln!("{}", summary(&answer));
        }
    }
    for missing in &answer.missing {
        eprintln!("warning: partial answer: {} is missing ({})", missing.area, missing.reason);
    }
    let is_enough = answer.is_complete() || options.allow_partial;
    if has_sinks && !is_enough {
        eprintln!("warning: the graph's sinks were not written; --allow-partial writes them");
    }
    Ok(if is_enough { ExitCode::SUCCESS } else { PARTIAL.into() })
}

/// Drops a job at Ctrl-C, which removes its sinks' unfinished files.
async fn until_interrupted(
    job: impl Future<Output = Result<Answer, Error>>,
) -> Result<Answer, Error> {
    let interrupted = interruption()?;
    tokio::select! {
        answer = job => answer,
        () = interrupted => Err(Error::Failed("the job was stopped before its end".to_owned())),
    }
}

impl Options {
    fn time(&self, text: Option<&str>) -> Result<Option<Timestamp>, Error> {
        text.map(|text| Timestamp::parse(text, &self.tz).map_err(Error::Invalid)).transpose()
    }

    fn apply_to_job(&self, job: Job) -> Result<Job, Error> {
        let mut job = self.area.iter().fold(job.slo(self.slo), Job::area);
        job = self.time(self.from.as_deref())?.into_iter().fold(job, Job::from);
        job = self.time(self.to.as_deref())?.into_iter().fold(job, Job::to);
        job = self.timeout.into_iter().map(Into::into).fold(job, Job::timeout);
        Ok(if self.allow_partial { job.allow_partial() } else { job })
    }

    fn apply(&self, query: Query) -> Result<Query, Error> {
        let mut query = query
            .from(self.time(self.from.as_deref())?.unwrap_or(Timestamp::MIN))
            .to(self.time(self.to.as_deref())?.unwrap_or(Timestamp::MAX))
            .aggregate(self.agg.iter().map(|function| Aggregation::new(function.trim(), "value")))
            .slo(self.slo);
        for grouping in &self.by {
            query = match grouping {
                Grouping::Area(None) => query.by_area(),
                Grouping::Area(Some(depth)) => query.by_area_depth(*depth),
                Grouping::Key => query.by_key(),
            };
        }
        if let Some(area) = &self.area {
            query = query.area(area);
        }
        if let Some(period) = self.every {
            query = query.every(period, self.tz.clone());
        }
        if let Some(timeout) = self.timeout {
            query = query.timeout(timeout.into());
        }
        Ok(query)
    }
}

impl FromStr for Grouping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let depth = text.trim().strip_prefix("area:").and_then(|depth| depth.parse().ok());
        match (text.trim(), depth) {
            ("key", _) => Ok(Self::Key),
            ("area", _) | (_, Some(1..)) => Ok(Self::Area(depth)),
            _ => Err("expected area, key, or area:DEPTH with a depth of 1 or more"),
        }
    }
}

/// One line on the answer's completeness, unit and latency.
pub(super) fn summary(answer: &Answer) -> String {
    let extent = match answer.is_complete() {
        true => "Complete answer".to_owned(),
        false => format!("PARTIAL answer ({:.0}% coverage)", (answer.coverage * 100.0).floor()),
    };
    let origin = if answer.simulated { " from simulated meters" } else { "" };
    let unit = answer.unit.as_ref().map(|unit| format!(", in {unit}")).unwrap_or_default();
    let verdict = if answer.is_within_slo() { "within" } else { "outside" };
    format!(
        "{extent}{origin}{unit}. It took {:.1?}, {verdict} the SLO of {}.",
        answer.latency, answer.slo
    )
}

fn to_json(answer: &Answer) -> serde_json::Value {
    let reasons = answer.missing.iter().map(|m| (m.area.clone(), m.reason.to_string().into()));
    json!({
        "complete": answer.is_complete(),
        "coverage": answer.coverage,
        "missing": Vec::from_iter(answer.missing.iter().map(|missing| &missing.area)),
        "reasons": Map::from_iter(reasons),
        "latency_ms": answer.latency.as_micros() as f64 / 1e3,
        "slo": answer.slo.to_string(),
        "within_slo": answer.is_within_slo(),
        "unit": answer.unit,
        "simulated": answer.simulated,
        "rows": output::json_rows(&answer.table),
    })
}
