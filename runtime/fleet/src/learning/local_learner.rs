//! Follows a sensor's log with one model, and keeps in step with its server.

use std::{collections::VecDeque, time::Duration};

use jadeflow_actors::{Accepted, Actor, ActorRef, Context, Handler, Message, Reply};
use jadeflow_flow::{Batch, Error, Length, Zone};
use jadeflow_learn::{Push, Recipe, Scores, Trainer};
use jadeflow_store::{Follower, Sensor};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::{Delivered, Receipt, Report, Synchronise, fingerprint};
use crate::{
    Jadelet, Refusal, Role, Trouble, off_thread,
    registration::{HEARTBEAT, PATIENCE},
    roster::is_host,
};

/// Rows learned between two chances to sync.
const SLICE_ROWS: usize = 256;
const REPLAY_PAGE_TICKS: u32 = 1024;
/// The log is durable, so a crash costs only relearning what came since the last checkpoint.
const CHECKPOINT_GAP: Duration = Duration::from_secs(10);
const MAX_WAITING_PUSHES: usize = 16;

/// Tells a learner that its sensor's log has grown.
#[derive(Serialize, Deserialize)]
pub(crate) struct Committed;

impl Message for Committed {
    const NAME: &'static str = "learn.committed/1";
    type Reply = ();
}

/// Predicts, then learns, whether or not its server can be reached.
pub(crate) struct LocalLearner {
    node: String,
    model: String,
    fingerprint: u64,
    tick: Duration,
    jadelet: ActorRef<Jadelet>,
    /// Away while it works on another thread.
    worker: Option<Box<Worker>>,
    has_unread: bool,
    pushes: VecDeque<Push>,
    link: Link,
    learning_trouble: Trouble,
}

/// The learner's dealings with its server. At most one report is in flight.
struct Link {
    is_busy: bool,
    /// The last report's outcome, until the worker is home to act on it.
    receipt: Option<Receipt>,
    /// What the server was last told: the scores, and whether the learner was synced.
    told: Option<(Scores, bool)>,
    /// When a report is due even with no news, to find out whether the server has restarted.
    next_report: Instant,
    failing_since: Option<Instant>,
    round_trip: Duration,
    trouble: Trouble,
}

struct Worker {
    trainer: Trainer,
    follower: Follower,
    slices: VecDeque<Batch>,
    unsaved_since: Option<Instant>,
}

impl LocalLearner {
    pub fn name(node: &str, model: &str) -> String {
        format!("{node}/{model}")
    }

    pub fn open(
        node: &str,
        model: &str,
        recipe: &Recipe,
        zone: Zone,
        sensor: &Sensor,
        jadelet: ActorRef<Jadelet>,
    ) -> Result<Self, Error> {
        let mut trainer = Trainer::new(recipe, zone)?;
        let tick = Duration::from(recipe.tick());
        let page = Length::from(tick.saturating_mul(REPLAY_PAGE_TICKS));
        let follower =
            Follower::open(sensor, &format!("model/{model}"), page, |s| trainer.restore(s))?;
        trainer.learner().reincarnate(rand::random());
        let worker = Worker { trainer, follower, slices: VecDeque::new(), unsaved_since: None };
        let link = Link {
            is_busy: false,
            receipt: None,
            told: None,
            next_report: Instant::now(),
            failing_since: None,
            round_trip: Duration::ZERO,
            trouble: Trouble::default(),
        };
        Ok(Self {
            node: node.to_owned(),
            model: model.to_owned(),
            fingerprint: fingerprint(recipe),
            tick,
            jadelet,
            worker: Some(Box::new(worker)),
            has_unread: true,
            pushes: VecDeque::new(),
            link,
            learning_trouble: Trouble::default(),
        })
    }

    /// Does whatever is due. Every event ends here.
    fn proceed(&mut self, context: &mut Context<Self>) {
        let Some(mut worker) = self.worker.take() else { return };
        for push in self.pushes.drain(..) {
            if let Err(refused) = worker.trainer.learner().receive(push) {
                tracing::warn!(
                    "model {} on node {} ignored a push: {refused}",
                    self.model,
                    self.node
                );
            }
        }
        self.take_receipt(&mut worker.trainer);
        self.report(&mut worker.trainer, context);
        if !std::mem::take(&mut self.has_unread) && !worker.is_checkpoint_due() {
            self.worker = Some(worker);
            return;
        }
        context.then(
            off_thread(move || Ok((worker.step(), worker))),
            |learner, outcome, context| {
                let outcome = outcome.and_then(|(has_more, worker)| {
                    learner.worker = Some(worker);
                    has_more
                });
                match outcome {
                    Ok(has_more) => {
                        learner.has_unread |= has_more;
                        learner.proceed(context);
                    }
                    Err(error) => {
                        let Self { model, node, .. } = &*learner;
                        learner
                            .learning_trouble
                            .report(format!("model {model} on node {node} is stuck: {error}"));
                        learner.has_unread = true;
                    }
                }
            },
        );
    }

