//! One node's share of a job, run over its stored readings.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_actors::Reply;
use jadeflow_flow::{
    Error, Job, Registry, Timestamp, Zone,
    reading::{self, Conversion},
};
use jadeflow_run::{Intake, JobFeed};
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
        let (mut feed, mut intakes) = (JobFeed::new(&mut job, area), Vec::new());
        let mut expired_before = None;
        for Scan { selection, offer, readings, conversion } in scans {
            let meaning = offer.meaning_in(&self.task.selections[selection]);
            let intake = feed.begin(selection, &shelf.zone, meaning, Timestamp::now())?;
            let expired = Some(readings.expired_before()).filter(|it| *it > intake.times.start);
            expired_before = expired_before.max(expired);
            intakes.push(pour(readings, conversion, (&mut feed, intake), go_on)?);
        }
        feed.finish(intakes, go_on)?;
        Ok(Contribution {
            partial: job.into_partial()?,
            coverage: Coverage::of_node(area.clone(), expired_before),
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

/// Gives a job a sensor's stored readings, as summaries if it takes those, while it may `go_on`.
pub(crate) fn pour<E: From<Error> + From<jadeflow_store::Error>>(
    readings: &Sensor,
    conversion: Conversion,
    (feed, mut intake): (&mut JobFeed<'_>, Intake),
    go_on: impl Fn() -> Result<(), E>,
) -> Result<Intake, E> {
    feed.expect_series_in_turn(&intake);
    match &intake.grouping {
        Some(grouping) => readings.summarize(&intake.times, grouping, |mut condensed| {
            go_on()?;
            condensed.summaries.iter_mut().for_each(|it| *it = it.converted(conversion));
            Ok::<_, E>(feed.push_summaries(&intake, &condensed)?)
        }),
        None => readings.scan_around(&intake.times.clone(), intake.margin, |batch| {
            go_on()?;
            Ok(feed.push(&mut intake, conversion.apply_to(batch, reading::VALUE))?)
        }),
    }?;
    Ok(intake)
}

impl From<jadeflow_store::Error> for Setback {
    fn from(error: jadeflow_store::Error) -> Self {
        jadeflow_flow::Error::from(error).into()
    }
}
