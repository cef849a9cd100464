//! What every step of a graph can do.

use std::{
    collections::BTreeSet,
    ops::{Range, RangeInclusive},
};

use serde_bytes::ByteBuf;

use crate::{
    Batch, Error, Length, Output, Registry, Schema, Settings, Timestamp,
    dataflow::Lineage,
    reading::{Grouping, Margin, Meaning, Site, Summary},
};

/// A step that turns one or more streams into another.
///
/// It sees batches and watermarks in turn. A watermark says that rows with an earlier event time are
/// late from then on; [`Timestamp::MAX`] ends the stream.
pub trait Operator: Send {
    /// The columns that it emits.
    fn schema(&self) -> &Schema;

    /// Takes some rows from the input with that number.
    fn process(&mut self, input: usize, batch: Batch, output: &mut Output) -> Result<(), Error>;

    /// Takes the lowest of its inputs' watermarks, and returns the one that holds for its output.
    fn advance(&mut self, watermark: Timestamp, _output: &mut Output) -> Result<Timestamp, Error> {
        Ok(watermark)
    }

    /// Whether each input must come in order of event time. If so, rows wait until the watermark
    /// reaches them, and late ones never get here.
    fn needs_order(&self) -> bool {
        false
    }

    /// Its state. The format may change only together with [`BuildOperator::VERSION`].
    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        Ok(Vec::new())
    }

    /// Takes on a snapshot. A step placed as [`Placement::Merged`] adds it to what it holds.
    fn restore(&mut self, _snapshot: &[u8]) -> Result<(), Error> {
        Ok(())
    }

    /// If it needs only each series in order, how far outside a job's range it looks.
    fn margin(&self) -> Option<Margin> {
        None
    }

    /// Refuses a sensor's values, if they reach it row by row and it cannot use them.
    fn accepts(&self, _meaning: &Meaning) -> Result<(), String> {
        Ok(())
    }

    /// Tells such a step where it runs, before its node's first row.
    fn begin_rows(&mut self, _site: &Site) {}

    /// If summaries will do in place of the rows that it gets straight from a sensor, which readings
    /// each may hold.
    fn grouping(&self) -> Option<Grouping> {
        None
    }

    /// Takes such summaries, each in place of one of `rows`.
    fn add_summaries(&mut self, _rows: &Batch, _summaries: &[Summary]) -> Result<(), Error> {
        Err(Error::Failed("this step takes no summaries".to_owned()))
    }

    /// Tells such a step that each series comes whole before the next.
    fn expect_series_in_turn(&mut self) {}

    /// Says, before the first row, that the graph keeps running. Rows before `since` are history.
    fn go_live(&mut self, _since: Timestamp) -> Haste {
        Haste::None
    }

    /// Tells a step placed as [`Placement::Merged`] that its node has no more rows. Whatever it still
    /// holds afterwards goes up in its snapshot.
    fn end_rows(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// In a standing graph, has a step placed as [`Placement::Merged`] give up the state that
    /// `watermark` completes, for [`Self::take_over`] on the next tier. Rows for it are then late.
    /// Returns how far that state goes, and its pieces. With `None` it completes nothing new.
    fn hand_over(&mut self, watermark: Timestamp) -> Result<Option<Handover>, Error> {
        if watermark < Timestamp::MAX {
            return Ok(None);
        }
        self.end_rows()?;
        Ok(Some((watermark, vec![(Timestamp::MIN, self.snapshot()?.into())])))
    }

    /// Whether [`Self::hand_over`] gives up all that it holds. Rows then wait for the watermark, so
    /// that none is handed over before it.
    fn hands_over_all(&self) -> bool {
        false
    }

    /// Adds a piece that was handed over, but for what the watermark `since` had completed already. Returns
    /// how many groups of rows that left out.
    fn take_over(&mut self, state: &[u8], since: Timestamp) -> Result<u64, Error> {
        if since == Timestamp::MAX { Ok(1) } else { self.restore(state).map(|()| 0) }
    }

    /// How far back it reaches: input from `time` on changes no output before this, and output from
    /// `time` on rests on no input before this. Without such a bound its output cannot be revised.
    fn reach(&self, time: Timestamp) -> Option<Timestamp> {
        (self.placement() == Placement::Local && !self.needs_order()).then_some(time)
    }

    /// In a live graph, the times about which it has learned better since the last call, because a
    /// series that it had given up on has come back.
    fn take_gap(&mut self) -> Option<Range<Timestamp>> {
        None
    }

    /// The columns of an input that it needs to produce the `wanted` output columns. The time, and
    /// keys that only keep series apart, are always there and need not be listed.
    fn needs(&self, _input: usize, _wanted: &Needs) -> Needs {
        Needs::All
    }

    /// How many rows it makes of each one, if that is fixed.
    fn growth(&self) -> usize {
        1
    }

    /// Where it may run in a job.
    fn placement(&self) -> Placement {
        Placement::Central
    }
}

