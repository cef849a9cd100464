//! A job's source of type `sensor`.

use std::ops::Range;

use serde_json::json;

use crate::{Area, Field, Schema, Settings, Step, Timestamp, Type, Zone, reading};

/// The readings that a job is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection {
    /// The sensor's name, which is the same on every node that has it.
    pub sensor: String,
    /// Only nodes inside this area.
    pub area: Option<Area>,
    /// Only readings in this range, which includes its start and excludes its end.
    pub times: Range<Timestamp>,
    /// How many places of each node's area the `area` column shows.
    pub area_depth: Option<usize>,
    /// The unit to which values are converted. If absent, the Master picks one of the nodes'.
    pub unit: Option<String>,
}

impl Selection {
    /// The `type` of such a source.
    pub const OPERATOR: &str = "sensor";

    /// Every reading of `sensor`.
    pub fn of(sensor: impl Into<String>) -> Self {
        let times = Timestamp::MIN..Timestamp::MAX;
        Self { sensor: sensor.into(), area: None, times, area_depth: None, unit: None }
    }

    /// Whether it takes in `sensor` on a node in `area`.
    pub fn includes(&self, sensor: &str, area: &Area) -> bool {
        self.sensor == sensor && self.area.as_ref().is_none_or(|wanted| wanted.includes(area))
    }

    /// The source of a job's plan. Its columns are `key`, `time`, `value` and `area`.
    pub fn to_step(&self, id: &str) -> Step {
        let bound = |time, open| (time != open).then(|| Timestamp::to_string(&time));
        let parameters = json!({
            "sensor": self.sensor,
            "area": self.area,
            "from": bound(self.times.start, Timestamp::MIN),
            "to": bound(self.times.end, Timestamp::MAX),
            "area_depth": self.area_depth,
            "unit": self.unit,
        });
        Step::new(id, Self::OPERATOR, &parameters)
    }

    /// Reads a source's settings, which may also rename its columns and give them a clock.
    pub(super) fn read(settings: &mut Settings<'_>) -> Option<(Self, Schema)> {
        let (sensor, unit) = (settings.required("sensor"), settings.optional("unit"));
        let (area, area_depth) = (settings.optional("area"), settings.optional("area_depth"));
        let zone: Zone = settings.optional("tz").unwrap_or_default();
        let mut bound = |key| {
            let text: String = settings.optional(key)?;
            settings.check(key, Timestamp::parse(&text, &zone))
        };
        let times = bound("from").unwrap_or(Timestamp::MIN)..bound("to").unwrap_or(Timestamp::MAX);
        if times.is_empty() {
            let Range { start, end } = times;
            settings.refuse_table(format!("the range from {start} to {end} is empty"));
        }

        let readings = reading::schema();
        let keys = vec![readings.fields.len(), reading::KEY];
        let mut schema = Schema { fields: Vec::new(), time: readings.time, keys, zone };
        for (key, field) in ["key", "time", "value"].into_iter().zip(readings.fields) {
            let name = settings.optional(key).unwrap_or(field.name);
            settings.check(key, schema.add(Field { name, ..field }));
        }
        settings.check("key", schema.add(Field::new("area", Type::Text)));
        Some((Self { sensor: sensor?, area, times, area_depth, unit }, schema))
    }
}
