//! What a plan from the network may use of a host.

use std::{num::NonZeroUsize, time::Duration};

use jadeflow_flow::{Length, Settings, StateLimit};
use jadeflow_schedule::Budget;

/// A host's `limits`.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct LimitsConfig {
    /// For how long a node works on one subtask, with its waits.
    pub time: Duration,
    /// How much one step may hold.
    pub state: StateLimit,
    /// The bytes that one subtask may give.
    pub result: u64,
    /// The bytes of all files that submitted graphs and tasks have written.
    pub outputs: u64,
}

impl Default for LimitsConfig {
    fn default() -> Self {
        Self {
            time: Budget::MAX_TIMEOUT,
            state: StateLimit(10_000_000),
            result: 1 << 30,
            outputs: 4 << 30,
        }
    }
}

impl LimitsConfig {
    pub(crate) fn read(settings: &mut Settings<'_>) -> Option<Self> {
        let (usual, time) = (Self::default(), settings.optional("time").map(Length::positive));
        Some(Self {
            time: time
                .and_then(|time| settings.check("time", time))
                .map_or(usual.time, Duration::from),
            state: settings
                .optional("state")
                .map_or(usual.state, |it: NonZeroUsize| StateLimit(it.get())),
            result: settings.size("result").unwrap_or(usual.result),
            outputs: settings.size("outputs").unwrap_or(usual.outputs),
        })
    }
}
