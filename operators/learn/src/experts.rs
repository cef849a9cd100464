//! A model at several half-lives, with and without the fleet's statistics.

use serde::{Deserialize, Serialize};

use crate::{
    Label, Model, Prediction, Refused,
    any_model::AnyModel,
    blend::{Blend, EXPERTS, FIRST_JOINT_EXPERT, Votes},
    slot::{SavedSlot, Slot},
};

/// In ticks. The first is the fast slot, and the last holds every row.
const SHARED_HALF_LIVES: [f64; 3] = [8.0, 512.0, f64::INFINITY];
const PRIVATE_HALF_LIVES: [f64; 2] = [16.0, 64.0];
const _: () = assert!(2 * SHARED_HALF_LIVES.len() + PRIVATE_HALF_LIVES.len() == EXPERTS);

/// A hedge's lead rests on about so many rows.
const HEDGED_ROWS: f64 = 1024.0;

pub(crate) type AnySlot = Slot<AnyModel>;

/// What one node knows. A plain learner has one slot of its own, and no blend.
#[derive(Clone)]
pub(crate) struct Experts {
    /// The shared slots, then the private ones.
    pub own: Vec<AnySlot>,
    /// The other learners' shared slots, merged.
    pub fleet: Vec<AnySlot>,
    blend: Option<Blend>,
    /// Absent until the fleet has sent anything.
    hedge: Option<Hedge>,
}

/// The blend that a learner would have had alone. It takes over whenever it has lately done better,
/// so that statistics which do not apply here cost next to nothing.
#[derive(Clone, Serialize, Deserialize)]
struct Hedge {
    blend: Blend,
    /// How many more recent rows it got right. A lower loss need not mean fewer mistakes.
    lead: f64,
}

/// A prediction, with what the blend needs to learn from its outcome.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Opinion {
    pub prediction: Prediction,
    votes: Votes,
    /// With a hedge: whether it was followed, and what the other blend said.
    runner_up: Option<(bool, Prediction)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedExperts(Vec<SavedSlot>, Vec<SavedSlot>, Option<Blend>, Option<Hedge>);

impl Experts {
    pub fn new(empty: &AnyModel, plain_half_life: Option<f64>) -> Self {
        let slot = |half_life| Slot::new(empty.clone(), half_life);
        if let Some(half_life) = plain_half_life {
            let own = vec![slot(half_life)];
            return Self { fleet: own.clone(), own, blend: None, hedge: None };
        }
        let fleet = Vec::from(SHARED_HALF_LIVES.map(slot));
        let own = fleet.iter().cloned().chain(PRIVATE_HALF_LIVES.map(slot)).collect();
        Self { own, fleet, blend: Some(Blend::default()), hedge: None }
    }

    pub fn age_to(&mut self, tick: i64) {
        self.own.iter_mut().chain(&mut self.fleet).for_each(|slot| slot.age_to(tick));
    }

    /// Takes on the first of the fleet's slots, or all. Returns the fast one that it had.
    pub fn receive(&mut self, slots: Vec<AnySlot>) -> Option<AnySlot> {
        if self.hedge.is_none() {
            self.hedge = self.blend.clone().map(|blend| Hedge { blend, lead: 0.0 });
        }
        self.fleet.splice(..slots.len(), slots).next()
    }

    /// `previous` is the latest known label of the row's series.
    pub fn predict(&self, features: &[f64], previous: Option<&Label>) -> Result<Opinion, Refused> {
        let joint =
            |slot: usize| self.own[slot].model.predict_beside(&self.fleet[slot].model, features);
        let mut votes = Votes::default();
        let Some(blend) = &self.blend else {
            let is_alone = self.fleet_weight() == 0.0;
            let prediction = if is_alone { self.own[0].model.predict(features) } else { joint(0) };
            return Ok(Opinion { prediction: prediction?, votes, runner_up: None });
        };
        for (expert, slot) in self.own.iter().enumerate() {
            votes.cast(expert, &slot.model.predict(features)?);
        }
        let Some(hedge) = &self.hedge else {
            votes.recall(previous);
            votes.go_alone();
            return Ok(Opinion { prediction: blend.predict(&votes), votes, runner_up: None });
        };
        for slot in 0..self.fleet.len() {
            votes.cast(FIRST_JOINT_EXPERT + slot, &joint(slot)?);
        }
        votes.recall(previous);
        let mut predictions = [blend.predict(&votes), hedge.blend.predict(&votes.alone())];
        let is_hedged = hedge.lead > 0.0;
        predictions.rotate_left(is_hedged.into());
        let [prediction, runner_up] = predictions;
        Ok(Opinion { prediction, votes, runner_up: Some((is_hedged, runner_up)) })
    }

    /// What `opinion` would have been with another fast slot from the fleet, if that had mattered.
    pub fn predict_with(
        &self,
        fast: &AnySlot,
        opinion: &Opinion,
        row: &[f64],
    ) -> Option<Prediction> {
        if let Some((true, _)) = opinion.runner_up {
            return None;
        }
        let joint = self.own[0].model.predict_beside(&fast.model, row).ok()?;
        let Some(blend) = &self.blend else { return Some(joint) };
        let mut votes = opinion.votes.clone();
        votes.cast(FIRST_JOINT_EXPERT, &joint);
        Some(blend.predict(&votes))
    }

    pub fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        // The slot with every row goes first. It is the first to be full, so a refusal changes nothing.
        let (shared, private) = self.own.split_at_mut(self.fleet.len());
        shared
            .iter_mut()
            .rev()
            .chain(private)
            .try_for_each(|slot| slot.model.learn(features, label))
    }

    /// Shifts the blends towards the experts that were right.
    pub fn judge(&mut self, Opinion { prediction, votes, runner_up }: &Opinion, label: &Label) {
        let (synced, alone) = match runner_up {
            Some((true, synced)) => (synced, prediction),
            Some((false, alone)) => (prediction, alone),
            None => (prediction, prediction),
        };
        self.blend.iter_mut().for_each(|blend| blend.learn(votes, synced, label));
        if let Some(Hedge { blend, lead }) = &mut self.hedge {
            blend.learn(&votes.alone(), alone, label);
            *lead += alone.credit(label) - synced.credit(label) - *lead / HEDGED_ROWS;
        }
    }

    pub fn shared(&self) -> &[AnySlot] {
        &self.own[..self.fleet.len()]
    }

    pub fn own_weight(&self) -> f64 {
        weight(self.shared())
    }

    pub fn fleet_weight(&self) -> f64 {
        weight(&self.fleet)
    }

    pub fn save(&self) -> SavedExperts {
        let [own, fleet] = [&self.own, &self.fleet].map(|slots| Slot::save_all(slots));
        SavedExperts(own, fleet, self.blend.clone(), self.hedge.clone())
    }

    pub fn load(
        &self,
        SavedExperts(own, fleet, blend, hedge): SavedExperts,
    ) -> Result<Self, Refused> {
        Ok(Self {
            own: Slot::load_all(&self.own, &own)?,
            fleet: Slot::load_all(&self.fleet, &fleet)?,
            blend,
            hedge,
        })
    }
}

/// The weight of the rows in the slowest of some shared slots.
pub(crate) fn weight(shared: &[AnySlot]) -> f64 {
    shared.last().map_or(0.0, |slot| slot.model.weight())
}
