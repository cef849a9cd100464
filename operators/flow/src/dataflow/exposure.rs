//! What some streams reveal of a sensor, so that its owner can refuse to let them out.

use super::Dataflow;
use crate::{Needs, Placement, reading};

/// What of a selection's readings can be learned from the streams that leave its node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Exposure {
    /// Rows that have passed through no aggregate.
    pub rows: bool,
    /// The keys of its series.
    pub keys: bool,
}

impl Exposure {
    /// The setting that the sensor's owner would have to turn on, if any.
    pub fn missing_consent(self, shares_rows: bool, shares_keys: bool) -> Option<&'static str> {
        let needs =
            [(self.rows && !shares_rows, "share_rows"), (self.keys && !shares_keys, "share_keys")];
        needs.into_iter().find_map(|(is_missing, setting)| is_missing.then_some(setting))
    }
}

impl Dataflow {
    pub(crate) fn exposure(&self, source: usize, exits: &[usize]) -> Exposure {
        let needs = self.needs_of(exits.iter().map(|stream| (*stream, Needs::All)));

        // For each stream, whether it is made from the selection, and whether with no aggregate.
        let mut is_raw = vec![None; self.streams.len()];
        is_raw[self.sources[source]] = Some(true);
        let mut is_matched = false;
        for stage in &self.stages {
            let (placement, inputs) = (stage.operator.placement(), &stage.inputs);
            let raw = inputs.iter().map(|input| is_raw[*input]).max().flatten();
            is_raw[stage.output] = raw.map(|raw| raw && placement != Placement::Merged);
            inputs
                .iter()
                .zip(&stage.late_streams)
                .for_each(|(input, late)| is_raw[*late] = is_raw[*input]);
            // A key that matches a known one is known too.
            is_matched |= raw == Some(true)
                && placement == (Placement::Join { per_key: true })
                && needs[stage.output].is_some();
        }
        let rows = exits.iter().any(|stream| is_raw[*stream] == Some(true));
        let needed = needs[self.sources[source]].as_ref();
        Exposure {
            rows,
            keys: rows || is_matched || needed.is_some_and(|n| n.includes(reading::KEY)),
        }
    }
}
