//! The bottom tier: keeps readings, and runs subtasks on them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jadeflow_actors::{Accepted, Actor, ActorRef, Context, Handler, Reply};
use jadeflow_connectors::SensorSource;
use jadeflow_flow::Error;
use jadeflow_schedule::placement::Class;
use jadeflow_store::Sensor;
use jadeflow_topology::{NodeConfig, SensorConfig};
use tokio::{sync::watch, time::timeout_at};

use crate::{
    Import, Jadelet, Offer, Role, SensorState, SensorStatus, Setback,
    backlog::{Backlog, Lane},
    fork::Admission,
    home::Home,
    job::Task,
    learning::{Committed, LocalLearner},
    off_thread,
    offer::Offers,
    pods::{Pods, Size, Starter, Threads},
    poller::{Ingest, Progress, StateChanged, Stored},
    registration::stay_registered,
    service::claims::{Claim, Claims, Reserve, Room, Survey},
    standing::Site,
    status::ListSensors,
    subtask::{Shelf, Subtask, Work},
    tasks::{Describe, Gauge, OpenSinks, Perform, Watch, Workshop},
};

/// Commits its pollers' readings, queues subtasks by deadline, and keeps enough pods to run them.
pub(crate) struct EdgeNode {
    name: String,
    pub cluster: String,
    pub jadelet: ActorRef<Jadelet>,
    pub sensors: BTreeMap<String, NodeSensor>,
    offers: Offers,
    pub admission: Admission,
    backlog: Arc<Backlog>,
    claims: Claims,
    pods: Box<dyn Pods>,
    pub workshop: Workshop,
    /// Wakes the graphs that read its sensors.
    pub commits: watch::Sender<()>,
    pod_limit: usize,
    /// What each lane's scaler last asked for.
    wanted: BTreeMap<Lane, usize>,
}

pub(crate) struct NodeSensor {
    pub is_simulated: bool,
    pub is_keyed: bool,
    pub readings: Sensor,
    pub progress: Progress,
    pub state: watch::Sender<SensorState>,
    pub learners: Vec<ActorRef<LocalLearner>>,
}

impl NodeSensor {
    pub fn new(readings: Sensor, config: &SensorConfig) -> Result<Self, Error> {
        let source = config.source.as_ref();
        let is_polled = !config.is_published && source.is_none_or(SensorSource::is_polled);
        Ok(Self {
            is_simulated: source.is_some_and(SensorSource::is_simulated),
            is_keyed: source.is_none_or(SensorSource::is_keyed),
            progress: Progress::load(&readings)?,
            readings,
            state: watch::Sender::new(match source.and_then(SensorSource::treatment) {
                _ if is_polled => SensorState::Loading,
                Some(_) if !config.is_published => SensorState::Connecting,
                _ => SensorState::Ready,
            }),
            learners: Vec::new(),
        })
    }
}

