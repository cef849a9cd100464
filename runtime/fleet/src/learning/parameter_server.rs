//! Merges a model's uploads, and pushes when its sync policy says so.

use std::{collections::BTreeMap, time::Duration};

use jadeflow_actors::{Accepted, Actor, Context, Handler, Inside, Peer, Reply};
use jadeflow_flow::{Error, Timestamp};
use jadeflow_learn::{Design, LearnerId, Policy, Reason, Server};
use jadeflow_topology::ModelConfig;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::{Deliver, Receipt, Relayed, Roll, Standing, fingerprint, worker::CHECKPOINT_GAP};
use crate::{
    DescribeModel, Jadelet, Metrics, ModelStatus, Refusal, Role, Trouble,
    access::{CLUSTER, is_admin, is_client},
    home::Home,
    off_thread,
    registration::{HEARTBEAT, PATIENCE},
};

/// Uploads that arrive this close together share one broadcast.
const MIN_POLL_GAP: Duration = Duration::from_millis(1);

/// Knows its learners only as aliases behind their Jadelets.
///
/// It saves their statistics now and then, so that those of a dead node outlast a restart. Live
/// learners see from its receipts what it has lost, and upload again.
pub struct ParameterServer {
    model: String,
    fingerprint: u64,
    policy: Policy,
    tick: Duration,
    started: Instant,
    server: Server,
    books: Books,
    heard: BTreeMap<LearnerId, Instant>,
    next_poll: Option<Instant>,
    poll_gap: Duration,
    is_saved: bool,
    home: Home,
    metrics: Metrics,
}

/// What is saved beside the statistics.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Books {
    /// A learner's id is its alias, which is drawn at random from 2⁶⁴.
    learners: BTreeMap<LearnerId, (String, Standing)>,
    host_of_cluster: BTreeMap<String, String>,
    uploads: u64,
    pushes: u64,
    bytes: u64,
    last_sync: Option<(Timestamp, Reason)>,
}

impl ParameterServer {
    pub(crate) fn open(
        model: &str,
        (config, design): (&ModelConfig, &Design),
        home: &Home,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        let (fingerprint, mut server) =
            (fingerprint(config, design), Server::new(design, config.sync));
        let saved: Option<(u64, Books, Vec<u8>)> = home.store.load(&Self::record(model))?;
        let mut books = Books::default();
        if let Some((_, saved_books, statistics)) = saved.filter(|saved| saved.0 == fingerprint) {
            let damaged = |cause| Error::Input(format!("cannot load model {model}: {cause}"));
            server.restore(&statistics).map_err(damaged)?;
            books = saved_books;
        }
        Ok(Self {
            model: model.to_owned(),
            fingerprint,
            policy: config.sync.policy,
            tick: config.tick.into(),
            started: Instant::now(),
            server,
            books,
            heard: BTreeMap::new(),
            next_poll: None,
            poll_gap: MIN_POLL_GAP,
            is_saved: true,
            home: home.clone(),
            metrics,
        })
    }

    fn record(model: &str) -> String {
        format!("model/1/{model}")
    }

    fn now(&self) -> f64 {
        self.started.elapsed().div_duration_f64(self.tick)
    }

    fn receive(&mut self, relayed: Relayed, sender: &Peer, context: &mut Context<Self>) -> Receipt {
        let Relayed { cluster, alias, report } = relayed;
        let Peer::Host(host) = sender else {
            return Err(Refusal::Invalid("a client cannot be a learner".to_owned()));
        };
        if report.fingerprint != self.fingerprint {
            return Err(Refusal::Invalid("its settings differ from the server's".to_owned()));
        }
        if let Some(upload) = &report.upload {
            let taken = self.server.receive(self.now(), alias, upload, report.transit.into());
            taken.map_err(|refused| Refusal::Invalid(refused.to_string()))?;
            self.books.uploads += 1;
            self.books.bytes += upload.bytes();
            self.poll_after(self.poll_gap, context);
        }
        self.books.host_of_cluster.insert(cluster.clone(), host.to_string());
        self.heard.insert(alias, Instant::now());
        let before = self.books.learners.insert(alias, (cluster, report.standing));
        self.is_saved &= report.upload.is_none() && before.is_some_and(|b| b.1 == report.standing);
        Ok(self.server.holds(alias))
    }

    fn poll_after(&mut self, delay: Duration, context: &mut Context<Self>) {
        let due = Instant::now() + delay;
        if self.next_poll.is_none_or(|planned| due < planned) {
            self.next_poll = Some(due);
            context.after(delay, move |server, context| {
                if server.next_poll.take_if(|planned| *planned == due).is_some() {
                    server.poll(context);
                }
            });
        }
    }

