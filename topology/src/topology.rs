//! A fleet, as its file describes it.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use jadeflow_connectors::SensorSource;
use jadeflow_flow::{
    Area, Length, Mistake, Mistakes, OpenSource, Registry, Zone,
    reading::{Fidelity, Kind},
};
use jadeflow_learn::Design;
use jadeflow_schedule::{
    Order,
    placement::{Rule, Tier},
};

use crate::{
    Bundle, FeedConfig, GraphFile, LimitsConfig, ModelConfig, Problem, Problems, RetentionConfig,
    ServiceConfig, TaskConfig, Token, document::Document, read,
};

/// A checked topology: a whole fleet, or the part of one that a host needs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Topology {
    /// The fleet's name.
    pub name: String,
    /// The processes, by name.
    pub hosts: BTreeMap<String, HostConfig>,
    /// The Master's host.
    pub master: Option<String>,
    /// The Jadelets, by name.
    pub clusters: BTreeMap<String, ClusterConfig>,
    /// The EdgeNodes, by name.
    pub nodes: BTreeMap<String, NodeConfig>,
    /// The models, by name.
    pub models: BTreeMap<String, ModelConfig>,
    /// The services that the Master keeps running, by name.
    pub services: BTreeMap<String, ServiceConfig>,
    /// The file of each graph that keeps running, by name.
    pub graphs: BTreeMap<String, PathBuf>,
    /// The task graphs, by name.
    pub tasks: BTreeMap<String, TaskConfig>,
    /// For how long a certificate lasts if it is not renewed.
    pub certificate_lifetime: Length,
    /// What it holds besides, if it is a bundle.
    pub bundle: Option<Bundle>,
    pub(crate) state: PathBuf,
    pub(crate) authority: Option<PathBuf>,
    pub(crate) document: Arc<Document>,
}

/// One process.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HostConfig {
    /// What others dial. A host without one only dials out.
    pub address: Option<String>,
    /// Where it listens.
    pub bind: Option<SocketAddr>,
    /// Where it serves its metrics, and takes writes.
    pub http: Option<SocketAddr>,
    /// What a write must show. A host with `influx` sensors lacks one only if its owner says so.
    pub token: Option<Token>,
    /// When it deletes readings.
    pub retention: RetentionConfig,
    /// What a plan from the network may use of it.
    pub limits: LimitsConfig,
}

/// A Jadelet.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ClusterConfig {
    /// Where it runs.
    pub host: String,
    /// How it places the subtasks of task graphs.
    pub scheduler: Rule,
    /// How often it measures each link that those may use.
    pub probe_every: Length,
}

/// An EdgeNode.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeConfig {
    /// Where it runs.
    pub host: String,
    /// The Jadelet with which it registers.
    pub cluster: String,
    /// The area that it publishes.
    pub area: Area,
    /// The site's clock.
    pub zone: Zone,
    /// The most pods that it runs. If absent, one for each core.
    pub pods: Option<usize>,
    /// The share of those pods' time that services may reserve.
    pub reservable: f64,
    /// The order in which they take subtasks.
    pub queue: Order,
    /// What it is there for. Any but a node is one of its cluster's `compute`.
    pub tier: Tier,
    /// How many times as fast as a task's hints assume it works.
    pub speed: f64,
    /// Whether it runs subtasks of tasks that neither read nor name it.
    pub lends: bool,
    /// Its SensorPollers, by name.
    pub sensors: BTreeMap<String, SensorConfig>,
    /// The connections that feed them.
    pub feeds: Vec<FeedConfig>,
}

/// A SensorPoller.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SensorConfig {
    /// What its values stand for.
    pub kind: Kind,
    /// The unit of its values.
    pub unit: Option<String>,
    /// The time between two readings of a series, if it is stated.
    pub interval: Option<Length>,
    /// How true its values are, if that is stated.
    pub fidelity: Option<Fidelity>,
    /// Whether the fleet is told of it, and may ask about it.
    pub share: bool,
    /// Whether jobs may see the keys of its series.
    pub share_keys: bool,
    /// Whether pinned graphs may send its readings to other hosts.
    pub share_rows: bool,
    /// The age at which its readings go, in place of its host's.
    pub retention_age: Option<Length>,
    /// Where its readings come from. Absent if that depends on a variable that is not set here.
    pub source: Option<SensorSource>,
    /// Whether it holds a model's predictions. The source is then that of the model's sensor.
    pub is_published: bool,
}

