//! `jadeflow query`.

use std::process::ExitCode;

use clap::Args;
use serde_json::{Map, json};

use super::{
    Fleet,
    output::{self, Format, FormatOption, milliseconds},
    question::Question,
    up::interruption,
};
use crate::{Answer, Client, Error, Graph, Registry};

const PARTIAL: u8 = 3;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: FormatOption,
}

pub(super) async fn query(options: Options, registry: Registry) -> Result<ExitCode, Error> {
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
        "latency_ms": milliseconds(answer.latency),
        "slo": answer.slo.to_string(),
        "within_slo": answer.is_within_slo(),
        "unit": answer.unit,
        "simulated": answer.simulated,
        "rows": output::json_rows(&answer.table),
    })
}
