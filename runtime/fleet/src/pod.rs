//! What a pod does: run one node's share of a job over its stored readings.

use std::sync::Weak;

use jadeflow_flow::{
    Batch, Job, Timestamp,
    reading::{self, Conversion},
};
use jadeflow_run::DiskSort;
use jadeflow_store::Sensor;
use tokio::time::Instant;

use crate::{Coverage, Offer, Setback, fork::Ticket, job::Contribution};

pub(crate) struct Subtask {
    pub job: Job,
    /// Gone once the node has stopped, which ends the subtask.
    pub offer: Weak<Offer>,
    pub scans: Vec<Scan>,
    pub ticket: Ticket,
}

/// The readings that this node has for one of a job's selections.
pub(crate) struct Scan {
    pub selection: usize,
    pub readings: Sensor,
    pub conversion: Conversion,
}

impl Subtask {
    /// Blocks until it is done or nobody waits for it any more.
    pub fn run(self) -> Result<Contribution, Setback> {
        let Self { mut job, offer, scans, ticket } = self;
        let area = offer.upgrade().ok_or(Setback::Unreachable)?.area.clone();
        let in_time = || match Instant::now() < ticket.deadline() && offer.strong_count() > 0 {
            true => Ok(()),
            false => Err(Setback::TimedOut),
        };
        for absent in
            (0..job.selections().len()).filter(|n| scans.iter().all(|s| s.selection != *n))
        {
            job.advance(absent, Timestamp::MAX)?;
        }

        // The store gives one series after another, which will do for most jobs.
        let mut sorted = Vec::new();
        for Scan { selection, readings, conversion } in scans {
            let mut sort = job.needs_order().then(|| DiskSort::new(reading::TIME));
            readings.scan(&job.selections()[selection].times.clone(), |batch| {
                in_time()?;
                let batch = convert(batch, conversion);
                Ok::<_, Setback>(match &mut sort {
                    Some(sort) => sort.push(batch),
                    None => job.push(selection, &batch, &area),
                }?)
            })?;
            sorted.extend(
                sort.map(DiskSort::finish)
                    .transpose()?
                    .map(|rows| (Timestamp::MIN, selection, rows)),
            );
        }
        while let Some((watermark, selection, rows)) =
            sorted.iter_mut().filter(|open| open.0 < Timestamp::MAX).min_by_key(|open| open.0)
        {
            in_time()?;
            *watermark = match rows.next_batch()? {
                Some((batch, latest)) => job.push(*selection, &batch, &area).map(|()| latest)?,
                None => Timestamp::MAX,
            };
            job.advance(*selection, *watermark)?;
        }
        Ok(Contribution { partial: job.into_partial()?, coverage: Coverage::of([area], None) })
    }
}

impl From<jadeflow_store::Error> for Setback {
    fn from(error: jadeflow_store::Error) -> Self {
        jadeflow_flow::Error::from(error).into()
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
