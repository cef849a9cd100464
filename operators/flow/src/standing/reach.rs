//! Which windows a change to some input touches, and what must be read to work them out again.

use std::ops::Range;

use super::{Outlet, Part, Post};
use crate::{Placement, Timestamp, dataflow::Stage, reading::Margin};

/// How far in time a part's windows, and the steps around them, reach.
pub struct Reach<'a> {
    part: &'a Part,
    stages: Vec<&'a Stage>,
}

impl Part {
    /// On a node it covers the steps up to the windows, and above it the windows and what follows.
    /// Without one, it says why what those give cannot be worked out again.
    pub fn reach(&self) -> Result<Reach<'_>, String> {
        let (dataflow, layout) = (&self.built.dataflow, &self.layout);
        if layout.merged.is_empty() {
            return Err("no window is merged over the tiers".to_owned());
        }
        let mut leads_up = vec![false; dataflow.streams.len()];
        let mut stages = Vec::new();
        for (index, stage) in dataflow.stages.iter().enumerate().rev() {
            let is_covered = match (&self.post, &layout.streams[stage.output]) {
                _ if layout.merged.contains(&index) => true,
                (Post::Node, Some(Post::Node)) => leads_up[stage.output],
                (post, home) => home.as_ref() == Some(post),
            };
            if is_covered {
                stage.inputs.iter().for_each(|input| leads_up[*input] = true);
                stages.insert(0, stage);
            }
        }
        let reach = Reach { part: self, stages };
        if let Some(stage) = reach.stages.iter().find(|it| reach.of(it, Timestamp(0)).is_none()) {
            return Err(format!("step {:?} may rest on any earlier row", stage.id));
        }
        match self.windowed_sinks().find(|(_, schema)| schema.time.is_none()) {
            Some(_) => Err("a sink's rows have lost their time".to_owned()),
            None => Ok(reach),
        }
    }

    /// The outlets that are sinks of merged aggregates, and their columns.
    pub fn windowed_sinks(&self) -> impl Iterator<Item = (usize, &crate::Schema)> {
        let outlets = self.outlets.iter().zip(&self.built.dataflow.sinks).enumerate();
        outlets.filter_map(|(number, (outlet, stream))| match outlet {
            Outlet::Sink(_, schema) if self.layout.streams[*stream] == Some(Post::Master) => {
                Some((number, &**schema))
            }
            _ => None,
        })
    }

    /// The spans, since the last call, over which a step had given up on a series that has come back.
    pub fn take_gaps(&mut self) -> Vec<Range<Timestamp>> {
        self.built.dataflow.stages.iter_mut().filter_map(|it| it.operator.take_gap()).collect()
    }

    /// The event time before which those sinks have had all their rows.
    pub fn emitted_until(&self) -> Timestamp {
        let dataflow = &self.built.dataflow;
        let watermarks = self.windowed_sinks().map(|(at, _)| dataflow.reached(dataflow.sinks[at]));
        watermarks.min().unwrap_or(Timestamp::MAX)
    }
}

impl Reach<'_> {
    /// Input from `time` on changes no output before this, and output from `time` on rests on no
    /// input before this.
    pub fn before(&self, time: Timestamp) -> Timestamp {
        let streams = self.part.built.dataflow.streams.len();
        self.spread(vec![time; streams]).into_iter().min().unwrap_or(time)
    }

    /// Likewise for each outlet, given a time for each inlet.
    pub fn at_outlets(&self, times: impl Iterator<Item = Timestamp>) -> Vec<Timestamp> {
        let dataflow = &self.part.built.dataflow;
        let mut reached = vec![Timestamp::MAX; dataflow.streams.len()];
        self.part.entrances.iter().zip(times).for_each(|(stream, time)| reached[*stream] = time);
        let reached = self.spread(reached);
        dataflow.sinks.iter().map(|stream| reached[*stream]).collect()
    }

    /// The earliest time that does not reach back before `time`.
    pub fn after(&self, time: Timestamp) -> Timestamp {
        let (mut low, mut high) = (time, Timestamp::MAX);
        while low < high {
            let middle = low.shifted((high.0.abs_diff(low.0) / 2) as i64);
            match self.before(middle) >= time {
                true => high = middle,
                false => low = middle.shifted(1),
            }
        }
        low
    }

    /// The output that input in `times` can change, which is also the input that output in `times`
    /// rests on.
    pub fn around(&self, times: &Range<Timestamp>) -> Range<Timestamp> {
        self.before(times.start)..self.after(times.end)
    }

    /// Whether a reading also changes what lies between it and its neighbours in its series.
    pub fn has_margin(&self) -> bool {
        self.stages.iter().any(|stage| stage.operator.margin() > Some(Margin::None))
    }

    /// Carries a time for each stream through the steps. A step whose state comes by a link begins
    /// from the time of its own stream.
    fn spread(&self, mut reached: Vec<Timestamp>) -> Vec<Timestamp> {
        for stage in &self.stages {
            let streams = stage.inputs.iter().chain([&stage.output]);
            reached[stage.output] = match streams.map(|stream| reached[*stream]).min() {
                Some(end @ (Timestamp::MIN | Timestamp::MAX)) => end,
                earliest => {
                    earliest.and_then(|time| self.of(stage, time)).unwrap_or(Timestamp::MIN)
                }
            };
        }
        reached
    }

    fn of(&self, Stage { operator, inputs, .. }: &Stage, time: Timestamp) -> Option<Timestamp> {
        let is_table = |input: &usize| self.part.layout.streams[*input].is_none();
        match operator.placement() {
            Placement::Join { .. } if inputs[1..].iter().all(is_table) => Some(time),
            // A job gives a step its margin only if it reads the sensor row by row.
            _ if operator.margin().is_some()
                && !self.part.built.dataflow.reads_sensor(inputs[0]) =>
            {
                None
            }
            _ => operator.reach(time),
        }
    }
}
