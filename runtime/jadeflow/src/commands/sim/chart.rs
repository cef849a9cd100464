//! Latency against load, as an SVG.

use std::path::Path;

use jadeflow_schedule::sim::{Outcome, Policy, Tally};
use plotters::prelude::*;

use super::Curve;
use crate::{
    Error,
    commands::svg::{self, Drawn, FONT, Panel},
};

/// The top of the latency axis, in SLO latencies. Lines leave the chart there.
const CEILING: f64 = 4.0;

pub(super) fn write(file: &Path, curves: &[Curve]) -> Result<(), Error> {
    svg::write(file, (1000, 440), |page| {
        let (left, right) = page.split_horizontally(500);
        draw_quantile(&left, "p99", 0.99, curves)?;
        draw_quantile(&right, "p99.9", 0.999, curves)
    })
}

fn draw_quantile(panel: &Panel, name: &str, share: f64, curves: &[Curve]) -> Drawn {
    let outcomes = curves.iter().flat_map(|(_, outcomes)| outcomes);
    let highest_load = outcomes.map(|outcome| outcome.load).fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(panel)
        .caption(format!("{name} of the worst type of job"), (FONT, 20))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(52)
        .build_cartesian_2d(0.0..highest_load, 0.0..CEILING)?;
    chart
        .configure_mesh()
        .x_desc("Load")
        .y_desc("Latency ÷ the SLO's")
        .label_style((FONT, 15))
        .max_light_lines(0)
        .draw()?;
    chart.draw_series(LineSeries::new([(0.0, 1.0), (highest_load, 1.0)], BLACK))?;
    for (policy, outcomes) in curves {
        let pen = colour(*policy).stroke_width(2);
        let point = |outcome: &Outcome| {
            (outcome.load, Tally::worst(&outcome.types, |tally| tally.relative_quantile(share)))
        };
        let points: Vec<_> = outcomes.iter().map(point).collect();
        let visible = points.iter().filter(|(_, latency)| *latency <= CEILING);
        chart.draw_series(visible.map(|point| Circle::new(*point, 3, pen.filled())))?;
        chart
            .draw_series(LineSeries::new(up_to_ceiling(&points), pen))?
            .label(policy.name())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], pen));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font((FONT, 15));
    Ok(legend.background_style(WHITE).draw()?)
}

/// The line as far as where it first leaves the chart.
fn up_to_ceiling(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let mut line: Vec<_> = points.iter().copied().take_while(|(_, y)| *y <= CEILING).collect();
    if let (Some(&(x, y)), Some((next_x, next_y))) = (line.last(), points.get(line.len())) {
        line.push((x + (next_x - x) * (CEILING - y) / (next_y - y), CEILING));
    }
    line
}

fn colour(policy: Policy) -> RGBColor {
    match policy {
        Policy::Fifo => svg::VERMILION,
        Policy::Priority => svg::PURPLE,
        Policy::Edf => svg::ORANGE,
        Policy::TailGuard => svg::BLUE,
        Policy::Deadline => svg::GREEN,
    }
}
