//! The messages of a job.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_actors::{Message, SendError};
use jadeflow_flow::{Area, Error, Mistakes, Partial, Plan, Table};
use jadeflow_schedule::Budget;
use serde::{Deserialize, Serialize};

/// Asks the Master to run a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Query {
    /// What to compute, from which readings.
    pub plan: Plan,
    /// How long it may take.
    pub budget: Budget,
}

impl Message for Query {
    const NAME: &'static str = "job.query/2";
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
    /// It could not be done. Trying again may help.
    #[error("{0}")]
    Failed(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(mistakes) => Self::Plan(mistakes),
            Error::Input(_) | Error::Limit(_) => Self::Invalid(error.to_string()),
            Error::Failed(_) => Self::Failed(error.to_string()),
        }
    }
}

/// A cluster's share of a job, and in turn each of its nodes'.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    /// The cluster that it goes through. A node that has moved must not answer two.
    pub cluster: String,
    pub plan: Arc<Plan>,
    /// By selection.
    pub units: Vec<Option<String>>,
    pub budget: Budget,
}

impl Message for Task {
    const NAME: &'static str = "job.task/2";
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
    /// The only setback that fails the whole job.
    #[error("the answer is too large; use larger windows, fewer keys or a shorter range")]
    TooLarge,
}

/// Logs the error here, and keeps only its kind for the way up.
impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        tracing::warn!("a job failed here: {error}");
        match error {
            Error::Invalid(_) => Self::UnknownPlan,
            Error::Limit(_) => Self::TooLarge,
            Error::Input(_) | Error::Failed(_) => Self::Failed,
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

    /// The coverage of one part that answered, or that met with `setback`.
    pub(crate) fn of(areas: impl IntoIterator<Item = Area>, setback: Option<Setback>) -> Self {
        let coverage = AreaCoverage { share: setback.map_or(1.0, |_| 0.0), setback };
        Self(areas.into_iter().map(|area| (area, coverage)).collect())
    }

    /// Parts that share an area count equally in it.
    pub(crate) fn join(parts: Vec<Self>) -> Self {
        let mut by_area: BTreeMap<Area, Vec<AreaCoverage>> = BTreeMap::new();
        for (area, coverage) in parts.into_iter().flat_map(|part| part.0) {
            by_area.entry(area).or_default().push(coverage);
        }
        let joined = |parts: Vec<AreaCoverage>| AreaCoverage {
            share: mean(parts.iter()),
            setback: parts.iter().find_map(|part| part.setback),
        };
        Self(by_area.into_iter().map(|(area, parts)| (area, joined(parts))).collect())
    }
}

fn mean<'a>(parts: impl ExactSizeIterator<Item = &'a AreaCoverage>) -> f64 {
    let count = parts.len().max(1) as f64;
    parts.fold(0.0, |total, part| total + part.share) / count
}
