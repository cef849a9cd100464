//! `jadeflow query`.

use std::{path::PathBuf, process::ExitCode};

use anstream::eprintln;
use clap::Args;
use serde_json::{Map, json};

use super::{
    Fleet,
    mapping::Mapping,
    output::{self, Format, FormatOption, milliseconds},
    query_file,
    question::Question,
    up::interruption,
};
use crate::{Answer, Client, Error, Graph, Registry};

const PARTIAL: u8 = 3;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    question: Question,
    /// Ask this file, with no fleet
    #[arg(long, group = "subject", conflicts_with_all = ["area", "min_fidelity", "max_interval"])]
    file: Option<PathBuf>,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: FormatOption,
    #[command(flatten)]
    mapping: Mapping,
}

pub(super) async fn query(options: Options, registry: Registry) -> Result<ExitCode, Error> {
    if let Some(file) = &options.file {
        let question = (&options.question.shape(), &options.question.scope(None)?);
        let answer = query_file::answer((file, &options.mapping), question, &registry)?;
        match options.output.format {
            Format::Json => output::json(&to_json(&answer))?,
            format => output::table(&answer.table, format)?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    if options.mapping.is_given() {
        let advice =
            "the options for reading a file need --file; a sensor has them in the topology";
        return Err(Error::Invalid(advice.to_owned()));
    }
    let graph = options.question.graph(registry)?;
    let has_sinks = graph.as_ref().is_some_and(Graph::has_sinks);
    let ask = async |client: &Client| {
        until_interrupted(options.question.ask(client, graph.as_ref(), None)).await
    };
    let answer = options.fleet.with_client(ask).await?;
    print(&answer, options.output.format, !has_sinks)?;
    let is_enough = answer.is_complete() || options.question.allow_partial;
    if has_sinks && !is_enough {
        eprintln!("warning: the graph's sinks were not written; --allow-partial writes them");
    }
    Ok(exit_code(is_enough))
}

/// Prints an answer, and warns of what it lacks. JSON always has the rows.
pub(super) fn print(answer: &Answer, format: Format, with_rows: bool) -> Result<(), Error> {
    match format {
        Format::Json => output::json(&to_json(answer))?,
        format => {
            if with_rows {
                output::table(&answer.table, format)?;
            }
            eprintln!("{}", summary(answer));
        }
    }
    for missing in &answer.missing {
        eprintln!("warning: partial answer: {} is missing ({})", missing.area, missing.reason);
    }
    Ok(())
}

pub(super) fn exit_code(is_enough: bool) -> ExitCode {
    if is_enough { ExitCode::SUCCESS } else { PARTIAL.into() }
}

/// Drops a job at Ctrl-C, which cancels it and removes its sinks' unfinished files.
pub(super) async fn until_interrupted(
    job: impl Future<Output = Result<Answer, Error>>,
) -> Result<Answer, Error> {
    let interrupted = interruption()?;
    tokio::select! {
        answer = job => answer,
        () = interrupted => Err(Error::Failed("the job was stopped before its end".to_owned())),
    }
}

/// One line on the answer's completeness, unit and latency.
pub(super) fn summary(answer: &Answer) -> String {
    let extent = match answer.is_complete() {
        true => "Complete answer".to_owned(),
        false => format!("PARTIAL answer ({:.0}% coverage)", (answer.coverage * 100.0).floor()),
    };
    let origin = if answer.simulated { " from simulated meters" } else { "" };
    let has = |column: &str| answer.table.schema.find(column).is_ok();
    let unit = match (has("measured") || has("peak_at"), &answer.unit) {
        (true, _) => ", with energy in kWh and peaks in kW".to_owned(),
        (false, unit) => unit.as_ref().map(|unit| format!(", in {unit}")).unwrap_or_default(),
    };
    let verdict = if answer.is_within_slo() { "within" } else { "outside" };
    let expiry =
        answer.expired_before.map(|time| format!(" Retention has deleted readings before {time}."));
    format!(
        "{extent}{origin}{unit}.{} It took {:.1?}, {verdict} the SLO of {}.",
        expiry.unwrap_or_default(),
        answer.latency,
        answer.slo
    )
}

fn to_json(answer: &Answer) -> serde_json::Value {
    let reasons = answer.missing.iter().map(|m| (m.area.clone(), m.reason.to_string().into()));
    json!({
        "complete": answer.is_complete(),
        "coverage": answer.coverage,
        "missing": Vec::from_iter(answer.missing.iter().map(|missing| &missing.area)),
        "expired_before": answer.expired_before.map(|time| time.to_string()),
        "reasons": Map::from_iter(reasons),
        "latency_ms": milliseconds(answer.latency),
        "slo": answer.slo.to_string(),
        "within_slo": answer.is_within_slo(),
        "unit": answer.unit,
        "simulated": answer.simulated,
        "rows": output::json_rows(&answer.table),
    })
}
