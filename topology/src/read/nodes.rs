//! Reads the tables of nodes, of their sensors, and of a cluster's compute.

use std::{collections::BTreeMap, fmt::Display, num::NonZeroUsize, ops::RangeInclusive};

use jadeflow_connectors::{SensorSource, influx::InfluxSource};
use jadeflow_flow::{Area, Length, Settings, Zone};
use jadeflow_schedule::placement::Tier;
use serde::de::DeserializeOwned;

use super::{Reader, named, reference};
use crate::{FeedConfig, NodeConfig, RetentionConfig, SensorConfig, feeds::Feeds};

impl Reader {
    pub fn node(&mut self, name: &str, settings: &mut Settings<'_>) -> Option<NodeConfig> {
        let host = reference(settings, "host", "host", &self.hosts);
        let cluster = reference(settings, "cluster", "cluster", &self.clusters);
        if let (Some(host), Some(cluster)) = (&host, &cluster) {
            self.check_reach([host, cluster], settings);
        }
        let (area, zone) = (published_area(settings), settings.optional("tz").unwrap_or_default());
        let ((pods, speed), lends) = (power(settings), settings.optional("lend").unwrap_or(false));
        let reservable = within(settings, "reservable", 0.0..=1.0).unwrap_or(0.8);
        let queue = settings.optional("queue").unwrap_or_default();
        let (registry, folder) = (self.registry.clone(), self.folder.clone());
        let mut feeds = Feeds {
            registry: &registry,
            knows_all_types: self.known_hosts.iter().any(|known| host.as_ref() == Some(known)),
            id: format!("jadeflow.{}.{name}", self.fleet_name),
            folder: &folder,
            zone: &zone,
            named: BTreeMap::new(),
            inline: Vec::new(),
        };
        feeds.read_named(settings);
        let sensors = named(settings, "sensors", |sensor, settings| {
            let config = self.sensor((name, sensor), &mut feeds, settings);
            host.iter().for_each(|host| self.check_writes([host, name, sensor], &config, settings));
            Some(config)
        });
        let feeds = feeds.finish();
        host.iter().for_each(|host| self.check_claims([host, name], &feeds, settings));
        Some(NodeConfig {
            host: host?,
            cluster: cluster?,
            area: area?,
            zone,
            pods,
            reservable,
            queue,
            tier: Tier::Node,
            speed,
            lends,
            sensors,
            feeds,
        })
    }

    fn sensor(
        &mut self,
        (node, name): (&str, &str),
        feeds: &mut Feeds<'_>,
        settings: &mut Settings<'_>,
    ) -> SensorConfig {
        self.nodes_of_sensor.entry(name.to_owned()).or_default().insert(node.to_owned());
        settings.require("source");
        let kind = settings.optional("kind").unwrap_or_default();
        let source = settings.table("source", |settings| feeds.source(name, kind, settings));
        let interval = settings.optional("interval").map(Length::positive);
        let interval = interval.and_then(|interval| settings.check("interval", interval));
        let sensor = SensorConfig {
            interval: interval.or_else(|| source.as_ref()?.interval()),
            fidelity: settings.optional("fidelity"),
            share: settings.optional("share").unwrap_or(true),
            kind,
            unit: settings.optional("unit"),
            share_keys: settings.optional("share_keys").unwrap_or_default(),
            share_rows: settings.optional("share_rows").unwrap_or_default(),
            retention_age: settings.table("retention", RetentionConfig::read_age),
            source,
            is_published: false,
        };
        self.sources.extend(sensor.source.clone().map(|s| (node.to_owned(), name.to_owned(), s)));
        let stamps_end = |source: &SensorSource| {
            source.influx().is_some_and(InfluxSource::stamps_end)
                || source.treatment().is_some_and(|treatment| treatment.stamps_end)
        };
        if sensor.source.as_ref().is_some_and(stamps_end) && sensor.interval.is_none() {
            settings.refuse("source", "stamp = \"end\" needs an `interval`");
        }
        sensor
    }

