//! A task graph, as the scheduler sees it.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Objection, Placed};
use crate::{Budget, Slo};

/// How much time matters to a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    /// Its result drives a device.
    Control,
    /// Its result is worth less after its deadline.
    TimeSensitive,
    /// It has no deadline.
    Batch,
}

/// One run of a task graph.
#[derive(Debug, Clone)]
pub struct Task {
    /// Its subtasks inherit this.
    pub class: Class,
    /// When it was asked for.
    pub arrival: f64,
    /// How long it may take from then on. Infinite for batch work.
    pub deadline: f64,
    /// Each comes after those that feed it.
    pub subtasks: Vec<Subtask>,
}

/// What one pod does in one go.
#[derive(Debug, Clone, Default)]
pub struct Subtask {
    /// Its time at speed 1. With none it only holds or takes a result, and needs no pod.
    pub work: f64,
    /// The memory that it needs meanwhile.
    pub memory: f64,
    /// The results that it waits for.
    pub inputs: Vec<Input>,
    /// The only machine on which it may run, if there is one.
    pub bound: Option<usize>,
    /// Machines on which it may not run.
    pub barred: Vec<(usize, Objection)>,
    /// Its place, if an earlier placement of this run still holds.
    pub settled: Option<Placed>,
}

/// A result on its way from one subtask to another.
#[derive(Debug, Clone, Copy)]
pub struct Input {
    /// The subtask that makes it.
    pub from: usize,
    /// Its size.
    pub bytes: f64,
}

impl Task {
    /// For each subtask, the most work on any path after it.
    pub(crate) fn tails(&self) -> Vec<f64> {
        let mut tails = vec![0.0_f64; self.subtasks.len()];
        for (number, subtask) in self.subtasks.iter().enumerate().rev() {
            let path = subtask.work + tails[number];
            subtask.inputs.iter().for_each(|input| tails[input.from] = tails[input.from].max(path));
        }
        tails
    }

    /// The machine at which it begins, if it is bound to one.
    pub(crate) fn origin(&self) -> Option<usize> {
        let bound = |subtask: &Subtask| subtask.bound.filter(|_| subtask.work > 0.0);
        self.subtasks.iter().find_map(bound).or(self.subtasks.iter().find_map(|it| it.bound))
    }

    /// What orders a subtask in its node's queue, if it is `due` at that time.
    pub fn budget(&self, due: f64, now: f64, timeout: Duration) -> Budget {
        let time = |seconds| crate::maths::duration(seconds).min(Budget::MAX_TIMEOUT);
        let whole = time(self.deadline).max(Duration::from_nanos(1));
        Budget::new(Slo::p99(whole), timeout).with_latency(time((due - now).max(0.0)))
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Control => "control",
            Self::TimeSensitive => "time-sensitive",
            Self::Batch => "batch",
        })
    }
}
