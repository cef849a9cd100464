//! A sensor that the embedding program feeds.

use std::collections::BTreeSet;

use jadeflow_actors::{Accepted, Actor, ActorRef, Context};
use jadeflow_flow::{BATCH_ROWS, Batch, Error, Key, Texts, Timestamp, reading};
use jadeflow_store::Sensor;
use tokio::sync::{mpsc, oneshot};

use crate::{
    Role,
    clock::{Doubt, HostClock},
    edge_node::EdgeNode,
    home::Home,
    off_thread,
    poller::{FIRST_RETRY, Ingest, Progress},
};

/// One value of a series.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    /// The series. It is empty for a sensor that has only one.
    pub key: Key,
    /// Its time, or the start of the interval that it covers.
    pub time: Timestamp,
    /// Its value. Anything that is not finite stands for a missing one.
    pub value: f64,
    is_stamped_here: bool,
}

impl Reading {
    /// A reading stamped by this machine's clock. While its host doubts that clock, it is held.
    pub fn now(key: &str, value: f64) -> Self {
        Self { is_stamped_here: true, ..Self::at(key, Timestamp::now(), value) }
    }

    /// A reading with a time of its own.
    pub fn at(key: &str, time: Timestamp, value: f64) -> Self {
        Self { key: key.into(), time, value, is_stamped_here: false }
    }
}

/// The way into a sensor whose source has the type `input`. Clones share it.
#[derive(Debug, Clone)]
pub struct Input(mpsc::Sender<Request>, HostClock);

#[derive(Debug)]
enum Request {
    Take(Reading, Option<Doubt>),
    Flush(oneshot::Sender<Result<(), String>>),
}

impl Input {
    /// Queues a reading, waiting for room. It is committed as soon as the disk is free.
    pub async fn send(&self, mut reading: Reading) -> Result<(), Error> {
        if !(Timestamp::MIN..Timestamp::MAX).contains(&reading.time) {
            return Err(Error::Input("a reading needs a time".to_owned()));
        }
        let (estimate, doubt) = self.1.read();
        let doubt = doubt.filter(|_| reading.is_stamped_here);
        if doubt.is_some() {
            reading.time = reading.time.shifted(estimate.nanos_since(Timestamp::now()));
        }
        self.0.send(Request::Take(reading, doubt)).await.map_err(|_| stopped())
    }

    /// Waits until all readings sent so far are durable. After an error they are still queued.
    pub async fn flush(&self) -> Result<(), Error> {
        let (reply, outcome) = oneshot::channel();
        self.0.send(Request::Flush(reply)).await.map_err(|_| stopped())?;
        outcome.await.map_err(|_| stopped())?.map_err(Error::Failed)
    }
}

fn stopped() -> Error {
    Error::Failed("the host has stopped".to_owned())
}

/// Stands in for a poller: it commits whatever has gathered in an [`Input`].
pub(crate) struct Inlet(Option<Queue>);

struct Queue {
    home: Home,
    sensor: Sensor,
    node: ActorRef<EdgeNode>,
    progress: Progress,
    requests: mpsc::Receiver<Request>,
}

impl Inlet {
    pub fn new(
        home: &Home,
        sensor: Sensor,
        node: ActorRef<EdgeNode>,
        progress: Progress,
    ) -> (Self, Input) {
        let (input, requests) = mpsc::channel(BATCH_ROWS);
        let queue = Queue { home: home.clone(), sensor, node, progress, requests };
        (Self(Some(queue)), Input(input, home.clock.clone()))
    }
}

impl Role for Inlet {
    const KIND: &'static str = "sensor";
}

impl Actor for Inlet {
    fn messages(_: &mut Accepted<Self>) {}

    fn started(&mut self, context: &mut Context<Self>) {
        self.0.take().into_iter().for_each(|queue| context.spawn(queue.run()));
    }
}

impl Queue {
    async fn run(mut self) {
        let (mut requests, mut readings, mut flushes) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            // Readings that could not be committed are tried again, with more only if there is room.
            if readings.is_empty() || readings.len() < BATCH_ROWS && !self.requests.is_empty() {
                let 1.. = self.requests.recv_many(&mut requests, BATCH_ROWS).await else { return };
            }
            for request in requests.drain(..) {
                match request {
                    Request::Take(reading, doubt) => readings.push((reading, doubt)),
                    Request::Flush(reply) => flushes.push(reply),
                }
            }
            let outcome = self.commit(&readings).await;
            flushes.drain(..).for_each(|reply| _ = reply.send(outcome.clone()));
            match outcome {
                Ok(()) => readings.clear(),
                Err(_) => tokio::time::sleep(FIRST_RETRY).await,
            }
        }
    }

    async fn commit(&mut self, readings: &[(Reading, Option<Doubt>)]) -> Result<(), String> {
        if readings.is_empty() {
            return Ok(());
        }
        for doubt in BTreeSet::from_iter(readings.iter().filter_map(|(_, doubt)| *doubt)) {
            let (Home { store, clock, .. }, sensor) = (self.home.clone(), self.sensor.clone());
            let held = batch(readings, Some(doubt));
            let hold = off_thread(move || clock.hold(&store, &sensor, held, doubt));
            hold.await.map_err(|error| error.to_string())?;
        }
        let mut progress = self.progress.clone();
        progress.read += readings.len() as u64;
        let (sensor, readings) = (self.sensor.name().to_owned(), batch(readings, None));
        Ingest { sensor, readings, progress: progress.clone() }.commit(&self.node).await?;
        self.progress = progress;
        Ok(())
    }
}

/// The readings that were stamped in this doubt, or in none.
fn batch(readings: &[(Reading, Option<Doubt>)], doubt: Option<Doubt>) -> Batch {
    let readings = || readings.iter().filter(|it| it.1 == doubt).map(|(reading, _)| reading);
    reading::batch(
        Texts::from_iter(readings().map(|reading| &*reading.key)),
        readings().map(|reading| reading.time).collect(),
        readings().map(|it| if it.value.is_finite() { it.value } else { f64::NAN }).collect(),
    )
}
