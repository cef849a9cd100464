//! Keeps one part going: pulls its input, steps its worker, and offers its output.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use jadeflow_actors::{ActorRef, System};
use jadeflow_flow::{
    Selection,
    standing::{Link, Post},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    Definition, GraphStatus, Keeper, Members, Pull, Site,
    queue::{Cursor, Parcel, Queue},
    worker::{Events, Fault, Worker},
};
use crate::{Role, Trouble, off_thread, registration::HEARTBEAT};

const PULL_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

/// What a running part shares with its Keeper.
pub(super) struct Board {
    pub status: Mutex<GraphStatus>,
    released: watch::Sender<BTreeMap<Link, Queue>>,
    acknowledged: Mutex<BTreeMap<Link, Cursor>>,
    news: Notify,
    pub stopping: CancellationToken,
    pub stopped: CancellationToken,
}

pub(super) struct Runner {
    pub site: Site,
    pub id: String,
    pub graph: Definition,
    pub post: Post,
    /// What the tier below knows the graph by, and what it must read.
    pub revision_below: u64,
    pub selections: Vec<Selection>,
    pub members: watch::Receiver<Members>,
    pub board: Arc<Board>,
}

impl Board {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            status: Mutex::new(GraphStatus::SILENT),
            released: watch::Sender::default(),
            acknowledged: Mutex::default(),
            news: Notify::new(),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
        })
    }

    /// Answers a pull, once there is something to answer with.
    pub async fn serve(&self, link: Link, taken: Option<Cursor>) -> Option<Parcel> {
        let mut released = self.released.subscribe();
        released.borrow().contains_key(&link).then_some(())?;
        if let Some(taken) = taken {
            self.acknowledged.lock().insert(link.clone(), taken);
            self.news.notify_one();
        }
        loop {
            if let Some(parcel) = released.borrow_and_update().get(&link)?.parcel_after(taken) {
                return Some(parcel);
            }
            self.stopping.run_until_cancelled(released.changed()).await?.ok()?;
        }
    }
}

impl Runner {
    pub fn open(&self) -> impl FnOnce() -> Result<Worker, Fault> + use<> {
        let (site, id, graph, post) =
            (self.site.clone(), self.id.clone(), self.graph.clone(), self.post.clone());
        move || Worker::open(&site, &id, &graph, &post)
    }

    /// After a fault it goes back to its last commit. It never stops in the middle of a step, so a
    /// part that takes its place finds the disk at rest.
    pub async fn run(mut self, system: System, mut opened: Option<Result<Worker, Fault>>) {
        let _announce_end = self.board.stopped.clone().drop_guard();
        let (mut trouble, mut retry) = (Trouble::default(), HEARTBEAT);
        while !self.board.stopping.is_cancelled() {
            let open = self.open();
            let opened = match opened.take() {
                Some(opened) => opened,
                None => off_thread(|| Ok(open())).await.unwrap_or_else(|panic| Err(panic.into())),
            };
            let Err(fault) = async { self.work(opened?, &system).await }.await else { return };
            let (name, seat) = (&self.graph.name, &self.site.seat);
            trouble.report(format!(
                "graph {name} has failed on {seat}, and will be tried again: {}",
                fault.details
            ));
            let vague = || format!("a {}'s part has failed; its log says why", seat.kind());
            *self.board.status.lock() =
                GraphStatus::failed(if fault.is_public { fault.details } else { vague() });
            self.board.stopping.run_until_cancelled(sleep(retry)).await;
            retry = SLOWEST_RETRY.min(retry * 2);
        }
    }

    async fn work(&mut self, mut worker: Worker, system: &System) -> Result<(), Fault> {
        let (mut events, mut pulling, mut pulls) =
            (Events::default(), BTreeSet::new(), FuturesUnordered::new());
        let mut commits = self.site.commits.clone();
        let mut troubles = BTreeMap::<String, Trouble>::new();
        loop {
            let senders =
                Vec::from_iter(worker.inlets().iter().map(|link| self.senders(link, system)));
            events.senders =
                senders.iter().map(|senders| senders.keys().cloned().collect()).collect();
            events.acknowledged = std::mem::take(&mut self.board.acknowledged.lock());
            let outcome;
            (outcome, worker, events) =
                off_thread(move || Ok((worker.step(&mut events), worker, events))).await?;
            let has_more = outcome?;
            self.board.released.send_replace(worker.released());
            *self.board.status.lock() = worker.status();

            for (inlet, (link, senders)) in worker.inlets().iter().zip(senders).enumerate() {
                for (name, keeper) in senders {
                    let sender = (inlet, name);
                    if !events.parcels.contains_key(&sender) && pulling.insert(sender.clone()) {
                        let pull = self.pull(keeper, link.clone(), worker.taken(&sender));
                        pulls.push(pull.map(|parcel| (sender, parcel)));
                    }
                }
            }
            let mut arrived = tokio::select! {
                biased;
                () = self.board.stopping.cancelled() => return Ok(()),
                Some(arrived) = pulls.next() => Some(arrived),
                () = async {}, if has_more => None,
                () = self.board.news.notified() => None,
                Ok(()) = commits.changed() => None,
                () = sleep(HEARTBEAT) => None,
            };
            while let Some((sender, parcel)) = arrived {
                pulling.remove(&sender);
                let (graph, name) = (&self.graph.name, &sender.1);
                let trouble = troubles.entry(name.clone()).or_default();
                match &parcel {
                    Ok(_) => _ = trouble.clear(),
                    Err(cause) => {
                        trouble.report(format!("graph {graph} waits for {name}: {cause}"))
                    }
                }
                events.parcels.extend(parcel.ok().flatten().map(|parcel| (sender, parcel)));
                arrived = pulls.next().now_or_never().flatten();
            }
        }
    }

    /// All that are to send on a link. One that is down still counts, and so holds the watermark.
    fn senders(&self, link: &Link, system: &System) -> BTreeMap<String, ActorRef<Keeper>> {
        if let Post::Pinned(name) = &link.from {
            let seat = self.graph.seats.get(name).into_iter();
            return seat
                .map(|(seat, host)| (name.clone(), Keeper::at(system, host, &seat.to_string())))
                .collect();
        }
        let members = self.members.borrow();
        let reading = members.iter().filter(|(_, member)| member.has_any(&self.selections));
        reading.map(|(name, member)| (name.clone(), member.keeper(system))).collect()
    }

    /// After a failure it pauses, so that its caller may try again at once.
    fn pull(
        &self,
        keeper: ActorRef<Keeper>,
        link: Link,
        taken: Option<Cursor>,
    ) -> impl Future<Output = Result<Option<Parcel>, String>> + use<> {
        let is_pinned = matches!(link.from, Post::Pinned(_));
        let revision = if is_pinned { self.graph.revision } else { self.revision_below };
        let pull = Pull { graph: self.id.clone(), revision, link, taken };
        async move {
            let parcel = keeper.ask(pull).await.map_err(|cause| cause.to_string());
            if !matches!(parcel, Ok(Some(_))) {
                sleep(PULL_RETRY).await;
            }
            parcel
        }
    }
}