/// Some of an aggregate's state, and the time at which its rows begin. A window has one for each pane.
pub type Piece = (Timestamp, ByteBuf);

/// A watermark, and the pieces that it completes.
pub type Handover = (Timestamp, Vec<Piece>);

/// What a step of a live graph cannot wait for.
#[derive(Debug, Clone, Copy)]
pub enum Haste {
    /// Nothing.
    None,
    /// The watermark: it takes rows as they come, though it needs order.
    Rows,
    /// A source that has been silent for so long.
    Silence(Length),
}

/// An operator that plans can name.
pub trait BuildOperator: Operator + Sized + 'static {
    /// Its `type` in a graph file.
    const NAME: &'static str;
    /// Raised whenever its results or its snapshots change. Hosts in one job must agree on it.
    const VERSION: u32 = 1;
    /// How many inputs it takes.
    const INPUTS: RangeInclusive<usize> = 1..=1;

    /// Builds it from a step's settings, or notes in them why it cannot be built.
    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self>;
}

/// What an operator is built for.
pub struct Build<'a> {
    /// The columns of its first input.
    pub input: &'a Schema,
    /// Each input's name and columns.
    pub inputs: Vec<(&'a str, &'a Schema)>,
    /// The aggregates that it may call.
    pub registry: &'a Registry,
    /// How much it may hold at once.
    pub limit: StateLimit,
    /// Set if a sensor's readings reach its first input row by row.
    pub(crate) sensor: Option<Lineage>,
}

/// The most things, such as keys, rows or pairs of key and window, that one step may hold at once.
#[derive(Debug, Clone, Copy)]
pub struct StateLimit(pub usize);

impl StateLimit {
    /// The limit outside a job.
    pub const DEFAULT: Self = Self(50_000_000);

    /// Refuses to hold more than the limit of `things`.
    pub fn check(self, held: usize, things: &str) -> Result<(), Error> {
        if held <= self.0 {
            return Ok(());
        }
        Err(Error::Limit(format!("a step may hold at most {} {things}", self.0)))
    }
}

/// Which columns of a stream are used. A source need not read the others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Needs {
    /// Every column.
    All,
    /// The columns at these indices.
    Only(BTreeSet<usize>),
}

impl Needs {
    /// No column.
    pub const NONE: Self = Self::Only(BTreeSet::new());

    /// These columns as well.
    pub fn and(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        if let Self::Only(needed) = &mut self {
            needed.extend(columns);
        }
        self
    }

    /// Whether `column` is among them.
    pub fn includes(&self, column: usize) -> bool {
        match self {
            Self::All => true,
            Self::Only(needed) => needed.contains(&column),
        }
    }

    pub(crate) fn union(self, other: Self) -> Self {
        match other {
            Self::All => Self::All,
            Self::Only(columns) => self.and(columns),
        }
    }
}

/// Where a step may run when its graph is spread over a fleet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// Anywhere: it takes each row by itself.
    Local,
    /// Wherever all rows of a key are: on each node, for as long as the keys tell series apart.
    PerKey,
    /// Wherever its second input is whole or, if it joins `per_key`, as [`Self::PerKey`].
    Join {
        /// Whether rows match only if their keys are the same.
        per_key: bool,
    },
    /// On each node, with the nodes' snapshots merged on the way up. It emits only at a watermark.
    Merged,
    /// Only where all rows meet.
    Central,
}
