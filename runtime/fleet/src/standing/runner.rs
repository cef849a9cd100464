//! Keeps one part going: pulls its input, steps its worker, and offers its output.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use jadeflow_actors::{ActorRef, System};
use jadeflow_flow::{
    Selection,
    standing::{Link, Post},
};
use tokio::{sync::watch, time::sleep};

use super::{
    Blueprint, Fault, GraphStatus, Keeper, Members, Pull,
    board::{Board, Released},
    outbox::{Cursor, Parcel},
    worker::{Events, Worker},
};
use crate::{Role, Trouble, off_thread, registration::HEARTBEAT};

const PULL_RETRY: Duration = Duration::from_millis(200);
/// When its host stops, it ends once it has had nothing to do for the first, and by the second.
const DRAIN: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(5));
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

pub(super) struct Runner {
    pub blueprint: Blueprint,
    pub id: String,
    /// What the tier below must read.
    pub selections: Vec<Selection>,
    pub members: watch::Receiver<Members>,
    pub board: Arc<Board>,
}

/// A sender whose last pull failed: since when they have, and what was logged of it.
type Absences = BTreeMap<String, (Instant, Trouble)>;

impl Runner {
    /// After a fault it goes back to its last commit. It never stops in the middle of a step, so a
    /// part that takes its place finds the disk at rest.
    pub async fn run(self, system: System, mut opened: Option<Result<Worker, Fault>>) {
        let _announce_end = self.board.stopped.clone().drop_guard();
        let (mut trouble, mut retry) = (Trouble::default(), HEARTBEAT);
        // One that has failed is kept until the next has opened, since it holds the sensors' logs.
        let mut worker: Option<Box<Worker>> = None;
        while !self.board.stopping.is_cancelled() {
            let attempt = async {
                let blueprint = self.blueprint.clone();
                let mut next = match opened.take() {
                    Some(opened) => opened?,
                    None => off_thread(|| Ok(Worker::open(blueprint))).await??,
                };
                worker.iter().for_each(|failed| next.succeed(failed));
                worker = Some(Box::new(next));
                self.work(&mut worker, &system).await
            };
            let fault = match attempt.await {
                Ok(()) => return,
                Err(Fault::Panic) => continue,
                Err(fault) => fault,
            };
            let (name, seat) = (&self.blueprint.graph.name, &self.blueprint.site.seat);
            let details = fault.details();
            trouble.report(format!(
                "graph {name} has failed on {seat}, and will be tried again: {details}"
            ));
            let is_spoilt = matches!(fault, Fault::Spoilt(_));
            *self.board.status.lock() =
                GraphStatus { is_spoilt, ..GraphStatus::failed(fault.for_others(seat)) };
            self.board.has_gap.store(matches!(fault, Fault::Gap), Ordering::Relaxed);
            self.board.released.send_modify(|released| released.is_stalled = true);
            self.board.stopping.run_until_cancelled(sleep(retry)).await;
            retry = SLOWEST_RETRY.min(retry * 2);
        }
    }

