//! A placement, in words and names.

use std::time::Duration;

use bytesize::ByteSize;
use jadeflow_schedule::placement::{Objection, Placement, Profile, Rule, Task, Unplaceable};
use serde::{Deserialize, Serialize};

use super::{
    atlas::{Atlas, HUB},
    profiler::{Admitted, Profiles},
};
use crate::Refusal;

/// Where a task's subtasks run. Times count from its arrival.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskPlacement {
    /// The rule by which they were placed.
    pub rule: Rule,
    /// Each comes after those that feed it.
    pub subtasks: Vec<SubtaskPlace>,
    /// The way of each table of the answer to the cluster's Jadelet.
    pub answer: Vec<Transfer>,
    /// When the task is expected to end.
    pub finish: Duration,
    /// When it would end with nothing else to run, and each subtask as fast as it has lately been.
    pub best: Duration,
    /// When it is late.
    pub deadline: Option<Duration>,
}

/// Where one subtask runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SubtaskPlace {
    /// Its sources, steps and sinks, joined by `+`.
    pub name: String,
    /// Its node.
    pub node: String,
    /// That node's host.
    pub host: String,
    /// When it is expected to start.
    pub start: Duration,
    /// When it is expected to end.
    pub finish: Duration,
    /// Its sub-deadline.
    pub due: Option<Duration>,
    /// The bytes that it is expected to need.
    pub memory: u64,
    /// How many runs these estimates rest on. With none, they are its hints.
    pub runs: usize,
    /// What it waits for.
    pub inputs: Vec<Transfer>,
    /// Each other node, and why it does not run there.
    pub passed_over: Vec<(String, String)>,
}

/// A result on its way to a subtask.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transfer {
    /// The node that has it.
    pub from: String,
    /// The node or cluster that passes it on, unless it goes directly.
    pub relay: Option<String>,
    /// Its expected size.
    pub bytes: u64,
    /// How long it is expected to be under way.
    pub time: Duration,
}

impl TaskPlacement {
    pub(super) fn new(
        known @ (atlas, profiles): (&Atlas, &Profiles),
        admitted: &Admitted,
        (task, placement): (&Task, &Placement),
        rule: Rule,
    ) -> Self {
        let after_arrival = |time: f64| duration(time - task.arrival);
        let transfers = |subtask: usize| {
            let ways =
                task.subtasks[subtask].inputs.iter().zip(&placement.subtasks[subtask].routes);
            Vec::from_iter(ways.map(|(input, route)| Transfer {
                from: atlas.spots[placement.subtasks[input.from].machine].name.clone(),
                relay: route.relay.map(|relay| atlas.spots[relay].name.clone()),
                bytes: input.bytes as u64,
                time: duration(route.time),
            }))
        };
        let place = |subtask: usize| {
            let placed = &placement.subtasks[subtask];
            let spot = &atlas.spots[placed.machine];
            SubtaskPlace {
                name: admitted.split.fragments[subtask - 1].name(),
                node: spot.name.clone(),
                host: spot.node.host().to_owned(),
                start: after_arrival(placed.start),
                finish: after_arrival(placed.finish),
                due: placed.due.is_finite().then(|| after_arrival(placed.due)),
                memory: task.subtasks[subtask].memory as u64,
                runs: profiles.of(&admitted.parts[subtask - 1]).map_or(0, Profile::runs),
                inputs: transfers(subtask),
                passed_over: in_words(atlas, (admitted, subtask), &placed.passed_over),
            }
        };
        let (last, finish) = (task.subtasks.len() - 1, after_arrival(placement.finish()));
        let best = atlas.cluster.best_time(&admitted.estimate(known, 0.0, Profile::at_best));
        Self {
            rule,
            subtasks: (1..last).map(place).collect(),
            answer: transfers(last),
            finish,
            best: best.map_or(finish, duration).min(finish),
            deadline: admitted.task.terms.deadline(),
        }
    }

    /// Refuses a deadline that nothing can meet.
    pub fn check(&self) -> Result<(), Refusal> {
        match self.deadline.filter(|deadline| self.best > *deadline) {
            Some(deadline) => Err(Refusal::Invalid(format!(
                "nothing can meet a deadline of {deadline:?}: the best achievable time is {:.2?}",
                self.best
            ))),
            None => Ok(()),
        }
    }
}

pub(super) fn title(admitted: &Admitted, subtask: usize) -> String {
    match subtask.checked_sub(1).map(|at| admitted.split.fragments.get(at)) {
        None => "the task's files".to_owned(),
        Some(Some(fragment)) => format!("subtask {}", fragment.name()),
        Some(None) => "the answer".to_owned(),
    }
}

pub(super) fn refusal(atlas: &Atlas, admitted: &Admitted, cause: &Unplaceable) -> Refusal {
    const LISTED: usize = 8;
    let mut telling = cause.objections.clone();
    telling.retain(|(_, objection)| *objection != Objection::BoundElsewhere);
    let reasons = in_words(atlas, (admitted, cause.subtask), &telling).into_iter().take(LISTED);
    let reasons = String::from_iter(reasons.map(|(node, reason)| format!("; {node}: {reason}")));
    Refusal::Failed(format!("no node can run {}{reasons}", title(admitted, cause.subtask)))
}

fn in_words(
    atlas: &Atlas,
    (admitted, subtask): (&Admitted, usize),
    objections: &[(usize, Objection)],
) -> Vec<(String, String)> {
    let fragment = subtask.checked_sub(1).and_then(|at| admitted.split.fragments.get(at));
    let bound = fragment.and_then(|it| it.bound.as_ref()).map_or("", |(_, why)| why);
    let words = |objection: Objection| match objection {
        Objection::BoundElsewhere => format!("the subtask cannot move, since {bound}"),
        Objection::Silent => "it does not answer".to_owned(),
        Objection::NotLent => "it is not lent to other nodes' tasks".to_owned(),
        Objection::LacksCode => "it lacks the subtask's code".to_owned(),
        Objection::Memory(free) => {
            format!("it has only {} of memory free", ByteSize(free as u64).display().si())
        }
        Objection::NoRoute => "no link is known to bring the rows there and back".to_owned(),
        Objection::Reserved => "its pods or its memory are reserved".to_owned(),
        Objection::Later(time) => format!("the task would end {:.2?} later", duration(time)),
        Objection::Late(time) => {
            format!("it would miss the sub-deadline by {:.2?}", duration(time))
        }
        Objection::LooserFit => "the subtask would leave more of it unused".to_owned(),
        Objection::Weaker => "it has less computing power free".to_owned(),
        Objection::KeptFree => "it is kept free for urgent work".to_owned(),
    };
    let nodes =
        objections.iter().filter(|(machine, _)| *machine != HUB && atlas.spots[*machine].is_member);
    let mut nodes =
        Vec::from_iter(nodes.map(|(machine, it)| (atlas.spots[*machine].name.clone(), words(*it))));
    nodes.sort();
    nodes
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)
}
