//! Starts the roles that a topology places on one host.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_actors::{ActorRef, System};
use jadeflow_connectors::{StoreSink, influx::Subscriber};
use jadeflow_flow::{Error, OpenSource, Plan, Registry};
use jadeflow_learn::Design;
use jadeflow_store::{Sensor, Store};
use jadeflow_topology::{NodeConfig, Topology};
use tokio::sync::watch;

use crate::{
    Declared, Deploy, Jadelet, Keeper, Master, Metrics, Offer, ParameterServer, Role, Seat,
    TaskDefinition,
    clock::{HostClock, Timekeeper},
    collector::FeedPoller,
    depot::{Target, deposit},
    edge_node::{EdgeNode, NodeSensor},
    gateway::Gateway,
    home::Home,
    inlet::{Inlet, Input},
    janitor::Janitor,
    learning::{Companion, LocalLearner, Worker},
    off_thread,
    pods::Starter,
    poller::SensorPoller,
    standing::{Members, Readable, Site},
    tasks::{Gauge, Porter, Scheduler},
};

/// A host's roles, once they run.
pub struct Running {
    /// The sensors that the embedding program feeds, by `NODE/SENSOR`.
    pub inputs: Vec<(String, Input)>,
    /// The way into its `influx` sensors, if it has any.
    pub gateway: Option<Gateway>,
    home: Home,
    sensors: Vec<Sensor>,
}

/// What a host's nodes share, and what they leave for it to start.
#[derive(Default)]
struct Nodes {
    starter: Starter,
    gauge: Arc<Gauge>,
    inputs: Vec<(String, Input)>,
    sensors: Vec<Sensor>,
    written: Vec<(Subscriber, Target)>,
}

impl Running {
    /// Stops taking readings, commits those that are on their way, and answers the jobs in hand.
    pub async fn stop_intake(&self) {
        if let Some(gateway) = &self.gateway {
            gateway.close().await;
        }
        for (name, input) in &self.inputs {
            if let Err(error) = input.flush().await {
                tracing::warn!("input {name} lost its last readings: {error}");
            }
        }
        self.home.intake.finish().await;
    }

    /// Then lets graphs and models pass on and save what they have.
    pub async fn drain(&self) {
        self.home.followers.finish().await;
        let (store, sensors) = (self.home.store.clone(), self.sensors.clone());
        let tidy =
            move || Ok(sensors.iter().try_for_each(Sensor::tidy).and_then(|()| store.shrink())?);
        if let Err(error) = off_thread(tidy).await {
            tracing::info!("the store is whole, but not as small as it could be: {error}");
        }
    }
}

/// What a host's roles are started with.
pub struct Launch<'a> {
    /// The fleet.
    pub topology: &'a Topology,
    /// The host's actors.
    pub system: &'a System,
    /// The code that jobs may name.
    pub registry: Arc<Registry>,
    /// The learner of each of the topology's models.
    pub designs: &'a BTreeMap<String, Design>,
    /// The topology's graphs whose files this host has.
    pub declared: Arc<[Declared]>,
    /// Those that this host is to hand down, each with its seat and its name.
    pub graphs: &'a [(Seat, String, Plan)],
    /// The topology's tasks that this host's clusters are to keep running, each with its cluster.
    pub tasks: &'a [(String, TaskDefinition)],
    /// Where the roles report.
    pub metrics: Metrics,
    /// Whether to believe the machine's clock even if it is behind what it has shown before.
    pub trusts_clock: bool,
}

