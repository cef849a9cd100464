//! What goes on undisturbed when a graph changes.
//!
//! A graph runs as one or more strands. A sink whose sources and steps are all unchanged stays in its
//! strand, and so keeps their state and its own place. The other sinks make a new strand, which
//! begins from the stored history, so no step ever has half of its input. Sinks whose windows cannot
//! be revised have strands of their own, so that they hold up no others.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jadeflow_flow::{Plan, Selection, Step, codec, standing::Pins};
use serde::{Deserialize, Serialize};

use super::Definition;

/// What has become of a submitted graph's sources, steps and sinks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Submitted {
    /// Those that go on with their state.
    pub kept: BTreeSet<String>,
    /// Those that begin from the stored history.
    pub begun: BTreeSet<String>,
    /// The sinks whose windows wait for every site and are never revised, each with the reason.
    pub never_revised: BTreeMap<String, String>,
}

impl Definition {
    /// This strand with only the sinks that `new` has left as they were, if there are any.
    pub(super) fn carried_into(&self, new: &Self) -> Option<Self> {
        let is_unchanged =
            |sink: &Step| self.essence(sink).is_some_and(|it| Some(it) == new.essence(sink));
        let plan = new.plan.leading_to(is_unchanged);
        let is_same = codec::encode(&plan).ok() == codec::encode(&self.plan).ok();
        (!plan.sinks.is_empty()).then(|| Self {
            edition: self.edition + u32::from(!is_same),
            plan: Arc::new(plan),
            ..self.clone()
        })
    }

    /// All that decides a sink's rows. How long its sources are waited for does not.
    fn essence(&self, sink: &Step) -> Option<Vec<u8>> {
        let mut plan = self.plan.leading_to(|ours| ours.id == sink.id);
        plan.sources.iter_mut().for_each(|source| _ = source.take(&Selection::TIMING));
        for steps in [&mut plan.sources, &mut plan.steps] {
            steps.sort_by(|a, b| a.id.cmp(&b.id));
        }
        let pins = Pins::take(&mut plan.clone()).ok()?;
        let seats = Vec::from_iter(pins.names().map(|(name, _)| self.seats.get(name)));
        codec::encode(&(&plan, seats)).ok().filter(|_| !plan.sinks.is_empty())
    }
}

/// The ids of its steps and sinks.
pub(super) fn ids(plan: &Plan) -> impl Iterator<Item = String> {
    plan.steps.iter().chain(&plan.sinks).map(|step| step.id.clone())
}
