//! The poller of a feed: commits what it gives its sensors, and only then lets it acknowledge that.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use jadeflow_actors::{Accepted, Actor, ActorRef, Context};
use jadeflow_connectors::{
    SensorSource,
    feed::{Backoff, Delivered, Feed, Inbox, Moment},
};
use jadeflow_flow::{BATCH_ROWS, Error};
use jadeflow_topology::{FeedConfig, NodeConfig, SensorConfig};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Role, SensorState, Trouble,
    depot::{Depot, Target},
    edge_node::{EdgeNode, NodeSensor},
    home::Home,
    poller::{COMMIT_EVERY, FIRST_RETRY},
};

/// A feed that has lasted so long has made up for its earlier failures.
const STEADY: Duration = Duration::from_secs(15);
/// How often a long pause looks up, for a stop or a clock that has been set.
const GLANCE: Duration = Duration::from_millis(100);

/// Stands for a collector's thread among the actors, and ends it when they end.
pub(crate) struct FeedPoller(Option<Collector>, Option<DropGuard>);

struct Collector {
    config: FeedConfig,
    home: Home,
    depot: Depot,
    inboxes: Vec<Inbox>,
    /// What each sensor's node was last told.
    states: Vec<(SensorState, Trouble)>,
    /// Whether a learner reads a sensor, which it may do without following it.
    has_learners: bool,
    committed: Instant,
    abandoned: CancellationToken,
}

impl FeedPoller {
    pub fn new(
        config: &FeedConfig,
        (node, sensors): (&NodeConfig, &BTreeMap<String, NodeSensor>),
        actor: &ActorRef<EdgeNode>,
        home: &Home,
    ) -> Self {
        let own = || config.sensors.iter().map(|name| &sensors[name]);
        let targets = Vec::from_iter(own().map(|sensor| Target::new(sensor, actor)));
        let inbox = |name: &String| {
            let SensorConfig { source, interval, .. } = &node.sensors[name];
            let mut treatment =
                source.as_ref().and_then(SensorSource::treatment).unwrap_or_default();
            treatment.interval = *interval;
            let clock = home.clock.clone();
            let read = move || {
                let (time, doubt) = clock.read();
                Moment { time, doubt }
            };
            Inbox::new(treatment, Arc::new(read))
        };
        let abandoned = CancellationToken::new();
        let collector = Collector {
            config: config.clone(),
            home: home.clone(),
            states: targets.iter().map(|_| (SensorState::Connecting, Trouble::default())).collect(),
            depot: Depot::new(targets),
            inboxes: config.sensors.iter().map(inbox).collect(),
            has_learners: own().any(|sensor| !sensor.learners.is_empty()),
            committed: Instant::now(),
            abandoned: abandoned.clone(),
        };
        Self(Some(collector), Some(abandoned.drop_guard()))
    }
}

impl Role for FeedPoller {
    const KIND: &'static str = "sensor";
}

impl Actor for FeedPoller {
    fn messages(_: &mut Accepted<Self>) {}

    fn started(&mut self, context: &mut Context<Self>) {
        let (Some(collector), guard) = (self.0.take(), self.1.take()) else { return };
        let (busy, name) = (collector.home.intake.busy(), collector.config.name.clone());
        let run = move || {
            collector.run();
            drop(busy);
        };
        if let Err(cause) = thread::Builder::new().name(format!("feed {name}")).spawn(run) {
            tracing::error!("feed {name} cannot have a thread: {cause}");
        }
        context.spawn(async move {
            let _until_the_actor_ends = guard;
            std::future::pending().await
        });
    }
}

