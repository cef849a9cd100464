//! A task that runs at each period, or at each event.

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::select_all};
use jadeflow_flow::Timestamp;
use jadeflow_schedule::Latencies;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{Scheduler, TaskDefinition, TaskStatus, errand::Since, profiler::Admitted, run::Run};
use crate::{Refusal, Trouble, registration::HEARTBEAT, roster::START_UP_GRACE};

/// Its runs never overlap, so its sinks get their rows in order.
pub(super) struct Routine {
    pub task: TaskDefinition,
    pub is_declared: bool,
    /// What its sensor's node says when there are new readings.
    pub signal: u64,
    pub ended: CancellationToken,
    /// Events that no run has seen: when the first came, and the earliest of their readings.
    event: Mutex<Option<(Instant, Timestamp)>>,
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
}

impl Routine {
    pub fn new(task: TaskDefinition, is_declared: bool) -> Arc<Self> {
        let (ended, event, woken, record) = Default::default();
        Arc::new(Self { task, is_declared, signal: rand::random(), ended, event, woken, record })
    }

    pub fn fire(&self, since: Timestamp) {
        let mut event = self.event.lock();
        let (came, earliest) = event.unwrap_or((Instant::now(), since));
        *event = Some((came, earliest.min(since)));
        self.woken.notify_one();
    }

    pub fn status(&self) -> TaskStatus {
        let Record { runs, misses, failures, latencies, nodes, trouble, .. } = &*self.record.lock();
        TaskStatus {
            class: self.task.terms.class,
            deadline: self.task.terms.deadline(),
            runs: *runs,
            misses: *misses,
            failures: *failures,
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
            let (arrival, since) = match terms.every {
                Some(every) => {
                    (self.next_period(scheduler, every.into()).await, Since::Last(every))
                }
                None => self.next_event().await,
            };
            if scheduler.site.drain.has_begun() {
                return;
            }
            scheduler.atlas.lock().want_links(&admitted.own_machines());
            let (_busy, since) =
                (scheduler.site.drain.busy(), terms.last.map_or(since, Since::Last));
            let outcome = async {
                let mut run = Run::place(scheduler, admitted, (arrival, since))?;
                Ok::<_, Refusal>((run.see_through().await?, run.nodes()))
            };
            match outcome.await {
                Ok((latency, nodes)) => {
                    self.count(
                        scheduler,
                        1,
                        terms.deadline().is_some_and(|it| latency > it).into(),
                    );
                    let mut record = self.record.lock();
                    record.latencies.record(latency);
                    record.nodes = nodes;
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

    async fn next_period(&self, scheduler: &Scheduler, every: Duration) -> Instant {
        self.skip_periods(scheduler);
        let next = *self.record.lock().next.get_or_insert_with(Instant::now);
        sleep_until(next).await;
        self.record.lock().next = Some(next + every);
        next
    }

    async fn next_event(&self) -> (Instant, Since) {
        loop {
            if let Some((came, since)) = self.event.lock().take() {
                return (came, Since::Time(since));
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
