//! Follows a sensor's log with one model, and keeps in step with its server.

use std::{collections::VecDeque, time::Duration};

use jadeflow_actors::{Accepted, Actor, ActorRef, Context, Handler, Message, Reply};
use jadeflow_flow::Error;
use jadeflow_learn::{Design, Learner, Push, Trainer};
use jadeflow_topology::ModelConfig;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::{Delivered, Receipt, Report, Standing, Synchronise, Worker, fingerprint};
use crate::{
    Jadelet, Refusal, Role, Trouble, off_thread,
    registration::{HEARTBEAT, PATIENCE},
};

const MAX_WAITING_PUSHES: usize = 16;

/// Tells a learner that the log of a sensor which it reads has grown.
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
    has_uploaded: bool,
    told: Option<Standing>,
    last_reply: Instant,
    failing_since: Option<Instant>,
    round_trip: Duration,
    trouble: Trouble,
}

impl LocalLearner {
    pub fn name(node: &str, model: &str) -> String {
        format!("{node}/{model}")
    }

    pub fn new(
        node: &str,
        model: &str,
        (config, design): (&ModelConfig, &Design),
        worker: Worker,
        jadelet: ActorRef<Jadelet>,
    ) -> Self {
        let link = Link {
            is_busy: false,
            receipt: None,
            has_uploaded: false,
            told: None,
            last_reply: Instant::now(),
            failing_since: None,
            round_trip: Duration::ZERO,
            trouble: Trouble::default(),
        };
        Self {
            node: node.to_owned(),
            model: model.to_owned(),
            fingerprint: fingerprint(config, design),
            tick: config.tick.into(),
            jadelet,
            worker: Some(Box::new(worker)),
            has_unread: true,
            pushes: VecDeque::new(),
            link,
            learning_trouble: Trouble::default(),
        }
    }

    fn title(&self) -> String {
        format!("model {} on node {}", self.model, self.node)
    }

    fn wake(&mut self, context: &mut Context<Self>) {
        self.has_unread |= self.worker.as_ref().is_some_and(|worker| worker.has_chores());
        self.proceed(context);
    }

    /// Does whatever is due. Every event ends here.
    fn proceed(&mut self, context: &mut Context<Self>) {
        let Some(mut worker) = self.worker.take() else { return };
        while let Some(push) = self.pushes.pop_front() {
            if let Err(refused) = worker.trainer.learner().receive(&push) {
                tracing::warn!("{} ignored a push: {refused}", self.title());
            }
        }
        if let Some(refused) = worker.trainer.take_refusal() {
            self.learning_trouble.report(format!("{} skips rows: {refused}", self.title()));
        }
        self.take_receipt(worker.trainer.learner());
        self.report(&mut worker.trainer, context);
        if std::mem::take(&mut self.has_unread) {
            context.then(off_thread(move || Ok((worker.step(), worker))), Self::welcome_back);
        } else {
            self.worker = Some(worker);
        }
    }

    fn welcome_back(
        &mut self,
        outcome: Result<(Result<bool, Error>, Box<Worker>), Error>,
        context: &mut Context<Self>,
    ) {
        let outcome = outcome.and_then(|(has_more, worker)| {
            self.worker = Some(worker);
            has_more
        });
        self.has_unread |= !matches!(outcome, Ok(false));
        match outcome {
            Ok(_) => self.proceed(context),
            Err(error) => {
                self.learning_trouble.report(format!("{} is stuck: {error}", self.title()))
            }
        }
    }

    fn take_receipt(&mut self, learner: &mut Learner) {
        match self.link.receipt.take() {
            None => {}
            Some(Ok(held)) => {
                self.link.trouble.clear();
                // While it was cut off it may have missed pushes. Joining afresh makes up for them.
                if self.link.failing_since.take().is_some() || held != learner.last_upload() {
                    learner.reincarnate(rand::random());
                } else if self.link.has_uploaded {
                    learner.landed();
                }
            }
            Some(Err(refusal)) => {
                self.link.told = None;
                // Hosts start in any order, so a short failure is no news.
                if self.link.failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                    self.link.trouble.report(format!("{} learns alone: {refusal}", self.title()));
                }
            }
        }
    }

    fn report(&mut self, trainer: &mut Trainer, context: &mut Context<Self>) {
        let (link, sent) = (&mut self.link, Instant::now());
        let (silence, is_failing) = (sent - link.last_reply, link.failing_since.is_some());
        if link.is_busy || is_failing && silence < HEARTBEAT / 4 {
            return;
        }
        let (skipped, learner) = (trainer.skipped(), trainer.learner());
        let standing =
            Standing { scores: learner.scores(), skipped, staleness: learner.staleness() };
        let upload = if is_failing { None } else { learner.poll_upload() };
        // Even with no news, a report finds out whether the server still knows this learner.
        let pause = if link.told == Some(standing) { PATIENCE } else { HEARTBEAT / 2 };
        if upload.is_none() && !is_failing && silence < pause {
            return;
        }
        (link.is_busy, link.has_uploaded, link.told) = (true, upload.is_some(), Some(standing));
        let transit = link.round_trip.div_duration_f32(self.tick);
        let report = Report { fingerprint: self.fingerprint, standing, upload, transit };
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
            if receipt.is_ok() {
                link.round_trip = sent.elapsed();
            }
            (link.is_busy, link.receipt, link.last_reply) = (false, Some(receipt), Instant::now());
            learner.proceed(context);
        });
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
        context.every(HEARTBEAT / 2, Self::wake);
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
        if reply.only_from(self.jadelet.host()).is_none() {
            return;
        }
        // The oldest stays, since a first push has the slow slots.
        if self.pushes.len() == MAX_WAITING_PUSHES {
            self.pushes.pop_back();
        }
        self.pushes.push_back(push);
        self.proceed(context);
    }
}
