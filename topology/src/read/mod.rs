//! Reads a topology's tables and checks them against each other.

mod nodes;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use jadeflow_actors::Authority;
use jadeflow_connectors::{SensorSource, influx::InfluxSource};
use jadeflow_flow::{
    Length, Mistake, Mistakes, OpenSource, Registry, Settings, reading::Kind, unknown,
};

use crate::{
    Bundle, ClusterConfig, HostConfig, LimitsConfig, ModelConfig, NodeConfig, Problem, Problems,
    RetentionConfig, SensorConfig, ServiceConfig, TaskConfig, Token, Topology, document::Document,
};

pub(crate) const NAME_RULE: &str = "a name is 1 to 63 ASCII letters, digits, '_' or '-'";

/// How far to check.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Settings,
    /// Also opens each sensor's source.
    Sources,
}

/// Returns the topology with any warnings. The `registry` has all types of feed that the `hosts` have.
pub(crate) fn topology(
    document: Arc<Document>,
    depth: Depth,
    (registry, hosts): (Registry, &[String]),
) -> Result<(Topology, Vec<Problem>), Problems> {
    let (folder, known_hosts) = (document.folder().into(), hosts.to_vec());
    let mut reader = Reader { folder, registry, known_hosts, ..Reader::default() };
    let mut mistakes = Mistakes::default();
    let topology =
        Settings::read(&document.root, &[""; 0], &mut mistakes, |s| reader.fleet(s, &document));
    let Reader { mut warnings, sources, .. } = reader;

    for (node, sensor, source) in sources.iter().filter(|_| depth == Depth::Sources) {
        let is_elsewhere = source.files().iter().any(|file| !file.exists());
        try_source(node, sensor, source, if is_elsewhere { &mut warnings } else { &mut mistakes });
    }
    // A node whose template cannot be applied would lack much else.
    for flawed in &document.mistakes.0 {
        let is_spoilt =
            |it: &Mistake| it.path.starts_with(&flawed.path[..flawed.path.len().min(2)]);
        mistakes.0.retain(|mistake| !is_spoilt(mistake));
    }
    mistakes.0.extend(document.mistakes.0.iter().cloned());
    for unset in document
        .unset
        .0
        .iter()
        .filter(|it| !it.message.contains("${site.") || document.mistakes.0.is_empty())
    {
        mistakes.0.retain(|mistake| mistake.path != unset.path);
        warnings.0.retain(|warning| warning.path != unset.path);
        let list = if concerns_one_host(unset) { &mut warnings } else { &mut mistakes };
        list.0.push(unset.clone());
    }
    let topology = mistakes.or_ok(topology).map_err(|mistakes| document.place(mistakes.0))?;
    Ok((topology, document.place(warnings.0).0))
}

pub(crate) fn try_source(node: &str, sensor: &str, source: &SensorSource, mistakes: &mut Mistakes) {
    if source.is_polled()
        && let Err(error) = source.open()
    {
        mistakes.absorb(&["nodes", node, "sensors", sensor, "source"], error);
    }
}

/// Whether other hosts can do without this setting.
fn concerns_one_host(mistake: &Mistake) -> bool {
    let path: Vec<_> = mistake.path.iter().map(String::as_str).collect();
    matches!(
        path[..],
        ["hosts", _, _]
            | ["nodes", _, "sensors", _, "source", _, ..]
            | ["nodes", _, "feeds", _, _, ..]
    )
}

/// What has been seen so far, whether or not its table was right.
#[derive(Default)]
struct Reader {
    folder: PathBuf,
    registry: Registry,
    known_hosts: Vec<String>,
    fleet_name: String,
    /// Whether the file is known to leave out nodes.
    is_slice: bool,
    /// What feeds have claimed, by host, each with the feed.
    claims: BTreeMap<(String, String), String>,
    hosts: Vec<String>,
    clusters: Vec<String>,
    nodes: Vec<String>,
    dial_only_hosts: BTreeSet<String>,
    unwritable_hosts: BTreeSet<String>,
    /// The `influx` sources, by host and sensor, each with its node.
    written: BTreeMap<(String, String), Vec<(String, InfluxSource)>>,
    host_of_address: BTreeMap<String, String>,
    host_of_cluster: BTreeMap<String, String>,
    nodes_of_sensor: BTreeMap<String, BTreeSet<String>>,
    sources: Vec<(String, String, SensorSource)>,
    compute: BTreeMap<String, NodeConfig>,
    warnings: Mistakes,
}

