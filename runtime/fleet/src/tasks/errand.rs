//! One fragment of a task graph, run in a pod.

use std::{
    collections::HashMap,
    mem::take,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
    time::Instant,
};

use jadeflow_flow::{
    Appender, Error, Job, Length, Plan, Position, Schema, Selection, Step, Table, Timestamp,
    portions,
};
use jadeflow_schedule::placement::Class;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Failure, Made, porter::bytes_of, task_folder};
use crate::{
    Trouble,
    standing::sinks,
    subtask::{Shelf, check_result},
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
    pub(super) since: Since,
}

/// Where a run's readings begin, unless their source begins later.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Since {
    /// So long ago, by the clock of the node that stamped them.
    Last(Length),
    Time(Timestamp),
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

type GoOn<'a> = dyn Fn() -> Result<(), Failure> + Sync + 'a;

/// Why an errand has stopped.
enum Stop {
    Error(Error),
    Failure(Failure),
}

impl Errand {
    /// Batch work gets a thread that runs only while a processor has nothing else to do.
    pub fn run(self, shelf: &Shelf, go_on: &GoOn<'_>) -> Result<Made, Failure> {
        if self.class != Class::Batch {
            return self.attempt(shelf, go_on);
        }
        let work = move || {
            give_way();
            self.attempt(shelf, go_on)
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().name("batch".to_owned()).spawn_scoped(scope, work);
            let thread =
                thread.map_err(|cause| Failure::Failed(format!("cannot start a thread: {cause}")));
            thread?.join().unwrap_or(Err(Failure::Withdrawn))
        })
    }

    /// An error that may quote a node's readings or its sinks' settings stays in its log.
    fn attempt(self, shelf: &Shelf, go_on: &GoOn<'_>) -> Result<Made, Failure> {
        let is_public = self.selections.is_empty() && self.plan.sinks.iter().all(Step::is_answer);
        let error = match catch_unwind(AssertUnwindSafe(|| self.work(shelf, go_on))) {
            Ok(Ok(made)) => return Ok(made),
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

    fn work(&self, shelf: &Shelf, go_on: &GoOn<'_>) -> Result<Made, Stop> {
        let (started, go_on) = (Instant::now(), || go_on().map_err(Stop::Failure));
        let mut job = Job::of_fragment(&self.plan, &shelf.site.registry)?;
        let from = match self.since {
            Since::Last(length) => Timestamp::now().shifted(-length.nanos()),
            Since::Time(time) => time,
        };
        job.narrow(&(from..Timestamp::MAX));
        let tables = collect(&mut job, self.plan.sinks.len(), shelf.site.limits.result);

        // The node's own settings count, whatever its Jadelet has allowed.
        let refusal = |cause| Stop::Failure(Failure::Failed(cause));
        let scans =
            shelf.scans(&job, &self.selections).filter(|it| it.len() == job.selections().len());
        let scans =
            scans.ok_or_else(|| refusal("the node does not share such a sensor".to_owned()))?;
        for scan in &scans {
            let exits = (0..self.plan.sinks.len()).filter(|at| self.plan.sinks[*at].is_answer());
            scan.sensor.consents_to(job.exposure(scan.selection, exits)).map_err(refusal)?;
        }
        let expired_before = shelf.feed(&mut job, scans, go_on)?;
        if job.finish_uncut()? > 0 {
            return Err(refusal(
                "a step moved rows back in time, which made them late for another".into(),
            ));
        }

        let mut tables = take(&mut *tables.lock());
        for (sink, table) in
            self.plan.sinks.iter().zip(&mut tables).filter(|(it, _)| !it.is_answer())
        {
            go_on()?;
            self.write(shelf, sink, table)?;
            table.batches.clear();
        }
        let mut made = Made::new(tables);
        made.report.input_bytes = self.plan.tables.values().map(bytes_of).sum::<usize>() as u64;
        (made.report.time, made.report.expired_before) = (started.elapsed(), expired_before);
        Ok(made)
    }

    /// Rows that a sink does not take are not offered again, since the next run has newer ones.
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
