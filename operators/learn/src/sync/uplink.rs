//! A learner's half of the policies.

use super::{
    Policy, Push, Reason, Stamp, Syncing, Upload,
    adaptive::Adaptive,
    fittest::Probe,
    messages::{Feedback, Packed, SLOW_TICKS, SlowGate},
};
use crate::{
    Label, Prediction,
    experts::{AnySlot, Experts, Opinion},
};

/// What has happened since the last upload. It starts afresh with each incarnation.
#[derive(Clone)]
pub(crate) struct Uplink {
    pub sync: Syncing,
    stamp: Stamp,
    uploaded_at: i64,
    /// The latest round that it took part in or let pass.
    round: i64,
    has_new_rows: bool,
    awaits_push: bool,
    slow_gate: SlowGate,
    /// The loss of its predictions since the last upload or push.
    loss: f64,
    patience: f32,
    /// The fleet's fast slot before the last push, to measure what that push was worth.
    unpushed: Option<AnySlot>,
    saved_loss: f64,
    pushes: u32,
    probe: Option<Probe>,
}

impl Uplink {
    /// Past this patience, a learner that makes no mistakes may also stay silent for longer.
    const CALM_PATIENCE: f64 = 8.0;

    pub fn new(sync: Syncing, incarnation: u32) -> Self {
        Self {
            sync,
            stamp: Stamp { incarnation, sequence: 0 },
            uploaded_at: i64::MIN,
            round: i64::MIN,
            has_new_rows: false,
            awaits_push: false,
            slow_gate: SlowGate::default(),
            loss: 0.0,
            patience: Adaptive::FIRST_PATIENCE,
            unpushed: None,
            saved_loss: 0.0,
            pushes: 0,
            probe: None,
        }
    }

    pub fn age_to(&mut self, tick: i64) {
        self.unpushed.iter_mut().for_each(|slot| slot.age_to(tick));
    }

    pub fn predict_unpushed(
        &self,
        experts: &Experts,
        said: &Opinion,
        row: &[f64],
    ) -> Option<Prediction> {
        experts.predict_with(self.unpushed.as_ref()?, said, row)
    }

    /// Scores a row for the paper's controller, before it is learned.
    pub fn probe(&mut self, experts: &Experts, features: &[f64], label: &Label) {
        self.probe.iter_mut().for_each(|probe| probe.score(experts, features, label));
    }

    pub fn note(&mut self, loss: f64, saved_loss: f64) {
        self.has_new_rows = true;
        self.loss += loss;
        self.saved_loss += saved_loss;
    }

    pub fn note_push(&mut self, push: &Push, replaced: Option<AnySlot>) {
        (self.patience, self.loss, self.awaits_push) = (push.patience, 0.0, false);
        self.pushes = self.pushes.saturating_add(1);
        self.unpushed = replaced.filter(|_| self.sync.policy == Policy::Adaptive);
    }

    /// Returns whether the round of `tick` had not passed yet.
    pub fn skip_round(&mut self, tick: i64) -> bool {
        let round = tick.div_euclid(self.sync.period.get().into());
        std::mem::replace(&mut self.round, round) < round
    }

    pub fn last_upload(&self) -> Option<Stamp> {
        Some(self.stamp).filter(|stamp| stamp.sequence > 0)
    }

    pub fn poll(&mut self, experts: &Experts, is_frozen: bool) -> Option<Upload> {
        let (shared, tick) = (experts.shared(), experts.own[0].tick);
        let reason = self.reason(tick, is_frozen)?;
        (self.uploaded_at, self.has_new_rows, self.loss) = (tick, false, 0.0);
        self.awaits_push = reason == Reason::Reply;
        self.stamp.sequence += 1;
        let is_whole = self.slow_gate.opens(tick, experts.own_weight());
        let slots = Packed::new(if is_whole { shared } else { &shared[..1] });
        Some(Upload { stamp: self.stamp, reason, slots, feedback: self.feedback(experts) })
    }

    fn reason(&mut self, tick: i64, is_frozen: bool) -> Option<Reason> {
        let (is_new_round, silence) =
            (self.skip_round(tick), tick.saturating_sub(self.uploaded_at));
        let (is_first, patience) = (self.stamp.sequence == 0, f64::from(self.patience));
        let longest_silence = SLOW_TICKS as f64 * (patience / Self::CALM_PATIENCE).max(1.0);
        match self.sync.policy {
            Policy::None => None,
            Policy::Static => (is_first && is_frozen).then_some(Reason::Frozen),
            // Even with no rows, so as to be sent the fleet's.
            _ if is_first => Some(Reason::Joined),
            _ if !self.has_new_rows => None,
            Policy::Adaptive if self.loss >= patience => Some(Reason::Mistakes),
            Policy::Adaptive => (silence as f64 >= longest_silence).then_some(Reason::Silence),
            Policy::All | Policy::Bounded
                if self.awaits_push && (silence as f64) < self.sync.timeout() =>
            {
                None
            }
            _ => is_new_round.then_some(Reason::Reply),
        }
    }

    fn feedback(&mut self, experts: &Experts) -> Feedback {
        match self.sync.policy {
            Policy::Adaptive => Feedback::Gain {
                saved: std::mem::take(&mut self.saved_loss) as f32,
                pushes: std::mem::take(&mut self.pushes),
            },
            Policy::Fittest => {
                let probe = self.probe.get_or_insert_with(|| Probe::new(experts, self.sync));
                Feedback::Trial(probe.report(experts))
            }
            _ => Feedback::None,
        }
    }
}
