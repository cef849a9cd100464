//! The part of a topology that one host or client needs, and may know.
//!
//! It is cut from the settings as they were written, so no variable's value gets into it.

use std::{collections::BTreeSet, path::Path};

use jadeflow_connectors::SensorSource;
use jadeflow_schedule::placement::Tier;
use serde_json::{Map, Value, json};

use crate::{Holder, NodeConfig, SensorConfig, Topology};

impl Topology {
    /// Whether a running host has to start again to follow a `newer` topology. It need not for
    /// other hosts' nodes, which register by themselves.
    pub fn differs_for(&self, host: &str, newer: &Self) -> bool {
        let holder = Holder::Host(host.to_owned());
        let [mut old, mut new] = [self, newer].map(|it| it.slice(&holder, |_| true));
        let listed =
            |slice: &Value| Vec::from_iter(entries(&slice["hosts"]).map(|(name, _)| name.clone()));
        let (old_hosts, new_hosts) = (listed(&old), listed(&new));
        for slice in [&mut old, &mut new] {
            retain(&mut slice["hosts"], |name, _| {
                old_hosts.contains(name) && new_hosts.contains(name)
            });
            retain(&mut slice["nodes"], |_, node| node["host"] == host);
        }
        old != new
    }

    pub(crate) fn slice(&self, holder: &Holder, has_file: impl Fn(&Path) -> bool) -> Value {
        let written = &self.document.written;
        let is_own = |host: &String| matches!(holder, Holder::Host(own) if own == host);
        let (is_admin, is_reader) =
            (matches!(holder, Holder::Admin(_)), matches!(holder, Holder::Reader(_)));
        let leads = |cluster: &String| is_admin || is_own(&self.clusters[cluster].host);
        let joined = BTreeSet::from_iter(
            self.nodes.values().filter(|it| is_own(&it.host)).map(|it| &it.cluster),
        );
        let (is_master, has_cluster) =
            (self.master.iter().any(is_own), self.clusters.keys().any(leads));
        let mut slice =
            json!({ "name": self.name, "certificate_lifetime": self.certificate_lifetime });
        let mut hosts = BTreeSet::from_iter(self.hosts.keys().filter(|host| is_own(host)));

        let is_known = |node: &NodeConfig| is_own(&node.host) || leads(&node.cluster);
        for (name, cluster) in &self.clusters {
            let is_owned = *holder == Holder::Owner(name.clone());
            if leads(name) {
                slice["clusters"][name] = written["clusters"][name].clone();
            } else if is_master || is_reader || is_owned || joined.contains(name) {
                slice["clusters"][name]["host"] = json!(cluster.host);
            } else {
                continue;
            }
            hosts.insert(&cluster.host);
        }
        for (name, node) in &self.nodes {
            // A node dials those of its cluster that have an address.
            if is_known(node)
                || joined.contains(&node.cluster) && self.hosts[&node.host].address.is_some()
            {
                hosts.insert(&node.host);
            }
            match (is_known(node), node.tier) {
                (false, _) => {}
                (_, Tier::Node) if is_own(&node.host) => {
                    slice["nodes"][name] = written["nodes"][name].clone()
                }
                (_, Tier::Node) => slice["nodes"][name] = outline(node, is_admin),
                _ => {
                    let compute = written["clusters"][&node.cluster]["compute"][name].clone();
                    slice["clusters"][&node.cluster]["compute"][name] = compute;
                }
            }
        }
        let is_below_clusters = !joined.is_empty() || matches!(holder, Holder::Owner(_));
        let is_server = self.models.values().any(|model| is_own(&model.server));
        if let Some(master) = self
            .master
            .as_ref()
            .filter(|_| is_master || has_cluster || is_server || !is_below_clusters)
        {
            slice["master"]["host"] = json!(master);
            hosts.insert(master);
        }
        for (name, model) in &self.models {
            let learns = self
                .nodes
                .iter()
                .any(|(node, it)| is_own(&it.host) && model.includes(node, &it.sensors));
            if learns || has_cluster || is_own(&model.server) || !matches!(holder, Holder::Host(_))
            {
                slice["models"][name] = written["models"][name].clone();
                if let Some(nodes) = &model.nodes {
                    let known =
                        nodes.iter().filter(|node| self.nodes.get(*node).is_some_and(is_known));
                    slice["models"][name]["nodes"] = known.cloned().collect();
                }
                hosts.insert(&model.server);
            }
        }

        let services = self
            .services
            .iter()
            .filter(|_| is_master)
            .map(|(name, it)| ("services", name, &it.graph));
        let graphs = self.graphs.iter().map(|(name, file)| ("graphs", name, file));
        let tasks = self.tasks.iter().map(|(name, it)| ("tasks", name, &it.graph));
        for (section, name, file) in services.chain(graphs).chain(tasks).filter(|it| has_file(it.2))
        {
            slice[section][name] = written[section][name].clone();
            slice[section][name]["graph"] = json!(self.relative(file));
        }
        for name in hosts {
            slice["hosts"][name] = written["hosts"][name].clone();
            retain(&mut slice["hosts"][name], |key, _| is_own(name) || key == "address");
        }
        slice
    }
}

/// Another host's node: what it publishes, and nothing of its devices. An admin imports into any sensor.
fn outline(node: &NodeConfig, is_for_admin: bool) -> Value {
    let mut outline =
        json!({ "host": node.host, "cluster": node.cluster, "area": node.area, "tz": node.zone });
    for (name, sensor) in &node.sensors {
        let SensorConfig { kind, unit, interval, fidelity, share, source, .. } = sensor;
        let is_derived = node.derived_sensors().any(|derived| derived == name);
        if !sensor.is_published && (*share || is_derived || is_for_admin) {
            let share_keys =
                sensor.share_keys || !source.as_ref().is_none_or(SensorSource::is_keyed);
            let source = json!({ "type": if is_derived { "graph" } else { "input" } });
            let settings = &mut outline["sensors"][name];
            *settings = json!({ "kind": kind, "unit": unit, "interval": interval, "fidelity": fidelity,
                "share": share, "share_keys": share_keys, "source": source });
            retain(settings, |_, value| !value.is_null());
        }
    }
    outline
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// What is no table becomes an empty one.
fn retain(table: &mut Value, keep: impl Fn(&String, &Value) -> bool) {
    let kept = entries(table).filter(|(key, value)| keep(key, value));
    *table = Map::from_iter(kept.map(|(key, value)| (key.clone(), value.clone()))).into();
}