impl NodeConfig {
    /// The most pods that a node may be given.
    pub const MAX_PODS: usize = 256;

    /// The names of the sensors that graphs may write.
    pub fn derived_sensors(&self) -> impl Iterator<Item = &String> {
        let is_derived = |it: &SensorConfig| {
            !it.is_published && it.source.as_ref().is_some_and(SensorSource::is_derived)
        };
        self.sensors.iter().filter(move |(_, sensor)| is_derived(sensor)).map(|(name, _)| name)
    }
}

impl Topology {
    /// Reads and checks a topology file. Sensors' files are not opened.
    pub fn load(file: impl AsRef<Path>) -> Result<Self, Problems> {
        Self::read(Document::load(file.as_ref())?)
    }

    /// Reads and checks a topology as though `text` stood in `file`.
    pub fn parse(text: &str, file: impl AsRef<Path>) -> Result<Self, Problems> {
        Self::read(Document::parse(text, file.as_ref())?)
    }

    /// Loads a topology and tries its sensors' files too. Returns warnings as well, such as of files
    /// and variables that are not here but may be on their own hosts.
    pub fn check(
        file: impl AsRef<Path>,
        registry: &Registry,
    ) -> Result<(Self, Vec<Problem>), Problems> {
        let document = Document::load(file.as_ref())?;
        let hosts = document.root["hosts"].as_object().into_iter().flat_map(|hosts| hosts.keys());
        let hosts = Vec::from_iter(hosts.cloned());
        read::topology(document.into(), read::Depth::Sources, (registry.clone(), &hosts))
    }

    /// Reads the feeds of some hosts again, with all the types that those hosts have. Until then, a
    /// type that is not built in is taken on trust.
    pub fn with_feeds(mut self, hosts: &[String], registry: &Registry) -> Result<Self, Problems> {
        let code = (jadeflow_connectors::register(Registry::empty()).with(registry.clone()), hosts);
        let (again, _) = read::topology(self.document.clone(), read::Depth::Settings, code)?;
        for (name, mut node) in again.nodes {
            let Some(own) = self.nodes.get_mut(&name) else { continue };
            let fed = node.feeds.iter().flat_map(|feed| &feed.sensors);
            own.sensors.extend(fed.filter_map(|sensor| node.sensors.remove_entry(sensor)));
            own.feeds = node.feeds;
        }
        Ok(self)
    }

    fn read(document: Document) -> Result<Self, Problems> {
        let built_in = jadeflow_connectors::register(Registry::empty());
        Ok(read::topology(document.into(), read::Depth::Settings, (built_in, &[]))?.0)
    }

    /// Keeps state and certificates in `folder`, instead of `.jadeflow` beside the file.
    pub fn with_state(self, folder: impl Into<PathBuf>) -> Self {
        Self { state: folder.into(), ..self }
    }

    /// The file that it was read from.
    pub fn file(&self) -> &Path {
        &self.document.file
    }

    /// Keeps the authority's key in `folder`, instead of `authority` in the state folder.
    pub fn with_authority(self, folder: impl Into<PathBuf>) -> Self {
        Self { authority: Some(folder.into()), ..self }
    }

    /// The folder with the certificates. Each bundle has its own.
    pub fn certificates(&self) -> PathBuf {
        match self.bundle.as_ref().map(|bundle| &bundle.holder) {
            Some(holder) => self.state.join("bundles").join(holder.kind()).join(holder.name()),
            None => self.state.join("certs"),
        }
    }

    /// The folder with the authority's key, which no host needs.
    pub fn authority(&self) -> PathBuf {
        let folder = self.authority.clone().unwrap_or_else(|| self.state.join("authority"));
        self.bundle.iter().fold(folder, |folder, bundle| folder.join(bundle.holder.name()))
    }

    /// Whether a graph file that it names is here.
    pub fn has_graph(&self, file: &Path) -> bool {
        self.bundled(file).is_some() || file.exists()
    }

