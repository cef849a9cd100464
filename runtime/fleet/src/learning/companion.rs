//! Another sensor of the same node, which a model reads beside its own.

use std::{collections::HashMap, time::Duration};

use jadeflow_flow::{Batch, Column, Error, Length, Timestamp, reading};
use jadeflow_learn::tick_of;
use jadeflow_store::Sensor;
use tokio::sync::watch;

use crate::{SensorState, edge_node::NodeSensor};

/// Gives each row the value that stands at its tick, in the series of its key or the only one.
pub(crate) struct Companion {
    readings: Sensor,
    state: watch::Receiver<SensorState>,
    /// The sensor that the rows are of.
    leader: Sensor,
    tick: Length,
    /// For how many ticks a reading stands.
    reach: i64,
}

impl Companion {
    /// How long a row waits for a reading, beyond the two ticks by which it should have come.
    const GRACE: Duration = Duration::from_secs(10);

    pub fn new(
        sensor: &NodeSensor,
        interval: Option<Length>,
        leader: &Sensor,
        tick: Length,
    ) -> Self {
        let reach = interval.map_or(1, |interval| (interval.nanos() / tick.nanos()).max(1));
        let (readings, state) = (sensor.readings.clone(), sensor.state.subscribe());
        Self { readings, state, leader: leader.clone(), tick, reach }
    }

    /// Whether readings for rows up to `last` may still be on their way.
    pub fn is_awaited(&self, last: Timestamp) -> bool {
        let reaches = |latest| tick_of(last, self.tick) - tick_of(latest, self.tick) < self.reach;
        let given_up = last.shifted(self.tick.nanos().saturating_mul(2)) + Self::GRACE;
        *self.state.borrow() == SensorState::Loading
            || !self.readings.latest().is_some_and(reaches) && Timestamp::now() < given_up
    }

    pub fn values_for(&self, rows: &Batch) -> Result<Column, Error> {
        let (keys, times, _) = reading::columns(rows);
        let (first, last) = Timestamp::bounds(times).into_inner();
        let margin = |ticks: i64| self.tick.nanos().saturating_mul(ticks);
        let mut series: HashMap<String, Vec<(i64, f64)>> = HashMap::new();
        let range = first.shifted(margin(-self.reach - 1))..last.shifted(margin(1));
        self.readings.scan::<Error>(&range, |batch| {
            let (keys, times, values) = reading::columns(&batch);
            let mut points =
                times.iter().map(|t| tick_of(*t, self.tick)).zip(values.iter().copied());
            for run in keys.ids().chunk_by(u32::eq) {
                let key = keys.dictionary().get(run[0]).to_owned();
                series.entry(key).or_default().extend(points.by_ref().take(run.len()));
            }
            Ok(())
        })?;
        // A series that has the key of one of the leader's belongs to that one alone.
        let common =
            self.readings.sole_key().filter(|key| key.is_empty() || !self.leader.has_key(key));
        let value = |key: &str, tick: i64| {
            let points = series.get(key).or_else(|| series.get(common.as_deref()?))?;
            let (then, value) = points[..points.partition_point(|point| point.0 <= tick)].last()?;
            (tick - then < self.reach).then_some(*value)
        };
        let values =
            keys.iter().zip(times).map(|(key, time)| value(key, tick_of(*time, self.tick)));
        Ok(Vec::from_iter(values.map(|value| value.unwrap_or(f64::NAN))).into())
    }
}
