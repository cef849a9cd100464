//! The messages of a job.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jadeflow_actors::{Message, SendError};
use jadeflow_flow::{Area, Error, Mistakes, Partial, Plan, Selection, Table, Timestamp};
use jadeflow_schedule::{Budget, Slo};
use serde::{Deserialize, Serialize};

use crate::{CounterOffer, service::Revision};

/// The budget of a whole job. Its timeout defaults to ten times the SLO, and at least 5 s.
pub fn budget(slo: Slo, timeout: Option<Duration>) -> Budget {
    let usual = slo.latency().saturating_mul(10).max(Duration::from_secs(5));
    Budget::new(slo, timeout.unwrap_or(usual))
}

/// Asks the Master to run a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Query {
    /// What to compute, from which readings.
    pub plan: Plan,
    /// How long it may take.
    pub budget: Budget,
}

impl Message for Query {
    const NAME: &'static str = "job.query/3";
    type Reply = Result<Answer, Refusal>;
}

/// A job's result.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    /// The rows for each of the plan's sinks, from the nodes that answered.
    pub tables: Vec<Table>,
    /// Who answered.
    pub coverage: Coverage,
    /// The unit to which each selection's values were converted.
    pub units: Vec<Option<String>>,
    /// Whether any of the selected sensors is simulated.
    pub simulated: bool,
    /// How many clusters were asked.
    pub fanout: usize,
    /// The SLO of its service, if it has one.
    pub slo: Option<Slo>,
}

/// Why a request was not carried out.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// Its plan has mistakes.
    #[error(transparent)]
    Plan(Mistakes),
    /// It is wrong as it stands.
    #[error("{0}")]
    Invalid(String),
    /// Taking it on would only make every job late.
    #[error("the fleet is overloaded; try again later, or at a lower rate")]
    Overloaded,
    /// The fleet cannot keep a service's contract.
    #[error("the fleet cannot promise this; {0}")]
    Declined(CounterOffer),
    /// It could not be done. Trying again may help.
    #[error("{0}")]
    Failed(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(mistakes) => Self::Plan(mistakes),
            Error::Input(_) | Error::Limit(_) => Self::Invalid(error.to_string()),
            Error::Failed(_) | Error::Panic(_) => Self::Failed(error.to_string()),
        }
    }
}

/// A cluster's share of a job, and in turn each of its nodes'.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    /// The cluster that it goes through. A node that has moved must not answer two.
    pub cluster: Arc<str>,
    /// None for a job on demand.
    pub service: Option<Revision>,
    pub plan: Arc<Plan>,
    /// The plan's, each with the unit that the Master has settled on.
    pub selections: Arc<[Selection]>,
    pub budget: Budget,
}

impl Message for Task {
    const NAME: &'static str = "job.task/3";
    type Reply = Result<Contribution, Setback>;
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Contribution {
    pub partial: Partial,
    pub coverage: Coverage,
}

/// Why a node or a cluster did not contribute. The details stay in its own log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's text describes it")]
pub enum Setback {
    #[error("unreachable")]
    Unreachable,
    #[error("timed out")]
    TimedOut,
    #[error("overloaded")]
    Overloaded,
    #[error("still loading its readings")]
    Loading,
    #[error("its sensor has failed")]
    SensorFailed,
    #[error("it refused the job")]
    Refused,
    #[error("it cannot build this plan")]
    UnknownPlan,
    #[error("it failed")]
    Failed,
    #[error("the service's coverage leaves it out")]
    NotCovered,
    /// The only setback that fails the whole job.
    #[error("the answer is too large; use larger windows, fewer keys or a shorter range")]
    TooLarge,
    #[error("too few recent readings to forecast")]
    TooFewReadings,
}

/// Logs the error here, and keeps only its kind for the way up.
impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        tracing::warn!("a job failed here: {error}");
        match error {
            Error::Invalid(_) => Self::UnknownPlan,
            Error::Limit(_) => Self::TooLarge,
            Error::Input(_) | Error::Failed(_) | Error::Panic(_) => Self::Failed,
        }
    }
}

impl From<SendError> for Setback {
    fn from(error: SendError) -> Self {
        match error {
            SendError::TooLarge { .. } => Self::TooLarge,
            SendError::Panicked { .. } | SendError::BadReply { .. } => Self::Failed,
            _ => Self::Unreachable,
        }
    }
}

/// For each area that a job asked, how much of it answered.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Coverage(BTreeMap<Area, AreaCoverage>);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct AreaCoverage {
    share: f64,
    setback: Option<Setback>,
    expired_before: Option<Timestamp>,
}

impl Coverage {
    /// The mean share that answered, over the areas asked.
    pub fn share(&self) -> f64 {
        mean(self.0.values())
    }

    /// The areas that did not answer in full, each with a reason.
    pub fn missing(&self) -> impl Iterator<Item = (&Area, Setback)> {
        self.0.iter().filter_map(|(area, coverage)| Some((area, coverage.setback?)))
    }

    /// The latest time in the range before which retention has deleted a node's readings.
    pub fn expired_before(&self) -> Option<Timestamp> {
        self.0.values().filter_map(|coverage| coverage.expired_before).max()
    }

    /// Whether all that was asked has answered. A service's coverage may leave nodes unasked.
    pub fn is_as_promised(&self) -> bool {
        self.missing().all(|(_, setback)| setback == Setback::NotCovered)
    }

    /// The first setback, if no node answered at all.
    pub(crate) fn total_setback(&self) -> Option<Setback> {
        self.missing().map(|(_, setback)| setback).next().filter(|_| self.share() == 0.0)
    }

    /// The coverage of one part that answered, or that met with `setback`.
    pub(crate) fn of(areas: impl IntoIterator<Item = Area>, setback: Option<Setback>) -> Self {
        let coverage =
            AreaCoverage { share: setback.map_or(1.0, |_| 0.0), setback, expired_before: None };
        Self(areas.into_iter().map(|area| (area, coverage)).collect())
    }

    /// The coverage of a node that answered, though retention may have deleted some of the range.
    pub(crate) fn of_node(area: Area, expired_before: Option<Timestamp>) -> Self {
        Self([(area, AreaCoverage { share: 1.0, setback: None, expired_before })].into())
    }

    /// Parts that share an area count equally in it.
    pub(crate) fn join(parts: Vec<Self>) -> Self {
        let mut by_area: BTreeMap<Area, Vec<AreaCoverage>> = BTreeMap::new();
        for (area, coverage) in parts.into_iter().flat_map(|part| part.0) {
            by_area.entry(area).or_default().push(coverage);
        }
        let joined = |parts: Vec<AreaCoverage>| AreaCoverage {
            share: mean(parts.iter()),
            expired_before: parts.iter().filter_map(|part| part.expired_before).max(),
            setback: parts
                .iter()
                .filter_map(|part| part.setback)
                .min_by_key(|s| *s == Setback::NotCovered),
        };
        Self(by_area.into_iter().map(|(area, parts)| (area, joined(parts))).collect())
    }
}

fn mean<'a>(parts: impl ExactSizeIterator<Item = &'a AreaCoverage>) -> f64 {
    let count = parts.len().max(1) as f64;
    parts.fold(0.0, |total, part| total + part.share) / count
}
