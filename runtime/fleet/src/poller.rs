//! Reads one source, and hands its readings to a node.

use std::time::Duration;

use jadeflow_actors::{Accepted, Actor, ActorRef, Context, Message};
use jadeflow_connectors::{SensorSource, feed::Backoff};
use jadeflow_flow::{
    BATCH_ROWS, Batch, Error, OpenSource, Polled, Position, Rejects, Source, codec,
    reading::Builder,
};
use jadeflow_store::Sensor;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    Role, SensorState, Trouble, clock::HostClock, drain::Drain, edge_node::EdgeNode, off_thread,
};

pub(crate) const FIRST_RETRY: Duration = Duration::from_secs(1);
/// Polled readings that nothing waits for are committed this often, to spare flash.
pub(crate) const COMMIT_EVERY: Duration = Duration::from_secs(10);

/// Hands a node readings to commit, together with the progress that they make.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ingest {
    pub sensor: String,
    pub readings: Batch,
    pub progress: Progress,
}

impl Ingest {
    pub async fn commit(self, node: &ActorRef<EdgeNode>) -> Result<(), String> {
        node.ask(self).await.unwrap_or_else(|error| Err(error.to_string()))
    }
}

impl Message for Ingest {
    const NAME: &'static str = "sensor.ingest/1";
    /// Sent once the readings are on the disk.
    type Reply = Result<(), String>;
}

/// Tells a node of a commit that it did not make itself.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    pub sensor: String,
    pub changes: usize,
    pub progress: Progress,
}

impl Message for Stored {
    const NAME: &'static str = "sensor.stored/1";
    type Reply = ();
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StateChanged {
    pub sensor: String,
    pub state: SensorState,
}

impl Message for StateChanged {
    const NAME: &'static str = "sensor.state/1";
    type Reply = ();
}

/// How far a source has been read. It is stored with each commit, in the store's format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    position: Option<Position>,
    pub read: u64,
    pub rejected: Rejects,
}

impl Progress {
    pub fn load(sensor: &Sensor) -> Result<Self, Error> {
        let saved = sensor.position().map(|saved| codec::decode::<Self>(&saved.0));
        let mut progress = saved.transpose()?.unwrap_or_default();
        progress.rejected.first = sensor.store().load(&Self::record(sensor))?.unwrap_or_default();
        progress.rejected.first.truncate(progress.rejected.count as usize);
        Ok(progress)
    }

    /// What to commit with the sensor's readings. The rejects' text would swell each commit, so it is
    /// saved apart, if it differs from that of the `last` one.
    pub fn prepare(&self, sensor: &Sensor, last: &Self) -> Result<Position, Error> {
        if self.rejected.first != last.rejected.first {
            sensor.store().save(&Self::record(sensor), &self.rejected.first)?;
        }
        let rejected = Rejects { count: self.rejected.count, ..Rejects::default() };
        codec::encode(&Self { position: self.position.clone(), read: self.read, rejected })
            .map(Position)
    }

    fn record(sensor: &Sensor) -> String {
        format!("rejects/1/{}/{}", sensor.node(), sensor.name())
    }
}

/// Polls a source no faster than its node commits. After a failure it opens the source again, and
/// resumes from the last commit.
#[derive(Clone)]
pub(crate) struct SensorPoller {
    /// What the log calls it.
    pub title: String,
    pub sensor: String,
    pub source: SensorSource,
    pub node: ActorRef<EdgeNode>,
    pub committed: Progress,
    pub readings: Sensor,
    /// Whether a learner reads the sensor, which it may do without following it.
    pub has_learners: bool,
    pub clock: HostClock,
    pub drain: Drain,
}

/// Why a poller has stopped reading.
enum Stop {
    Done,
    /// A source judges stamps by the clock, so what it gave since the last commit is read again later.
    ClockInDoubt,
}

impl Role for SensorPoller {
    const KIND: &'static str = "sensor";
}

