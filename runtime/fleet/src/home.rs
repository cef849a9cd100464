//! What all roles on one host share.

use jadeflow_store::Store;

use crate::{clock::HostClock, drain::Drain};

#[derive(Clone)]
pub(crate) struct Home {
    pub store: Store,
    pub clock: HostClock,
    /// A host stops in two stages: first what takes in readings and jobs, and then what follows the
    /// readings.
    pub intake: Drain,
    pub followers: Drain,
}