impl Reader {
    fn fleet(&mut self, settings: &mut Settings<'_>, document: &Arc<Document>) -> Option<Topology> {
        [self.hosts, self.clusters, self.nodes] =
            ["hosts", "clusters", "nodes"].map(|key| settings.names(key));
        if self.hosts.is_empty() {
            settings.refuse_table("a topology needs a [hosts.NAME] table");
        }
        let bundle = document
            .written
            .get("bundle")
            .and_then(|it| settings.check("bundle", Bundle::read(it)));
        self.is_slice = document.written.get("bundle").is_some();
        let lifetime = settings.optional("certificate_lifetime").filter(|lifetime: &Length| {
            let is_sound = (Length::seconds(2)..=Length::seconds(3650 * 86_400)).contains(lifetime);
            settings
                .check(
                    "certificate_lifetime",
                    is_sound.then_some(()).ok_or("must be from 2s to 3650d"),
                )
                .is_some()
        });
        if !settings.has("master") && !self.is_slice {
            let warning = "there is no [master], so this file can run nodes only";
            self.warnings.add(&[""; 0], warning);
        }
        let name = settings.optional("name").unwrap_or_else(|| "fleet".to_owned());
        self.fleet_name.clone_from(&name);
        let hosts = named(settings, "hosts", |name, settings| self.host(name, settings));
        let master = settings.table("master", |settings| self.listening_host(settings, "host"));
        let clusters = named(settings, "clusters", |name, settings| self.cluster(name, settings));
        let mut nodes = named(settings, "nodes", |name, settings| self.node(name, settings));
        nodes.append(&mut self.compute);
        Some(Topology {
            name,
            hosts,
            master,
            clusters,
            models: named(settings, "models", |_, settings| self.model(settings, &mut nodes)),
            nodes,
            services: named(settings, "services", |_, s| ServiceConfig::read(s, &self.folder)),
            graphs: named(settings, "graphs", |_, s| {
                Some(self.folder.join(s.required::<PathBuf>("graph")?))
            }),
            tasks: named(settings, "tasks", |_, s| TaskConfig::read(s, &self.folder)),
            certificate_lifetime: lifetime.unwrap_or(Authority::USUAL_LIFETIME.into()),
            bundle,
            authority: None,
            state: self.folder.join(".jadeflow"),
            document: document.clone(),
        })
    }

    fn host(&mut self, name: &str, settings: &mut Settings<'_>) -> Option<HostConfig> {
        let address: Option<String> = settings.optional("address");
        let implied_bind =
            address.as_ref().and_then(|a| settings.check("address", implied_bind(a)));
        if let Some(address) = &address
            && let Some(other) = self.host_of_address.insert(address.clone(), name.to_owned())
        {
            settings.refuse("address", format!("host {other:?} has this address too"));
        }
        if !settings.has("address") {
            self.dial_only_hosts.insert(name.to_owned());
            if settings.has("bind") {
                settings
                    .refuse("bind", "a host that listens needs an address too, for others to dial");
            }
        }
        if !settings.has("http") || !settings.has("token") {
            self.unwritable_hosts.insert(name.to_owned());
        }
        Some(HostConfig {
            address,
            bind: settings.optional("bind").or(implied_bind),
            http: settings.optional("http"),
            token: Token::read(settings),
            retention: settings.table("retention", RetentionConfig::read).unwrap_or_default(),
            limits: settings.table("limits", LimitsConfig::read).unwrap_or_default(),
        })
    }

