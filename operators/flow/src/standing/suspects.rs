//! What a part knows of the rows that make its steps panic.

use super::Part;
use crate::{Reject, dataflow::Guard};

impl Part {
    /// Takes on the suspicions of another part of its plan, which [`crate::Error::Panic`] has spoilt.
    pub fn heed(&mut self, other: &Self) {
        for (ours, theirs) in
            self.built.dataflow.stages.iter_mut().zip(&other.built.dataflow.stages)
        {
            ours.guard = theirs.guard.clone();
        }
        self.take_rejects();
    }

    /// Whether a step is given its rows one at a time, to find one that makes it panic.
    pub fn is_wary(&self) -> bool {
        self.built.dataflow.stages.iter().flat_map(|stage| &stage.guard).any(|guard| guard.is_wary)
    }

    /// Forgets its suspicions. Take its rejects first.
    pub fn relax(&mut self) {
        self.guards().for_each(|guard| *guard = Guard::default());
    }

    /// The rows that have been set aside since the last call.
    pub fn take_rejects(&mut self) -> Vec<Reject> {
        self.guards().flat_map(|guard| guard.set_aside.drain(..)).collect()
    }

    fn guards(&mut self) -> impl Iterator<Item = &mut Guard> {
        self.built.dataflow.stages.iter_mut().flat_map(|stage| &mut stage.guard)
    }
}
