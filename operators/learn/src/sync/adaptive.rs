//! The mistake-driven controller.

use std::collections::VecDeque;

use super::{Reason, messages::Feedback, timing::Arrival};

/// Passes fresh uploads on at once. It lets learners run up more loss before they upload while
/// pushes gain them little, and less while they pay.
pub(super) struct Adaptive {
    /// The loss after which a learner uploads.
    patience: f64,
    /// The loss that recent pushes have saved, and their number. Learners report both together, so
    /// their ratio depends neither on the size of the fleet nor on when the reports come.
    saved: f64,
    pushes: f64,
    /// How long the latest uploads took, in ticks.
    transits: VecDeque<f64>,
    due: Option<Reason>,
}

impl Default for Adaptive {
    fn default() -> Self {
        let (pushes, patience) = (32.0, Self::FIRST_PATIENCE.into());
        let saved = 2.0 * Self::WORTHWHILE_SAVING * pushes;
        Self { patience, saved, pushes, transits: VecDeque::new(), due: None }
    }
}

impl Adaptive {
    pub const FIRST_PATIENCE: f32 = 1.0;
    const LEAST_PATIENCE: f64 = 0.15;
    /// Any higher, and pushes are too rare to show that they have begun to pay.
    const MOST_PATIENCE: f64 = 32.0;
    /// The loss that one push must save.
    const WORTHWHILE_SAVING: f64 = 0.005;
    const REMEMBERED_PUSHES: f64 = 512.0;
    /// How much a broadcast raises the logarithm of the least patience, if pushes save nothing.
    const STEP: f64 = 0.01;
    /// An upload is fresh if it took no more than this, or not much more than most do.
    const FRESH_TICKS: f64 = 4.0;
    const REMEMBERED_TRANSITS: usize = 64;

    pub fn arrive(&mut self, arrival: &Arrival<'_>) {
        if let Feedback::Gain { saved, pushes } = *arrival.feedback {
            let kept = (-f64::from(pushes) * self.pace() / Self::REMEMBERED_PUSHES).exp();
            self.saved = self.saved * kept + f64::from(saved);
            self.pushes = self.pushes * kept + f64::from(pushes);
        }
        self.transits.truncate(Self::REMEMBERED_TRANSITS - 1);
        self.transits.push_front(arrival.transit);
        let much_faster = self.transits.iter().filter(|other| 1.5 * **other < arrival.transit);
        if arrival.transit <= Self::FRESH_TICKS || much_faster.count() <= self.transits.len() / 2 {
            self.due = Some(arrival.reason);
        }
    }

    pub fn poll(&mut self) -> Option<Reason> {
        let reason = self.due.take()?;
        // A step in proportion to the shortfall settles, where one of fixed size would swing.
        let shortfall = (1.0 - self.saved / self.pushes / Self::WORTHWHILE_SAVING).clamp(-8.0, 1.0);
        let factor = (Self::STEP * self.pace() * shortfall).exp();
        self.patience = (self.patience * factor).clamp(Self::LEAST_PATIENCE, Self::MOST_PATIENCE);
        Some(reason)
    }

    pub fn patience(&self) -> f32 {
        self.patience as f32
    }

    /// Rare pushes count for more, or a quiet fleet would be slow to notice a new drift.
    fn pace(&self) -> f64 {
        (self.patience / Self::LEAST_PATIENCE).sqrt()
    }
}