impl Actor for SensorPoller {
    fn messages(_: &mut Accepted<Self>) {}

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(self.clone().run());
    }
}

impl SensorPoller {
    async fn run(mut self) {
        let (mut trouble, mut backoff) = (Trouble::default(), Backoff::default());
        loop {
            while !self.clock.is_believed() {
                tokio::time::sleep(FIRST_RETRY).await;
            }
            let error = match self.read().await {
                Ok(Stop::Done) => return,
                Ok(Stop::ClockInDoubt) => continue,
                Err(error) => error,
            };
            trouble.report(format!("{} has failed, and will be tried again: {error}", self.title));
            self.announce(SensorState::Failed(error.to_string())).await;
            tokio::time::sleep(backoff.fail().max(FIRST_RETRY)).await;
        }
    }

    async fn read(&mut self) -> Result<Stop, Error> {
        let (config, committed) = (self.source.clone(), self.committed.clone());
        let (mut source, mut progress) = off_thread(move || resume(&config, committed)).await?;
        let (mut gathered, mut due) = (Builder::default(), Instant::now());
        // It gathers only once it has read its backlog. From then on, a stopping host waits for it.
        let mut gathering = None;
        loop {
            let is_stopping = self.drain.has_begun();
            let polled;
            (source, progress, polled) = off_thread(move || {
                let polled = source.poll(&mut progress.rejected);
                polled.iter().for_each(|_| progress.position = Some(source.position()));
                Ok((source, progress, polled))
            })
            .await?;
            if !self.clock.is_believed() {
                return Ok(Stop::ClockInDoubt);
            }
            if let Ok(Polled::Rows(readings)) = &polled {
                progress.read += readings.len() as u64;
                gathered.append(readings);
            }
            let may_wait = gathering.is_some()
                && matches!(polled, Ok(Polled::Rows(_) | Polled::Idle(_)))
                && !(is_stopping || self.has_learners || self.readings.is_followed())
                && gathered.len() < BATCH_ROWS
                && Instant::now() < due;
            let has_news = !gathered.is_empty() || progress.rejected != self.committed.rejected;
            if has_news && !may_wait {
                due = Instant::now() + COMMIT_EVERY;
                self.commit(std::mem::take(&mut gathered).take(), &progress).await?;
            }
            let pause = match polled? {
                _ if is_stopping => return Ok(Stop::Done),
                Polled::Rows(_) => continue,
                Polled::Idle(pause) => Some(pause),
                Polled::End => None,
            };
            if gathering.replace(self.drain.busy()).is_none() {
                self.report_rejects();
                self.announce(SensorState::Ready).await;
            }
            let Some(pause) = pause else { return Ok(Stop::Done) };
            let until_due = if has_news && may_wait { due - Instant::now() } else { pause };
            self.drain.after(pause.min(until_due)).await;
        }
    }

    async fn commit(&mut self, readings: Batch, progress: &Progress) -> Result<(), Error> {
        let ingest = Ingest { sensor: self.sensor.clone(), readings, progress: progress.clone() };
        ingest.commit(&self.node).await.map_err(Error::Failed)?;
        self.committed = progress.clone();
        Ok(())
    }

    async fn announce(&self, state: SensorState) {
        // This fails only while the host is stopping.
        _ = self.node.tell(StateChanged { sensor: self.sensor.clone(), state }).await;
    }

    fn report_rejects(&self) {
        let Rejects { count, first, .. } = &self.committed.rejected;
        if let Some(first) = first.first() {
            let (title, place, reason) = (&self.title, &first.place, &first.reason);
            tracing::warn!("{title} rejected {count} rows, the first at {place}: {reason}");
        }
    }
}

fn resume(
    config: &SensorSource,
    committed: Progress,
) -> Result<(Box<dyn Source>, Progress), Error> {
    let mut source = config.open()?;
    let resumed = committed.position.as_ref().map(|position| source.seek(position)).transpose()?;
    Ok((source, if resumed == Some(true) { committed } else { Progress::default() }))
}
