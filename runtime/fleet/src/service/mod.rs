//! Services: jobs that are run again and again, with pods set aside for them.
//!
//! The Master renews each service's place in every cluster, and each Jadelet on its nodes. Whatever is
//! not renewed lapses, so restarts, joins and lost messages all heal the same way.

pub(crate) mod admission;
pub(crate) mod allocation;
pub(crate) mod catalogue;
pub(crate) mod claims;

use std::{fmt, sync::Arc, time::Duration};

use jadeflow_actors::Message;
use jadeflow_flow::{Plan, Scope};
use jadeflow_topology::Contract;
use serde::{Deserialize, Serialize};

use crate::{Answer, Refusal};

const RENEWAL: Duration = Duration::from_secs(2);
const LEASE: Duration = Duration::from_secs(15);

/// One deployment of a service. What is measured of it says nothing of the next under that name.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub name: Arc<str>,
    pub id: u64,
}

/// Asks the Master to take on a service, or to replace the one of that name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Deploy {
    /// What its jobs are called by.
    pub name: String,
    /// What they compute.
    pub plan: Plan,
    /// What is promised of them.
    pub contract: Contract,
}

impl Message for Deploy {
    const NAME: &'static str = "service.deploy/1";
    type Reply = Result<(), Refusal>;
}

/// Ends a deployed service, and frees its pods.
#[derive(Debug, Serialize, Deserialize)]
pub struct Undeploy {
    /// Its name.
    pub name: String,
}

impl Message for Undeploy {
    const NAME: &'static str = "service.undeploy/1";
    type Reply = Result<(), Refusal>;
}

/// Asks the Master to run one job of a service.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    /// Its name.
    pub service: String,
    /// The readings for this job, where they differ from the service's.
    pub scope: Scope,
}

impl Message for Call {
    const NAME: &'static str = "service.call/1";
    type Reply = Result<Answer, Refusal>;
}

/// What a fleet could promise instead of a contract. Each term is an offer by itself, with the rest of
/// the contract as it was.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterOffer {
    /// A lower rate, in jobs a second.
    pub rate: Option<f64>,
    /// A longer latency.
    pub latency: Option<Duration>,
    /// A smaller share of each cluster's nodes.
    pub coverage: Option<f64>,
    /// A rate with a latency, where no single term will do.
    pub rate_and_latency: Option<(f64, Duration)>,
}

impl CounterOffer {
    /// What two clusters can both promise.
    fn meet(self, other: Self) -> Self {
        let pairs = self.rate_and_latency.zip(other.rate_and_latency);
        Self {
            rate: self.rate.zip(other.rate).map(|(a, b)| a.min(b)),
            latency: self.latency.zip(other.latency).map(|(a, b)| a.max(b)),
            coverage: self.coverage.zip(other.coverage).map(|(a, b)| a.min(b)),
            rate_and_latency: pairs.map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
        }
    }
}

impl fmt::Display for CounterOffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let single = [
            self.rate.map(|rate| format!("a rate of {rate}")),
            self.latency.map(|latency| format!("a latency of {latency:?}")),
            self.coverage.map(|coverage| format!("a coverage of {coverage}")),
        ];
        let single = Vec::from_iter(single.into_iter().flatten()).join(", or ");
        match self.rate_and_latency {
            _ if !single.is_empty() => write!(f, "it can offer {single}"),
            Some((rate, latency)) => {
                write!(f, "it can offer a rate of {rate} with a latency of {latency:?}")
            }
            None => {
                write!(f, "its nodes can spare too little for anything near it, within the timeout")
            }
        }
    }
}
