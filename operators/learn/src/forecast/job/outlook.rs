//! The job that forecasts on each node, and adds the forecasts up by area.

use std::{collections::BTreeMap, time::Duration};

use jadeflow_flow::{
    Batch, Build, BuildOperator, Error, Field, Length, Needs, Operator, Output, Placement, Schema,
    Settings, Table, Texts, Timestamp, Type, Value, codec, reading::Site,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Scan;
use crate::forecast::{
    Forecast, Readings, Request, grid::Grid, outlook::coming_values, total::Total,
};

/// How much history a node learns from, unless that is fewer steps than these.
const HISTORY: Length = Length::seconds(26 * 7 * 86_400);
const LEAST_HISTORY_STEPS: i64 = 1000;
const COLUMNS: [(&str, Type); 8] = [
    ("area", Type::Text),
    ("start", Type::Time),
    ("end", Type::Time),
    ("value", Type::Number),
    ("lower", Type::Number),
    ("upper", Type::Number),
    ("method", Type::Text),
    ("share", Type::Number),
];

/// The step that gives a row for each area and coming step.
///
/// Its last column is the `share` of the area's nodes that had readings to go by. An area in which
/// none had gets one row, which is otherwise null.
pub struct Outlook {
    schema: Schema,
    request: Request,
    /// Each area's slots, of which slot 0 is the first to forecast.
    grids: BTreeMap<String, Grid>,
    scan: Scan,
    /// The sum of this node's series, unless the survey missed its area.
    total: Option<(Grid, Total)>,
    areas: BTreeMap<String, Sum>,
}

/// The sum of some nodes' forecasts.
#[derive(Default, Serialize, Deserialize)]
struct Sum {
    /// How many nodes or clusters were added here. A tier does not tell the next how many it has.
    #[serde(skip)]
    parts: f64,
    /// The share of them that gave a forecast.
    share: f64,
    forecasts: Vec<Forecast>,
}

impl Outlook {
    /// Its settings for the areas in a [`Survey`](super::Survey)'s table, and the time from which
    /// it needs readings.
    pub fn settings(request: Request, survey: &Table) -> (serde_json::Value, Option<Timestamp>) {
        let grid = |row: Vec<Value>| {
            let [area, step, start] = row[..] else { return None };
            let step = Duration::try_from_secs_f64(step.number()?).ok()?;
            Some((area.text()?.to_owned(), Grid::new(step.into(), start.time()?)))
        };
        let grids = BTreeMap::from_iter(survey.rows().filter_map(grid));
        let from = grids.values().map(|grid| grid.start(-history_steps(*grid) - 1)).min();
        (json!({ "request": request, "grids": grids }), from)
    }

    fn rows(&self, area: &str, sum: &Sum) -> Batch {
        let Sum { share, forecasts, .. } = sum;
        let (rows, grid) = (forecasts.len().max(1), self.grids.get(area));
        let time = |slot: usize| grid.map_or(Timestamp::NULL, |grid| grid.start(slot as i64));
        let numbers = |number: fn(&Forecast) -> Option<f64>| {
            Vec::from_iter(
                (0..rows).map(|row| forecasts.get(row).and_then(number).unwrap_or(f64::NAN)),
            )
        };
        let is_modelled = |row: usize| forecasts.get(row).is_some_and(|f| f.is_modelled);
        let method = |row| if is_modelled(row) { "model" } else { "baseline" };
        Batch::new(vec![
            Texts::repeat(area, rows).into(),
            Vec::from_iter((0..rows).map(time)).into(),
            Vec::from_iter((1..=rows).map(time)).into(),
            numbers(|forecast| Some(forecast.value)).into(),
            numbers(|forecast| Some(forecast.bounds?[0])).into(),
            numbers(|forecast| Some(forecast.bounds?[1])).into(),
            Texts::from_iter((0..rows).map(method)).into(),
            vec![*share; rows].into(),
        ])
    }
}

fn history_steps(grid: Grid) -> i64 {
    grid.steps_in(HISTORY).max(LEAST_HISTORY_STEPS)
}

/// Adds each series to `total`.
fn adding(total: &mut Option<(Grid, Total)>) -> impl FnMut(&Site, Readings, Length) {
    move |site, readings, interval| {
        if let Some((grid, total)) = total {
            total.add(readings.slots(site.meaning.kind, interval, *grid));
        }
    }
}

impl Sum {
    /// Bounds add too, as if all nodes erred together. Where they do not, the interval is wider
    /// than it need be.
    fn add(&mut self, other: Self) {
        self.parts += 1.0;
        self.share += (other.share - self.share) / self.parts;
        if self.forecasts.is_empty() {
            self.forecasts = other.forecasts;
            return;
        }
        for (own, other) in self.forecasts.iter_mut().zip(other.forecasts) {
            own.value += other.value;
            own.baseline += other.baseline;
            own.bounds = own.bounds.zip(other.bounds).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]);
            own.is_modelled |= other.is_modelled;
        }
    }
}

impl BuildOperator for Outlook {
    const NAME: &'static str = "forecast-outlook";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let (request, grids) = (settings.required("request"), settings.required("grids"));
        let fields = COLUMNS.map(|(name, value_type)| Field::new(name, value_type)).into();
        let schema = Schema { fields, zone: build.input.zone.clone(), ..Schema::default() };
        let (scan, total, areas) = Default::default();
        Some(Self { schema, request: request?, grids: grids?, scan, total, areas })
    }
}

impl Operator for Outlook {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn begin_rows(&mut self, site: &Site) {
        let grid = self.grids.get(&site.area).copied();
        self.total = grid.map(|grid| (grid, Total::new(grid, history_steps(grid))));
        self.scan.site = Some(site.clone());
    }

    fn process(&mut self, _: usize, batch: Batch, _: &mut Output) -> Result<(), Error> {
        self.scan.push(&batch, adding(&mut self.total))
    }

    fn end_rows(&mut self) -> Result<(), Error> {
        self.scan.end_series(adding(&mut self.total));
        if let Some(Site { area, zone, .. }) = self.scan.site.take() {
            let series = self.total.take().map(|(_, total)| total.series(zone));
            let forecasts = series.and_then(|series| coming_values(&series, self.request));
            let share = f64::from(forecasts.is_some());
            let sum = Sum { parts: 1.0, share, forecasts: forecasts.unwrap_or_default() };
            self.areas.entry(area).or_default().add(sum);
        }
        Ok(())
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        codec::encode(&self.areas)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let areas: BTreeMap<&str, Sum> = codec::decode(snapshot)?;
        for (area, sum) in areas {
            self.areas.entry(area.into()).or_default().add(sum);
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        if watermark == Timestamp::MAX {
            self.areas.iter().try_for_each(|(area, sum)| output.emit(self.rows(area, sum)))?;
        }
        Ok(watermark)
    }

    fn needs(&self, _: usize, _: &Needs) -> Needs {
        Scan::needs()
    }

    fn placement(&self) -> Placement {
        Placement::Merged
    }
}
