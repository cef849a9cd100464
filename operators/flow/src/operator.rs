//! What every step of a graph can do.

use std::collections::BTreeSet;

use crate::{Batch, Error, Registry, Schema, Settings, Timestamp};

/// A step that turns one stream into another.
///
/// It sees batches and watermarks in turn. A watermark promises that no row with an earlier event
/// time will follow; [`Timestamp::MAX`] ends the stream.
pub trait Operator: Send {
    /// The columns that it emits.
    fn schema(&self) -> &Schema;

    /// Takes some rows.
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<(), Error>;

    /// Takes a watermark, and returns the one that now holds for its own output.
    fn advance(&mut self, watermark: Timestamp, _output: &mut Output) -> Result<Timestamp, Error> {
        Ok(watermark)
    }

    /// Its state. The format may change only together with [`BuildOperator::VERSION`].
    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        Ok(Vec::new())
    }

    /// Takes on a snapshot. A step placed as [`Placement::Merged`] adds it to what it holds.
    fn restore(&mut self, _snapshot: &[u8]) -> Result<(), Error> {
        Ok(())
    }

    /// The input columns that it needs to produce the `wanted` output columns.
    fn needs(&self, _wanted: Needs) -> Needs {
        Needs::All
    }

    /// Where it may run in a job.
    fn placement(&self) -> Placement {
        Placement::Central
    }
}

/// An operator that plans can name.
pub trait BuildOperator: Operator + Sized + 'static {
    /// Its `type` in a graph file.
    const NAME: &'static str;
    /// Raised whenever its results or its snapshots change. Hosts in one job must agree on it.
    const VERSION: u32 = 1;

    /// Builds it from a step's settings, or notes in them why it cannot be built.
    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self>;
}

/// What an operator is built for.
#[non_exhaustive]
pub struct Build<'a> {
    /// The columns that it will receive.
    pub input: &'a Schema,
    /// The aggregates that it may call.
    pub registry: &'a Registry,
    /// The most groups, such as pairs of key and window, that it may hold at once.
    pub max_groups: usize,
}

/// What an operator gives back.
#[derive(Debug, Default)]
pub struct Output {
    pub(crate) batches: Vec<Batch>,
    pub(crate) late: u64,
}

impl Output {
    /// Passes rows to the steps that follow.
    pub fn emit(&mut self, batch: Batch) {
        if !batch.is_empty() {
            self.batches.push(batch);
        }
    }

    /// Sets aside rows that came too far behind the watermark to be used.
    pub fn late(&mut self, batch: &Batch) {
        self.late += batch.len() as u64;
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
    /// On each node, by itself: its result does not depend on other nodes' rows.
    Local,
    /// On each node, with the nodes' snapshots merged on the way up. It emits only at a watermark.
    Merged,
    /// Only where all rows meet.
    Central,
}