    fn take_receipt(&mut self, trainer: &mut Trainer) {
        let link = &mut self.link;
        match link.receipt.take() {
            None => {}
            Some(Ok(held)) => {
                link.failing_since = None;
                link.trouble.clear();
                if held != trainer.learner().last_upload() {
                    trainer.learner().reincarnate(rand::random());
                }
            }
            Some(Err(refusal)) => {
                link.told = None;
                // Hosts start in any order, so a short failure is no news.
                if link.failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                    let (model, node) = (&self.model, &self.node);
                    link.trouble
                        .report(format!("model {model} on node {node} learns alone: {refusal}"));
                }
            }
        }
    }

    fn report(&mut self, trainer: &mut Trainer, context: &mut Context<Self>) {
        let (link, sent) = (&mut self.link, Instant::now());
        let is_overdue = sent >= link.next_report;
        if link.is_busy || link.failing_since.is_some() && !is_overdue {
            return;
        }
        let upload = trainer.learner().poll_upload();
        let (scores, is_synced) = (trainer.scores(), trainer.learner().fleet_weight() > 0.0);
        let has_news = !self.has_unread && link.told != Some((scores, is_synced));
        if upload.is_none() && !has_news && !is_overdue {
            return;
        }
        (link.is_busy, link.told) = (true, Some((scores, is_synced)));
        let transit = link.round_trip.div_duration_f64(self.tick);
        let report = Report { fingerprint: self.fingerprint, scores, is_synced, upload, transit };
        let message = Synchronise { node: self.node.clone(), model: self.model.clone(), report };
        let jadelet = self.jadelet.clone();
        let ask = async move {
            let reply = timeout(2 * PATIENCE, jadelet.ask(message)).await;
            let reply =
                reply.map_err(|_| Refusal::Failed("its cluster does not answer".to_owned()))?;
            reply.map_err(|error| Refusal::Failed(error.to_string()))?
        };
        context.then(ask, move |learner, receipt: Receipt, context| {
            let link = &mut learner.link;
            let pause = if receipt.is_ok() { PATIENCE } else { HEARTBEAT / 4 };
            if receipt.is_ok() {
                link.round_trip = sent.elapsed();
            }
            (link.is_busy, link.receipt, link.next_report) =
                (false, Some(receipt), Instant::now() + pause);
            learner.proceed(context);
        });
    }
}

impl Worker {
    /// Learns one slice. Returns whether there may be more.
    fn step(&mut self) -> Result<bool, Error> {
        if self.slices.is_empty() {
            // The cursor stands between batches, so only here does it match the model.
            if self.is_checkpoint_due() {
                self.follower.checkpoint(&self.trainer.snapshot()?)?;
                self.unsaved_since = None;
            }
            let Some(batch) = self.follower.poll()? else { return Ok(false) };
            let rows: Vec<u32> = (0..batch.len() as u32).collect();
            self.slices = rows.chunks(SLICE_ROWS).map(|rows| batch.take(rows)).collect();
            self.unsaved_since.get_or_insert_with(Instant::now);
        }
        if let Some(slice) = self.slices.pop_front() {
            self.trainer.observe(&slice);
        }
        Ok(true)
    }

    fn is_checkpoint_due(&self) -> bool {
        self.unsaved_since.is_some_and(|since| since.elapsed() >= CHECKPOINT_GAP)
    }
}

impl Role for LocalLearner {
    const KIND: &'static str = "learner";
}

impl Actor for LocalLearner {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Delivered>();
    }

    fn started(&mut self, context: &mut Context<Self>) {
        context.every(HEARTBEAT / 2, Self::proceed);
        self.proceed(context);
    }
}

impl Handler<Committed> for LocalLearner {
    fn handle(&mut self, _: Committed, _: Reply<Committed>, context: &mut Context<Self>) {
        self.has_unread = true;
        self.proceed(context);
    }
}

impl Handler<Delivered> for LocalLearner {
    fn handle(
        &mut self,
        Delivered(push): Delivered,
        reply: Reply<Delivered>,
        context: &mut Context<Self>,
    ) {
        if is_host(reply.sender(), self.jadelet.host()) {
            if self.pushes.len() == MAX_WAITING_PUSHES {
                self.pushes.pop_front();
            }
            self.pushes.push_back(push);
            self.proceed(context);
        }
    }
}