impl Collector {
    fn run(mut self) {
        let mut backoff = Backoff::default();
        while !self.is_stopping() {
            let opened = Instant::now();
            let collect =
                || self.config.origin.open().and_then(|mut feed| self.collect(&mut *feed));
            let cause = match catch_unwind(AssertUnwindSafe(collect)) {
                Ok(Ok(())) => break,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "its feed has panicked".to_owned(),
            };
            self.commit();
            self.inboxes.iter_mut().for_each(|inbox| inbox.report(Err(cause.clone())));
            self.announce(None);
            if opened.elapsed() > STEADY {
                backoff.reset();
            }
            let until = Instant::now() + backoff.fail().max(GLANCE);
            while Instant::now() < until && !self.is_stopping() {
                thread::sleep(GLANCE);
            }
        }
    }

    /// Returns when the host stops.
    fn collect(&mut self, feed: &mut dyn Feed) -> Result<(), Error> {
        let mut next_poll = Instant::now();
        loop {
            if Instant::now() >= next_poll {
                let pause = feed.poll(&mut self.inboxes)?;
                next_poll = Instant::now() + pause.min(COMMIT_EVERY);
            }
            let is_stopping = self.is_stopping();
            if (is_stopping || feed.awaits_commit() || self.is_commit_due()) && self.commit() {
                feed.acknowledge()?;
            }
            if is_stopping {
                return Ok(());
            }
            self.announce(None);
            thread::sleep(next_poll.saturating_duration_since(Instant::now()).min(GLANCE));
        }
    }

    /// A sensor's first readings are committed at once, so that whoever has set it up sees them.
    fn is_commit_due(&self) -> bool {
        let is_overdue = self.has_learners || self.committed.elapsed() >= COMMIT_EVERY;
        self.inboxes.iter().zip(&self.depot.targets).any(
            |(inbox, Target { readings, progress, .. })| {
                let is_new = progress.read == 0 && progress.rejected.count == 0;
                inbox.gathered() >= BATCH_ROWS
                    || inbox.gathered() > 0 && (is_overdue || is_new || readings.is_followed())
            },
        )
    }

    /// Tries until it succeeds or the host stops, and returns which.
    fn commit(&mut self) -> bool {
        let (mut arrivals, mut unheld) = (Vec::new(), Vec::new());
        for (target, inbox) in self.inboxes.iter_mut().enumerate() {
            let Delivered { readings, estimated, rejects } = inbox.take();
            arrivals.push((readings, rejects));
            unheld.extend(estimated.into_iter().map(|(doubt, readings)| (target, doubt, readings)));
        }
        loop {
            let mut attempt = || {
                while let Some((target, doubt, readings)) = unheld.last() {
                    let (Home { store, clock, .. }, target) =
                        (&self.home, &self.depot.targets[*target]);
                    clock.hold(store, &target.readings, readings.clone(), *doubt)?;
                    unheld.pop();
                }
                self.depot.commit(&arrivals)
            };
            let Err(error) = attempt() else { break };
            self.announce(Some(format!("its readings cannot be stored: {error}")));
            if self.is_stopping() {
                return false;
            }
            thread::sleep(FIRST_RETRY);
        }
        self.committed = Instant::now();
        true
    }

    /// Tells of each change in a sensor's health. An `obstacle` is that of all.
    fn announce(&mut self, obstacle: Option<String>) {
        for (target, (told, trouble)) in self.states.iter_mut().enumerate() {
            let state = match (&obstacle, self.inboxes[target].health()) {
                (Some(cause), _) | (None, Some(Err(cause))) => SensorState::Ailing(cause.clone()),
                (None, Some(Ok(()))) => SensorState::Ready,
                (None, None) => SensorState::Connecting,
            };
            if *told == state {
                continue;
            }
            let sensor = &self.depot.targets[target].readings;
            let title = format!("sensor {} on node {}", sensor.name(), sensor.node());
            match &state {
                SensorState::Ailing(cause) => {
                    trouble.report(format!("{title} is failing: {cause}"))
                }
                _ if trouble.clear() => tracing::info!("{title} is well again"),
                _ => {}
            }
            self.depot.announce(target, state.clone());
            *told = state;
        }
    }

    fn is_stopping(&self) -> bool {
        self.home.intake.has_begun() || self.abandoned.is_cancelled()
    }
}
