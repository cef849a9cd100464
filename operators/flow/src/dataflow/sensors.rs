//! The steps that a sensor's readings reach one by one, and what they are told about them.

use std::ops::Range;

use super::{Dataflow, Stage};
use crate::{
    Error, Haste, Length, Timestamp,
    reading::{Margin, Meaning, Site},
};

/// How a stream comes from a sensor, by steps that take each row by itself.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Lineage {
    /// The sensor's own stream.
    pub stream: usize,
    /// Whether those steps only leave rows out.
    pub is_untouched: bool,
    /// Whether the source says which unit its values are to be in.
    pub has_unit: bool,
}

impl Dataflow {
    /// Says that the graph keeps running, and that its history ends at `since`. Returns the shortest
    /// silence that a step has to notice.
    pub fn go_live(&mut self, since: Timestamp) -> Option<Length> {
        let silence = |stage: &mut Stage| match stage.operator.go_live(since) {
            Haste::None => None,
            Haste::Rows => {
                stage.sorters.clear();
                None
            }
            Haste::Silence(length) => Some(length),
        };
        self.stages.iter_mut().filter_map(silence).min()
    }

    /// Refuses a sensor's values if a step cannot use them.
    pub(crate) fn accepts(&self, source: usize, meaning: &Meaning) -> Result<(), Error> {
        self.stages_reading(source).into_iter().try_for_each(|index| {
            let Stage { id, operator, .. } = &self.stages[index];
            operator.accepts(meaning).map_err(|cause| Error::at(&["steps", id], cause))
        })
    }

    pub(crate) fn begin_rows(&mut self, source: usize, site: &Site) -> Result<(), Error> {
        self.accepts(source, &site.meaning)?;
        let stages = self.stages_reading(source);
        stages.into_iter().for_each(|index| self.stages[index].operator.begin_rows(site));
        Ok(())
    }

    /// How far outside `times` any step looks. The others are kept from seeing those readings.
    pub(crate) fn open_margin(&mut self, source: usize, times: &Range<Timestamp>) -> Margin {
        let mut margins = vec![Margin::None; self.streams.len()];
        let mut blind = Vec::new();
        for index in self.stages_reading(source).into_iter().rev() {
            let stage = &self.stages[index];
            let margin = stage.operator.margin().unwrap_or(margins[stage.output]);
            stage.inputs.iter().for_each(|input| margins[*input] = margins[*input].max(margin));
            blind.extend((margin == Margin::None).then_some(index));
        }
        for index in blind {
            let stage = &mut self.stages[index];
            let wide =
                stage.inputs.iter().enumerate().filter(|(_, at)| margins[**at] > Margin::None);
            stage.clips.extend(wide.map(|(input, _)| (input, times.clone())));
        }
        margins[self.sources[source]]
    }

    /// Lets steps that need only each series in order take a sensor's readings as they come.
    pub(crate) fn trust_series_order(&mut self) {
        for stage in self.stages.iter_mut().filter(|stage| stage.operator.margin().is_some()) {
            if stage.inputs.iter().all(|input| self.streams[*input].lineage.is_some()) {
                stage.sorters.clear();
            }
        }
    }

    /// Only a step that gets the rows untouched can be sure that their keys are still the sensor's.
    pub(crate) fn expect_series_in_turn(&mut self, source: usize) {
        for index in self.stages_reading(source) {
            let stage = &mut self.stages[index];
            if self.streams[stage.inputs[0]].lineage.is_some_and(|it| it.is_untouched) {
                stage.operator.expect_series_in_turn();
            }
        }
    }

    /// Whether a stream comes from a sensor row by row.
    pub(crate) fn reads_sensor(&self, stream: usize) -> bool {
        self.streams[stream].lineage.is_some()
    }

    fn stages_reading(&self, source: usize) -> Vec<usize> {
        let is_from_it = |input: &usize| {
            self.streams[*input].lineage.is_some_and(|it| it.stream == self.sources[source])
        };
        (0..self.stages.len()).filter(|at| self.stages[*at].inputs.iter().any(is_from_it)).collect()
    }
}
