//! `jadeflow load`.

use std::process::ExitCode;

use anstream::eprintln;
use clap::Args;
use serde_json::json;

use super::{
    Fleet,
    output::{self, FormatOption, milliseconds},
    question::{Question, positive_length},
};
use crate::{Client, Error, Length, Load, Registry};

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    question: Question,
    /// Jobs a second
    #[arg(long)]
    rate: f64,
    /// For how long to send them
    #[arg(long, visible_alias = "for", value_name = "LENGTH", default_value = "10s", value_parser = positive_length)]
    duration: Length,
    /// Send each job to one of these areas, at random
    #[arg(long, value_delimiter = ',', conflicts_with = "area")]
    areas: Vec<String>,
    /// Fixes the arrivals
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: FormatOption,
}

pub(super) async fn load(options: Options, registry: Registry) -> Result<ExitCode, Error> {
    let Options { question, rate, duration, areas, seed, fleet, output } = options;
    let graph = question.graph(registry)?;
    if graph.as_ref().is_some_and(|graph| graph.has_sinks()) {
        return Err(Error::Invalid("a graph for `load` has no sinks".to_owned()));
    }
    let send = async |client: &Client| {
        let job = |number: u64| {
            let area = number.checked_rem(areas.len() as u64).map(|at| areas[at as usize].as_str());
            question.ask(client, graph.as_ref(), area)
        };
        // One job goes first, so that dialling is not timed and a fleet that is away is reported.
        match job(0).await {
            Ok(_) | Err(Error::Overloaded) => {}
            Err(error) => return Err(error),
        }
        Load { rate, length: duration.into(), seed }.run(job).await
    };
    let report = fleet.with_client(send).await?;
    let latency = |percentile| report.latency(percentile).map(milliseconds);
    let figures = json!({
        "sent": report.sent,
        "misses": report.misses,
        "partial": report.partial,
        "refused": report.refused,
        "failed": report.failed,
        "p50_ms": latency(50.0),
        "p99_ms": latency(99.0),
        "p999_ms": latency(99.9),
        "max_ms": latency(100.0),
    });
    output::record(figures, output.format)?;
    report
        .first_failure
        .iter()
        .for_each(|cause| eprintln!("warning: jobs failed, the first with: {cause}"));
    Ok(if report.failed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
