//! One aggregate's state for every group, behind one dynamic call per batch.

use std::ops::Range;

use crate::{
    Aggregate, Column, ColumnWriter, Error, Scalar, Timestamp, Type, codec,
    reading::Summary,
    text::{comes_in_runs, runs},
};

/// Groups are numbered from zero.
pub(crate) trait States: Send {
    fn output_type(&self) -> Type;
    fn is_timed(&self) -> bool;
    fn holds(&self) -> bool;
    fn takes_summaries(&self) -> bool;
    /// Makes room for group numbers below `groups`.
    fn grow(&mut self, groups: usize);
    /// Adds each row's value to that row's group.
    fn add(&mut self, groups: &[u32], times: &[Timestamp], values: &[f64]);
    fn add_summaries(&mut self, groups: &[u32], summaries: &[Summary]);
    fn hold(&mut self, groups: &[u32], spans: &[Range<Timestamp>], values: &[f64]);
    /// Merges each pair's second group into its first, in order.
    fn merge(&mut self, pairs: &[(u32, u32)]);
    fn finish(&self, groups: &[u32]) -> Column;
    fn clear(&mut self, groups: &[u32]);
    fn encode(&self, groups: &[u32]) -> Result<Vec<u8>, Error>;
    /// Merges encoded states, in order, into `groups`.
    fn absorb(&mut self, groups: &[u32], encoded: &[u8]) -> Result<(), Error>;
}

pub(crate) struct Summaries<A> {
    empty: A,
    groups: Vec<A>,
}

impl<A: Aggregate> Summaries<A> {
    pub fn boxed(parameters: &[f64]) -> Result<Box<dyn States>, String> {
        Ok(Box::new(Self { empty: A::new(parameters)?, groups: Vec::new() }))
    }
}

impl<A: Aggregate> States for Summaries<A> {
    fn output_type(&self) -> Type {
        A::Output::TYPE
    }

    fn is_timed(&self) -> bool {
        A::TIMED
    }

    fn holds(&self) -> bool {
        A::HOLDS
    }

    fn takes_summaries(&self) -> bool {
        A::of_stored(&Summary::EMPTY).is_some()
    }

    fn grow(&mut self, groups: usize) {
        self.groups.resize(groups.max(self.groups.len()), self.empty.clone());
    }

    fn add(&mut self, groups: &[u32], times: &[Timestamp], values: &[f64]) {
        let states = self.groups.as_mut_slice();
        if comes_in_runs(groups) {
            let add = |run: Range<usize>| {
                add_all(&mut states[groups[run.start] as usize], &times[run.clone()], &values[run]);
            };
            return runs(groups).for_each(add);
        }
        for ((group, time), value) in groups.iter().zip(times).zip(values) {
            if !value.is_nan() {
                states[*group as usize].add(*time, *value);
            }
        }
    }

    fn add_summaries(&mut self, groups: &[u32], summaries: &[Summary]) {
        for (group, summary) in groups.iter().zip(summaries) {
            A::of_stored(summary).inspect(|state| self.groups[*group as usize].merge(state));
        }
    }

    fn hold(&mut self, groups: &[u32], spans: &[Range<Timestamp>], values: &[f64]) {
        for ((group, span), value) in groups.iter().zip(spans).zip(values) {
            if !value.is_nan() {
                self.groups[*group as usize].hold(span.clone(), *value);
            }
        }
    }

    fn merge(&mut self, pairs: &[(u32, u32)]) {
        for (into, from) in pairs {
            let pair = self.groups.get_disjoint_mut([*into as usize, *from as usize]);
            let [into, from] = pair.expect("two open groups");
            into.merge(from);
        }
    }

    fn finish(&self, groups: &[u32]) -> Column {
        let mut results = ColumnWriter::new(A::Output::TYPE);
        groups.iter().for_each(|group| self.groups[*group as usize].finish().write(&mut results));
        results.take()
    }

    fn clear(&mut self, groups: &[u32]) {
        groups.iter().for_each(|group| self.groups[*group as usize] = self.empty.clone());
    }

    fn encode(&self, groups: &[u32]) -> Result<Vec<u8>, Error> {
        codec::encode(&Vec::from_iter(groups.iter().map(|group| &self.groups[*group as usize])))
    }

    fn absorb(&mut self, groups: &[u32], encoded: &[u8]) -> Result<(), Error> {
        let states: Vec<A> = codec::decode(encoded)?;
        if states.len() != groups.len() {
            return Err(Error::Input(format!("a snapshot of {} has lost groups", A::NAME)));
        }
        for (group, state) in groups.iter().zip(&states) {
            self.groups[*group as usize].merge(state);
        }
        Ok(())
    }
}

/// The state is moved out, so that it can stay in registers.
fn add_all<A: Aggregate>(state: &mut A, times: &[Timestamp], values: &[f64]) {
    let mut own = std::mem::take(state);
    let present = times.iter().zip(values).filter(|(_, value)| !value.is_nan());
    present.for_each(|(time, value)| own.add(*time, *value));
    *state = own;
}
