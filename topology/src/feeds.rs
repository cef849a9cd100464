//! A node's feeds, and the sensors that take from them.

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use jadeflow_connectors::{
    SensorSource,
    feed::{FeedSite, FeedType, OpenFeed, Shape, Treatment},
};
use jadeflow_flow::{Registry, Settings, Zone, reading::Kind, unknown};

use crate::read::named;

/// One connection, and the sensors that it serves.
#[derive(Clone)]
#[non_exhaustive]
pub struct FeedConfig {
    /// Its name or, if it is written out as a sensor's source, that sensor's.
    pub name: String,
    /// The sensors, in the order of their inboxes.
    pub sensors: Vec<String>,
    /// Its settings.
    pub origin: Arc<dyn OpenFeed>,
}

/// Its settings may hold secrets.
impl fmt::Debug for FeedConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "feed {} of {:?}", self.name, self.sensors)
    }
}

/// Reads one node's sources.
pub(crate) struct Feeds<'a> {
    pub registry: &'a Registry,
    /// If not, a type that the registry lacks is taken to be one that the node's own host has.
    pub knows_all_types: bool,
    /// What the ids of its feeds begin with.
    pub id: String,
    pub folder: &'a Path,
    pub zone: &'a Zone,
    /// None stands for one that could not be read.
    pub named: BTreeMap<String, Option<Draft>>,
    pub inline: Vec<Draft>,
}

pub(crate) struct Draft {
    name: String,
    sensors: Vec<String>,
    origin: Box<dyn OpenFeed>,
}

impl Feeds<'_> {
    /// Reads a node's `feeds`.
    pub fn read_named(&mut self, settings: &mut Settings<'_>) {
        self.named =
            named(settings, "feeds", |name, settings| Some(self.feed(name, &[], settings)));
    }

    /// Reads a sensor's `source`.
    pub fn source(
        &mut self,
        sensor: &str,
        kind: Kind,
        settings: &mut Settings<'_>,
    ) -> Option<SensorSource> {
        if SensorSource::TYPES.iter().any(|own| settings.is("type", own)) {
            return SensorSource::read(settings, self.folder, self.zone);
        }
        let treatment = Treatment::read(settings);
        let draft = if settings.has("feed") {
            let name: String = settings.required("feed").unwrap_or_default();
            let known = Vec::from_iter(self.named.keys().cloned());
            let found = self.named.get_mut(&name).ok_or_else(|| unknown("feed", &name, known));
            settings.check("feed", found).and_then(Option::as_mut)
        } else {
            let draft = self.feed(sensor, &SensorSource::TYPES, settings);
            draft.map(|draft| self.inline.push_mut(draft))
        };
        let Some(Draft { sensors, origin, .. }) = draft else {
            // Without its feed, the other keys cannot be judged.
            settings.rest();
            return Some(SensorSource::fed(Shape { is_keyed: true, is_stamped: true }, treatment));
        };
        let shape = origin.add_sensor(settings)?;
        sensors.push(sensor.to_owned());
        if kind == Kind::IntervalEnergy && !shape.is_stamped {
            let why = "or else energy that is sent again would count twice";
            settings.refuse_table(format!("interval-energy needs readings with a `time`, {why}"));
        }
        Some(SensorSource::fed(shape, treatment))
    }

    /// Those that have sensors.
    pub fn finish(self) -> Vec<FeedConfig> {
        let drafts = self.named.into_values().flatten().chain(self.inline);
        let config =
            |Draft { name, sensors, origin }| FeedConfig { name, sensors, origin: origin.into() };
        drafts.filter(|draft| !draft.sensors.is_empty()).map(config).collect()
    }

    /// `others` are the types that would have been right here too.
    fn feed(&self, name: &str, others: &[&str], settings: &mut Settings<'_>) -> Option<Draft> {
        let type_name: Option<String> = settings.required("type");
        let found = type_name.as_ref().map(|it| self.registry.find_extension::<FeedType>("", it));
        let Some(Ok(feed_type)) = found else {
            if let Some(type_name) = type_name.filter(|_| self.knows_all_types) {
                let known =
                    others.iter().copied().chain(self.registry.extension_names::<FeedType>());
                settings.refuse("type", unknown("source type", &type_name, known));
            }
            settings.rest();
            return None;
        };
        let site =
            FeedSite { id: format!("{}.{name}", self.id), folder: self.folder, zone: self.zone };
        let origin = feed_type.read(settings, &site)?;
        Some(Draft { name: name.to_owned(), sensors: Vec::new(), origin })
    }
}
