//! A model's parameter server.

use std::collections::BTreeSet;

use super::{
    Push, Reason, Stamp, Syncing, Upload,
    ledger::{Ledger, SavedMember},
    timing::{Arrival, Audience, Timing},
};
use crate::{Design, Refused, decode, encode};

/// A number by which a server knows a learner.
pub type LearnerId = u64;

/// Keeps each learner's newest statistics, and pushes when its policy says so.
///
/// Times are in ticks, from any origin.
pub struct Server {
    ledger: Ledger,
    timing: Timing,
    /// Learners that have just joined. They are sent the fleet's statistics whatever the policy.
    newcomers: BTreeSet<LearnerId>,
    last_reason: Option<Reason>,
}

impl Server {
    /// A server that has heard from nobody.
    pub fn new(design: &Design, sync: Syncing) -> Self {
        let (ledger, timing) = (Ledger::new(design.experts().fleet), Timing::new(sync));
        Self { ledger, timing, newcomers: BTreeSet::new(), last_reason: None }
    }

    /// Stores an upload that was `transit` ticks on its way. A late one is kept like any other.
    pub fn receive(
        &mut self,
        now: f64,
        id: LearnerId,
        upload: &Upload,
        transit: f64,
    ) -> Result<(), Refused> {
        if !upload.feedback.is_sound() || !(0.0..f64::MAX).contains(&transit) {
            return Err(Refused::Shape);
        }
        if self.ledger.store(id, upload, now - transit)? {
            let Upload { reason, feedback, .. } = upload;
            self.timing.arrive(&Arrival { id, now, transit, reason: *reason, feedback });
        }
        if upload.reason == Reason::Joined && self.ledger.is_behind(id) {
            self.newcomers.insert(id);
        }
        Ok(())
    }

    /// When [`Self::poll`] should be called, if no upload comes first. Call it after uploads too.
    pub fn next_poll(&self) -> Option<f64> {
        self.timing.next_poll()
    }

    /// The pushes that are due.
    pub fn poll(&mut self, now: f64) -> Vec<(LearnerId, Push)> {
        let (mut recipients, mut reason) = (std::mem::take(&mut self.newcomers), Reason::Joined);
        if let Some((audience, cause)) = self.timing.poll(now) {
            reason = cause;
            match audience {
                Audience::Everyone => recipients.extend(self.ledger.behind()),
                Audience::Only(ids) => recipients.extend(ids),
            }
        }
        if recipients.is_empty() {
            return Vec::new();
        }
        let patience = self.timing.patience();
        let merges = self.ledger.merges(now, recipients.into_iter().collect());
        if !merges.is_empty() {
            self.last_reason = Some(reason);
        }
        merges.into_iter().map(|(id, slots)| (id, Push { slots, patience })).collect()
    }

    /// Why it last pushed.
    pub fn last_reason(&self) -> Option<Reason> {
        self.last_reason
    }

    /// The stamp of a learner's newest upload, if all its slots are here.
    pub fn holds(&self, id: LearnerId) -> Option<Stamp> {
        self.ledger.holds(id)
    }

    /// Drops a learner's statistics.
    pub fn remove(&mut self, id: LearnerId) {
        self.ledger.remove(id);
    }

    /// Every learner's statistics.
    pub fn save(&self) -> Vec<u8> {
        encode(&(self.ledger.save(), self.last_reason))
    }

    /// Takes on what a server of the same design saved.
    pub fn restore(&mut self, saved: &[u8]) -> Result<(), Refused> {
        let (members, last_reason): (Vec<SavedMember>, _) = decode(saved)?;
        self.ledger.restore(&members)?;
        self.last_reason = last_reason;
        Ok(())
    }
}
