//! Readings of one series, in order of time and with no time twice.

use std::ops::{Range, RangeInclusive};

use jadeflow_flow::Timestamp;

#[derive(Clone, Default)]
pub(crate) struct Points {
    pub times: Vec<Timestamp>,
    pub values: Vec<f64>,
}

/// A stretch of some [`Points`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Run<'a> {
    pub times: &'a [Timestamp],
    pub values: &'a [f64],
}

impl Points {
    pub fn all(&self) -> Run<'_> {
        Run { times: &self.times, values: &self.values }
    }

    fn extend(&mut self, run: Run<'_>) {
        self.times.extend(run.times);
        self.values.extend(run.values);
    }
}

impl Run<'_> {
    pub fn len(self) -> usize {
        self.times.len()
    }

    pub fn first(self) -> Option<Timestamp> {
        self.times.first().copied()
    }

    pub fn last(self) -> Option<Timestamp> {
        self.times.last().copied()
    }

    pub fn value_at(self, time: Timestamp) -> Option<f64> {
        self.times.binary_search(&time).ok().map(|at| self.values[at])
    }

    pub fn slice(self, places: Range<usize>) -> Self {
        Self { times: &self.times[places.clone()], values: &self.values[places] }
    }

    /// Those before `time`, and the rest.
    pub fn split(self, time: Timestamp) -> (Self, Self) {
        let before = match self.times {
            [first, ..] if *first >= time => 0,
            [.., last] if *last < time => self.len(),
            times => times.partition_point(|own| *own < time),
        };
        (self.slice(0..before), self.slice(before..self.len()))
    }

    pub fn within(self, times: &RangeInclusive<Timestamp>) -> Self {
        self.split(*times.start()).1.split(times.end().shifted(1)).0
    }

    /// Both as one. Where they share a time, `newer` wins.
    pub fn overlay(mut self, mut newer: Run<'_>) -> Points {
        let most = self.len() + newer.len();
        let mut merged =
            Points { times: Vec::with_capacity(most), values: Vec::with_capacity(most) };
        while let Some(time) = newer.first() {
            let (before, rest) = self.split(time);
            self = rest.split(time.shifted(1)).1;
            let next;
            (next, newer) = newer.split(self.first().unwrap_or(Timestamp::MAX));
            merged.extend(before);
            merged.extend(next);
        }
        merged.extend(self);
        merged
    }
}
