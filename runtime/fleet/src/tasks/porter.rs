//! Carries results from the subtask that made them to those that wait for them.
//!
//! A follower asks for a result as soon as it is placed, and is answered when that is made. A result is
//! known by a random key, which only the hosts on its routes are told.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use jadeflow_actors::{Accepted, Actor, ActorRef, Context, Handler, Message, Reply, SendError};
use jadeflow_flow::{Batch, Schema, Table, Timestamp, portions};
use jadeflow_schedule::placement::Link;
use jadeflow_store::Place;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::{
    sync::{Semaphore, SetOnce},
    time::Instant,
};

use crate::{Role, Setback, access::is_in_cluster};

/// The most bytes of rows that a subtask takes as one input.
const MAX_INPUT_BYTES: usize = 2 << 30;
/// Results travel in portions of about this size, so that they hold up other messages only briefly.
pub(super) const PORTION_BYTES: usize = 256 << 10;
const PORTIONS_IN_FLIGHT: usize = 4;
/// The most requests that wait at one Porter.
const MAX_WAITING: usize = 1 << 16;
/// A link is timed with each of these in turn, until one takes long enough to tell.
const PROBE_BYTES: [usize; 3] = [8 << 10, 32 << 10, 128 << 10];
const TELLING_TIME: Duration = Duration::from_millis(20);

pub(super) type Key = u128;

/// One stands beside each node and each Jadelet.
pub(crate) struct Porter {
    results: Results,
    cluster: String,
    jadelet_host: String,
    room: Arc<Semaphore>,
}

/// The results at one Porter. Each lasts for as long as its maker or a request holds it.
#[derive(Clone, Default)]
pub(crate) struct Results(Arc<Mutex<HashMap<Key, Weak<Slot>>>>);

type Slot = SetOnce<Result<Made, Failure>>;

/// A maker's hold on its result. Those who still wait when it is dropped are let down.
pub(super) struct Hold(Arc<Slot>);

/// What a subtask has given.
pub(crate) struct Made {
    /// By sink: its columns, and its rows in portions.
    tables: Vec<(Schema, Vec<Vec<Batch>>)>,
    pub report: Report,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    /// How long it held its pod.
    pub time: Duration,
    pub input_bytes: u64,
    /// By sink.
    pub output_bytes: Vec<u64>,
    pub expired_before: Option<Timestamp>,
    /// How far it has read the log of the sensor that triggered it.
    pub place: Option<Place>,
}

/// Why a subtask has no result.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// The input with this number did not come.
    CutOff(usize),
    /// Its Jadelet no longer waits for it.
    Withdrawn,
    /// Another place would not help.
    Failed(String),
}

/// Where a subtask gets one of its inputs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Pickup {
    pub holder: ActorRef<Porter>,
    pub relay: Option<ActorRef<Porter>>,
    pub key: Key,
    pub sink: usize,
    /// Whether it gives way to other traffic.
    pub is_bulk: bool,
}

/// Asks for one portion of a result, from this Porter or the one `onward`.
#[derive(Serialize, Deserialize)]
struct Fetch<const BULK: bool> {
    key: Key,
    sink: usize,
    portion: usize,
    onward: Option<ActorRef<Porter>>,
}

#[derive(Serialize, Deserialize)]
struct Portion {
    rows: Table,
    /// How many the result has.
    count: usize,
}

impl<const BULK: bool> Message for Fetch<BULK> {
    const NAME: &'static str = if BULK { "task.fetch-bulk/1" } else { "task.fetch/1" };
    const BULK: bool = BULK;
    type Reply = Option<Portion>;
}

/// Asks how a subtask has ended, once it has.
#[derive(Serialize, Deserialize)]
pub(super) struct Await(pub Key);

impl Message for Await {
    const NAME: &'static str = "task.await/1";
    type Reply = Result<Report, Failure>;
}

/// Has a Porter time the link on which it receives from another.
#[derive(Serialize, Deserialize)]
pub(super) struct Measure(pub ActorRef<Porter>);

impl Message for Measure {
    const NAME: &'static str = "link.measure/1";
    /// The link, and for how long the probe kept it busy. None if there is no link.
    type Reply = Option<(Link, Duration)>;
}

/// Asks for so many bytes.
#[derive(Serialize, Deserialize)]
struct Probe<const BULK: bool>(usize);

impl<const BULK: bool> Message for Probe<BULK> {
    const NAME: &'static str = if BULK { "link.probe/1" } else { "link.ping/1" };
    const BULK: bool = BULK;
    type Reply = ByteBuf;
}

impl Results {
    pub(super) fn hold(&self, key: Key) -> Hold {
        Hold(self.slot(key))
    }

    fn slot(&self, key: Key) -> Arc<Slot> {
        let mut slots = self.0.lock();
        // Sweeping only when the table would grow costs a constant for each entry.
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
            let live = slots.len();
            slots.reserve(live);
        }
        let entry = slots.entry(key).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let slot = Arc::default();
            *entry = Arc::downgrade(&slot);
            slot
        })
    }
}

impl Hold {
    pub fn fill(&self, outcome: Result<Made, Failure>) {
        _ = self.0.set(outcome);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.fill(Err(Failure::Withdrawn));
    }
}

impl Made {
    pub(super) fn new(tables: impl IntoIterator<Item = Table>) -> Self {
        let mut made = Self { tables: Vec::new(), report: Report::default() };
        for table in tables {
            let (rows, bytes) =
                (table.batches.iter().map(Batch::len).sum::<usize>(), bytes_of(&table));
            let per_portion = rows.div_ceil(bytes.div_ceil(PORTION_BYTES).max(1));
            made.report.output_bytes.push(bytes as u64);
            made.tables.push((table.schema, portions(&table.batches, per_portion)));
        }
        made
    }
}

