//! Merges a model's uploads, and pushes when the staleness controller says so.

use std::{collections::BTreeMap, time::Duration};

use jadeflow_actors::{Accepted, Actor, Context, Handler, HostName, Peer, Reply};
use jadeflow_learn::{Recipe, Scores, Server};
use tokio::time::{Instant, timeout};

use super::{Deliver, Receipt, Relayed, fingerprint};
use crate::{DescribeModel, Jadelet, ModelStatus, Refusal, Role, registration::PATIENCE};

/// Uploads that arrive this close together share one broadcast.
const MIN_BROADCAST_GAP: Duration = Duration::from_millis(2);

/// Knows its learners only as aliases behind their Jadelets.
///
/// It keeps nothing on disk: learners see from its receipts that it has restarted, and upload again.
pub struct ParameterServer {
    model: String,
    fingerprint: u64,
    tick: Duration,
    started: Instant,
    server: Server<LearnerId>,
    /// Each learner's scores, and whether it holds others' statistics.
    reports: BTreeMap<LearnerId, (Scores, bool)>,
    relays: BTreeMap<String, RelayIdentity>,
    uploads: u64,
    pushes: u64,
    is_broadcast_due: bool,
    broadcast_gap: Duration,
}

/// A cluster, and an alias within it.
type LearnerId = (String, u64);

#[derive(PartialEq)]
struct RelayIdentity {
    host: HostName,
    alias_epoch: u64,
}

impl ParameterServer {
    pub(crate) fn new(model: &str, recipe: &Recipe) -> Self {
        Self {
            model: model.to_owned(),
            fingerprint: fingerprint(recipe),
            tick: recipe.tick().into(),
            started: Instant::now(),
            server: Server::new(recipe.feature_count()),
            reports: BTreeMap::new(),
            relays: BTreeMap::new(),
            uploads: 0,
            pushes: 0,
            is_broadcast_due: false,
            broadcast_gap: MIN_BROADCAST_GAP,
        }
    }

    fn now(&self) -> f64 {
        self.started.elapsed().div_duration_f64(self.tick)
    }

    fn receive(&mut self, relayed: Relayed, sender: &Peer, context: &mut Context<Self>) -> Receipt {
        let Relayed { cluster, alias_epoch, alias, report } = relayed;
        let Peer::Host(host) = sender else {
            return Err(Refusal::Invalid("a client cannot be a learner".to_owned()));
        };
        if report.fingerprint != self.fingerprint {
            return Err(Refusal::Invalid(
                "its features, label or tick differ from the server's".to_owned(),
            ));
        }
        let relay = RelayIdentity { host: host.clone(), alias_epoch };
        if self.relays.get(&cluster) != Some(&relay) {
            // The same learners will come back under new aliases, and must not count twice.
            self.server.retain(|id| id.0 != cluster);
            self.reports.retain(|id, _| id.0 != cluster);
            self.relays.insert(cluster.clone(), relay);
        }
        let id = (cluster, alias);
        if let Some(upload) = report.upload {
            let is_fresh = self.server.receive(self.now(), id.clone(), upload, report.transit);
            let is_fresh = is_fresh.map_err(|refused| Refusal::Invalid(refused.to_string()))?;
            self.uploads += 1;
            if is_fresh && !std::mem::replace(&mut self.is_broadcast_due, true) {
                context.after(self.broadcast_gap, Self::broadcast);
            }
        }
        self.reports.insert(id.clone(), (report.scores, report.is_synced));
        Ok(self.server.holds(&id))
    }

    fn broadcast(&mut self, context: &mut Context<Self>) {
        let started = Instant::now();
        let mut by_cluster: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for ((cluster, alias), push) in self.server.broadcast(self.now()) {
            by_cluster.entry(cluster).or_default().push((alias, push));
            self.pushes += 1;
        }
        for (cluster, pushes) in by_cluster {
            let jadelet = Jadelet::at(context.system(), &self.relays[&cluster].host, &cluster);
            let deliver = Deliver { model: self.model.clone(), pushes };
            context.spawn(async move { _ = timeout(PATIENCE, jadelet.tell(deliver)).await });
        }
        // However many learners there are, broadcasts take at most a tenth of this thread.
        self.broadcast_gap = MIN_BROADCAST_GAP.max(started.elapsed() * 10);
        self.is_broadcast_due = false;
    }
}

impl Role for ParameterServer {
    const KIND: &'static str = "model";
}

impl Actor for ParameterServer {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Relayed>().add::<DescribeModel>();
    }
}

impl Handler<Relayed> for ParameterServer {
    fn handle(&mut self, relayed: Relayed, reply: Reply<Relayed>, context: &mut Context<Self>) {
        let receipt = self.receive(relayed, reply.sender(), context);
        reply.send(receipt);
    }
}

impl Handler<DescribeModel> for ParameterServer {
    fn handle(&mut self, _: DescribeModel, reply: Reply<DescribeModel>, _: &mut Context<Self>) {
        if *reply.sender() == Peer::Client {
            reply.send(ModelStatus {
                learners: self.reports.len(),
                synced_learners: self.reports.values().filter(|(_, is_synced)| *is_synced).count(),
                scores: self.reports.values().map(|(scores, _)| *scores).sum(),
                uploads: self.uploads,
                pushes: self.pushes,
            });
        }
    }
}