impl EdgeNode {
    pub fn new(
        config: &NodeConfig,
        jadelet: ActorRef<Jadelet>,
        sensors: BTreeMap<String, NodeSensor>,
        (site, commits): (Site, watch::Sender<()>),
        (home, starter, gauge): (&Home, Starter, Arc<Gauge>),
    ) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let (offers, pod_limit) = (Offer::all_of(config), config.pods.unwrap_or_else(cores));
        let (name, workshop) =
            (site.seat.name().to_owned(), Workshop::new(config, pod_limit, &site, gauge));
        let (area, zone) = (config.area.clone(), config.zone.clone());
        let limit = site.limits.time;
        let shelf = Shelf { site, area, zone, sinks: OpenSinks::default() };
        let backlog = Arc::new(Backlog::new(config.queue, pod_limit));
        Self {
            name,
            cluster: config.cluster.clone(),
            jadelet,
            sensors,
            offers,
            admission: Admission::new(home).within(limit),
            claims: Claims::new(config.reservable * pod_limit as f64),
            pods: Box::new(Threads::new(pod_limit, backlog.clone(), shelf, starter)),
            backlog,
            workshop,
            commits,
            pod_limit,
            wanted: BTreeMap::new(),
        }
    }

    /// Queues a subtask once its sensors have their backlog of readings.
    pub fn take(&mut self, subtask: Subtask, context: &mut Context<Self>) {
        let is_selected = |offer: &&Offer| subtask.selections().iter().any(|s| offer.is_in(s));
        let mut states =
            self.offers.iter().filter(is_selected).map(|o| &self.sensors[&o.sensor].state);
        let Some(mut state) = states.find(|s| !s.borrow().can_answer()).map(|s| s.subscribe())
        else {
            return self.enqueue(subtask);
        };
        let deadline = subtask.ticket.deadline();
        let loaded = async move {
            match timeout_at(deadline, state.wait_for(|s| *s != SensorState::Loading)).await {
                Ok(Ok(state)) if state.can_answer() => Ok(()),
                Ok(_) => Err(Setback::SensorFailed),
                Err(_) => Err(Setback::Loading),
            }
        };
        context.then(loaded, |node, loaded, context| match loaded {
            Ok(()) => node.take(subtask, context),
            Err(setback) => subtask.turn_down(setback),
        });
    }

    /// A service gets a pod as soon as its queue is long, and other work at once.
    fn enqueue(&mut self, subtask: Subtask) {
        let lane = subtask.lane.clone();
        let needed = self.backlog.push(subtask, self.reserved_pods(&lane)).min(self.pod_limit);
        if self.wanted.get(&lane).is_some_and(|wanted| *wanted >= needed) {
            return self.pods.wake(&lane);
        }
        self.wanted.insert(lane, needed);
        self.resize();
    }

    /// Wakes the graphs and the learners that read a sensor.
    pub fn announce_commit(&self, sensor: &str, changes: usize, context: &mut Context<Self>) {
        self.commits.send_replace(());
        for learner in self.sensors[sensor].learners.iter().filter(|_| changes > 0) {
            let learner = learner.clone();
            context.spawn(async move { _ = learner.tell(Committed).await });
        }
    }

    fn note(&mut self, Stored { sensor, changes, progress }: Stored, context: &mut Context<Self>) {
        self.announce_commit(&sensor, changes, context);
        self.sensors.entry(sensor).and_modify(|sensor| sensor.progress = progress);
    }

    fn scale(&mut self) {
        self.claims.drop_lapsed();
        self.wanted = self.backlog.tick(
            |lane| self.pods.census(lane),
            |lane| self.claim(lane).is_some_and(|it| it.pods > 0),
        );
        self.resize();
    }

    fn resize(&mut self) {
        let size = |lane: Lane| {
            let reserved = self.reserved_pods(&lane);
            let wanted = self.wanted.get(&lane).map_or(0, |wanted| self.pod_limit.min(*wanted));
            let kind = self.claim(&lane).map(|claim| claim.kind).unwrap_or_default();
            (lane, Size { kind, count: wanted.max(reserved), reserved })
        };
        let lanes =
            self.wanted.keys().cloned().chain(self.claims.services().cloned().map(Lane::Service));
        self.pods.resize(lanes.map(size).collect());
    }

    fn reserved_pods(&self, lane: &Lane) -> usize {
        match lane {
            Lane::Tasks(Class::Control) => 1,
            Lane::Tasks(Class::Batch) => self.pod_limit,
            _ => self.claim(lane).map_or(0, |claim| claim.pods.min(self.pod_limit)),
        }
    }

    fn claim(&self, lane: &Lane) -> Option<&Claim> {
        if let Lane::Service(service) = lane { self.claims.get(service) } else { None }
    }
}

impl Role for EdgeNode {
    const KIND: &'static str = "node";
}

