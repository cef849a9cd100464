//! One fragment of a task graph, run in a pod.

use std::{
    collections::HashMap,
    mem::take,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
    time::Instant,
};

use jadeflow_flow::{
    Appender, Error, Job, Length, Plan, Position, Schema, Selection, Step, Table, Timestamp,
    portions, reading,
};
use jadeflow_schedule::placement::Class;
use jadeflow_store::{Follower, Place};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Failure, Made, porter::bytes_of, task_folder};
use crate::{
    Setback, Trouble,
    standing::sinks,
    subtask::{IsWanted, Scan, Shelf, check_result},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Errand {
    pub(super) task: String,
    /// The same for all subtasks of one run, however often they are placed.
    pub(super) run: u64,
    pub(super) class: Class,
    pub(super) plan: Plan,
    /// The plan's, each with the unit that the Jadelet has settled on.
    pub selections: Arc<[Selection]>,
    pub(super) span: Span,
}

/// Which readings a run takes, of those that its sources select.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Span {
    /// Those of so long ago and since, by the clock of the node that stamped them.
    Last(Length),
    Times(Range<Timestamp>),
    /// Of this source, those that have come after a place in its log. Of others, those from a time on.
    News(String, Place, Timestamp),
}

/// The sinks that a node's tasks have written lately, by task and id. They stay open between runs.
#[derive(Default)]
pub(crate) struct OpenSinks {
    open: Mutex<HashMap<(String, String), SinkSlot>>,
    trouble: Mutex<Trouble>,
}

type SinkSlot = Arc<Mutex<Option<OpenSink>>>;

struct OpenSink {
    step: Step,
    schema: Schema,
    appender: Box<dyn Appender>,
    last_run: Option<u64>,
}

/// Past this, those that are not in use are closed.
const MAX_OPEN_SINKS: usize = 256;

/// Why an errand has stopped.
enum Stop {
    Error(Error),
    Failure(Failure),
}

