//! The part of a Jadelet that takes task graphs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jadeflow_actors::{Context, Handler, Inside, Reply, System};
use jadeflow_flow::{Error, Timestamp, unknown};
use jadeflow_schedule::placement::{Class, Rule};
use jadeflow_topology::ClusterConfig;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::Instant,
};

use super::{
    Fired, KeepTask, ListTasks, RunTask, TaskDefinition, TaskPlacement, TaskRun, Workload,
    atlas::Atlas,
    errand::Span,
    porter::Results,
    profiler::{Admitted, Profiles},
    routine::Routine,
    run::Run,
};
use crate::{
    Jadelet, Metrics, Refusal,
    access::{is_admin, is_client},
    off_thread,
    standing::{Members, Site},
};

/// The most tasks that one cluster keeps running.
const MAX_ROUTINES: usize = 256;
/// The most subtasks of one class that it has under way. Those of all classes fit into one node's queue.
const MAX_SUBTASKS: usize = 1024;
/// After a run that a client asked for, nodes and links are measured for so long.
const AFTERGLOW: Duration = Duration::from_mins(10);

/// It is shared with the Jadelet's tasks, which hold none of its locks across a wait.
pub(crate) struct Scheduler {
    pub site: Site,
    pub results: Results,
    pub(super) rule: Rule,
    pub(super) metrics: Metrics,
    /// Locked before the profiles.
    pub(super) atlas: Mutex<Atlas>,
    pub(super) profiles: Mutex<Profiles>,
    pub(super) probing: tokio::sync::Mutex<()>,
    routines: Mutex<BTreeMap<String, Arc<Routine>>>,
    /// Changes take turns, so that the last is the one on the disk.
    changing: tokio::sync::Mutex<()>,
    /// By class.
    room: [Semaphore; 3],
    last_use: Mutex<Option<Instant>>,
    used: Notify,
    system: System,
}

