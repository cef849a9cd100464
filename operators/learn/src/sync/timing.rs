//! The server's half of the policies: when to push, and to whom.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    LearnerId, Policy, Reason, Syncing, adaptive::Adaptive, messages::Feedback, rounds::Rounds,
};

pub(super) enum Timing {
    Adaptive(Adaptive),
    Rounds(Rounds),
    Replies(Replies),
    /// Every upload is passed on. It holds whether one waits.
    Once(bool),
}

/// An upload that brought rows. Times are in ticks.
pub(super) struct Arrival<'a> {
    pub id: LearnerId,
    pub now: f64,
    pub transit: f64,
    pub reason: Reason,
    pub feedback: &'a Feedback,
}

pub(super) enum Audience {
    /// All for whom there is news.
    Everyone,
    Only(Vec<LearnerId>),
}

impl Timing {
    pub fn new(sync: Syncing) -> Self {
        let replies = |lead| Replies { lead, timeout: sync.timeout(), ..Replies::default() };
        match sync.policy {
            Policy::Adaptive => Self::Adaptive(Adaptive::default()),
            Policy::None | Policy::Static => Self::Once(false),
            Policy::Bounded => Self::Replies(replies(2)),
            Policy::Async => Self::Replies(replies(u64::MAX)),
            Policy::Fittest | Policy::All | Policy::Quorum | Policy::Deadline => {
                Self::Rounds(Rounds::new(sync))
            }
        }
    }

    pub fn arrive(&mut self, arrival: &Arrival<'_>) {
        match self {
            Self::Adaptive(adaptive) => adaptive.arrive(arrival),
            Self::Rounds(rounds) => rounds.arrive(arrival),
            Self::Replies(replies) => replies.arrive(arrival),
            Self::Once(waits) => *waits = true,
        }
    }

    pub fn poll(&mut self, now: f64) -> Option<(Audience, Reason)> {
        let reason = match self {
            Self::Adaptive(adaptive) => adaptive.poll(),
            Self::Rounds(rounds) => rounds.poll(now),
            Self::Replies(replies) => return Some((replies.poll(now)?, Reason::Reply)),
            Self::Once(waits) => std::mem::take(waits).then_some(Reason::Frozen),
        };
        Some((Audience::Everyone, reason?))
    }

    pub fn next_poll(&self) -> Option<f64> {
        if let Self::Rounds(rounds) = self { rounds.next_poll() } else { None }
    }

    pub fn patience(&self) -> f32 {
        if let Self::Adaptive(adaptive) = self {
            adaptive.patience()
        } else {
            Adaptive::FIRST_PATIENCE
        }
    }
}

/// Answers each upload with a push to its sender, once that is not too far ahead of the slowest.
#[derive(Default)]
pub(super) struct Replies {
    /// How many uploads a learner may be ahead.
    lead: u64,
    /// A learner that has been silent for this long holds nobody back.
    timeout: f64,
    /// Each learner's count of uploads, and when the last came.
    progress: BTreeMap<LearnerId, (u64, f64)>,
    waiting: BTreeSet<LearnerId>,
    has_news: bool,
}

impl Replies {
    fn arrive(&mut self, &Arrival { id, now, .. }: &Arrival<'_>) {
        // One that joins or comes back need not make up for the rounds that it missed.
        let leading = self.progress.values().map(|(count, _)| *count).max().unwrap_or(0);
        let count = self.progress.get(&id).map_or(0, |(count, _)| count + 1);
        self.progress.insert(id, (count.max(leading.saturating_sub(self.lead)), now));
        self.waiting.insert(id);
        self.has_news = true;
    }

    fn poll(&mut self, now: f64) -> Option<Audience> {
        std::mem::take(&mut self.has_news).then_some(())?;
        let present = self.progress.values().filter(|(_, heard)| now - heard < self.timeout);
        let slowest = present.map(|(count, _)| *count).min()?;
        let may_go_on = |id: &LearnerId| self.progress[id].0.saturating_sub(slowest) < self.lead;
        Some(Audience::Only(self.waiting.extract_if(.., may_go_on).collect()))
    }
}
