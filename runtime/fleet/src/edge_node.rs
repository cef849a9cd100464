//! The bottom tier: keeps readings, and runs subtasks on them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jadeflow_actors::{Accepted, Actor, ActorRef, Context, Handler, Reply};
use jadeflow_flow::{Error, Job, Registry};
use jadeflow_schedule::DeadlineQueue;
use jadeflow_store::Sensor;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::{
    Jadelet, Offer, Role, SensorState, SensorStatus, Setback,
    fork::{self, Admission, MAX_JOBS, Ticket},
    job::Task,
    learning::{Committed, LocalLearner},
    off_thread,
    pod::{Scan, Subtask},
    poller::{Ingest, Progress, StateChanged},
    registration::stay_registered,
    roster::is_host,
    status::ListSensors,
};

/// Commits its pollers' readings, and queues subtasks by deadline for its pods.
pub(crate) struct EdgeNode {
    name: String,
    cluster: String,
    jadelet: ActorRef<Jadelet>,
    sensors: BTreeMap<String, NodeSensor>,
    registry: Arc<Registry>,
    admission: Admission,
    queue: DeadlineQueue<Instant, (Subtask, Reply<Task>)>,
    idle_pods: usize,
    /// The recent mean time that a pod spends on a subtask.
    service_time: Duration,
}

pub(crate) struct NodeSensor {
    pub offer: Arc<Offer>,
    pub readings: Sensor,
    pub progress: Progress,
    pub state: watch::Sender<SensorState>,
    pub learners: Vec<ActorRef<LocalLearner>>,
}

impl EdgeNode {
    pub fn new(
        name: &str,
        cluster: &str,
        jadelet: ActorRef<Jadelet>,
        sensors: BTreeMap<String, NodeSensor>,
        registry: Arc<Registry>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            cluster: cluster.to_owned(),
            jadelet,
            sensors,
            registry,
            admission: Admission::default(),
            queue: DeadlineQueue::new(MAX_JOBS),
            idle_pods: std::thread::available_parallelism().map_or(1, usize::from),
            service_time: Duration::ZERO,
        }
    }

    /// Checks a job against this node's own settings. The subtask is ready once its sensors are.
    fn prepare(
        &self,
        job: Result<Job, Error>,
        task: &Task,
        ticket: Ticket,
    ) -> Result<impl Future<Output = Result<Subtask, Setback>> + use<>, Setback> {
        let job = job.map_err(Setback::from)?;
        let (mut scans, mut states) = (Vec::new(), Vec::new());
        for (number, (selection, unit)) in job.selections().iter().zip(&task.units).enumerate() {
            let sensor = self.sensors.get(&selection.sensor);
            let Some(sensor) = sensor.filter(|sensor| sensor.offer.is_in(selection)) else {
                continue;
            };
            let conversion = sensor.offer.conversion_to(unit.as_deref());
            let is_allowed = !(sensor.offer.private_keys && job.reads_keys(number));
            let conversion = conversion.filter(|_| is_allowed).ok_or(Setback::Refused)?;
            scans.push(Scan { selection: number, readings: sensor.readings.clone(), conversion });
            states.push((Arc::downgrade(&sensor.offer), sensor.state.subscribe()));
        }
        let offer = states.first().ok_or(Setback::Refused)?.0.clone();
        Ok(async move {
            for (_, mut state) in states {
                let loaded = state.wait_for(|state| *state != SensorState::Loading);
                let loaded =
                    timeout_at(ticket.deadline(), loaded).await.map_err(|_| Setback::Loading)?;
                if !matches!(loaded.as_deref(), Ok(SensorState::Ready)) {
                    return Err(Setback::SensorFailed);
                }
            }
            Ok(Subtask { job, offer, scans, ticket })
        })
    }

    fn enqueue(&mut self, subtask: Subtask, reply: Reply<Task>, context: &mut Context<Self>) {
        let start_by = subtask.ticket.received + subtask.ticket.budget.slack(self.service_time);
        match self.queue.push(start_by, (subtask, reply)) {
            Ok(()) => self.feed_pod(context),
            Err((_, reply)) => reply.send(Err(Setback::Overloaded)),
        }
    }

    /// Hands the most urgent subtask to an idle pod, if there is one of each.
    fn feed_pod(&mut self, context: &mut Context<Self>) {
        let Some((subtask, reply)) = (self.idle_pods > 0).then(|| self.queue.pop()).flatten()
        else {
            return;
        };
        self.idle_pods -= 1;
        let started = Instant::now();
        context.then(off_thread(|| Ok(subtask.run())), move |node, outcome, context| {
            reply.send(outcome.unwrap_or_else(|panic| Err(Setback::from(panic))));
            node.service_time = (node.service_time * 15 + started.elapsed()) / 16;
            node.idle_pods += 1;
            node.feed_pod(context);
        });
    }
}

impl Role for EdgeNode {
    const KIND: &'static str = "node";
}

impl Actor for EdgeNode {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Task>().add::<ListSensors>();
    }

    fn started(&mut self, context: &mut Context<Self>) {
        let offers = self.sensors.values().map(|sensor| Offer::clone(&sensor.offer)).collect();
        let (_, offers) = watch::channel(offers);
        context.spawn(stay_registered(self.jadelet.clone(), Self::KIND, self.name.clone(), offers));
    }
}

impl Handler<Task> for EdgeNode {
    fn handle(&mut self, task: Task, reply: Reply<Task>, context: &mut Context<Self>) {
        if !is_host(reply.sender(), self.jadelet.host()) || task.cluster != self.cluster {
            return reply.send(Err(Setback::Refused));
        }
        let ticket = match self.admission.admit(task.budget) {
            Ok(ticket) => ticket,
            Err(setback) => return reply.send(Err(setback)),
        };
        context.then(fork::build(&task.plan, &self.registry), move |node, job, context| {
            let subtask = node.prepare(job, &task, ticket);
            context.then(async { subtask?.await }, |node, subtask, context| match subtask {
                Ok(subtask) => node.enqueue(subtask, reply, context),
                Err(setback) => reply.send(Err(setback)),
            });
        });
    }
}

impl Handler<Ingest> for EdgeNode {
    fn handle(&mut self, ingest: Ingest, reply: Reply<Ingest>, context: &mut Context<Self>) {
        let Ingest { sensor, readings, progress } = ingest;
        let Some(stored) = self.sensors.get(&sensor).map(|s| s.readings.clone()) else { return };
        let commit = move || Ok((stored.commit(&readings, &progress.encode()?)?, progress));
        context.then(off_thread(commit), move |node, outcome, context| {
            let Some(sensor) = node.sensors.get_mut(&sensor) else { return };
            reply.send(outcome.map_err(|error| error.to_string()).map(|(changes, progress)| {
                sensor.progress = progress;
                for learner in sensor.learners.iter().filter(|_| changes > 0) {
                    let learner = learner.clone();
                    context.spawn(async move { _ = learner.tell(Committed).await });
                }
            }));
        });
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
    fn handle(&mut self, _: ListSensors, reply: Reply<ListSensors>, _: &mut Context<Self>) {
        if is_host(reply.sender(), self.jadelet.host()) {
            let statuses = self.sensors.iter().map(|(name, sensor)| SensorStatus {
                name: name.clone(),
                simulated: sensor.offer.simulated,
                state: sensor.state.borrow().clone(),
                latest: sensor.readings.latest(),
                read: sensor.progress.read,
                rejected: sensor.progress.rejected.clone(),
            });
            reply.send(statuses.collect());
        }
    }
}