    fn check_claims(
        &mut self,
        [host, node]: [&str; 2],
        feeds: &[FeedConfig],
        settings: &mut Settings<'_>,
    ) {
        for (feed, claim) in feeds.iter().filter_map(|feed| Some((feed, feed.origin.claim()?))) {
            let user = format!("sensor {} on node {node}", feed.sensors[0]);
            if let Some(other) = self.claims.insert((host.to_owned(), claim.clone()), user.clone())
            {
                let fix = format!("let one [nodes.{node}.feeds.NAME] serve both");
                settings.refuse_table(format!("{other} and {user} both use {claim}; {fix}"));
            }
        }
    }

    /// Checks that an `influx` sensor can be written to, and that no job would count a line twice.
    fn check_writes(
        &mut self,
        [host, node, sensor]: [&str; 3],
        config: &SensorConfig,
        settings: &mut Settings<'_>,
    ) {
        let Some(lines) = config.source.as_ref().and_then(SensorSource::influx) else { return };
        if self.unwritable_hosts.contains(host) {
            let needs = "`http`, to be written to, and a `token` such as \"${JADEFLOW_TOKEN}\"";
            settings.refuse("source", format!("host {host:?} needs {needs}"));
        }
        let others = self.written.entry((host.to_owned(), sensor.to_owned())).or_default();
        if let Some((other, _)) = others.iter().find(|(_, theirs)| theirs.overlaps(lines)) {
            let fix = "tell them apart with `tags` or `database`";
            settings.refuse("source", format!("node {other:?} takes the same lines; {fix}"));
        }
        others.push((node.to_owned(), lines.clone()));
    }

    /// Reads a server or a cloud host of a cluster, as a node that has no sensors.
    pub fn compute(
        &mut self,
        (cluster, name): (&str, &str),
        settings: &mut Settings<'_>,
    ) -> Option<NodeConfig> {
        let host = match self.hosts.iter().find(|host| *host == name && !settings.has("host")) {
            Some(namesake) => Some(namesake.clone()),
            None => reference(settings, "host", "host", &self.hosts),
        };
        if self.nodes.iter().any(|node| node == name) {
            settings
                .refuse_table("a node has this name too; give this another, and say its `host`");
        }
        self.nodes.push(name.to_owned());
        let tier = settings.optional("tier").unwrap_or(Tier::Server);
        if tier == Tier::Node {
            settings.refuse("tier", "must be \"server\" or \"cloud\"");
        }
        host.iter().for_each(|host| self.check_reach([host, cluster], settings));
        let (pods, speed) = power(settings);
        Some(NodeConfig {
            host: host?,
            cluster: cluster.to_owned(),
            area: cluster.parse().ok()?,
            zone: Zone::default(),
            pods,
            reservable: 0.0,
            queue: Default::default(),
            tier,
            speed,
            lends: true,
            sensors: BTreeMap::new(),
            feeds: Vec::new(),
        })
    }

    fn check_reach(&self, [host, cluster]: [&str; 2], settings: &mut Settings<'_>) {
        let parent = self.host_of_cluster.get(cluster).filter(|parent| *parent != host);
        if let Some(parent) = parent.filter(|parent| self.dial_only_hosts.contains(*parent)) {
            settings.refuse(
                "cluster",
                format!("its host {parent:?} needs an address for this node to dial"),
            );
        }
    }
}

/// A node's pods, and its speed.
fn power(settings: &mut Settings<'_>) -> (Option<usize>, f64) {
    let pods = within(settings, "pods", 1..=NodeConfig::MAX_PODS);
    (pods, within(settings, "speed", 0.01..=100.0).unwrap_or(1.0))
}

/// A node's area, cut to as many places as its owner lets others see.
fn published_area(settings: &mut Settings<'_>) -> Option<Area> {
    let area: Option<Area> = settings.required("area");
    let depth = settings.optional("publish_depth").map_or(usize::MAX, NonZeroUsize::get);
    area?.truncated(depth).parse().ok()
}

fn within<T: DeserializeOwned + PartialOrd + Display>(
    settings: &mut Settings<'_>,
    key: &'static str,
    range: RangeInclusive<T>,
) -> Option<T> {
    let number = Some(settings.optional(key)?).filter(|number| range.contains(number));
    settings.check(key, number.ok_or(format!("must be from {} to {}", range.start(), range.end())))
}
