//! Why something that an application asked for did not happen.

use jadeflow_actors::{CertificateError, SendError, SpawnError, StartError};
use jadeflow_fleet::{CounterOffer, Refusal};
use jadeflow_learn::forecast::Unfit;
use jadeflow_topology::Problems;

/// What went wrong, in words for the user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A topology or graph file has mistakes.
    #[error(transparent)]
    File(#[from] Problems),
    /// The request or its data is wrong. Trying again will not help.
    #[error("{0}")]
    Invalid(String),
    /// A certificate is missing or unusable.
    #[error("{}{}", .0, hint(.0))]
    Certificate(#[from] CertificateError),
    /// A host could not start, as when its port is taken.
    #[error(transparent)]
    Start(#[from] StartError),
    /// A host could not be reached.
    #[error(transparent)]
    Unreachable(#[from] SendError),
    /// The fleet has more work than it can answer in time, and refused the job.
    #[error("{}", Refusal::Overloaded)]
    Overloaded,
    /// The fleet cannot promise a service, but offers this instead.
    #[error("{}", Refusal::Declined(*.0))]
    Declined(CounterOffer),
    /// It could not be done. Trying again may help.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Whether the fault lies in what was asked, and not in the fleet or the machine.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::File(_) | Self::Invalid(_))
    }

    /// As a fleet would word it.
    pub(crate) fn from_query(error: jadeflow_flow::Error) -> Self {
        Refusal::from(error).into()
    }

    /// The graph has passed its checks here, so any mistakes lie in what the fleet's hosts lack.
    pub(crate) fn from_graph_refusal(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Plan(mistakes) => {
                Self::Invalid(format!("the fleet lacks this graph's code: {mistakes}"))
            }
            other => other.into(),
        }
    }
}

fn hint(error: &CertificateError) -> &'static str {
    match error {
        CertificateError::Missing { .. } => {
            "; `jadeflow certs` makes it, or copy it from where that ran"
        }
        _ => "",
    }
}

impl From<jadeflow_flow::Error> for Error {
    fn from(error: jadeflow_flow::Error) -> Self {
        match error {
            jadeflow_flow::Error::Failed(cause) => Self::Failed(cause),
            other => Self::Invalid(other.to_string()),
        }
    }
}

impl From<Unfit> for Error {
    fn from(cause: Unfit) -> Self {
        Self::Invalid(cause.to_string())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Failed(cause) => Self::Failed(cause),
            Refusal::Overloaded => Self::Overloaded,
            Refusal::Declined(offer) => Self::Declined(offer),
            Refusal::Invalid(cause) => Self::Invalid(cause),
            // The plan was written by a `Query`, so its paths would mean nothing to the user.
            Refusal::Plan(mistakes) => {
                let messages: Vec<_> =
                    mistakes.0.into_iter().map(|mistake| mistake.message).collect();
                Self::Invalid(messages.join("\n"))
            }
        }
    }
}

impl From<SpawnError> for Error {
    fn from(error: SpawnError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<jadeflow_store::Error> for Error {
    fn from(error: jadeflow_store::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