impl From<Setback> for Failure {
    fn from(setback: Setback) -> Self {
        Self::Failed(setback.to_string())
    }
}

pub(super) fn bytes_of(table: &Table) -> usize {
    table.batches.iter().map(Batch::bytes).sum()
}

impl Pickup {
    /// Waits for the result. None if it will not come this way.
    pub async fn fetch(&self) -> Option<Table> {
        let Portion { rows: mut table, count } = self.portion(0).await?;
        let rest = stream::iter(1..count).map(|number| self.portion(number));
        let (mut rest, mut bytes) = (rest.buffered(PORTIONS_IN_FLIGHT), 0);
        while let Some(portion) = rest.next().await {
            let rows = portion?.rows;
            bytes += bytes_of(&rows);
            table.batches.extend((bytes <= MAX_INPUT_BYTES).then_some(rows.batches)?);
        }
        Some(table)
    }

    async fn portion(&self, portion: usize) -> Option<Portion> {
        let Self { holder, relay, key, sink, is_bulk } = self.clone();
        let (onward, asked) = (relay.as_ref().map(|_| holder.clone()), relay.unwrap_or(holder));
        let answer = match is_bulk {
            true => asked.ask(Fetch::<true> { key, sink, portion, onward }).await,
            false => asked.ask(Fetch::<false> { key, sink, portion, onward }).await,
        };
        answer.ok().flatten()
    }
}

/// Probes travel as bulk, so they give way to everything but batch work.
async fn measure(sender: ActorRef<Porter>) -> Result<(Link, Duration), SendError> {
    let mut round_trip = Duration::MAX;
    // The first may have to dial, and the least is free of queues.
    for _ in 0..3 {
        let sent = Instant::now();
        sender.ask(Probe::<false>(0)).await?;
        round_trip = round_trip.min(sent.elapsed());
    }
    let (mut bandwidth, mut busy) = (0.0, Duration::ZERO);
    for bytes in PROBE_BYTES {
        let sent = Instant::now();
        sender.ask(Probe::<true>(bytes)).await?;
        let time = sent.elapsed().saturating_sub(round_trip).max(Duration::from_micros(10));
        (bandwidth, busy) = (bytes as f64 / time.as_secs_f64(), busy + time);
        // A new connection needs a few round trips to open its window, which is no sign of a narrow link.
        if time > TELLING_TIME + round_trip {
            break;
        }
    }
    Ok((Link { latency: round_trip.as_secs_f64() / 2.0, bandwidth }, busy))
}

impl Porter {
    pub fn new(results: &Results, cluster: &str, jadelet_host: &str) -> Self {
        let (results, room) = (results.clone(), Arc::new(Semaphore::new(MAX_WAITING)));
        Self { results, cluster: cluster.to_owned(), jadelet_host: jadelet_host.to_owned(), room }
    }

    /// Answers a host of its cluster when `work` is done, unless too many wait.
    fn serve<M: Message>(
        &self,
        (reply, context): (Reply<M>, &mut Context<Self>),
        work: impl Future<Output = M::Reply> + 'static,
    ) {
        let Some(reply) = reply.only_if(|sender| is_in_cluster(sender, &self.cluster)) else {
            return;
        };
        if let Ok(place) = self.room.clone().try_acquire_owned() {
            context.spawn(async {
                reply.send_when(work).await;
                drop(place);
            });
        }
    }
}

impl Role for Porter {
    const KIND: &'static str = "porter";
}

impl Actor for Porter {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Fetch<true>>().add::<Fetch<false>>().add::<Await>();
        accepted.add::<Measure>().add::<Probe<true>>().add::<Probe<false>>();
    }
}

impl<const BULK: bool> Handler<Fetch<BULK>> for Porter {
    fn handle(
        &mut self,
        mut fetch: Fetch<BULK>,
        reply: Reply<Fetch<BULK>>,
        context: &mut Context<Self>,
    ) {
        if let Some(holder) = fetch.onward.take() {
            return self.serve((reply, context), async move { holder.ask(fetch).await.ok()? });
        }
        let slot = self.results.slot(fetch.key);
        self.serve((reply, context), async move {
            let (schema, portions) = slot.wait().await.as_ref().ok()?.tables.get(fetch.sink)?;
            let batches = portions.get(fetch.portion).cloned().unwrap_or_default();
            Some(Portion { rows: Table { schema: schema.clone(), batches }, count: portions.len() })
        });
    }
}

impl Handler<Await> for Porter {
    fn handle(&mut self, Await(key): Await, reply: Reply<Await>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_from(&self.jadelet_host) else { return };
        let slot = self.results.slot(key);
        self.serve((reply, context), async move {
            slot.wait().await.as_ref().map(|made| made.report.clone()).map_err(Failure::clone)
        });
    }
}

impl Handler<Measure> for Porter {
    fn handle(
        &mut self,
        Measure(sender): Measure,
        reply: Reply<Measure>,
        context: &mut Context<Self>,
    ) {
        let Some(reply) = reply.only_from(&self.jadelet_host) else { return };
        self.serve((reply, context), async { measure(sender).await.ok() });
    }
}

impl<const BULK: bool> Handler<Probe<BULK>> for Porter {
    fn handle(
        &mut self,
        Probe(bytes): Probe<BULK>,
        reply: Reply<Probe<BULK>>,
        _: &mut Context<Self>,
    ) {
        let Some(reply) = reply.only_if(|sender| is_in_cluster(sender, &self.cluster)) else {
            return;
        };
        if bytes == 0 || BULK && PROBE_BYTES.contains(&bytes) {
            reply.send(ByteBuf::from(vec![0; bytes]));
        }
    }
}
