//! The controller of Aral and Brandic, "Consistency of the Fittest" (2019), section 3.2.

mod objective;
mod probe;
mod series;

use std::collections::{BTreeMap, BTreeSet};

pub use objective::{Outlook, Straggler};
use probe::Tally;
pub(super) use probe::{Probe, Trial};
use series::{Contributions, ResponseTimes};

use super::{LearnerId, messages::Feedback, timing::Arrival};
use crate::Curve;

/// What the server has learned of staleness, and of each learner's uploads.
#[derive(Default)]
pub(super) struct Fittest {
    /// The fleet's scores, at ages that double.
    by_age: Vec<Tally>,
    curve: Option<Curve>,
    learners: BTreeMap<LearnerId, History>,
}

#[derive(Default)]
struct History {
    /// The deployed model's recent accuracy on its rows.
    accuracy: Option<f64>,
    contributions: Contributions,
    responses: ResponseTimes,
}

impl Fittest {
    /// The curve rests on about so many reports from each learner.
    const REMEMBERED_REPORTS: f32 = 16.0;
    /// A curve that explains less of the variance than this is taken to be flat.
    const POOR_FIT: f64 = 0.5;

    pub fn observe(&mut self, arrival: &Arrival<'_>) {
        let history = self.learners.entry(arrival.id).or_default();
        history.responses.add(arrival.transit);
        let Feedback::Trial(trial) = arrival.feedback else { return };
        if let Some([before, after]) = trial.accuracies.map(|pair| pair.map(f64::from)) {
            history.accuracy = Some(before);
            // Equation 5. A rate from next to no accuracy would be all noise.
            history.contributions.add((after / before.max(0.1) - 1.0).clamp(-1.0, 1.0));
        }
        if !trial.by_age.is_empty() {
            self.refit(&trial.by_age);
        }
    }

    /// `elapsed` is the time since the round began, and `stale_age` that since the last push.
    pub fn outlook(
        &self,
        arrived: &BTreeSet<LearnerId>,
        stragglers: &[LearnerId],
        elapsed: f64,
        stale_age: f64,
        horizon: f64,
    ) -> Outlook {
        let accuracies: Vec<f64> = self.learners.values().filter_map(|h| h.accuracy).collect();
        let stale_accuracy = accuracies.iter().sum::<f64>() / accuracies.len().max(1) as f64;
        let merged_accuracy = arrived.iter().fold(stale_accuracy, |accuracy, id| {
            (accuracy * (1.0 + self.learners[id].contributions.last())).min(1.0)
        });
        let straggler = |id: &LearnerId| {
            let History { contributions, responses, .. } = &self.learners[id];
            let remaining = (responses.forecast() - elapsed).max(1.0);
            Straggler { remaining, rate: contributions.forecast() }
        };
        let mut stragglers: Vec<_> = stragglers.iter().map(straggler).collect();
        stragglers.sort_by(|a, b| a.remaining.total_cmp(&b.remaining));
        let curve = self.curve.unwrap_or(Curve::FLAT);
        Outlook { curve, stale_accuracy, stale_age, merged_accuracy, horizon, stragglers }
    }

    fn refit(&mut self, report: &[Tally]) {
        let kept = 1.0 - (Self::REMEMBERED_REPORTS * self.learners.len() as f32).recip();
        self.by_age.resize(self.by_age.len().max(report.len()), Tally::default());
        self.by_age.iter_mut().zip(report).for_each(|(tally, new)| tally.add(*new, kept));
        let point = |t: &Tally| (f64::from(t.age / t.rows), f64::from(t.credit / t.rows));
        let points: Vec<_> = self.by_age.iter().filter(|t| t.rows > 0.0).map(point).collect();
        let is_good = |curve: &Curve| {
            curve.explained_variance(&points) >= Self::POOR_FIT
                && curve.stale.min(curve.fresh) > 0.0
        };
        self.curve = Curve::fit(&points).filter(is_good);
    }
}
