//! `jadeflow drift`.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anstream::eprintln;
use clap::Args;
use jadeflow_flow::Type;
use jadeflow_learn::{Drift, Study, check_features};
use plotters::prelude::*;
use serde_json::json;

use super::{
    labelled::LabelledFile,
    mapping::Dialect,
    output::{self, Format, FormatOption, plural},
    svg::{self, BLUE, Drawn, FONT, ORANGE, Panel},
};
use crate::{Error, Registry};

#[derive(Args)]
pub(super) struct Options {
    /// A table whose rows are in order of time
    file: PathBuf,
    /// Measure a model that predicts this column from the others
    #[arg(long, value_name = "COL", required_unless_present = "value")]
    label: Option<String>,
    /// Columns that are no features
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    ignore: Vec<String>,
    /// gaussian, categorical, availability, ridge, or a model of this binary's own
    #[arg(long, value_name = "NAME", default_value = "gaussian")]
    model: String,
    /// Measure instead a forecast of this column, by support vector regression
    #[arg(long, value_name = "COL", conflicts_with_all = ["label", "ignore", "model"])]
    value: Option<String>,
    /// How many values that forecast foresees
    #[arg(long, value_name = "N", default_value = "5", conflicts_with = "label")]
    points: NonZeroUsize,
    /// The rows that a model is trained on before it is frozen
    #[arg(long, value_name = "ROWS", default_value = "100")]
    window: NonZeroUsize,
    /// The greatest age at which it is scored
    #[arg(long, value_name = "ROWS", default_value = "200")]
    max_age: NonZeroUsize,
    /// Draw accuracy against age, with the fitted curve
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    output: FormatOption,
    #[command(flatten)]
    dialect: Dialect,
}

/// Below this share of the variance, the curve's figures mean little.
const POOR_FIT: f64 = 0.5;

pub(super) fn drift(options: &Options, registry: &Registry) -> Result<(), Error> {
    let Options { file, ignore, model, dialect, .. } = options;
    let study = Study { window: options.window, oldest: options.max_age };
    let drift = if let Some(label) = &options.label {
        let rows = LabelledFile::open(file, dialect, label, ignore, model, registry)?;
        let (design, mut kept) = (rows.design.clone(), Vec::new());
        rows.read(|features, label| {
            check_features(features, features.len())?;
            kept.push((Box::<[f64]>::from(features), label.clone()));
            Ok(())
        })?;
        study.of_model(&design, &kept)
    } else {
        let series = read_series(file, dialect, options.value.as_deref().unwrap_or_default())?;
        study.of_forecast(&series, options.points)
    };
    let drift = drift.map_err(|cause| Error::Invalid(format!("{}: {cause}", file.display())))?;
    if let Some(chart) = &options.svg {
        svg::write(chart, (760, 440), |page| draw(page, &drift))?;
    }
    print(&drift, options.output.format)
}

fn read_series(path: &Path, dialect: &Dialect, name: &str) -> Result<Vec<f64>, Error> {
    let file = dialect.open_table(path)?;
    let column = file.schema().find(name).map_err(|cause| file.refuse(cause))?;
    if file.schema().fields[column].value_type != Type::Number {
        return Err(file.refuse(format!("column {name:?} does not hold numbers")));
    }
    let mut series = Vec::new();
    file.read(|batch| {
        series.extend(batch.columns()[column].numbers());
        Ok(())
    })?;
    let gaps = series.extract_if(.., |value| check_features(&[*value], 1).is_err()).count();
    if gaps > 0 {
        eprintln!("warning: skipped {} in which {name:?} is missing", plural(gaps as u64, "row"));
    }
    Ok(series)
}

fn print(drift: &Drift, format: Format) -> Result<(), Error> {
    let Drift { curve, points, .. } = drift;
    let fit = curve.explained_variance(points);
    let mut record = json!({
        "scf": curve.steepness,
        "toi": curve.midpoint,
        "cou": 100.0 * drift.contribution_of_updates,
        "dsd": 100.0 * drift.depreciation_by_stale_data,
        "fresh": curve.fresh,
        "stale": curve.stale,
        "inflection": curve.inflection(),
        "slope": curve.slope_at_midpoint(),
        "r2": fit,
        "starts": drift.starts,
    });
    if format == Format::Json {
        let point = |(age, accuracy): &(f64, f64)| json!({ "age": age, "accuracy": accuracy });
        record["points"] = points.iter().map(point).collect();
    }
    output::record(record, format)?;
    if fit < POOR_FIT || curve.stale >= curve.fresh {
        eprintln!("warning: accuracy shows no clear fall with age, so SCF and TOI mean little");
    } else if points.last().is_some_and(|(oldest, _)| curve.midpoint > *oldest) {
        eprintln!(
            "warning: TOI lies beyond the ages measured; raise --max-age to see the fall end"
        );
    }
    Ok(())
}

fn draw(page: &Panel, Drift { curve, points, .. }: &Drift) -> Drawn {
    const SEGMENTS: u32 = 200;
    let oldest = points.iter().map(|point| point.0).fold(1.0, f64::max);
    let ages = (0..=SEGMENTS).map(|step| oldest.powf(f64::from(step) / f64::from(SEGMENTS)));
    let line: Vec<_> = ages.map(|age| (age, curve.at(age))).collect();
    let percent = |&(age, accuracy): &(f64, f64)| (age, 100.0 * accuracy);
    let levels = || points.iter().chain(&line).map(|point| percent(point).1);
    let (low, high) = (levels().fold(100.0, f64::min), levels().fold(0.0, f64::max));
    let margin = 0.1 + (high - low) / 10.0;
    let title = format!("SCF {:.2}, TOI {:.0} rows", curve.steepness, curve.midpoint);
    let mut chart = ChartBuilder::on(page)
        .caption(title, (FONT, 20))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(60)
        .build_cartesian_2d(0.0..oldest, low - margin..high + margin)?;
    chart
        .configure_mesh()
        .x_desc("Age of a frozen model, in rows")
        .y_desc("Accuracy, %")
        .x_label_formatter(&|age| format!("{age}"))
        .label_style((FONT, 15))
        .max_light_lines(0)
        .draw()?;
    chart.draw_series(LineSeries::new(line.iter().map(percent), ORANGE.stroke_width(2)))?;
    chart.draw_series(points.iter().map(|point| Circle::new(percent(point), 3, BLUE.filled())))?;
    Ok(())
}