impl Errand {
    /// Batch work gets a thread that runs only while a processor has nothing else to do.
    pub fn run(self, shelf: &Shelf, is_wanted: impl IsWanted) -> Result<Made, Failure> {
        if self.class != Class::Batch {
            return self.attempt(shelf, is_wanted);
        }
        let work = move || {
            give_way();
            self.attempt(shelf, is_wanted)
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().name("batch".to_owned()).spawn_scoped(scope, work);
            let thread =
                thread.map_err(|cause| Failure::Failed(format!("cannot start a thread: {cause}")));
            thread?.join().unwrap_or(Err(Failure::Withdrawn))
        })
    }

    /// An error that may quote a node's readings or its sinks' settings stays in its log.
    fn attempt(self, shelf: &Shelf, is_wanted: impl IsWanted) -> Result<Made, Failure> {
        let is_public = self.selections.is_empty() && self.plan.sinks.iter().all(Step::is_answer);
        let error = match catch_unwind(AssertUnwindSafe(|| self.work(shelf, &is_wanted))) {
            Ok(Ok(made)) => return Ok(made),
            Ok(Err(_)) if !is_wanted() => return Err(Setback::TimedOut.into()),
            Ok(Err(Stop::Failure(failure))) => return Err(failure),
            Ok(Err(Stop::Error(error))) => error,
            Err(_) => return Err(Failure::Failed("a step has panicked".to_owned())),
        };
        if is_public || matches!(error, Error::Invalid(_) | Error::Limit(_)) {
            return Err(Failure::Failed(error.to_string()));
        }
        shelf.sinks.trouble.lock().report(format!("task {} has failed here: {error}", self.task));
        Err(Failure::Failed("the log of its host says why".to_owned()))
    }

    fn work(&self, shelf: &Shelf, is_wanted: &impl IsWanted) -> Result<Made, Stop> {
        let (started, mut job) =
            (Instant::now(), Job::of_fragment(&self.plan, &shelf.site.registry)?);
        let tables = collect(&mut job, self.plan.sinks.len(), shelf.site.limits.result);

        // The node's own settings count, whatever its Jadelet has allowed.
        let refusal = |cause| Stop::Failure(Failure::Failed(cause));
        let scans =
            shelf.scans(&job, &self.selections).filter(|it| it.len() == job.selections().len());
        let mut scans =
            scans.ok_or_else(|| refusal("the node does not share such a sensor".to_owned()))?;
        for scan in &scans {
            let exits = (0..self.plan.sinks.len()).filter(|at| self.plan.sinks[*at].is_answer());
            scan.sensor.consents_to(job.exposure(scan.selection, exits)).map_err(refusal)?;
        }
        let (times, place) = self.choose_readings(&mut scans, shelf.site.limits.result)?;
        job.narrow(&times);
        let expired_before = shelf.feed(&mut job, scans, is_wanted.clone())?;
        if job.finish_uncut()? > 0 {
            return Err(refusal(
                "a step moved rows back in time, which made them late for another".into(),
            ));
        }

        let mut tables = take(&mut *tables.lock());
        for (sink, table) in
            self.plan.sinks.iter().zip(&mut tables).filter(|(it, _)| !it.is_answer())
        {
            is_wanted().then_some(()).ok_or(Stop::Failure(Failure::Withdrawn))?;
            self.write(shelf, sink, table)?;
            table.batches.clear();
        }
        let mut made = Made::new(tables);
        made.report.input_bytes = self.plan.tables.values().map(bytes_of).sum::<usize>() as u64;
        (made.report.time, made.report.expired_before) = (started.elapsed(), expired_before);
        made.report.place = place;
        Ok(made)
    }

    /// Returns the range to read and, if it has taken a source's new readings, the place after those.
    fn choose_readings(
        &self,
        scans: &mut [Scan<'_>],
        limit: u64,
    ) -> Result<(Range<Timestamp>, Option<Place>), Error> {
        let (source, place, mut from) = match &self.span {
            Span::Last(length) => {
                return Ok((Timestamp::now().shifted(-length.nanos())..Timestamp::MAX, None));
            }
            Span::Times(times) => return Ok((times.clone(), None)),
            Span::News(source, place, from) => (source, *place, *from),
        };
        let sensors = self.plan.sources.iter().filter(|it| it.operator == Selection::OPERATOR);
        let Some((_, scan)) = sensors.zip(scans).find(|(step, _)| step.id == *source) else {
            return Ok((from..Timestamp::MAX, None));
        };
        let (mut follower, mut bytes) = (Follower::open(&scan.sensor.readings, Some(place)), 0);
        let taken = scan.news.insert(Vec::new());
        // What is left of a long backlog is for the next run.
        while let Some(news) = (bytes < limit / 2).then(|| follower.poll()).transpose()?.flatten() {
            from = reading::columns(&news.readings).1.iter().copied().fold(from, Timestamp::min);
            bytes += taken.push_mut(news.readings).bytes() as u64;
        }
        Ok((from..Timestamp::MAX, Some(follower.place())))
    }

    /// Rows that a sink does not take fail the run, and are not kept.
    fn write(&self, shelf: &Shelf, step: &Step, table: &Table) -> Result<(), Error> {
        let slot = shelf.sinks.slot(&self.task, &step.id);
        let busy = || Error::Failed(format!("sink {} is still busy with an earlier run", step.id));
        let mut slot = slot.try_lock().ok_or_else(busy)?;
        let mut sink = match slot.take().filter(|it| it.step == *step && it.schema == table.schema)
        {
            Some(sink) => sink,
            None => {
                let origin = sinks::configure(&shelf.site, (&task_folder(&self.task), None), step)?;
                let appender = origin.open_appender(&table.schema, Some(&Position::default()))?;
                OpenSink {
                    step: step.clone(),
                    schema: table.schema.clone(),
                    appender,
                    last_run: None,
                }
            }
        };
        // A subtask may be placed again when it has all but ended.
        if sink.last_run.replace(self.run) != Some(self.run) {
            for portion in portions(&table.batches, sink.appender.rows_at_once()) {
                sink.appender.append(&portion)?;
            }
        }
        *slot = Some(sink);
        Ok(())
    }
}

/// Has a job keep the rows of each of its sinks.
fn collect(job: &mut Job, sinks: usize, limit: u64) -> Arc<Mutex<Vec<Table>>> {
    let empty = |sink| Table { schema: job.answer_schema(sink).clone(), batches: Vec::new() };
    let tables = Arc::new(Mutex::new(Vec::from_iter((0..sinks).map(empty))));
    let (kept, mut bytes) = (tables.clone(), 0);
    job.deliver_to(move |sink, batch| {
        bytes += batch.bytes();
        kept.lock()[sink].batches.push(batch);
        check_result(bytes, limit)
    });
    tables
}

/// A thread cannot regain its priority, so this is not for one of a pool.
fn give_way() {
    use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};
    #[cfg(target_os = "linux")]
    let policy = NormalThreadSchedulePolicy::Idle;
    #[cfg(not(target_os = "linux"))]
    let policy = NormalThreadSchedulePolicy::Other;
    let (thread, policy) =
        (thread_priority::thread_native_id(), ThreadSchedulePolicy::Normal(policy));
    if let Err(cause) =
        thread_priority::set_thread_priority_and_policy(thread, ThreadPriority::Min, policy)
    {
        tracing::warn!("batch work keeps the usual priority: {cause}");
    }
}

impl OpenSinks {
    fn slot(&self, task: &str, id: &str) -> SinkSlot {
        let mut open = self.open.lock();
        if open.len() > MAX_OPEN_SINKS {
            open.retain(|_, sink| Arc::strong_count(sink) > 1);
        }
        open.entry((task.to_owned(), id.to_owned())).or_default().clone()
    }
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}
