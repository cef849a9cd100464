//! What a pod does: run one node's share of a job over its stored readings.

use std::sync::Weak;

use jadeflow_flow::{
    Batch, Job,
    reading::{self, Conversion},
};
use jadeflow_store::Sensor;
use tokio::time::Instant;

use crate::{Coverage, Offer, Setback, fork::Ticket, job::Contribution};

pub(crate) struct Subtask {
    pub job: Job,
    /// Gone once the node has stopped, which ends the subtask.
    pub offer: Weak<Offer>,
    pub readings: Sensor,
    pub conversion: Conversion,
    pub ticket: Ticket,
}

impl Subtask {
    /// Blocks until it is done or nobody waits for it any more.
    pub fn run(mut self) -> Result<Contribution, Setback> {
        let area = self.offer.upgrade().ok_or(Setback::Unreachable)?.area.clone();
        let times = self.job.selection().times.clone();
        self.readings.scan(&times, |batch| {
            if Instant::now() >= self.ticket.deadline() || self.offer.strong_count() == 0 {
                return Err(Setback::TimedOut);
            }
            self.job.push(&convert(batch, self.conversion), &area).map_err(Setback::of)
        })?;
        let partial = self.job.into_partial().map_err(Setback::of)?;
        Ok(Contribution { partial, coverage: Coverage::of([area], None) })
    }
}

impl From<jadeflow_store::Error> for Setback {
    fn from(error: jadeflow_store::Error) -> Self {
        Self::of(error.into())
    }
}

fn convert(readings: Batch, conversion: Conversion) -> Batch {
    if conversion == Conversion::NONE {
        return readings;
    }
    let mut columns = readings.columns().to_vec();
    let values = reading::columns(&readings).2.iter().map(|value| conversion.apply(*value));
    columns[reading::VALUE] = Vec::from_iter(values).into();
    Batch::new(columns)
}
