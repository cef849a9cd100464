//! The network manager: asks the nodes what they have free, and times the links that tasks may use.
//!
//! It works only while the cluster has tasks.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::{Describe, Scheduler, porter::Measure};
use crate::registration::{HEARTBEAT, PATIENCE};

/// Probes run one at a time, and after each the links rest so many times as long as it kept one busy.
const REST: u32 = 19;
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// For how long a new task waits for links that were never measured.
const FIRST_PROBES: Duration = Duration::from_secs(3);

impl Scheduler {
    /// Has every node report.
    pub(super) async fn survey(&self) {
        let machines = Vec::from_iter(self.atlas.lock().members().map(|(machine, _)| machine));
        join_all(machines.into_iter().map(|machine| self.look_at(machine))).await;
    }

    /// Has one node report.
    pub(super) async fn look_at(&self, machine: usize) {
        let (node, known) = match &self.atlas.lock().spots[machine] {
            spot if spot.is_member => {
                (spot.node.clone(), spot.description.as_ref().map(|it| it.incarnation))
            }
            _ => return,
        };
        // A node that is new may have to be dialled, over any link.
        let (sent, patience) =
            (Instant::now(), if known.is_some() { HEARTBEAT } else { PATIENCE / 2 });
        match timeout(patience, node.ask(Describe { known })).await {
            Ok(Ok(report)) => self.atlas.lock().note(machine, report, sent.elapsed()),
            _ => self.atlas.lock().lose(machine),
        }
    }

    /// Waits a little for the links that were never measured.
    pub(super) async fn probe_new_links(&self) {
        let all = async {
            while self.atlas.lock().next_probe().is_some_and(|(_, is_new)| is_new) {
                self.probe(true).await;
            }
        };
        _ = timeout(FIRST_PROBES, all).await;
    }

    pub(super) async fn keep_surveying(&self) {
        loop {
            self.until_busy().await;
            tokio::join!(self.survey(), sleep(HEARTBEAT));
        }
    }

    pub(super) async fn keep_probing(&self) {
        loop {
            if !self.is_busy() {
                self.atlas.lock().forget_links();
            }
            self.until_busy().await;
            sleep(self.probe(false).await.unwrap_or(LOOK_EVERY)).await;
        }
    }

    /// Measures the next link that is due, if there is one. Returns the rest that is to follow.
    async fn probe(&self, is_only_for_new: bool) -> Option<Duration> {
        let _turn = self.probing.lock().await;
        let (pair, is_new, sender, receiver) = {
            let atlas = self.atlas.lock();
            let (pair, is_new) = atlas.next_probe().filter(|next| next.1 || !is_only_for_new)?;
            (pair, is_new, atlas.spots[pair.0].porter.clone(), atlas.spots[pair.1].porter.clone())
        };
        let outcome = timeout(PATIENCE, receiver.ask(Measure(sender))).await;
        let (link, busy) = outcome.ok().and_then(|reply| reply.ok()?).unzip();
        self.atlas.lock().measured(pair, link);
        Some(busy.filter(|_| !is_new).unwrap_or_default().min(PATIENCE) * REST)
    }
}
