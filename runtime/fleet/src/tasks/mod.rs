//! Task graphs: plans whose steps a Jadelet spreads over its nodes, to meet a deadline.
//!
//! The parts are those of TSTSS (Sun, Wang and Dang, 2023).
//!
//! | Module | Where | Does |
//! |---|---|---|
//! | `scheduler` | Jadelet | Takes clients' requests, and holds the rest |
//! | `atlas`, `surveyor` | Jadelet | Keep the nodes' resources and links, and measure them |
//! | `profiler` | Jadelet | Splits a task into subtasks, and estimates each |
//! | `run`, `explanation` | Jadelet | Place one run and see it through; say why it is placed so |
//! | `routine` | Jadelet | Runs a task at each period or event |
//! | `workshop`, `errand` | Node | Take a subtask and wait for its inputs; run it in a pod |
//! | `trigger`, `gauge` | Node | Report new readings; report free processors and memory |
//! | `porter` | Both | Hands out results, relays them, and times links |

mod atlas;
mod errand;
mod explanation;
mod gauge;
mod porter;
mod profiler;
mod routine;
mod run;
mod scheduler;
mod surveyor;
mod trigger;
mod workshop;

use std::{collections::BTreeMap, time::Duration};

use jadeflow_actors::Message;
use jadeflow_flow::{Plan, Table, Timestamp};
use jadeflow_schedule::placement::{Class, Tier};
use jadeflow_topology::TaskTerms;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    errand::{Errand, OpenSinks},
    gauge::Gauge,
    porter::{Failure, Made, Porter},
    scheduler::Scheduler,
    trigger::{Fired, Watch},
    workshop::{Describe, Perform, Workshop},
};
pub use self::{
    explanation::{SubtaskPlace, TaskPlacement, Transfer},
    profiler::check_task,
};
use crate::Refusal;

/// A task graph, as it travels and is saved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskDefinition {
    /// Its name.
    pub name: String,
    /// What it computes.
    pub plan: Plan,
    /// When it runs, and how long it may take.
    pub terms: TaskTerms,
}

/// What a task's sinks know it by, which no graph is called. It also names the folder of their files.
pub fn task_folder(name: &str) -> String {
    format!("task.{name}")
}

/// Has a Jadelet run a task once.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunTask {
    /// The task.
    pub task: TaskDefinition,
    /// Whether it is only to say where the task would run.
    pub is_dry: bool,
}

impl Message for RunTask {
    const NAME: &'static str = "task.run/1";
    type Reply = Result<TaskRun, Refusal>;
}

/// How one run of a task went.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskRun {
    /// The rows of each result that no node has written.
    pub tables: Vec<Table>,
    /// Where its subtasks ran in the end.
    pub placement: TaskPlacement,
    /// The time from its admission until its last subtask had ended.
    pub latency: Duration,
    /// Why it was placed again, each time that it was.
    pub setbacks: Vec<String>,
    /// Set if retention has deleted readings in its range: the latest time before which a node has none.
    pub expired_before: Option<Timestamp>,
}

impl TaskRun {
    /// Whether it has met its deadline, or has none.
    pub fn is_in_time(&self) -> bool {
        self.placement.deadline.is_none_or(|deadline| self.latency <= deadline)
    }
}

/// Has a Jadelet run a task at each period or event, in place of any of its name.
#[derive(Debug, Serialize, Deserialize)]
pub enum KeepTask {
    /// This one.
    Begin(Box<TaskDefinition>),
    /// None of this name any more.
    End(String),
}

impl Message for KeepTask {
    const NAME: &'static str = "task.keep/1";
    type Reply = Result<(), Refusal>;
}

/// Asks a Jadelet about its tasks.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListTasks;

impl Message for ListTasks {
    const NAME: &'static str = "status.tasks/1";
    type Reply = Workload;
}

/// A cluster's tasks, and what its scheduler knows. It measures only while it has tasks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Workload {
    /// The tasks that it keeps running, by name.
    pub tasks: BTreeMap<String, TaskStatus>,
    /// Its nodes' latest reports, by name.
    pub nodes: BTreeMap<String, NodeLoad>,
    /// The links that it has measured.
    pub links: Vec<LinkStatus>,
}

/// How a task has fared since it was submitted, or since its Jadelet started.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskStatus {
    /// Its class.
    pub class: Class,
    /// Its deadline.
    pub deadline: Option<Duration>,
    /// The runs that were due.
    pub runs: u64,
    /// Those of them that were late, failed or were skipped.
    pub misses: u64,
    /// Those of them that failed.
    pub failures: u64,
    /// The readings that came after their period had been read, and that no run has seen.
    pub late: u64,
    /// The p50, p99 and p99.9 of recent runs that ended.
    pub attained: [Option<Duration>; 3],
    /// The nodes of its last run.
    pub nodes: Vec<String>,
    /// Why it cannot run, or why its last run failed.
    pub trouble: Option<String>,
}

/// What a node has free.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeLoad {
    /// What it is there for.
    pub tier: Tier,
    /// The idle cores of its machine.
    pub free_cores: f64,
    /// The free bytes of its machine.
    pub free_memory: u64,
    /// The subtasks for which it is reserved.
    pub reserved: usize,
}

/// One direction between two nodes, or a node and its cluster.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinkStatus {
    /// The sender.
    pub from: String,
    /// The receiver.
    pub to: String,
    /// Half a round trip.
    pub latency: Duration,
    /// Bytes a second.
    pub bandwidth: f64,
}
