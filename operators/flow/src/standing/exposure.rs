//! What a part lets out of its node, so that the node's owner can refuse it.

use super::Part;
use crate::{Needs, Placement, reading};

/// What of a selection's readings can be learned from a part's links.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Exposure {
    /// Rows that have passed through no aggregate.
    pub rows: bool,
    /// The keys of its series.
    pub keys: bool,
}

impl Part {
    /// What leaves this post of a selection. Its own sinks do not count.
    pub fn exposure(&self, selection: usize) -> Exposure {
        let (dataflow, source) = (&self.built.dataflow, self.built.sensors[selection]);
        let exits = self.outlets.iter().zip(&dataflow.sinks);
        let exits = exits.filter_map(|(outlet, stream)| outlet.link().map(|_| *stream));
        let needs = dataflow.needs_of(exits.clone().map(|stream| (stream, Needs::All)));

        // For each stream, whether it is made from the selection, and whether with no aggregate.
        let mut is_raw = vec![None; dataflow.streams.len()];
        is_raw[dataflow.sources[source]] = Some(true);
        let mut is_matched = false;
        for stage in &dataflow.stages {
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
        let rows = exits.into_iter().any(|stream| is_raw[stream] == Some(true));
        let needed = needs[dataflow.sources[source]].as_ref();
        Exposure {
            rows,
            keys: rows || is_matched || needed.is_some_and(|n| n.includes(reading::KEY)),
        }
    }
}
