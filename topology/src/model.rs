//! A `[models.NAME]` table.

use std::collections::{BTreeMap, BTreeSet};

use jadeflow_flow::{Field, Length, Schema, Settings, Type, Zone, reading, unknown};
use jadeflow_learn::{Recipe, Syncing};

use crate::SensorConfig;

/// A ParameterServer and its LocalLearners.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelConfig {
    /// The ParameterServer's host.
    pub server: String,
    /// The sensor that it learns from.
    pub sensor: String,
    /// Other sensors, whose values it reads beside that one's.
    pub with: Vec<String>,
    /// The nodes that take part. If absent, all that have its sensors do.
    pub nodes: Option<Vec<String>>,
    /// The sensor's sampling interval.
    pub tick: Length,
    /// Its features, its label and its learner.
    pub recipe: Recipe,
    /// When statistics travel.
    pub sync: Syncing,
    /// The sensor that takes its predictions on each node.
    pub publish: Option<String>,
}

impl ModelConfig {
    /// The columns that its expressions see, on a site whose clock is `zone`.
    pub fn schema(&self, zone: &Zone) -> Schema {
        Schema { zone: zone.clone(), ..schema(&self.with) }
    }

    /// The sensors that it reads.
    pub fn sensors(&self) -> impl Iterator<Item = &String> {
        [&self.sensor].into_iter().chain(&self.with)
    }

    pub(crate) fn includes(&self, node: &str, sensors: &BTreeMap<String, SensorConfig>) -> bool {
        self.sensors().all(|sensor| sensors.contains_key(sensor))
            && self.nodes.as_ref().is_none_or(|nodes| nodes.iter().any(|name| name == node))
    }

    /// `nodes_of_sensor` is empty in a file for the server's host alone.
    pub(crate) fn read(
        settings: &mut Settings<'_>,
        server: Option<String>,
        nodes_of_sensor: &BTreeMap<String, BTreeSet<String>>,
    ) -> Option<Self> {
        let sensor: Option<String> = settings.required("sensor");
        let (with, nodes) = (settings.list("with").unwrap_or_default(), settings.list("nodes"));
        let sensors = sensor.iter().map(|s| ("sensor", s)).chain(with.iter().map(|s| ("with", s)));
        for (key, sensor) in sensors.filter(|_| !nodes_of_sensor.is_empty()) {
            let Some(having) = nodes_of_sensor.get(sensor) else {
                settings.refuse(key, unknown("sensor", sensor, nodes_of_sensor.keys()));
                continue;
            };
            for node in nodes.iter().flatten().filter(|node| !having.contains(*node)) {
                settings.refuse("nodes", unknown(&format!("node with {sensor}"), node, having));
            }
        }
        let schema = schema(&with);
        settings.check("with", schema.find_all(&with));
        settings.require("tick");
        let (sync, recipe) = (Syncing::read(settings), Recipe::read(settings, &schema));

        let publish: Option<String> = settings.optional("publish");
        if publish.as_ref().is_some_and(|name| !jadeflow_actors::is_valid_host_name(name)) {
            settings.refuse("publish", crate::read::NAME_RULE);
        }
        let recipe = recipe?;
        if publish.is_some() && recipe.label_type(&schema) == Some(Type::Text) {
            settings.refuse("publish", "a sensor holds numbers, so the label cannot be text");
        }
        let (tick, sync) = (recipe.tick()?, sync?);
        Some(Self { server: server?, sensor: sensor?, with, nodes, tick, recipe, sync, publish })
    }
}

fn schema(with: &[String]) -> Schema {
    let mut schema = reading::schema();
    schema.fields.extend(with.iter().map(|sensor| Field::new(sensor, Type::Number)));
    schema
}
