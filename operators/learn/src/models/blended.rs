//! The default learner, as a model that stands alone.

use crate::{
    Label, Model, Prediction, Refused, any_model::AnyModel, decode, encode, experts::Experts,
};

/// Any model at five half-lives, blended by how well each has predicted. Each row is one tick.
///
/// Merging adds the other's rows to each half-life. The blend depends on the order of rows, so it
/// stays this side's.
#[derive(Clone)]
pub struct Blended {
    experts: Experts,
    tick: i64,
    previous: Option<Label>,
}

impl Blended {
    /// Blends copies of `model`, which has seen no rows.
    pub fn new(model: impl Model) -> Self {
        Self { experts: Experts::new(&AnyModel::new(model), None), tick: 0, previous: None }
    }
}

impl Model for Blended {
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        let opinion = self.experts.predict(features, self.previous.as_ref())?;
        self.experts.learn(features, label)?;
        self.experts.judge(&opinion, label);
        (self.tick, self.previous) = (self.tick + 1, Some(label.clone()));
        self.experts.age_to(self.tick);
        Ok(())
    }

    fn predict(&self, features: &[f64]) -> Result<Prediction, Refused> {
        Ok(self.experts.predict(features, self.previous.as_ref())?.prediction)
    }

    fn merge(&mut self, other: &Self) {
        if self.weight() == 0.0 {
            return self.clone_from(other);
        }
        let pairs = self.experts.own.iter_mut().zip(&other.experts.own);
        pairs.for_each(|(ours, theirs)| ours.model.merge(&theirs.model));
    }

    fn fade(&mut self, share: f64) {
        self.experts.own.iter_mut().for_each(|slot| slot.model.fade(share));
    }

    fn weight(&self) -> f64 {
        self.experts.own_weight()
    }

    fn save(&self) -> Vec<u8> {
        encode(&(self.experts.save(), self.tick, &self.previous))
    }

    fn load(&self, bytes: &[u8]) -> Result<Self, Refused> {
        let (experts, tick, previous) = decode(bytes)?;
        Ok(Self { experts: self.experts.load(experts)?, tick, previous })
    }
}
