//! A job's result.

use std::time::Duration;

use crate::{Error, Setback, Slo, Table, Timestamp};

/// A job's rows, with what is missing from them and how long they took.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Answer {
    /// The rows, or those of a graph's first sink. They cover only the nodes that answered.
    pub table: Table,
    /// The areas that did not answer in full.
    pub missing: Vec<Missing>,
    /// The share of each asked area's nodes that answered, averaged over those areas.
    pub coverage: f64,
    /// Set if retention has deleted readings in the range: the latest time before which a node has none.
    pub expired_before: Option<Timestamp>,
    /// The unit to which all readings were converted, if there is one.
    pub unit: Option<String>,
    /// Whether any of the sensors asked is simulated.
    pub simulated: bool,
    /// The time from asking until the answer, dialling included.
    pub latency: Duration,
    /// The objective that the job ran under.
    pub slo: Slo,
}

/// An area that is left out of an answer, wholly or in part.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Missing {
    /// The published area.
    pub area: String,
    /// What kept it from answering.
    pub reason: Setback,
}

impl Answer {
    /// Whether every node on the rosters that was asked has answered.
    pub fn is_complete(&self) -> bool {
        self.missing.is_empty()
    }

    /// Whether it is complete, but for the nodes that a service's coverage leaves out.
    pub fn is_as_promised(&self) -> bool {
        self.missing.iter().all(|missing| missing.reason == Setback::NotCovered)
    }

    /// Whether it came as promised, and within the SLO's latency.
    pub fn is_within_slo(&self) -> bool {
        self.is_as_promised() && self.latency <= self.slo.latency()
    }

    pub(crate) fn new(
        answer: &jadeflow_fleet::Answer,
        latency: Duration,
        slo: Slo,
    ) -> Result<Self, Error> {
        let jadeflow_fleet::Answer { tables, coverage, units, simulated, .. } = answer;
        let empty = || Error::Failed("the Master sent no table".to_owned());
        let missing =
            coverage.missing().map(|(area, reason)| Missing { area: area.to_string(), reason });
        Ok(Self {
            table: tables.first().ok_or_else(empty)?.clone(),
            missing: missing.collect(),
            coverage: coverage.share(),
            expired_before: coverage.expired_before(),
            unit: units
                .first()
                .filter(|first| units.iter().all(|unit| unit == *first))
                .cloned()
                .flatten(),
            simulated: *simulated,
            latency,
            slo,
        })
    }
}