impl Scheduler {
    /// It blocks on the disk.
    pub fn open<'a>(
        (system, site, metrics): (&System, &Site, &Metrics),
        config: &ClusterConfig,
        declared: impl Iterator<Item = &'a TaskDefinition>,
    ) -> Result<Arc<Self>, Error> {
        let saved = site.store.load_all::<TaskDefinition>(&record(site, ""))?.into_iter();
        let tasks =
            saved.map(|(_, task)| (task, false)).chain(declared.map(|it| (it.clone(), true)));
        let routines =
            tasks.map(|(task, is_declared)| (task.name.clone(), Routine::new(task, is_declared)));
        Ok(Arc::new(Self {
            site: site.clone(),
            results: Results::default(),
            rule: config.scheduler,
            metrics: metrics.clone(),
            atlas: Mutex::new(Atlas::new(
                system,
                (&site.seat, &site.host),
                config.probe_every.into(),
            )),
            profiles: Mutex::default(),
            probing: Default::default(),
            routines: Mutex::new(routines.collect()),
            changing: Default::default(),
            room: std::array::from_fn(|_| Semaphore::new(MAX_SUBTASKS)),
            last_use: Mutex::default(),
            used: Notify::new(),
            system: system.clone(),
        }))
    }

    pub fn start(self: &Arc<Self>, context: &mut Context<Jadelet>) {
        let scheduler = self.clone();
        context.spawn(async move {
            _ = tokio::join!(scheduler.keep_surveying(), scheduler.keep_probing())
        });
        for routine in self.routines.lock().values() {
            context.spawn(routine.clone().keep_running(self.clone()));
        }
    }

    /// Takes the roster.
    pub fn enrol(&self, members: &Members) {
        self.atlas.lock().enrol(&self.system, members);
    }

    /// Sets the measuring going. Returns whether it was.
    pub(super) fn note_use(&self) -> bool {
        let last = self.last_use.lock().replace(Instant::now());
        self.used.notify_waiters();
        last.is_some_and(|last| last.elapsed() < AFTERGLOW)
    }

    pub(super) fn is_busy(&self) -> bool {
        let is_recent = self.last_use.lock().is_some_and(|last| last.elapsed() < AFTERGLOW);
        is_recent
            || !self.routines.lock().is_empty()
            || self.room.iter().any(|it| it.available_permits() < MAX_SUBTASKS)
    }

    pub(super) async fn until_busy(&self) {
        while !self.is_busy() {
            self.used.notified().await;
        }
    }

    pub(super) fn make_room(
        &self,
        class: Class,
        subtasks: usize,
    ) -> Result<SemaphorePermit<'_>, Refusal> {
        self.room[class as usize].try_acquire_many(subtasks as u32).map_err(|_| Refusal::Overloaded)
    }

    /// Where a run would be placed now.
    pub(super) fn explain(&self, admitted: &Admitted) -> Result<TaskPlacement, Refusal> {
        Ok(Run::place(
            self,
            admitted,
            (Instant::now(), Span::Times(Timestamp::MIN..Timestamp::MAX)),
        )?
        .explain())
    }

    async fn run_once(
        self: Arc<Self>,
        RunTask { task, is_dry }: RunTask,
    ) -> Result<TaskRun, Refusal> {
        let admitted = self.admit(task).await?;
        let terms = &admitted.task.terms;
        let span = terms
            .last
            .or(terms.every)
            .map_or(Span::Times(Timestamp::MIN..Timestamp::MAX), Span::Last);
        let mut run = Run::place(&self, &admitted, (Instant::now(), span))?;
        let (placement, mut latency) = (run.explain(), Duration::ZERO);
        if !is_dry {
            placement.check()?;
            latency = run.see_through().await?;
        }
        Ok(run.into_outcome(placement, latency))
    }

    async fn keep(
        self: Arc<Self>,
        jadelet: &Inside<Jadelet>,
        change: KeepTask,
    ) -> Result<(), Refusal> {
        let _turn = self.changing.lock().await;
        let (name, task) = match change {
            KeepTask::Begin(task) => (task.name.clone(), Some(*task)),
            KeepTask::End(name) => (name, None),
        };
        self.may_change(&name, task.as_ref()).map_err(Refusal::Invalid)?;
        if let Some(task) = &task {
            self.explain(&self.admit(task.clone()).await?)?.check()?;
        }
        let (store, record, saved) =
            (self.site.store.clone(), record(&self.site, &name), task.clone());
        off_thread(move || {
            Ok(saved.map_or_else(|| store.remove(&record), |it| store.save(&record, &it))?)
        })
        .await?;
        self.routines.lock().remove(&name).inspect(|old| old.ended.cancel());
        if let Some(routine) = task.map(|task| Routine::new(task, false)) {
            self.routines.lock().insert(name, routine.clone());
            jadelet.with(|_, context| context.spawn(routine.keep_running(self.clone())));
        }
        Ok(())
    }

    fn may_change(&self, name: &str, task: Option<&TaskDefinition>) -> Result<(), String> {
        let routines = self.routines.lock();
        match (routines.get(name), task) {
            (Some(old), _) if old.is_declared => {
                Err(format!("task {name} is in the topology; change it there"))
            }
            (_, Some(task)) if !task.terms.recurs() => {
                Err("a task that is kept needs `every` or `on`".to_owned())
            }
            (None, None) => Err(unknown("task", name, routines.keys())),
            (None, _) if routines.len() >= MAX_ROUTINES => {
                Err(format!("a cluster keeps at most {MAX_ROUTINES} tasks"))
            }
            _ => Ok(()),
        }
    }
}

/// The name of a submitted task in the store.
fn record(site: &Site, name: &str) -> String {
    format!("task/1/{}/{name}", site.seat)
}

impl Handler<RunTask> for Jadelet {
    fn handle(&mut self, request: RunTask, reply: Reply<RunTask>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_if(|it| is_admin(it) || is_client(it) && request.is_dry)
        else {
            return;
        };
        context.spawn(reply.send_when(self.scheduler.clone().run_once(request)));
    }
}

impl Handler<KeepTask> for Jadelet {
    fn handle(&mut self, change: KeepTask, reply: Reply<KeepTask>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_admin) else { return };
        let scheduler = self.scheduler.clone();
        context.spawn_inside(async |jadelet| reply.send(scheduler.keep(jadelet, change).await));
    }
}

impl Handler<ListTasks> for Jadelet {
    fn handle(&mut self, _: ListTasks, reply: Reply<ListTasks>, _: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_client) else { return };
        let (routines, atlas) = (self.scheduler.routines.lock(), self.scheduler.atlas.lock());
        let tasks = routines.iter().map(|(name, it)| (name.clone(), it.status())).collect();
        reply.send(Workload { tasks, nodes: atlas.loads(), links: atlas.links() });
    }
}

impl Handler<Fired> for Jadelet {
    fn handle(&mut self, fired: Fired, _: Reply<Fired>, _: &mut Context<Self>) {
        let routines = self.scheduler.routines.lock();
        routines
            .values()
            .filter(|routine| routine.signal == fired.signal)
            .for_each(|it| it.hear(&fired));
    }
}