impl Actor for EdgeNode {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted
            .add::<Task>()
            .add::<ListSensors>()
            .add::<Survey>()
            .add::<Reserve>()
            .add::<Import>();
        accepted.add::<Perform>().add::<Describe>().add::<Watch>();
    }

    fn started(&mut self, context: &mut Context<Self>) {
        context.every(Duration::from_secs(1), |node, _| node.scale());
        let (_, offers) = watch::channel(self.offers.clone());
        context.spawn(stay_registered(self.jadelet.clone(), Self::KIND, self.name.clone(), offers));
    }
}

impl Handler<Task> for EdgeNode {
    fn handle(&mut self, task: Task, reply: Reply<Task>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_from(self.jadelet.host()) else { return };
        if *task.cluster != *self.cluster {
            return reply.send(Err(Setback::Refused));
        }
        let lane = task.service.clone().map_or(Lane::Jobs, Lane::Service);
        match self.admission.admit(task.budget) {
            Ok(ticket) => {
                self.take(Subtask { lane, ticket, work: Work::Job(task, reply) }, context)
            }
            Err(setback) => reply.send(Err(setback)),
        }
    }
}

impl Handler<Survey> for EdgeNode {
    fn handle(&mut self, Survey { service }: Survey, reply: Reply<Survey>, _: &mut Context<Self>) {
        let Some(reply) = reply.only_from(self.jadelet.host()) else { return };
        let lane = Lane::Service(service.clone());
        reply.send(Room {
            pod_limit: self.pod_limit,
            pods: self.pods.census(&lane).running,
            other_load: self.claims.other_load(&service),
            spare_load: self.claims.spare_load(&service),
            service_time: self.backlog.service_time(&lane),
        });
    }
}

impl Handler<Reserve> for EdgeNode {
    fn handle(&mut self, reserve: Reserve, reply: Reply<Reserve>, _: &mut Context<Self>) {
        let Some(reply) = reply.only_from(self.jadelet.host()) else { return };
        let agrees = self.claims.set(&reserve.service, reserve.claim);
        self.resize();
        reply.send(agrees);
    }
}

impl Handler<Ingest> for EdgeNode {
    fn handle(&mut self, ingest: Ingest, reply: Reply<Ingest>, context: &mut Context<Self>) {
        let Ingest { sensor, readings, progress } = ingest;
        let Some(own) = self.sensors.get(&sensor) else { return };
        let (stored, last) = (own.readings.clone(), own.progress.clone());
        let commit = move || {
            Ok((stored.commit(&readings, Some(&progress.prepare(&stored, &last)?))?, progress))
        };
        context.then(off_thread(commit), move |node, outcome, context| {
            reply.send(outcome.map_err(|error| error.to_string()).map(|(changes, progress)| {
                node.note(Stored { sensor, changes, progress }, context);
            }));
        });
    }
}

impl Handler<Stored> for EdgeNode {
    fn handle(&mut self, stored: Stored, _: Reply<Stored>, context: &mut Context<Self>) {
        self.note(stored, context);
    }
}

impl Handler<StateChanged> for EdgeNode {
    fn handle(&mut self, change: StateChanged, _: Reply<StateChanged>, _: &mut Context<Self>) {
        if let Some(sensor) = self.sensors.get(&change.sensor) {
            sensor.state.send_replace(change.state);
        }
    }
}

impl Handler<ListSensors> for EdgeNode {
    fn handle(
        &mut self,
        ListSensors { is_admin }: ListSensors,
        reply: Reply<ListSensors>,
        _: &mut Context<Self>,
    ) {
        let Some(reply) = reply.only_from(self.jadelet.host()) else { return };
        let is_shown =
            |name: &String| is_admin || self.offers.iter().any(|offer| offer.sensor == *name);
        let statuses =
            self.sensors.iter().filter(|(name, _)| is_shown(name)).map(|(name, sensor)| {
                SensorStatus {
                    name: name.clone(),
                    simulated: sensor.is_simulated,
                    state: sensor.state.borrow().clone(),
                    latest: sensor.readings.latest(),
                    read: sensor.progress.read,
                    rejected: sensor.progress.rejected.clone(),
                }
            });
        reply.send(statuses.map(|it| if is_admin { it } else { it.without_details() }).collect());
    }
}
