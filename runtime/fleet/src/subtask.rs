//! One node's share of a job, run over its stored readings.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_actors::Reply;
use jadeflow_flow::{
    Batch, Job, Registry, Timestamp, Zone,
    reading::{self, Conversion},
};
use jadeflow_run::DiskSort;
use jadeflow_store::Sensor;
use tokio::time::Instant;

use crate::{
    Coverage, Offer, Setback,
    fork::Ticket,
    job::{Contribution, Task},
};

pub(crate) struct Subtask {
    pub task: Task,
    pub ticket: Ticket,
    pub reply: Reply<Task>,
}

/// All that a node lets jobs use.
pub(crate) struct Shelf {
    /// The shared sensors, by name.
    pub sensors: BTreeMap<String, (Offer, Sensor)>,
    pub registry: Arc<Registry>,
    /// The site's clock.
    pub zone: Zone,
}

/// The readings that this node has for one of a job's selections.
struct Scan<'a> {
    selection: usize,
    offer: &'a Offer,
    readings: &'a Sensor,
    conversion: Conversion,
}

impl Subtask {
    /// Whether its answer is still awaited.
    pub fn is_wanted(&self) -> bool {
        Instant::now() < self.ticket.deadline() && !self.reply.is_abandoned()
    }

    /// Blocks until it is done, or until nobody waits for it any more.
    pub fn run(&self, shelf: &Shelf) -> Result<Contribution, Setback> {
        let mut job = Job::new(&self.task.plan, &shelf.registry)?;
        let scans = self.scans(&job, shelf)?;
        let area = &scans.first().ok_or(Setback::Refused)?.offer.area;
        let go_on = || if self.is_wanted() { Ok(()) } else { Err(Setback::TimedOut) };
        for absent in
            (0..job.selections().len()).filter(|n| scans.iter().all(|s| s.selection != *n))
        {
            job.advance(absent, Timestamp::MAX)?;
        }

        // The store gives one series after another, which will do for most jobs.
        let mut sorted = Vec::new();
        for Scan { selection, offer, readings, conversion } in scans {
            job.begin(selection, area, &shelf.zone, offer.kind, offer.interval);
            let mut sort = job.needs_order().then(|| DiskSort::new(reading::TIME));
            readings.scan(&job.selections()[selection].times.clone(), |batch| {
                go_on()?;
                let batch = convert(batch, conversion);
                Ok::<_, Setback>(match &mut sort {
                    Some(sort) => sort.push(batch),
                    None => job.push(selection, &batch, area),
                }?)
            })?;
            let rows = sort.map(DiskSort::finish).transpose()?;
            sorted.extend(rows.map(|rows| (Timestamp::MIN, selection, rows)));
        }
        while let Some((watermark, selection, rows)) =
            sorted.iter_mut().filter(|open| open.0 < Timestamp::MAX).min_by_key(|open| open.0)
        {
            go_on()?;
            *watermark = match rows.next_batch()? {
                Some((batch, latest)) => job.push(*selection, &batch, area).map(|()| latest)?,
                None => Timestamp::MAX,
            };
            job.advance(*selection, *watermark)?;
        }
        Ok(Contribution {
            partial: job.into_partial()?,
            coverage: Coverage::of([area.clone()], None),
        })
    }

    /// Checks a job against the node's own settings, whatever the tiers above have allowed.
    fn scans<'a>(&self, job: &Job, shelf: &'a Shelf) -> Result<Vec<Scan<'a>>, Setback> {
        let mut scans = Vec::new();
        for (number, (selection, settled)) in
            job.selections().iter().zip(&*self.task.selections).enumerate()
        {
            let sensor = shelf.sensors.get(&selection.sensor);
            let Some((offer, readings)) = sensor.filter(|(offer, _)| offer.is_in(selection)) else {
                continue;
            };
            let is_allowed = !(offer.private_keys && job.reads_keys(number));
            let conversion = offer.conversion_to(settled.unit.as_deref()).filter(|_| is_allowed);
            scans.push(Scan {
                selection: number,
                offer,
                readings,
                conversion: conversion.ok_or(Setback::Refused)?,
            });
        }
        Ok(scans)
    }
}

impl From<jadeflow_store::Error> for Setback {
    fn from(error: jadeflow_store::Error) -> Self {
        jadeflow_flow::Error::from(error).into()
    }
}

pub(crate) fn convert(readings: Batch, conversion: Conversion) -> Batch {
    if conversion == Conversion::NONE {
        return readings;
    }
    let mut columns = readings.columns().to_vec();
    let values = reading::columns(&readings).2.iter().map(|value| conversion.apply(*value));
    columns[reading::VALUE] = Vec::from_iter(values).into();
    Batch::new(columns)
}