    fn cluster(&mut self, name: &str, settings: &mut Settings<'_>) -> Option<ClusterConfig> {
        let host = reference(settings, "host", "host", &self.hosts);
        self.host_of_cluster.extend(host.clone().map(|host| (name.to_owned(), host)));
        let compute =
            named(settings, "compute", |node, settings| self.compute((name, node), settings));
        self.compute.extend(compute);
        let probe_every = settings.optional("probe_every").map(Length::positive);
        let probe_every = probe_every.and_then(|every| settings.check("probe_every", every));
        Some(ClusterConfig {
            scheduler: settings.optional("scheduler").unwrap_or_default(),
            probe_every: probe_every.unwrap_or(Length::seconds(30)),
            host: host?,
        })
    }

    /// Also gives each of its nodes the sensor that it publishes.
    fn model(
        &self,
        settings: &mut Settings<'_>,
        nodes: &mut BTreeMap<String, NodeConfig>,
    ) -> Option<ModelConfig> {
        let server = self.listening_host(settings, "server");
        let known = if self.is_slice { &BTreeMap::new() } else { &self.nodes_of_sensor };
        let model = ModelConfig::read(settings, server, known)?;
        let Some(published) = &model.publish else { return Some(model) };
        for (name, node) in nodes.iter_mut().filter(|(name, n)| model.includes(name, &n.sensors)) {
            let sensor = SensorConfig {
                kind: Kind::Gauge,
                unit: None,
                interval: Some(model.tick),
                fidelity: None,
                // Predictions can give away what they were made from.
                share: model.sensors().all(|sensor| node.sensors[sensor].share),
                share_rows: model.sensors().all(|sensor| node.sensors[sensor].share_rows),
                is_published: true,
                ..node.sensors[&model.sensor].clone()
            };
            if node.sensors.insert(published.clone(), sensor).is_some() {
                settings
                    .refuse("publish", format!("node {name} already has a sensor of this name"));
            }
        }
        Some(model)
    }

    fn listening_host(&self, settings: &mut Settings<'_>, key: &'static str) -> Option<String> {
        let host = reference(settings, key, "host", &self.hosts)?;
        if self.dial_only_hosts.contains(&host) {
            settings.refuse(key, format!("host {host:?} needs an address, for others to dial"));
        }
        Some(host)
    }
}

/// The tables under `key`, by name.
pub(crate) fn named<T>(
    settings: &mut Settings<'_>,
    key: &'static str,
    mut read: impl FnMut(&str, &mut Settings<'_>) -> Option<T>,
) -> BTreeMap<String, T> {
    let entries = settings.tables(key, |name, settings| {
        if !jadeflow_actors::is_valid_host_name(name) {
            settings.refuse_table(NAME_RULE);
        }
        Some((name.to_owned(), read(name, settings)?))
    });
    entries.into_iter().collect()
}

/// A required setting that names one of the `known` things.
fn reference(
    settings: &mut Settings<'_>,
    key: &'static str,
    what: &str,
    known: &[String],
) -> Option<String> {
    let name: String = settings.required(key)?;
    let found = if known.contains(&name) { Ok(name) } else { Err(unknown(what, &name, known)) };
    settings.check(key, found)
}

/// Where a host listens by default: on its address's IP, or on every IPv4 interface for a DNS name.
fn implied_bind(address: &str) -> Result<SocketAddr, String> {
    let by_name = || {
        let (name, port) = address.rsplit_once(':')?;
        let is_name = name.contains(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let ip = if name == "localhost" { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        is_name.then_some(SocketAddr::from((ip, port.parse::<u16>().ok()?)))
    };
    match address.parse::<SocketAddr>() {
        Ok(literal) if literal.ip().is_unspecified() => {
            Err(format!("others cannot dial {address}; give it as `bind`, beside an address that they can"))
        }
        literal => literal.ok().or_else(by_name).filter(|bind| bind.port() != 0).ok_or_else(|| {
            format!("{address:?} is not an address; write IP:PORT or NAME:PORT, as in \"127.0.0.1:7400\"")
        }),
    }
}