    /// The worker is away from its `home` while it takes a step.
    async fn work(&self, home: &mut Option<Box<Worker>>, system: &System) -> Result<(), Fault> {
        let (mut events, mut pulling, mut pulls) =
            (Events::default(), BTreeSet::new(), FuturesUnordered::new());
        let (mut commits, mut absences) = (self.blueprint.site.commits.clone(), Absences::new());
        let drain = &self.blueprint.site.drain;
        let (_busy, mut draining_since, mut active_at) = (drain.busy(), None, Instant::now());
        while let Some(mut worker) = home.take() {
            if drain.has_begun() {
                let since = *draining_since.get_or_insert_with(Instant::now);
                if active_at.max(since).elapsed() >= DRAIN.0 || since.elapsed() >= DRAIN.1 {
                    return Ok(off_thread(move || worker.commit()).await?);
                }
            }
            let senders =
                Vec::from_iter(worker.inlets().iter().map(|link| self.senders(link, system)));
            let names = BTreeSet::from_iter(senders.iter().flat_map(BTreeMap::keys));
            absences.retain(|name, _| names.contains(name));
            let is_stalled = !names.is_empty() && absences.len() == names.len();
            let overdue =
                absences.iter().filter(|(_, (since, _))| since.elapsed() >= worker.patience);
            events.away = overdue.map(|(name, _)| name.clone()).collect();
            events.senders =
                senders.iter().map(|senders| senders.keys().cloned().collect()).collect();
            events.acknowledged = std::mem::take(&mut self.board.acknowledged.lock());
            let has_news = !events.parcels.is_empty() || !events.acknowledged.is_empty();
            let outcome;
            (outcome, worker, events) =
                off_thread(move || Ok((worker.step(&mut events), worker, events))).await?;
            let (worker, has_more) = (home.insert(worker), outcome?);
            self.board.released.send_replace(Released { links: worker.released(), is_stalled });
            *self.board.status.lock() = worker.status();
            if has_news || has_more {
                active_at = Instant::now();
            }

            for (inlet, (link, senders)) in worker.inlets().iter().zip(senders).enumerate() {
                for (name, keeper) in senders {
                    let (waits, sender) = (!absences.contains_key(&name), (inlet, name));
                    if !events.parcels.contains_key(&sender) && pulling.insert(sender.clone()) {
                        let pull = self.pull(keeper, link.clone(), worker.taken(&sender), waits);
                        pulls.push(pull.map(|parcel| (sender, parcel)));
                    }
                }
            }
            let mut arrived = tokio::select! {
                biased;
                () = self.board.stopping.cancelled() => break,
                Some(arrived) = pulls.next() => Some(arrived),
                () = async {}, if has_more => None,
                () = self.board.news.notified() => None,
                Ok(()) = commits.changed() => None,
                () = drain.begun(), if draining_since.is_none() => None,
                () = sleep(draining_since.map_or(HEARTBEAT, |_| DRAIN.0)) => None,
            };
            while let Some((sender, answer)) = arrived {
                pulling.remove(&sender);
                let parcel = self.note(&sender.1, answer, &mut absences);
                events.parcels.extend(parcel.map(|parcel| (sender, parcel)));
                arrived = pulls.next().now_or_never().flatten();
            }
        }
        Ok(())
    }

    /// Notes whether a sender is there, and returns its parcel.
    fn note(
        &self,
        sender: &str,
        answer: Result<Option<Parcel>, String>,
        absences: &mut Absences,
    ) -> Option<Parcel> {
        if let Ok(Some(parcel)) = answer {
            absences.remove(sender);
            return Some(parcel);
        }
        let absence = absences.entry(sender.to_owned());
        let (_, trouble) = absence.or_insert_with(|| (Instant::now(), Trouble::default()));
        let (graph, cause) = (&self.blueprint.graph.name, answer.err()?);
        trouble.report(format!("graph {graph} waits for {sender}: {cause}"));
        None
    }

    /// All that are to send on a link, whether or not they are up.
    fn senders(&self, link: &Link, system: &System) -> BTreeMap<String, ActorRef<Keeper>> {
        if let Post::Pinned(name) = &link.from {
            let seat = self.blueprint.graph.seats.get(name).into_iter();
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
        waits: bool,
    ) -> impl Future<Output = Result<Option<Parcel>, String>> + use<> {
        let Blueprint { graph, revision_below, .. } = &self.blueprint;
        let is_pinned = matches!(link.from, Post::Pinned(_));
        let revision = if is_pinned { graph.revision } else { *revision_below };
        let pull = Pull { graph: self.id.clone(), revision, link, taken, waits };
        async move {
            let parcel = keeper.ask(pull).await.map_err(|cause| cause.to_string());
            if !matches!(parcel, Ok(Some(_))) {
                sleep(PULL_RETRY).await;
            }
            parcel
        }
    }
}
