//! A job's source of type `sensor`.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Area, Field, Length, Plan, Schema, Settings, Timestamp, Type, Zone,
    reading::{self, Fidelity},
};

/// The readings that a job is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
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
    /// Only sensors that state this fidelity or a better one.
    pub min_fidelity: Option<Fidelity>,
    /// Only sensors that state that they are read at least this often.
    pub max_interval: Option<Length>,
    /// The longest interval that the sensors state, if they differ. The Master fills it in.
    pub longest_interval: Option<Length>,
}

/// Settings that replace those of every sensor source in a plan.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is the setting of that name")]
pub struct Scope {
    pub area: Option<String>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub min_fidelity: Option<f64>,
    pub max_interval: Option<Length>,
}

impl Scope {
    /// Writes the settings that are present into `plan`, to be checked when that is built.
    pub fn apply(&self, plan: &mut Plan) {
        let changes = [
            ("area", self.area.clone().map(Value::from)),
            ("from", self.from.map(|time| time.to_string().into())),
            ("to", self.to.map(|time| time.to_string().into())),
            ("min_fidelity", self.min_fidelity.map(Value::from)),
            ("max_interval", self.max_interval.map(|length| length.to_string().into())),
        ];
        let changes = changes.into_iter().filter_map(|(key, value)| Some((key, value?)));
        for source in plan.sources.iter_mut().filter(|s| s.operator == Selection::OPERATOR) {
            changes.clone().for_each(|(key, value)| source.set(key, value));
        }
    }
}

impl Selection {
    /// The `type` of such a source.
    pub const OPERATOR: &str = "sensor";

    /// The settings that say how long a standing graph waits for its readings.
    pub const TIMING: [&str; 3] = ["lateness", "idle", "patience"];

    /// What the `area` column shows of a node's area.
    pub(super) fn shown<'a>(&self, area: &'a Area) -> &'a str {
        area.truncated(self.area_depth.unwrap_or(usize::MAX))
    }

    /// Reads a source's settings, which may also rename its columns and give them a clock.
    pub(super) fn read(settings: &mut Settings<'_>) -> Option<(Self, Schema)> {
        let (sensor, unit) = (settings.required("sensor"), settings.optional("unit"));
        let (area, area_depth) = (settings.optional("area"), settings.optional("area_depth"));
        let (min_fidelity, max_interval) =
            (settings.optional("min_fidelity"), settings.optional("max_interval"));
        // These matter only in a standing graph, whose file may be tried as a job.
        let _: [Option<Length>; 3] = Self::TIMING.map(|key| settings.optional(key));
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
        Some((
            Self {
                sensor: sensor?,
                area,
                times,
                area_depth,
                unit,
                min_fidelity,
                max_interval,
                longest_interval: None,
            },
            schema,
        ))
    }
}
