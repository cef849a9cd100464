//! `jadeflow forecast`.

use std::{collections::BTreeSet, num::NonZero, process::ExitCode};

use anstream::eprintln;
use clap::Args;
use jadeflow_flow::Scope;
use jadeflow_learn::forecast::Request;

use super::{
    Fleet,
    output::FormatOption,
    query::{exit_code, print, until_interrupted},
    question::positive_length,
};
use crate::{Answer, Client, Error, Forecast, Length, Slo, Timestamp, Value, Zone};

#[derive(Args)]
pub(super) struct Options {
    /// The sensor's name in the topology
    sensor: String,
    #[command(flatten)]
    reach: Reach,
    /// Only nodes in this area, or in areas inside it
    #[arg(long)]
    area: Option<String>,
    /// Add up the areas that have the same first N places
    #[arg(long, value_name = "N")]
    depth: Option<NonZero<usize>>,
    /// Use only readings before this date or time, and forecast from there
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone in which times are shown and read; each node forecasts by its own clock
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    tz: Zone,
    /// The latency to aim for
    #[arg(long, default_value_t = Forecast::usual_slo())]
    slo: Slo,
    /// When to settle for a partial answer [default: ten times the SLO, and at least 5s]
    #[arg(long, value_name = "LENGTH", value_parser = positive_length)]
    timeout: Option<Length>,
    /// Accept an answer from which some areas are missing: exit with 0 and not 3
    #[arg(long)]
    allow_partial: bool,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: FormatOption,
}

/// What `forecast` and `backtest` ask of the forecaster.
#[derive(Args)]
pub(super) struct Reach {
    /// How far ahead to forecast, up to 366d
    #[arg(long, value_name = "LENGTH", default_value = "24h")]
    pub horizon: Length,
    /// The share of values that prediction intervals should hold, from 0.5 to 0.99
    #[arg(long, value_name = "SHARE", default_value_t = Request::USUAL_LEVEL)]
    pub level: f64,
}

pub(super) async fn forecast(options: Options) -> Result<ExitCode, Error> {
    let Options { sensor, reach, area, depth, to, tz, slo, timeout, .. } = options;
    let to = to.map(|text| Timestamp::parse(&text, &tz)).transpose().map_err(Error::Invalid)?;
    let ask = async |client: &Client| {
        let forecast = client.forecast(sensor).within(Scope { area, to, ..Scope::default() });
        let forecast =
            forecast.horizon(reach.horizon.into()).level(reach.level).shown_in(tz).slo(slo);
        let forecast = depth.into_iter().map(NonZero::get).fold(forecast, Forecast::by_area_depth);
        let forecast = timeout.into_iter().map(Into::into).fold(forecast, Forecast::timeout);
        until_interrupted(forecast.into_future()).await
    };
    let answer = options.fleet.with_client(ask).await?;
    print(&answer, options.output.format, true)?;
    for area in areas_without_intervals(&answer)? {
        eprintln!(
            "warning: {area} has too little history, or too many gaps, for prediction intervals"
        );
    }
    Ok(exit_code(answer.is_complete() || options.allow_partial))
}

fn areas_without_intervals(answer: &Answer) -> Result<BTreeSet<&str>, Error> {
    let column = |name| answer.table.column(name).map_err(Error::Failed);
    let rows = column("area")?.into_iter().zip(column("lower")?);
    Ok(rows
        .filter(|(_, lower)| *lower == Value::Null)
        .filter_map(|(area, _)| area.text())
        .collect())
}