impl Launch<'_> {
    /// Opens the store of `host` and spawns its roles, with `services` for a Master. It blocks on the disk.
    pub fn start(&self, host: &str, services: &[Deploy]) -> Result<Running, Error> {
        let Self { topology, registry, metrics, .. } = self;
        let store = Store::open(&topology.store(host))?;
        let clock = HostClock::open(&store, self.trusts_clock)?;
        let (intake, followers) = Default::default();
        let home = &Home { store, clock, intake, followers };
        if topology.master.as_deref() == Some(host) {
            let master =
                Master::open(topology, services.to_vec(), home, registry.clone(), metrics.clone());
            let master = master?;
            self.keeper(self.site(Seat::Master, host, home), None, master.clusters.watch())?;
            self.spawn(Master::NAME, master)?;
        }
        for (name, model) in topology.models.iter().filter(|(_, model)| model.server == host) {
            let settings = (model, &self.designs[name]);
            self.spawn(name, ParameterServer::open(name, settings, home, metrics.clone())?)?;
        }
        for (name, cluster) in topology.clusters.iter().filter(|(_, cluster)| cluster.host == host)
        {
            let site = self.site(Seat::Cluster(name.clone()), host, home);
            let tasks = self.tasks.iter().filter(|(cluster, _)| cluster == name).map(|it| &it.1);
            let scheduler = Scheduler::open((self.system, &site, metrics), cluster, tasks)?;
            self.spawn(&site.seat.to_string(), Porter::new(&scheduler.results, name, host))?;
            let jadelet = Jadelet::open(name, topology, home, scheduler, metrics.clone())?;
            self.keeper(site, topology.master.clone(), jadelet.nodes.watch())?;
            self.spawn(name, jadelet)?;
        }
        let mut nodes = Nodes::default();
        for (name, node) in topology.nodes_on(host) {
            self.node(name, node, home, &mut nodes)?;
        }
        let Nodes { inputs, written, sensors, .. } = nodes;
        self.spawn(host, Timekeeper { home: home.clone(), sensors: sensors.clone() })?;
        if let Some(janitor) = Janitor::new((topology, host), home, &sensors)? {
            self.spawn(host, janitor)?;
        }
        let gateway = (!written.is_empty()).then(|| Gateway::start(home, written, metrics.clone()));
        Ok(Running { inputs, gateway: gateway.transpose()?, home: home.clone(), sensors })
    }

    /// Learners and graphs come first, so that the log is kept for them from its first entry.
    fn node(
        &self,
        name: &str,
        node: &NodeConfig,
        home: &Home,
        nodes: &mut Nodes,
    ) -> Result<(), Error> {
        let cluster_host = &self.topology.clusters[&node.cluster].host;
        let jadelet = Jadelet::at(self.system, cluster_host, &node.cluster);
        let open = |(sensor, config): (&String, _)| {
            Ok((sensor.clone(), NodeSensor::new(Sensor::open(&home.store, name, sensor)?, config)?))
        };
        let mut sensors: BTreeMap<_, _> =
            node.sensors.iter().map(open).collect::<Result<_, Error>>()?;
        for (model, config) in self.topology.models_of(name) {
            let (settings, leader) = ((config, &self.designs[model]), &sensors[&config.sensor]);
            let actor = LocalLearner::name(name, model);
            let companion = |name: &String| {
                Companion::new(
                    &sensors[name],
                    node.sensors[name].interval,
                    &leader.readings,
                    config.tick,
                )
            };
            let companions = config.with.iter().map(companion).collect();
            let published = config.publish.as_ref().map(|sensor| sensors[sensor].readings.clone());
            let worker =
                Worker::open((home, &actor), settings, &node.zone, leader, companions, published)?;
            let learner = LocalLearner::new(name, model, settings, worker, jadelet.clone());
            let learner = self.spawn(&actor, learner)?;
            for (_, sensor) in sensors.iter_mut().filter(|(s, _)| config.sensors().any(|r| r == *s))
            {
                sensor.learners.push(learner.clone());
            }
        }
        nodes.sensors.extend(sensors.values().map(|sensor| sensor.readings.clone()));
        let own = EdgeNode::at(self.system, &node.host, name);
        let poller = |feed| FeedPoller::new(feed, (node, &sensors), &own, home);
        let (feeds, deposit) =
            (Vec::from_iter(node.feeds.iter().map(poller)), deposit(node, &sensors, &own));
        let opened =
            |it: &NodeSensor| (it.readings.clone(), it.progress.clone(), !it.learners.is_empty());
        let opened = Vec::from_iter(sensors.values().map(opened));
        let readable = |offer: Offer| {
            let (config, NodeSensor { readings, state, .. }) =
                (&node.sensors[&offer.sensor], &sensors[&offer.sensor]);
            let ends = !config.is_published
                && config.source.as_ref().is_some_and(|source| source.file().is_some());
            let (readings, state, shares_rows) =
                (readings.clone(), state.subscribe(), config.share_rows);
            (offer.sensor.clone(), Readable { offer, readings, state, shares_rows, ends })
        };
        let shelf = Arc::new(Offer::all_of(node).into_iter().map(readable).collect());
        let (site, commits) =
            (self.site(Seat::Node(name.to_owned()), &node.host, home), watch::Sender::default());
        let cluster = Some(Seat::Cluster(node.cluster.clone()));
        let registry = StoreSink::add(Registry::clone(&self.registry), Some(deposit)).into();
        let site = Site { cluster, shelf, registry, commits: commits.subscribe(), ..site };
        let shared = (home, nodes.starter.clone(), nodes.gauge.clone());
        let edge = EdgeNode::new(node, jadelet, sensors, (site.clone(), commits), shared);
        self.spawn(
            &site.seat.to_string(),
            Porter::new(&edge.workshop.results, &node.cluster, cluster_host),
        )?;
        self.keeper(site, Some(cluster_host.clone()), watch::Sender::default().subscribe())?;
        let edge = self.spawn(name, edge)?;

        for (feed, poller) in node.feeds.iter().zip(feeds) {
            self.spawn(&format!("{name}/{}", feed.sensors[0]), poller)?;
        }
        for ((sensor, config), (readings, committed, has_learners)) in
            node.sensors.iter().zip(opened)
        {
            let (title, actor) =
                (format!("sensor {sensor} on node {name}"), format!("{name}/{sensor}"));
            let (sensor, node) = (sensor.clone(), edge.clone());
            match config.source.clone() {
                _ if config.is_published => {}
                None => return Err(Error::Input(format!("{title} has no source"))),
                Some(source) if source.is_derived() || source.treatment().is_some() => {}
                Some(source) if source.is_input() => {
                    let (inlet, input) = Inlet::new(home, readings, node, committed);
                    self.spawn(&actor, inlet)?;
                    nodes.inputs.push((actor, input));
                }
                Some(ref source) if let Some(lines) = source.influx() => nodes.written.push((
                    Subscriber {
                        source: lines.clone(),
                        kind: config.kind,
                        interval: config.interval,
                    },
                    Target { node, readings, progress: committed },
                )),
                Some(source) => {
                    let (clock, drain) = (home.clock.clone(), home.intake.clone());
                    let poller = SensorPoller {
                        title,
                        sensor,
                        source,
                        node,
                        committed,
                        readings,
                        has_learners,
                        clock,
                        drain,
                    };
                    self.spawn(&actor, poller)?;
                }
            }
        }
        Ok(())
    }

    /// A site with no sensors.
    fn site(&self, seat: Seat, host: &str, home: &Home) -> Site {
        Site {
            seat,
            cluster: None,
            host: host.to_owned(),
            store: home.store.clone(),
            clock: home.clock.clone(),
            drain: home.followers.clone(),
            registry: self.registry.clone(),
            declared: self.declared.clone(),
            outputs: self.topology.outputs(host).into(),
            limits: self.topology.hosts[host].limits,
            shelf: Arc::default(),
            commits: watch::Sender::default().subscribe(),
        }
    }

    fn keeper(
        &self,
        site: Site,
        parent_host: Option<String>,
        members: watch::Receiver<Members>,
    ) -> Result<(), Error> {
        let seat = site.seat.clone();
        let own = self.graphs.iter().filter(|(theirs, ..)| *theirs == seat);
        let wanted = own.map(|(_, name, plan)| (name.clone(), plan.clone()));
        self.spawn(&seat.to_string(), Keeper::open(site, parent_host, members, wanted)?).map(drop)
    }

    fn spawn<A: Role>(&self, name: &str, actor: A) -> Result<ActorRef<A>, Error> {
        self.system
            .spawn(&A::actor_name(name), actor)
            .map_err(|error| Error::Failed(error.to_string()))
    }
}
