//! A sensor that the embedding program feeds.

use jadeflow_actors::{Accepted, Actor, ActorRef, Context};
use jadeflow_flow::{BATCH_ROWS, Error, Key, Texts, Timestamp, reading};
use tokio::sync::{mpsc, oneshot};

use crate::{
    Role,
    edge_node::EdgeNode,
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
}

impl Reading {
    /// A reading stamped by this machine's clock.
    pub fn now(key: &str, value: f64) -> Self {
        Self::at(key, Timestamp::now(), value)
    }

    /// A reading with a time of its own.
    pub fn at(key: &str, time: Timestamp, value: f64) -> Self {
        Self { key: key.into(), time, value }
    }
}

/// The way into a sensor whose source has the type `input`. Clones share it.
#[derive(Debug, Clone)]
pub struct Input(mpsc::Sender<Request>);

#[derive(Debug)]
enum Request {
    Take(Reading),
    Flush(oneshot::Sender<Result<(), String>>),
}

impl Input {
    /// Queues a reading, waiting for room. It is committed as soon as the disk is free.
    pub async fn send(&self, reading: Reading) -> Result<(), Error> {
        if !(Timestamp::MIN..Timestamp::MAX).contains(&reading.time) {
            return Err(Error::Input("a reading needs a time".to_owned()));
        }
        self.0.send(Request::Take(reading)).await.map_err(|_| stopped())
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
    sensor: String,
    node: ActorRef<EdgeNode>,
    progress: Progress,
    requests: mpsc::Receiver<Request>,
}

impl Inlet {
    pub fn new(sensor: &str, node: ActorRef<EdgeNode>, progress: Progress) -> (Self, Input) {
        let (input, requests) = mpsc::channel(BATCH_ROWS);
        (Self(Some(Queue { sensor: sensor.to_owned(), node, progress, requests })), Input(input))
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
                    Request::Take(reading) => readings.push(reading),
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

    async fn commit(&mut self, readings: &[Reading]) -> Result<(), String> {
        if readings.is_empty() {
            return Ok(());
        }
        let mut progress = self.progress.clone();
        progress.read += readings.len() as u64;
        let readings = reading::batch(
            Texts::from_iter(readings.iter().map(|reading| &*reading.key)),
            readings.iter().map(|reading| reading.time).collect(),
            readings.iter().map(|r| if r.value.is_finite() { r.value } else { f64::NAN }).collect(),
        );
        let ingest = Ingest { sensor: self.sensor.clone(), readings, progress: progress.clone() };
        ingest.commit(&self.node).await?;
        self.progress = progress;
        Ok(())
    }
}
