//! The policies that gather a round of uploads, and then push to everyone.

use std::collections::{BTreeMap, BTreeSet};

use super::{LearnerId, Policy, Reason, Syncing, fittest::Fittest, timing::Arrival};

/// Rounds need no shared clock: one begins when its first upload was sent.
pub(super) struct Rounds {
    sync: Syncing,
    open: Option<Round>,
    /// An upload that was sent before this is late. It is kept, but counts for no round.
    last_closed: f64,
    last_heard: BTreeMap<LearnerId, f64>,
    fittest: Option<Box<Fittest>>,
}

struct Round {
    start: f64,
    arrived: BTreeSet<LearnerId>,
    next_decision: f64,
}

impl Rounds {
    pub fn new(sync: Syncing) -> Self {
        let fittest = (sync.policy == Policy::Fittest).then(Box::default);
        Self { sync, open: None, last_closed: f64::MIN, last_heard: BTreeMap::new(), fittest }
    }

    pub fn arrive(&mut self, arrival: &Arrival<'_>) {
        let &Arrival { id, now, transit, .. } = arrival;
        self.last_heard.insert(id, now);
        self.fittest.iter_mut().for_each(|fittest| fittest.observe(arrival));
        let start = now - transit;
        if start >= self.last_closed {
            let round = Round { start, arrived: BTreeSet::new(), next_decision: now };
            let round = self.open.get_or_insert(round);
            round.arrived.insert(id);
            round.next_decision = now;
        }
    }

    pub fn next_poll(&self) -> Option<f64> {
        self.open.as_ref().map(|round| round.next_decision)
    }

    pub fn poll(&mut self, now: f64) -> Option<Reason> {
        let mut round = self.open.take_if(|round| round.next_decision <= now)?;
        match self.decide(&round, now) {
            Decision::Push(reason) => {
                self.last_closed = now;
                Some(reason)
            }
            Decision::WaitUntil(time) => {
                round.next_decision = time;
                self.open = Some(round);
                None
            }
        }
    }

    fn decide(&self, round: &Round, now: f64) -> Decision {
        let Syncing { policy, period, quorum, deadline } = self.sync;
        let is_expected = |(id, heard): (&LearnerId, &f64)| {
            (round.start - heard < self.sync.timeout() && !round.arrived.contains(id))
                .then_some(*id)
        };
        let stragglers: Vec<_> = self.last_heard.iter().filter_map(is_expected).collect();
        let majority = (round.arrived.len() + stragglers.len()) / 2 + 1;
        let quorum = quorum.map_or(majority, |quorum| quorum.get() as usize);
        let (longest, expiry) = match policy {
            Policy::Deadline => (deadline.get().into(), Reason::Deadline),
            Policy::Fittest => (period.get().into(), Reason::Timeout),
            _ => (self.sync.timeout(), Reason::Timeout),
        };
        let end = round.start + longest;
        match &self.fittest {
            _ if stragglers.is_empty() => Decision::Push(Reason::Everyone),
            _ if policy == Policy::Quorum && round.arrived.len() >= quorum => {
                Decision::Push(Reason::Quorum)
            }
            _ if now >= end => Decision::Push(expiry),
            None => Decision::WaitUntil(end),
            Some(fittest) => {
                let (elapsed, age) =
                    (now - round.start, now - self.last_closed.max(round.start - longest));
                let outlook = fittest.outlook(&round.arrived, &stragglers, elapsed, age, longest);
                match outlook.stragglers_to_wait_for() {
                    0 => Decision::Push(Reason::NotWorthWaiting),
                    _ => Decision::WaitUntil(end.min(now + outlook.stragglers[0].remaining)),
                }
            }
        }
    }
}

enum Decision {
    Push(Reason),
    WaitUntil(f64),
}