    fn poll(&mut self, context: &mut Context<Self>) {
        let (started, now, books) = (Instant::now(), self.now(), &mut self.books);
        let mut by_cluster: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (alias, push) in self.server.poll(now) {
            books.pushes += 1;
            books.bytes += push.bytes();
            books.last_sync = self.server.last_reason().map(|reason| (Timestamp::now(), reason));
            by_cluster.entry(&books.learners[&alias].0).or_default().push((alias, push));
        }
        for (cluster, pushes) in by_cluster {
            let jadelet = Jadelet::at(context.system(), &books.host_of_cluster[cluster], cluster);
            let deliver = Deliver { model: self.model.clone(), pushes };
            context.spawn(async move { _ = timeout(PATIENCE, jadelet.tell(deliver)).await });
        }
        // However many learners there are, pushing takes at most a tenth of this thread.
        self.poll_gap = MIN_POLL_GAP.max(started.elapsed() * 10);
        if let Some(then) = self.server.next_poll() {
            let seconds = ((then - now) * self.tick.as_secs_f64()).clamp(0.0, 3600.0);
            self.poll_after(self.poll_gap.max(Duration::from_secs_f64(seconds)), context);
        }
    }

    /// Saves what has changed from time to time, and once more when the host stops.
    async fn keep_saved(server: &Inside<Self>) {
        let (home, model) = server.with(|server, _| (server.home.clone(), server.model.clone()));
        let (_busy, mut trouble, mut is_last) = (home.followers.busy(), Trouble::default(), false);
        while !is_last {
            is_last = home.followers.after(CHECKPOINT_GAP).await.is_none();
            let news = server.with(|it, _| {
                let saved = || (it.fingerprint, it.books.clone(), it.server.save());
                (!std::mem::replace(&mut it.is_saved, true)).then(saved)
            });
            let Some(news) = news else { continue };
            let (store, record) = (home.store.clone(), Self::record(&model));
            if let Err(error) = off_thread(move || Ok(store.save(&record, &news)?)).await {
                trouble.report(format!("model {model} is not saved: {error}"));
                server.with(|server, _| server.is_saved = false);
            }
        }
    }

    fn status(&self) -> ModelStatus {
        let Books { learners, uploads, pushes, bytes, last_sync, .. } = &self.books;
        let standings = || learners.values().map(|(_, standing)| standing);
        let is_heard = |id| self.heard.get(id).is_some_and(|then| then.elapsed() < 3 * PATIENCE);
        let heard = || learners.iter().filter(|(id, _)| is_heard(*id)).map(|(_, entry)| entry.1);
        let stalest = heard().filter_map(|standing| standing.staleness).max();
        ModelStatus {
            policy: self.policy.to_string(),
            learners: learners.len(),
            silent_learners: learners.len() - heard().count(),
            synced_learners: standings().filter(|standing| standing.staleness.is_some()).count(),
            scores: standings().map(|standing| standing.scores).sum(),
            skipped: standings().map(|standing| standing.skipped).fold(0, u64::saturating_add),
            staleness: stalest
                .map(|ticks| self.tick.saturating_mul(ticks.try_into().unwrap_or(u32::MAX))),
            uploads: *uploads,
            pushes: *pushes,
            bytes: *bytes,
            last_sync: *last_sync,
        }
    }
}

impl Role for ParameterServer {
    const KIND: &'static str = "model";
}

impl Actor for ParameterServer {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Relayed>().add::<Roll>().add::<DescribeModel>();
    }

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn_inside(Self::keep_saved);
        context
            .every(HEARTBEAT, |server, _| server.metrics.of_model(&server.model, &server.status()));
    }
}

impl Handler<Relayed> for ParameterServer {
    fn handle(&mut self, relayed: Relayed, reply: Reply<Relayed>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_if(|it| it.has(&[CLUSTER, &relayed.cluster])) else { return };
        let receipt = self.receive(relayed, reply.sender(), context);
        reply.send(receipt);
    }
}

impl Handler<Roll> for ParameterServer {
    fn handle(
        &mut self,
        Roll { cluster, aliases }: Roll,
        reply: Reply<Roll>,
        _: &mut Context<Self>,
    ) {
        if let Some(reply) = reply.only_if(|it| is_admin(it) || it.has(&[CLUSTER, &cluster])) {
            let is_gone =
                |id: &_, (of, _): &mut (String, _)| *of == cluster && !aliases.contains(id);
            for (id, _) in self.books.learners.extract_if(.., is_gone) {
                self.server.remove(id);
                self.is_saved = false;
            }
            reply.send(());
        }
    }
}

impl Handler<DescribeModel> for ParameterServer {
    fn handle(&mut self, _: DescribeModel, reply: Reply<DescribeModel>, _: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_client) else { return };
        reply.send(self.status());
    }
}
