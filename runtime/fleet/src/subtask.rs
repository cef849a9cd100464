//! What a pod runs: a node's share of a job, or a fragment of a task graph.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use bytesize::ByteSize;
use jadeflow_actors::Reply;
use jadeflow_flow::{
    Area, Batch, Error, Job, Selection, Timestamp, Zone,
    reading::{self, Conversion},
};
use jadeflow_run::{Intake, JobFeed};
use jadeflow_store::Sensor;
use tokio::{sync::oneshot, time::Instant};

use crate::{
    Coverage, Setback,
    backlog::Lane,
    fork::Ticket,
    job::{Contribution, Task},
    standing::{Readable, Site},
    tasks::{Errand, Failure, Made, OpenSinks},
};

pub(crate) struct Subtask {
    pub lane: Lane,
    pub ticket: Ticket,
    pub work: Work,
}

pub(crate) enum Work {
    Job(Task, Reply<Task>),
    Fragment(Box<Errand>, oneshot::Sender<Result<Made, Failure>>),
}

/// All that a node lets subtasks use.
pub(crate) struct Shelf {
    pub site: Site,
    pub area: Area,
    /// The site's clock.
    pub zone: Zone,
    pub sinks: OpenSinks,
}

/// The readings that this node has for one of a job's selections.
pub(crate) struct Scan<'a> {
    pub selection: usize,
    pub sensor: &'a Readable,
    /// The selection, with the unit that the tier above has settled on.
    settled: &'a Selection,
    conversion: Conversion,
    /// The readings to use, if not all that are stored.
    pub news: Option<Vec<Batch>>,
}

impl Subtask {
    pub fn selections(&self) -> &Arc<[Selection]> {
        match &self.work {
            Work::Job(task, _) => &task.selections,
            Work::Fragment(errand, _) => &errand.selections,
        }
    }

    pub fn is_abandoned(&self) -> bool {
        match &self.work {
            Work::Job(_, reply) => reply.is_abandoned(),
            Work::Fragment(_, done) => done.is_closed(),
        }
    }

    /// Whether its answer is still awaited.
    pub fn is_wanted(&self) -> bool {
        Instant::now() < self.ticket.deadline() && !self.is_abandoned()
    }

    pub fn turn_down(self, setback: Setback) {
        match self.work {
            Work::Job(_, reply) => reply.send(Err(setback)),
            Work::Fragment(_, done) => _ = done.send(Err(setback.into())),
        }
    }

    /// Blocks until it is done, or until nobody waits for it any more. Before it answers, it says how
    /// long it took, and whether it was cut short.
    pub fn run(self, shelf: &Shelf, finished: impl FnOnce(Duration, bool)) {
        let (started, deadline) = (Instant::now(), self.ticket.deadline());
        let finished = |was_cut| finished(started.elapsed(), was_cut);
        // Its job watches for a withdrawal too, and has been dropped by the time it is answered.
        match self.work {
            Work::Job(task, reply) => {
                let reply = Arc::new(reply);
                let watched = reply.clone();
                let is_wanted = move || Instant::now() < deadline && !watched.is_abandoned();
                let work = || contribute(&task, shelf, is_wanted);
                let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Setback::Failed));
                finished(matches!(outcome, Err(Setback::TimedOut)));
                Arc::into_inner(reply)
                    .into_iter()
                    .zip([outcome])
                    .for_each(|(reply, it)| reply.send(it));
            }
            Work::Fragment(errand, done) => {
                let done = Arc::new(done);
                let watched = done.clone();
                let outcome =
                    errand.run(shelf, move || Instant::now() < deadline && !watched.is_closed());
                finished(done.is_closed() || Instant::now() >= deadline);
                _ = Arc::into_inner(done).map(|done| done.send(outcome));
            }
        }
    }
}

/// Whether a subtask's answer is still awaited.
pub(crate) trait IsWanted: Fn() -> bool + Clone + Send + Sync + 'static {}

impl<F: Fn() -> bool + Clone + Send + Sync + 'static> IsWanted for F {}

fn contribute(
    task: &Task,
    shelf: &Shelf,
    is_wanted: impl IsWanted,
) -> Result<Contribution, Setback> {
    let mut job = Job::new(&task.plan, &shelf.site.registry)?;
    let scans = shelf.scans(&job, &task.selections).ok_or(Setback::Refused)?;
    // The node's own settings count, whatever the tiers above have allowed.
    let leaks = |scan: &Scan| scan.sensor.offer.private_keys && job.reads_keys(scan.selection);
    if scans.is_empty() || scans.iter().any(leaks) {
        return Err(Setback::Refused);
    }
    let work = || {
        let expired_before = shelf.feed(&mut job, scans, is_wanted.clone())?;
        let partial = job.into_partial()?;
        check_result(partial.bytes(), shelf.site.limits.result)?;
        Ok(Contribution {
            partial,
            coverage: Coverage::of_node(shelf.area.clone(), expired_before),
        })
    };
    work().map_err(|error: Error| if is_wanted() { error.into() } else { Setback::TimedOut })
}

pub(crate) fn check_result(bytes: usize, limit: u64) -> Result<(), Error> {
    let refusal =
        || Error::Limit(format!("a subtask on this host may give at most {}", ByteSize(limit)));
    (bytes as u64 <= limit).then_some(()).ok_or_else(refusal)
}

impl Shelf {
    /// The shared sensors that a job selects, unless one is in a unit that does not fit.
    pub fn scans<'a>(&'a self, job: &Job, settled: &'a [Selection]) -> Option<Vec<Scan<'a>>> {
        let mut scans = Vec::new();
        for (selection, (wanted, settled)) in job.selections().iter().zip(settled).enumerate() {
            let sensor = self.site.shelf.get(&wanted.sensor);
            if let Some(sensor) = sensor.filter(|sensor| sensor.offer.is_in(wanted)) {
                let conversion = sensor.offer.conversion_to(settled.unit.as_deref())?;
                scans.push(Scan { selection, sensor, settled, conversion, news: None });
            }
        }
        Some(scans)
    }

    /// Gives a job its readings, and has it stop once it `is_wanted` no more. Returns the time before which
    /// retention has deleted some of them.
    pub fn feed(
        &self,
        job: &mut Job,
        scans: Vec<Scan<'_>>,
        is_wanted: impl IsWanted,
    ) -> Result<Option<Timestamp>, Error> {
        job.go_on_while(is_wanted.clone());
        let go_on = || {
            is_wanted().then_some(()).ok_or_else(|| Error::Failed(Setback::TimedOut.to_string()))
        };
        let (mut feed, mut intakes) = (JobFeed::new(job, &self.area), Vec::new());
        let mut expired_before = None;
        for Scan {
            selection,
            sensor: Readable { offer, readings, .. },
            settled,
            conversion,
            news,
        } in scans
        {
            let mut intake =
                feed.begin(selection, &self.zone, offer.meaning_in(settled), Timestamp::now())?;
            let expired = Some(readings.expired_before()).filter(|it| *it > intake.times.start);
            expired_before = expired_before.max(expired);
            intakes.push(match news {
                None => pour(readings, conversion, (&mut feed, intake), go_on)?,
                Some(news) => {
                    let mut news =
                        news.into_iter().map(|it| conversion.apply_to(it, reading::VALUE));
                    news.try_for_each(|batch| feed.push(&mut intake, batch)).map(|()| intake)?
                }
            });
        }
        feed.finish(intakes, go_on).map(|()| expired_before)
    }
}

/// Gives a job a sensor's stored readings, as summaries if it takes those, while it may `go_on`.
pub fn pour<E: From<Error> + From<jadeflow_store::Error>>(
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
