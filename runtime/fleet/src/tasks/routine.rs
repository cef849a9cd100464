//! A task that runs at each period, or at each event.

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::select_all};
use jadeflow_flow::Timestamp;
use jadeflow_schedule::Latencies;
use jadeflow_store::Place;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    Fired, Scheduler, TaskDefinition, TaskStatus, errand::Span, profiler::Admitted, run::Run,
    trigger::last_boundary,
};
use crate::{Refusal, Trouble, registration::HEARTBEAT, roster::START_UP_GRACE};

/// Its runs never overlap, so its sinks get their rows in order.
pub(super) struct Routine {
    pub task: TaskDefinition,
    pub is_declared: bool,
    /// What its sensor's node says when there are new readings.
    pub signal: u64,
    pub ended: CancellationToken,
    /// Events that no run has seen: when the first came, its place in the log, and their earliest reading.
    event: Mutex<Option<(Instant, Place, Timestamp)>>,
    woken: Notify,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    runs: u64,
    misses: u64,
    failures: u64,
    latencies: Latencies,
    nodes: Vec<String>,
    trouble: Trouble,
    /// When the next period begins, once it has been admitted.
    next: Option<Instant>,
    /// How far its runs have read, by time or in a log. One that fails leaves its readings to the next.
    read_until: Option<Timestamp>,
    place: Option<Place>,
    late: u64,
}

impl Routine {
    pub fn new(task: TaskDefinition, is_declared: bool) -> Arc<Self> {
        let (ended, event, woken, record) = Default::default();
        Arc::new(Self { task, is_declared, signal: rand::random(), ended, event, woken, record })
    }

    /// Takes a node's word of new readings: an event, or else readings that its period was too early for.
    pub fn hear(&self, &Fired { since, count, place, .. }: &Fired) {
        if self.task.terms.on.is_none() {
            return self.record.lock().late += count;
        }
        let mut event = self.event.lock();
        let (came, place, earliest) = event.unwrap_or((Instant::now(), place, since));
        *event = Some((came, place, earliest.min(since)));
        self.woken.notify_one();
    }

    pub fn status(&self) -> TaskStatus {
        let Record { runs, misses, failures, latencies, nodes, trouble, late, .. } =
            &*self.record.lock();
        TaskStatus {
            class: self.task.terms.class,
            deadline: self.task.terms.deadline(),
            runs: *runs,
            misses: *misses,
            failures: *failures,
            late: *late,
            attained: [0.5, 0.99, 0.999].map(|share| latencies.quantile(share)),
            nodes: nodes.clone(),
            trouble: trouble.0.clone(),
        }
    }

    /// Runs until it is ended. It is admitted anew whenever one of its sensors' nodes has been away.
    pub async fn keep_running(self: Arc<Self>, scheduler: Arc<Scheduler>) {
        let work = async {
            let (started, mut has_begun) = (Instant::now(), !self.is_declared);
            loop {
                let obstacle = match self.admit(&scheduler, &mut has_begun).await {
                    Ok(admitted) => tokio::select! {
                        biased;
                        obstacle = self.watch_sensors(&scheduler, &admitted) => obstacle,
                        () = self.run_each_time(&scheduler, &admitted) => return,
                    },
                    Err(refusal) => refusal.to_string(),
                };
                if started.elapsed() > START_UP_GRACE {
                    self.complain(obstacle);
                }
                sleep(HEARTBEAT).await;
                self.skip_periods(&scheduler);
            }
        };
        self.ended.run_until_cancelled(work).await;
    }

    /// Once a task has begun, a deadline that has come out of reach only shows in its misses.
    async fn admit(
        &self,
        scheduler: &Arc<Scheduler>,
        has_begun: &mut bool,
    ) -> Result<Admitted, Refusal> {
        let admitted = scheduler.admit(self.task.clone()).await?;
        if !*has_begun {
            scheduler.explain(&admitted)?.check()?;
        }
        *has_begun = true;
        self.record.lock().trouble.clear();
        Ok(admitted)
    }

    /// Returns why it can no longer.
    async fn watch_sensors(&self, scheduler: &Scheduler, admitted: &Admitted) -> String {
        let watches = admitted.watches(self.signal).map(|(machine, watch)| {
            let atlas = scheduler.atlas.lock();
            let (name, node) =
                (atlas.spots[machine].name.clone(), atlas.spots[machine].node.clone());
            let what = format!("cannot follow sensor {:?} on node {name}", watch.selection.sensor);
            async move {
                format!("{what}: {}", node.ask(watch).await.unwrap_or_else(|it| it.to_string()))
            }
            .boxed_local()
        });
        select_all(watches.chain([pending().boxed_local()])).await.0
    }

