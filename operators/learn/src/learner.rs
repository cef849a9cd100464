//! One node's model, which predicts, learns and syncs.

use serde::{Deserialize, Serialize};

use crate::{
    Design, Label, Policy, Prediction, Push, Refused, Scores, Stamp, Syncing, Upload, decode,
    encode,
    experts::{Experts, Opinion},
    model::Features,
    sync::Uplink,
};

/// Predicts rows from its own statistics and the fleet's, and learns them once their labels are known.
#[derive(Clone)]
pub struct Learner {
    experts: Experts,
    scores: Scores,
    /// The tick of its first row.
    born: Option<i64>,
    /// The tick at which the fleet's statistics were merged for it.
    pushed: Option<i64>,
    uplink: Uplink,
}

/// A predicted row, kept until its label is known.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pending {
    features: Features,
    previous: Option<Label>,
    opinion: Opinion,
    /// What it would have been without the last push.
    unpushed: Option<Prediction>,
}

impl Pending {
    /// What was predicted.
    pub fn prediction(&self) -> &Prediction {
        &self.opinion.prediction
    }
}

impl Learner {
    /// The ticks for which a learner learns under [`Policy::Static`].
    const STATIC_TICKS: i64 = 1000;

    /// A learner that has seen nothing.
    pub fn new(design: &Design, sync: Syncing) -> Self {
        let (scores, uplink) = (Scores::default(), Uplink::new(sync, 0));
        Self { experts: design.experts(), scores, born: None, pushed: None, uplink }
    }

    /// Predicts a row at `tick`. `previous` is the latest known label of the row's series.
    pub fn predict(
        &mut self,
        tick: i64,
        features: &[f64],
        previous: Option<&Label>,
    ) -> Result<Pending, Refused> {
        self.age_to(tick);
        let opinion = self.experts.predict(features, previous)?;
        let unpushed = self.uplink.predict_unpushed(&self.experts, &opinion, features);
        Ok(Pending { features: features.into(), previous: previous.cloned(), opinion, unpushed })
    }

    /// Scores and learns a predicted row, whose label became known at `tick`.
    pub fn learn(&mut self, tick: i64, row: &Pending, label: &Label) -> Result<(), Refused> {
        self.age_to(tick);
        self.uplink.probe(&self.experts, &row.features, label);
        if !self.is_frozen_at(tick) {
            self.experts.learn(&row.features, label)?;
        }
        self.born.get_or_insert(tick);
        self.experts.judge(&row.opinion, label);
        self.scores.add(row.prediction(), row.previous.as_ref(), label);
        let loss = row.prediction().loss(label);
        self.uplink.note(loss, row.unpushed.as_ref().map_or(loss, |p| p.loss(label)) - loss);
        Ok(())
    }

    /// Lets time pass until `tick`.
    pub fn age_to(&mut self, tick: i64) {
        if !self.is_frozen_at(self.tick()) && tick > self.tick() {
            self.experts.age_to(tick);
            self.uplink.age_to(tick);
        }
    }

    /// An upload, if the policy wants one. Keep at most one in flight.
    pub fn poll_upload(&mut self) -> Option<Upload> {
        self.uplink.poll(&self.experts, self.is_frozen_at(self.tick()))
    }

    /// Says that the last upload has arrived. A round that began meanwhile goes without this learner.
    pub fn landed(&mut self) {
        self.uplink.skip_round(self.tick());
    }

    /// Makes the next upload due and whole. Call it on starting, and when the server has lost track.
    pub fn reincarnate(&mut self, incarnation: u32) {
        self.uplink = Uplink::new(self.uplink.sync, incarnation);
    }

    /// The stamp of the last upload, which the server should hold.
    pub fn last_upload(&self) -> Option<Stamp> {
        self.uplink.last_upload()
    }

    /// Takes on the fleet's statistics.
    pub fn receive(&mut self, push: &Push) -> Result<(), Refused> {
        let (mut slots, tick) = (push.slots.unpack(&self.experts.fleet)?, self.tick());
        slots.iter_mut().for_each(|slot| slot.age_to(tick));
        let replaced = self.experts.receive(slots);
        self.uplink.note_push(push, replaced);
        self.pushed = Some(push.slots.tick);
        Ok(())
    }

    /// How well it has predicted.
    pub fn scores(&self) -> Scores {
        self.scores
    }

    /// The age in ticks of the fleet's statistics that it holds, if it holds any.
    pub fn staleness(&self) -> Option<u64> {
        self.pushed.map(|pushed| self.tick().saturating_sub(pushed).max(0).unsigned_abs())
    }

    /// The weight of the rows that it knows of from others.
    pub fn fleet_weight(&self) -> f64 {
        self.experts.fleet_weight()
    }

    /// Everything that it has learned.
    pub fn save(&self) -> Vec<u8> {
        encode(&(self.experts.save(), self.scores, self.born, self.pushed))
    }

    /// Takes on what a learner of the same design saved.
    pub fn restore(&mut self, saved: &[u8]) -> Result<(), Refused> {
        let (experts, scores, born, pushed) = decode(saved)?;
        self.experts = self.experts.load(experts)?;
        (self.scores, self.born, self.pushed) = (scores, born, pushed);
        Ok(())
    }

    fn tick(&self) -> i64 {
        self.experts.own[0].tick
    }

    fn is_frozen_at(&self, tick: i64) -> bool {
        let is_old = |born: i64| tick.saturating_sub(born) >= Self::STATIC_TICKS;
        self.uplink.sync.policy == Policy::Static && self.born.is_some_and(is_old)
    }
}
