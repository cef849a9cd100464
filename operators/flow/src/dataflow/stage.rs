//! One operator in its place, and the way from it to those that follow.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Deliver, Guard, Reader, Stream};
use crate::{Batch, Error, Operator, Sorter, StateLimit, Timestamp};

pub(crate) struct Stage {
    pub id: String,
    /// Its operator, version, settings and input columns. A snapshot fits no other.
    pub definition: String,
    pub operator: Box<dyn Operator>,
    /// Streams, by number. Each input has one for its late rows.
    pub inputs: Vec<usize>,
    pub late_streams: Vec<usize>,
    pub output: usize,
    /// One for each input, if the operator needs order.
    pub sorters: Vec<Sorter>,
    /// The inputs that carry readings from outside a job's range, for other steps, and that range.
    pub clips: Vec<(usize, Range<Timestamp>)>,
    pub limit: StateLimit,
    /// The watermark that it was last given, and the one that it gave back.
    pub watermark: Timestamp,
    pub promised: Timestamp,
    pub late: u64,
    /// Set where a job is cut: the operator gathers rows, and is told of no watermark.
    pub is_gathering: bool,
    pub duty: Duty,
    /// Present in a standing graph.
    pub guard: Option<Guard>,
}

/// What one part of a standing graph does of a stage.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Duty {
    Here,
    Elsewhere,
    /// It takes no rows, but state from the tier below, which has reached this watermark.
    Merging(Timestamp),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SavedStage {
    pub id: String,
    definition: String,
    watermarks: [Timestamp; 2],
    late: u64,
    sorters: Vec<Sorter>,
    #[serde(with = "serde_bytes")]
    pub state: Vec<u8>,
}

/// The stages from number `first` on, and the sinks.
pub(super) struct Downstream<'a> {
    pub streams: &'a [Stream],
    pub stages: &'a mut [Stage],
    pub first: usize,
    pub sinks: &'a mut Deliver<'a>,
}

/// Where an operator's rows go. They pass through the steps that follow at once, so nothing piles up.
pub struct Output<'a> {
    downstream: Downstream<'a>,
    stream: usize,
    /// The input whose rows are in hand.
    input: usize,
    late_streams: &'a [usize],
    late: &'a mut u64,
}

impl Output<'_> {
    /// Passes rows on.
    pub fn emit(&mut self, batch: Batch) -> Result<(), Error> {
        self.downstream.pass(self.stream, batch)
    }

    /// Sets aside the rows of an input batch whose time, in `column`, lies before `bound`. They are
    /// counted, and go to the step's side stream `late`. Returns the others.
    pub fn without_late(
        &mut self,
        batch: Batch,
        column: usize,
        bound: Timestamp,
    ) -> Result<Batch, Error> {
        let times = batch.columns()[column].clone();
        let are_late = || times.times().iter().map(|time| *time < bound);
        if *Timestamp::bounds(times.times()).start() >= bound {
            return Ok(batch);
        }
        self.set_aside(self.input, batch.clone().filter(are_late()))?;
        Ok(batch.filter(are_late().map(|is_late| !is_late)))
    }

    /// Counts rows of the input with that number as late, and passes them to its side stream.
    pub fn set_aside(&mut self, input: usize, late: Batch) -> Result<(), Error> {
        *self.late += late.len() as u64;
        self.downstream.pass(self.late_streams[input], late)
    }
}

impl Downstream<'_> {
    pub fn pass(&mut self, stream: usize, batch: Batch) -> Result<(), Error> {
        self.streams[stream].go_on()?;
        for reader in self.streams[stream].readers.iter().filter(|_| !batch.is_empty()) {
            match *reader {
                Reader::Sink(sink) => (self.sinks)(sink, batch.clone())?,
                Reader::Stage { index, input } => {
                    let (done, stages) = self.stages.split_at_mut(index + 1 - self.first);
                    let (streams, first) = (self.streams, index + 1);
                    let downstream = Downstream { streams, stages, first, sinks: self.sinks };
                    done[index - self.first].take(input, batch.clone(), downstream)?;
                }
            }
        }
        Ok(())
    }
}

impl Stage {
    fn take(&mut self, input: usize, batch: Batch, downstream: Downstream) -> Result<(), Error> {
        let time_column = downstream.streams[self.inputs[input]].schema.time;
        let batch = match self.clips.iter().find(|clip| clip.0 == input).zip(time_column) {
            Some(((_, times), column)) => batch.within(column, times),
            None => batch,
        };
        if batch.is_empty() {
            return Ok(());
        }
        let (stream, late_streams) = (self.output, &self.late_streams[..]);
        let downstream = Downstream { sinks: downstream.sinks, ..downstream };
        let mut output = Output { downstream, stream, input, late_streams, late: &mut self.late };
        let outcome = match self.sorters.get_mut(input).zip(time_column) {
            None => Guard::pass(&mut self.guard, &self.id, batch, |rows| {
                self.operator.process(input, rows, &mut output)
            }),
            Some((sorter, column)) => {
                sorter.push(output.without_late(batch, column, self.watermark)?);
                self.limit.check(sorter.held(), "rows that wait for the watermark")
            }
        };
        outcome.map_err(|error| error.in_step(&self.id))
    }

    /// Returns the watermark of its output.
    pub(super) fn advance(
        &mut self,
        watermark: Timestamp,
        downstream: Downstream,
    ) -> Result<Timestamp, Error> {
        self.watermark = watermark;
        let (stream, late_streams) = (self.output, &self.late_streams[..]);
        let downstream = Downstream { sinks: downstream.sinks, ..downstream };
        let mut output =
            Output { downstream, stream, input: 0, late_streams, late: &mut self.late };
        // What a gathering step hands over lies before the watermark, and not at it.
        let is_strict = self.is_gathering && watermark < Timestamp::MAX;
        let until = if is_strict { watermark.shifted(-1) } else { watermark };
        let mut advance = || {
            for (input, sorter) in self.sorters.iter_mut().enumerate() {
                sorter.release(until, |rows| {
                    output.downstream.streams[stream].go_on()?;
                    Guard::pass(&mut self.guard, &self.id, rows, |rows| {
                        self.operator.process(input, rows, &mut output)
                    })
                })?;
            }
            match self.is_gathering {
                true => Ok(Timestamp::MIN),
                false => self.operator.advance(watermark, &mut output),
            }
        };
        let promised = advance().map_err(|error: Error| error.in_step(&self.id))?;
        self.promised = self.promised.max(promised);
        Ok(self.promised)
    }

    pub(super) fn save(&self) -> Result<SavedStage, Error> {
        Ok(SavedStage {
            id: self.id.clone(),
            definition: self.definition.clone(),
            watermarks: [self.watermark, self.promised],
            late: self.late,
            sorters: self.sorters.clone(),
            state: self.operator.snapshot()?,
        })
    }

    pub(super) fn load(&mut self, saved: &SavedStage) -> Result<(), Error> {
        if saved.definition != self.definition {
            let (id, then, now) = (&self.id, &saved.definition, &self.definition);
            return Err(Error::Input(format!("step {id:?} was saved as {then}, but is now {now}")));
        }
        [self.watermark, self.promised] = saved.watermarks;
        (self.late, self.sorters) = (saved.late, saved.sorters.clone());
        self.operator.restore(&saved.state)
    }
}
