//! The scores that a learner takes for the paper's controller.

use serde::{Deserialize, Serialize};

use crate::{
    Label, Model, Prediction, Refused, Syncing,
    any_model::AnyModel,
    experts::{AnySlot, Experts},
    sync::messages::SLOW_TICKS,
};

/// Scores the global model on each row before that is learned, since the server has no rows.
#[derive(Clone)]
pub(in crate::sync) struct Probe {
    /// The learner's fast slot as the server has it.
    uploaded: AnySlot,
    without_news: Tally,
    with_news: Tally,
    /// The global model as it stood at some tick, left to go stale.
    frozen: (i64, AnyModel),
    frozen_ticks: i64,
    /// The frozen model's scores, at ages that double.
    by_age: Vec<Tally>,
    ages_reported_at: i64,
}

/// What a probe reports with each upload.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::sync) struct Trial {
    /// The global model's recent accuracy without this upload and with it, once there are rows.
    pub accuracies: Option<[f32; 2]>,
    /// Now and then, the scores by age since the last time.
    pub by_age: Vec<Tally>,
}

/// Sums over scored rows.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(in crate::sync) struct Tally {
    pub rows: f32,
    pub credit: f32,
    pub age: f32,
}

impl Probe {
    const RECENT_ROWS: f32 = 48.0;
    /// The objective looks at ages of up to two periods.
    const FROZEN_PERIODS: i64 = 4;

    pub fn new(experts: &Experts, sync: Syncing) -> Self {
        Self {
            uploaded: experts.own[0].clone(),
            without_news: Tally::default(),
            with_news: Tally::default(),
            frozen: freeze(experts),
            frozen_ticks: Self::FROZEN_PERIODS * i64::from(sync.period.get()),
            by_age: Vec::new(),
            ages_reported_at: experts.own[0].tick,
        }
    }

    pub fn score(&mut self, experts: &Experts, features: &[f64], label: &Label) {
        let (own, fleet) = (&experts.own[0], &experts.fleet[0].model);
        let tally = |prediction: Result<Prediction, Refused>, age: i64| {
            let credit = prediction.map_or(0.0, |prediction| prediction.credit(label)) as f32;
            Tally { rows: 1.0, credit, age: age as f32 }
        };
        self.uploaded.age_to(own.tick);
        for (recent, slot) in [(&mut self.without_news, &self.uploaded), (&mut self.with_news, own)]
        {
            let row = tally(slot.model.predict_beside(fleet, features), 0);
            recent.add(row, 1.0 - Self::RECENT_ROWS.recip());
        }

        if own.tick.saturating_sub(self.frozen.0) >= self.frozen_ticks {
            self.frozen = freeze(experts);
        }
        let age = own.tick.saturating_sub(self.frozen.0).max(0) + 1;
        let doublings = age.ilog2() as usize;
        self.by_age.resize(self.by_age.len().max(doublings + 1), Tally::default());
        self.by_age[doublings].add(tally(self.frozen.1.predict(features), age), 1.0);
    }

    pub fn report(&mut self, experts: &Experts) -> Trial {
        self.uploaded = experts.own[0].clone();
        let mut by_age = Vec::new();
        if self.uploaded.tick.saturating_sub(self.ages_reported_at) >= SLOW_TICKS {
            (by_age, self.ages_reported_at) =
                (std::mem::take(&mut self.by_age), self.uploaded.tick);
        }
        let accuracies = [self.without_news, self.with_news].map(|tally| tally.credit / tally.rows);
        Trial { accuracies: (self.with_news.rows > 0.0).then_some(accuracies), by_age }
    }
}

impl Trial {
    pub fn is_sound(&self) -> bool {
        let is_sound = |tally: &Tally| {
            [tally.rows, tally.credit, tally.age].iter().all(|sum| (0.0..1e30).contains(sum))
        };
        self.accuracies.iter().flatten().all(|accuracy| (0.0..=1.0).contains(accuracy))
            && self.by_age.len() <= i64::BITS as usize
            && self.by_age.iter().all(is_sound)
    }
}

impl Tally {
    /// Adds `other`, keeping only a share of what is here.
    pub fn add(&mut self, other: Self, kept: f32) {
        self.rows = self.rows * kept + other.rows;
        self.credit = self.credit * kept + other.credit;
        self.age = self.age * kept + other.age;
    }
}

fn freeze(experts: &Experts) -> (i64, AnyModel) {
    (experts.own[0].tick, experts.own[0].model.merged(&experts.fleet[0].model))
}
