//! A dataflow that runs only some of its stages, and passes streams to and from others.

use super::{Dataflow, Deliver, Duty, Reader, Stage};
use crate::{Batch, Error, Needs, Timestamp};

impl Dataflow {
    /// Feeds only the stages whose duty is here, and makes the streams `exits` its sinks.
    pub(crate) fn confine(&mut self, exits: Vec<usize>) {
        for stream in &mut self.streams {
            stream.readers.retain(|reader| {
                matches!(reader, Reader::Stage { index, .. } if self.stages[*index].duty == Duty::Here)
            });
        }
        for (sink, stream) in exits.iter().enumerate() {
            self.streams[*stream].readers.push(Reader::Sink(sink));
        }
        self.sinks = exits;
    }

    pub(crate) fn push_stream(
        &mut self,
        stream: usize,
        batch: Batch,
        sinks: &mut Deliver,
    ) -> Result<(), Error> {
        self.downstream(sinks).pass(stream, batch)
    }

    /// Takes the watermark of a stream that comes from elsewhere.
    pub(crate) fn advance_stream(
        &mut self,
        stream: usize,
        watermark: Timestamp,
        sinks: &mut Deliver,
    ) -> Result<(), Error> {
        match self.merging_stage(stream) {
            Some(stage) => stage.duty = Duty::Merging(watermark),
            None => self.watermarks[stream] = self.watermarks[stream].max(watermark),
        }
        self.propagate(sinks)
    }

    /// The stage that makes `stream`, if its state travels in place of its rows.
    pub(crate) fn merging_stage(&mut self, stream: usize) -> Option<&mut Stage> {
        self.stages.iter_mut().find(|stage| stage.merges_into(stream))
    }

    /// A stream's watermark or, where state travels in its place, that of the rows in that state.
    pub(crate) fn reached(&self, stream: usize) -> Timestamp {
        let stage = self.stages.iter().find(|stage| stage.merges_into(stream));
        stage.map_or(self.watermarks[stream], |stage| stage.watermark)
    }

    /// For each stream that leads to one of `exits`, the columns on which those wanted there depend.
    pub(crate) fn needs_of(
        &self,
        exits: impl Iterator<Item = (usize, Needs)>,
    ) -> Vec<Option<Needs>> {
        let mut needs = vec![None; self.streams.len()];
        exits.for_each(|(stream, wanted)| needs[stream] = Some(wanted));
        for stage in self.stages.iter().rev() {
            for (index, (input, late)) in stage.inputs.iter().zip(&stage.late_streams).enumerate() {
                let is_read = needs[stage.output].is_some() || needs[*late].is_some();
                let wanted = needs[stage.output].clone().unwrap_or(Needs::NONE);
                let own = is_read.then(|| stage.operator.needs(index, &wanted));
                let all = [own, needs[*late].clone(), needs[*input].take()];
                needs[*input] = all.into_iter().flatten().reduce(Needs::union);
            }
        }
        needs
    }
}

impl Stage {
    fn merges_into(&self, stream: usize) -> bool {
        self.output == stream && (self.is_gathering || matches!(self.duty, Duty::Merging(_)))
    }
}
