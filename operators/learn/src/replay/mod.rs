//! A seeded fleet of learners on a simulated network, fed from one stream. A tick is a row.

mod network;
mod outcome;

use std::num::NonZeroUsize;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use network::Link;
pub use network::Network;
pub use outcome::Outcome;

use crate::{Design, Label, Learner, LearnerId, Policy, Refused, Server, Syncing, Upload};

/// Predicts each row at one of its learners and then learns it there, with the live actors' code.
pub struct Replay {
    nodes: Vec<Node>,
    /// Absent where nothing is synced.
    server: Option<Server>,
    /// Apart, so that every policy deals the same rows to the same learners.
    dealer: Pcg64,
    weather: Pcg64,
    tick: i64,
    is_regression: bool,
    outcome: Outcome,
}

struct Node {
    learner: Learner,
    last_label: Option<Label>,
    link: Link,
    in_flight: Option<Flight>,
}

struct Flight {
    upload: Upload,
    sent: i64,
    ticks: i64,
}

impl Replay {
    /// A fleet that has seen nothing. The network needs at least one median.
    pub fn new(
        design: &Design,
        sync: Syncing,
        learners: NonZeroUsize,
        network: &Network,
        seed: u64,
    ) -> Self {
        let learner = Learner::new(design, sync);
        let node =
            |link| Node { learner: learner.clone(), last_label: None, link, in_flight: None };
        let is_synced = sync.policy != Policy::None && learners.get() > 1;
        Self {
            nodes: network.links().take(learners.get()).map(node).collect(),
            server: is_synced.then(|| Server::new(design, sync)),
            dealer: Pcg64::seed_from_u64(seed),
            weather: Pcg64::seed_from_u64(!seed),
            tick: 0,
            is_regression: design.is_regression(),
            outcome: Outcome::default(),
        }
    }

    /// Gives a row to a learner at random.
    pub fn deal(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        let learner = self.dealer.random_range(0..self.nodes.len());
        self.give(learner, features, label)
    }

    /// Gives a row to the learner with that index. A row that is refused takes no tick.
    pub fn give(&mut self, learner: usize, features: &[f64], label: &Label) -> Result<(), Refused> {
        let Node { learner, last_label, .. } = &mut self.nodes[learner];
        let row = learner.predict(self.tick, features, last_label.as_ref())?;
        learner.learn(self.tick, &row, label)?;
        *last_label = Some(label.clone());
        self.outcome.add(row.prediction(), label, self.is_regression, learner.staleness());
        self.exchange()?;
        self.tick += 1;
        Ok(())
    }

    /// The figures so far.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    fn exchange(&mut self) -> Result<(), Refused> {
        let Self { server: Some(server), nodes, weather, tick, outcome, .. } = self else {
            return Ok(());
        };
        for (id, node) in (0..).zip(nodes.iter_mut()) {
            node.link.pass_tick(weather);
            if let Some(flight) =
                node.in_flight.take_if(|flight| flight.sent + flight.ticks == *tick)
            {
                server.receive(
                    *tick as f64,
                    id as LearnerId,
                    &flight.upload,
                    flight.ticks as f64,
                )?;
                node.learner.landed();
            }
            node.learner.age_to(*tick);
            if node.in_flight.is_none()
                && let Some(upload) = node.learner.poll_upload()
            {
                outcome.uploads += 1;
                outcome.bytes += upload.bytes();
                let ticks = node.link.transit_ticks(weather);
                node.in_flight = Some(Flight { upload, sent: *tick, ticks });
            }
        }
        let pushes = server.poll(*tick as f64);
        if let Some(reason) = server.last_reason().filter(|_| !pushes.is_empty()) {
            *outcome.syncs.entry(reason).or_default() += 1;
        }
        for (id, push) in pushes {
            outcome.pushes += 1;
            outcome.bytes += push.bytes();
            nodes[id as usize].learner.receive(&push)?;
        }
        Ok(())
    }
}
