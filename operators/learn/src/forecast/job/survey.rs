//! The job that settles which times each area's forecast is for.

use std::collections::BTreeMap;

use jadeflow_flow::{
    Batch, Build, BuildOperator, Error, Field, Length, Needs, Operator, Output, Placement, Schema,
    Settings, Texts, Timestamp, Type, codec, reading::Site,
};
use serde::{Deserialize, Serialize};

use super::Scan;
use crate::forecast::{Readings, grid::Grid};

/// The step that gives a row for each area that has readings: its `area`, the `step` of its slowest
/// node in seconds, and the `start` of the first step after its latest reading.
pub struct Survey {
    schema: Schema,
    scan: Scan,
    /// The interval and the latest reading of each series on this node.
    series: Vec<(Length, Timestamp)>,
    areas: BTreeMap<String, Extent>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Extent {
    grid: Grid,
    /// The middle of the latest reading's interval.
    latest: Timestamp,
}

impl Survey {
    fn add(&mut self, area: String, extent: Extent) {
        let Extent { grid, latest } = self.areas.entry(area).or_insert(extent);
        (*grid, *latest) = (extent.grid.max(*grid), extent.latest.max(*latest));
    }
}

/// Notes each series that has a value in `series`.
fn noting(series: &mut Vec<(Length, Timestamp)>) -> impl FnMut(&Site, Readings, Length) {
    |site, readings, interval| {
        series
            .extend(readings.latest(site.meaning.kind, interval).map(|latest| (interval, latest)));
    }
}

impl BuildOperator for Survey {
    const NAME: &'static str = "forecast-survey";

    fn build(_: &mut Settings<'_>, _: &Build<'_>) -> Option<Self> {
        let fields = [("area", Type::Text), ("step", Type::Number), ("start", Type::Time)];
        let fields = fields.map(|(name, value_type)| Field::new(name, value_type)).into();
        let (scan, series, areas) = Default::default();
        Some(Self { schema: Schema { fields, ..Schema::default() }, scan, series, areas })
    }
}

impl Operator for Survey {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn begin_rows(&mut self, site: &Site) {
        self.scan.site = Some(site.clone());
    }

    fn process(&mut self, _: usize, batch: Batch, _: &mut Output) -> Result<(), Error> {
        self.scan.push(&batch, noting(&mut self.series))?;
        self.scan.readings.forget_old();
        Ok(())
    }

    fn end_rows(&mut self) -> Result<(), Error> {
        self.scan.end_series(noting(&mut self.series));
        // The median, so that one odd series does not set the node's step.
        self.series.sort();
        let median = self.series.get(self.series.len().saturating_sub(1) / 2);
        let middles =
            self.series.iter().map(|(interval, start)| start.shifted(interval.nanos() / 2));
        if let (Some(site), Some(&(interval, stamp)), Some(latest)) =
            (self.scan.site.take(), median, middles.max())
        {
            self.add(
                site.area,
                Extent { grid: Grid::through(stamp, interval, &site.zone), latest },
            );
        }
        Ok(())
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        codec::encode(&self.areas)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let areas: BTreeMap<&str, Extent> = codec::decode(snapshot)?;
        areas.into_iter().for_each(|(area, extent)| self.add(area.into(), extent));
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        if watermark == Timestamp::MAX {
            let grids = || self.areas.values().map(|extent| extent.grid.after(extent.latest));
            output.emit(Batch::new(vec![
                Texts::from_iter(self.areas.keys()).into(),
                Vec::from_iter(grids().map(|grid| grid.step().nanos() as f64 / 1e9)).into(),
                Vec::from_iter(grids().map(|grid| grid.start(0))).into(),
            ]))?;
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