    /// Ends when the host stops.
    async fn run_each_time(&self, scheduler: &Scheduler, admitted: &Admitted) {
        let terms = &self.task.terms;
        loop {
            let (arrival, span) = match terms.every {
                Some(every) => self.next_period(scheduler, every.into()).await,
                None => self.next_event().await,
            };
            if scheduler.site.drain.has_begun() {
                return;
            }
            scheduler.atlas.lock().want_links(&admitted.own_machines());
            let (_busy, span) = (scheduler.site.drain.busy(), terms.last.map_or(span, Span::Last));
            let outcome = async {
                let mut run = Run::place(scheduler, admitted, (arrival, span.clone()))?;
                Ok::<_, Refusal>((run.see_through().await?, run.nodes(), run.place))
            };
            match outcome.await {
                Ok((latency, nodes, place)) => {
                    self.count(
                        scheduler,
                        1,
                        terms.deadline().is_some_and(|it| latency > it).into(),
                    );
                    let mut record = self.record.lock();
                    record.latencies.record(latency);
                    (record.nodes, record.place) = (nodes, place);
                    record.read_until =
                        if let Span::Times(times) = span { Some(times.end) } else { None };
                    record.trouble.clear();
                }
                Err(refusal) => {
                    self.count(scheduler, 1, 1);
                    self.record.lock().failures += 1;
                    self.complain(refusal.to_string());
                }
            }
        }
    }

    /// Periods that are read whole begin at the multiples of their length since 1970, as windows do.
    async fn next_period(&self, scheduler: &Scheduler, every: Duration) -> (Instant, Span) {
        let lateness = self.task.terms.periods().map(|(_, lateness)| lateness);
        let due_after = |end: Timestamp, lateness| {
            let wait = (end + every + lateness).nanos_since(Timestamp::now());
            let shift = Duration::from_nanos(wait.unsigned_abs());
            if wait > 0 {
                Instant::now() + shift
            } else {
                Instant::now().checked_sub(shift).unwrap_or_else(Instant::now)
            }
        };
        self.skip_periods(scheduler);
        let first = || {
            lateness.map_or_else(Instant::now, |it| {
                due_after(last_boundary(Timestamp::now(), (every, it)), it)
            })
        };
        let due = *self.record.lock().next.get_or_insert_with(first);
        sleep_until(due).await;
        // Half a period makes up for the two clocks' drift.
        let end = last_boundary(
            Timestamp::now() - due.elapsed() + every / 2,
            (every, lateness.unwrap_or_default()),
        );
        let mut record = self.record.lock();
        record.next = Some(lateness.map_or(due + every, |it| due_after(end, it)));
        let start = *record.read_until.get_or_insert(end - every);
        (due, Span::Times(start..end.max(start)))
    }

    /// With a `when`, the readings between two events that count are left out.
    async fn next_event(&self) -> (Instant, Span) {
        loop {
            if let Some((came, place, since)) = self.event.lock().take() {
                let (terms, mut record) = (&self.task.terms, self.record.lock());
                let read = *record.place.get_or_insert(place);
                let place = if terms.when.is_some() { place.max(read) } else { read };
                return (came, Span::News(terms.on.clone().unwrap_or_default(), place, since));
            }
            self.woken.notified().await;
        }
    }

    /// Counts the periods that have passed whole as misses.
    fn skip_periods(&self, scheduler: &Scheduler) {
        let Some((every, next)) =
            self.task.terms.every.map(Duration::from).zip(self.record.lock().next)
        else {
            return;
        };
        let passed = next.elapsed().div_duration_f64(every) as u32;
        self.record.lock().next = Some(next + every * passed);
        if passed > 0 {
            self.count(scheduler, passed.into(), passed.into());
        }
    }

    fn count(&self, scheduler: &Scheduler, runs: u64, misses: u64) {
        let mut record = self.record.lock();
        (record.runs, record.misses) = (record.runs + runs, record.misses + misses);
        scheduler.metrics.count_runs(&self.task.name, runs, misses);
    }

    fn complain(&self, trouble: String) {
        self.record.lock().trouble.report(format!("task {}: {trouble}", self.task.name));
    }
}