    /// Reads such a file, from the bundle if that holds it.
    pub fn graph(&self, file: &Path) -> Result<GraphFile, Problems> {
        self.bundled(file)
            .map_or_else(|| Document::load(file), |text| Document::parse(text, file))
            .map(GraphFile::read)
    }

    /// The graph files of its services, graphs and tasks.
    pub fn graph_files(&self) -> impl Iterator<Item = &PathBuf> {
        let services = self.services.values().map(|service| &service.graph);
        services.chain(self.graphs.values()).chain(self.tasks.values().map(|task| &task.graph))
    }

    /// What each of those says now, if it can be read.
    pub fn graph_texts(&self) -> Vec<Option<String>> {
        self.graph_files().map(|file| Some(self.graph(file).ok()?.text())).collect()
    }

    /// A path that it names, from its own folder.
    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(self.document.folder()).unwrap_or(path)
    }

    fn bundled(&self, file: &Path) -> Option<&String> {
        self.bundle.as_ref()?.files.get(self.relative(file))
    }

    /// The SQLite file of `host`.
    pub fn store(&self, host: &str) -> PathBuf {
        self.state.join("hosts").join(host).join("store.sqlite")
    }

    /// The folder in which submitted graphs write their files on `host`.
    pub fn outputs(&self, host: &str) -> PathBuf {
        self.state.join("hosts").join(host).join("outputs")
    }

    /// The nodes that run on `host`.
    pub fn nodes_on(&self, host: &str) -> impl Iterator<Item = (&String, &NodeConfig)> {
        self.nodes.iter().filter(move |(_, node)| node.host == host)
    }

    /// The models in which the node called `name` takes part.
    pub fn models_of(&self, name: &str) -> impl Iterator<Item = (&String, &ModelConfig)> {
        let includes = move |model: &ModelConfig| {
            self.nodes.get(name).is_some_and(|node| model.includes(name, &node.sensors))
        };
        self.models.iter().filter(move |(_, model)| includes(model))
    }

    /// Each model's learner, with its code from `registry`.
    pub fn designs(&self, registry: &Registry) -> Result<BTreeMap<String, Design>, Problems> {
        let mut mistakes = Mistakes::default();
        let design = |(name, model): (&String, &ModelConfig)| {
            let design = model.recipe.design(registry);
            Some((name.clone(), design.map_err(|e| mistakes.absorb(&["models", name], e)).ok()?))
        };
        let designs = self.models.iter().filter_map(design).collect();
        mistakes.or_ok(Some(designs)).map_err(|mistakes| self.document.place(mistakes.0))
    }

    /// Checks that this machine has what `hosts` need: their parents, variables and sensors' files.
    pub fn check_hosts(&self, hosts: &[String]) -> Result<(), Problems> {
        let mut mistakes = Mistakes::default();
        let nodes: BTreeMap<_, _> =
            self.nodes.iter().filter(|(_, n)| hosts.contains(&n.host)).collect();
        let mut dialled: Vec<_> =
            nodes.values().map(|node| &self.clusters[&node.cluster].host).collect();
        if self.clusters.values().any(|cluster| hosts.contains(&cluster.host)) {
            dialled
                .extend(self.master.iter().chain(self.models.values().map(|model| &model.server)));
            if self.master.is_none() {
                mistakes.add(&["clusters"], "a cluster needs a [master] to register with");
            }
        }
        let is_needed = |unset: &&Mistake| match &unset.path[..] {
            [_, host, key] => hosts.contains(host) || key == "address" && dialled.contains(&host),
            [_, node, ..] => nodes.contains_key(node),
            _ => true,
        };
        mistakes.0.extend(self.document.unset.0.iter().filter(is_needed).cloned());
        if mistakes.0.is_empty() {
            for (name, node) in nodes {
                for (sensor, config) in node.sensors.iter().filter(|(_, s)| !s.is_published) {
                    // A followed file may have no row yet. Its sensor tries until it has.
                    config
                        .source
                        .iter()
                        .filter(|source| !source.is_endless())
                        .for_each(|s| read::try_source(name, sensor, s, &mut mistakes));
                }
            }
        }
        mistakes.or_ok(Some(())).map_err(|mistakes| self.document.place(mistakes.0))
    }
}
