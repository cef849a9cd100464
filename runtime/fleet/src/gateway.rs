//! Commits the line protocol that is written to a host, for the sensors whose source is `influx`.

use std::{borrow::Cow, collections::BTreeSet, io::Read, thread};

use flate2::bufread::MultiGzDecoder;
use jadeflow_connectors::influx::{Gathered, Origin, Precision, Reader, Subscriber, Tally};
use jadeflow_flow::{Error, Timestamp};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use crate::{
    Metrics, Trouble,
    clock::{Doubt, HostClock},
    depot::{Depot, Target},
    home::Home,
};

/// One commit takes no further write once it has so many readings.
const GROUP_READINGS: usize = 1 << 17;
/// The log names so many measurements that no sensor takes.
const MAX_MENTIONED: usize = 32;

/// The way into a host's `influx` sensors. Clones share it.
#[derive(Clone)]
pub struct Gateway(mpsc::Sender<Request>, HostClock);

/// Lines, and what their sender says of them.
pub struct Write {
    /// The lines.
    pub body: Vec<u8>,
    /// Whether they are packed with gzip.
    pub is_gzip: bool,
    /// What rejects call the sender.
    pub sender: String,
    /// Their database or bucket.
    pub database: String,
    /// The unit of their times.
    pub precision: Precision,
    /// The memory that `body` is counted against. It stays taken even if the sender hangs up.
    pub room: OwnedSemaphorePermit,
}

/// Why nothing of a write was stored.
#[derive(Debug, Clone, thiserror::Error)]
pub enum WriteError {
    /// Sending it again later may help.
    #[error("{0}")]
    Unavailable(String),
    /// It is over [`Gateway::MAX_BODY_BYTES`].
    #[error("a write may have at most {} MiB, packed or not", Gateway::MAX_BODY_BYTES >> 20)]
    TooLarge,
    /// It cannot be unpacked.
    #[error("the body is not gzip: {0}")]
    NotGzip(String),
}

/// When a write came, and whether the clock was in doubt.
type Arrival = (Timestamp, Option<Doubt>);
type Outcome = Result<Tally, WriteError>;

enum Request {
    Write(Write, Arrival, oneshot::Sender<Outcome>),
    Stop,
}

/// It has a thread to itself, on which it reads and commits whatever has gathered.
struct Writer {
    home: Home,
    reader: Reader,
    depot: Depot,
    metrics: Metrics,
    trouble: Trouble,
    mentioned: BTreeSet<String>,
}

impl Gateway {
    /// The most that one write may hold.
    pub const MAX_BODY_BYTES: usize = 16 << 20;
    /// The most writes that may wait for a commit.
    pub const MAX_WRITES: usize = 256;

    pub(crate) fn start(
        home: &Home,
        sensors: Vec<(Subscriber, Target)>,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        let (subscribers, targets): (Vec<_>, _) = sensors.into_iter().unzip();
        let (clock, reader, depot) =
            (home.clock.clone(), Reader::new(subscribers), Depot::new(targets));
        let (trouble, mentioned) = Default::default();
        let writer = Writer { home: home.clone(), reader, depot, metrics, trouble, mentioned };
        let (gateway, mut requests) = mpsc::channel(Self::MAX_WRITES);
        let thread = thread::Builder::new().name("gateway".to_owned());
        let started = thread.spawn(move || writer.run(&mut requests));
        started.map_err(|cause| Error::Failed(format!("cannot start a thread: {cause}")))?;
        Ok(Self(gateway, clock))
    }

    /// Returns once all readings that the lines gave are on the disk.
    pub async fn write(&self, write: Write) -> Result<Tally, WriteError> {
        let unavailable = |cause: &str| WriteError::Unavailable(cause.to_owned());
        let (reply, outcome) = oneshot::channel();
        let sent = self.0.try_send(Request::Write(write, self.1.read(), reply));
        if let Err(mpsc::error::TrySendError::Full(_)) = sent {
            return Err(unavailable("too many writes are waiting"));
        }
        drop(sent);
        outcome.await.unwrap_or_else(|_| Err(unavailable("the host is stopping")))
    }

    /// Commits the writes that are waiting, and refuses all later ones.
    pub async fn close(&self) {
        _ = self.0.send(Request::Stop).await;
        self.0.closed().await;
    }
}

impl Writer {
    fn run(mut self, requests: &mut mpsc::Receiver<Request>) {
        let mut waiting = Vec::new();
        while let Some(request) = requests.blocking_recv() {
            let Request::Write(write, arrival, reply) = request else { break };
            match self.read(write, arrival) {
                Ok(tally) => waiting.push((tally, reply)),
                Err(error) => _ = reply.send(Err(error)),
            }
            let is_full =
                self.reader.gathered() >= GROUP_READINGS || waiting.len() >= Gateway::MAX_WRITES;
            if is_full || requests.is_empty() || arrival.1.is_some() {
                self.acknowledge(&mut waiting, arrival.1);
            }
        }
        self.acknowledge(&mut waiting, None);
    }

    fn read(&mut self, write: Write, (arrival, doubt): Arrival) -> Outcome {
        let Write { body, is_gzip, sender, database, precision, room: _room } = write;
        let lines = if is_gzip { Cow::Owned(unpack(&body)?) } else { Cow::Borrowed(&body) };
        let origin = Origin { sender, database, precision, arrival, is_estimate: doubt.is_some() };
        let tally = self.reader.read(&lines, &origin);
        if let Some(line) = &tally.first_ignored
            && self.mentioned.len() < MAX_MENTIONED
            && self.mentioned.insert(line.split([',', ' ']).take(1).collect())
        {
            tracing::warn!("no sensor takes lines such as {line:?}, so they are not stored");
        }
        Ok(tally)
    }

    fn acknowledge(
        &mut self,
        waiting: &mut Vec<(Tally, oneshot::Sender<Outcome>)>,
        doubt: Option<Doubt>,
    ) {
        let outcome =
            self.commit(doubt).map_err(|error| WriteError::Unavailable(error.to_string()));
        match &outcome {
            Err(error) => self.trouble.report(format!("writes are refused for now: {error}")),
            Ok(()) if waiting.iter().any(|it| it.0.readings > 0) && self.trouble.clear() => {
                tracing::info!("writes are taken again")
            }
            Ok(()) => {}
        }
        for (tally, reply) in waiting.drain(..) {
            outcome.iter().for_each(|()| self.metrics.count_lines(&tally));
            _ = reply.send(outcome.clone().map(|()| tally));
        }
    }

    /// Only the last write can have come in a `doubt`.
    fn commit(&mut self, doubt: Option<Doubt>) -> Result<(), Error> {
        let (Home { store, clock, .. }, mut arrivals) = (&self.home, Vec::new());
        for (target, Gathered { readings, estimated, rejects }) in
            self.depot.targets.iter().zip(self.reader.take())
        {
            doubt.map_or(Ok(()), |doubt| clock.hold(store, &target.readings, estimated, doubt))?;
            arrivals.push((readings, rejects));
        }
        self.depot.commit(&arrivals)
    }
}

fn unpack(body: &[u8]) -> Result<Vec<u8>, WriteError> {
    let mut lines = Vec::new();
    let mut decoder = MultiGzDecoder::new(body).take(Gateway::MAX_BODY_BYTES as u64 + 1);
    decoder.read_to_end(&mut lines).map_err(|cause| WriteError::NotGzip(cause.to_string()))?;
    if lines.len() > Gateway::MAX_BODY_BYTES { Err(WriteError::TooLarge) } else { Ok(lines) }
}
