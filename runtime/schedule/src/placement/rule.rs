//! Which of the machines that could run a subtask is to run it.

use serde::{Deserialize, Serialize};

use super::{Class, Cluster, Machine, Task, Tier, timetable::Booking};

/// How a cluster chooses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// The machine with which the task ends soonest. Batch work goes where it is least in the way.
    #[default]
    EarliestFinish,
    /// The paper's: of the machines that meet the sub-deadline, the one that the subtask fills best.
    Tstss,
}

/// Why a subtask does not run on a machine.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objection {
    /// It is bound to another.
    BoundElsewhere,
    /// The machine does not answer.
    Silent,
    /// Its owner lends it only to tasks that are bound to it.
    NotLent,
    /// It does not have the subtask's code.
    LacksCode,
    /// It has only so many bytes free.
    Memory(f64),
    /// No measured route brings the inputs there and takes the result onward.
    NoRoute,
    /// Its pods or its memory are reserved.
    Reserved,
    /// The task is expected to end so much later.
    Later(f64),
    /// The subtask would miss its sub-deadline by so much.
    Late(f64),
    /// The subtask would leave more of it unused.
    LooserFit,
    /// It has less computing power free.
    Weaker,
    /// It is kept for more urgent work.
    KeptFree,
}

/// A machine that could run the subtask in hand.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Candidate {
    pub machine: usize,
    pub booking: Booking,
    pub start: f64,
    pub finish: f64,
    /// The least time that the rest of the task then takes.
    pub prospect: f64,
    /// Whether its memory suffices beside the subtasks that are to run at the same time.
    pub has_memory_then: bool,
    /// The shares that would be left, counting all that is reserved. Below zero it is overbooked.
    pub free_cpu: f64,
    pub free_memory: f64,
}

/// A rule, or one of the simulator's baselines.
pub(crate) trait Choose {
    /// Picks one of `candidates`, which is not empty, and notes what speaks against the others.
    fn choose(
        &self,
        cluster: &Cluster,
        at: (f64, &Task),
        candidates: &[Candidate],
        objections: &mut Vec<(usize, Objection)>,
    ) -> Candidate;

    /// How many of a machine's pods it keeps such work off.
    fn spared_pods(&self, class: Class, machine: &Machine) -> usize;
}

/// Candidates that are narrowed down to one.
pub(crate) struct Field<'a> {
    left: Vec<Candidate>,
    objections: &'a mut Vec<(usize, Objection)>,
}

/// A wait for a pod rests on estimates of other work, so it counts for this much more.
const WAIT_RISK: f64 = 0.5;
/// A message of this size tells how far a machine is.
const YARDSTICK_BYTES: f64 = 1e5;
/// A machine is remote if that takes so many times as long as to the nearest, and so much longer.
const REMOTE: (f64, f64) = (4.0, 0.010);
/// To be out of the way, batch work may take so many times as long as it has to, and so much longer.
const DETOUR: (f64, f64) = (10.0, 10.0);

impl Choose for Rule {
    /// A running subtask is never interrupted, so one pod beside each sensor stays free for control work.
    fn spared_pods(&self, class: Class, machine: &Machine) -> usize {
        let spares_one = (*self, class, machine.tier)
            == (Self::EarliestFinish, Class::TimeSensitive, Tier::Node);
        usize::from(spares_one && machine.pods > 1)
    }

    fn choose(
        &self,
        cluster: &Cluster,
        (now, task): (f64, &Task),
        candidates: &[Candidate],
        objections: &mut Vec<(usize, Objection)>,
    ) -> Candidate {
        let (mut field, tier) = (Field::new(candidates, objections), |it: &Candidate| {
            cluster.machines[it.machine].tier
        });
        let end = |it: &Candidate| it.finish + it.prospect;
        match (self, task.class) {
            (Self::EarliestFinish, class) => {
                field.prefer(|it| it.has_memory_then, |_| Objection::Reserved);
                if class == Class::Batch {
                    let best = field.least(end);
                    let bearable = (best - now) * DETOUR.0 + DETOUR.1;
                    field.prefer(
                        |it| end(it) - now <= bearable,
                        |it| Objection::Later(end(it) - best),
                    );
                    field.prefer(is_remote(cluster, task), |_| Objection::KeptFree);
                    field.prefer(|it| tier(it) == Tier::Cloud, |_| Objection::KeptFree);
                    field.prefer(|it| tier(it) == Tier::Server, |_| Objection::KeptFree);
                }
                let risk = |it: &Candidate| WAIT_RISK * (it.start - it.booking.ready);
                field.best(|it| end(it) + risk(it), Objection::Later)
            }
            (Self::Tstss, Class::Batch) => {
                field.prefer(|it| tier(it) != Tier::Node, |_| Objection::KeptFree);
                field.prefer(|it| it.free_memory >= 0.0, |_| Objection::Reserved);
                field.best(|it| -free_power(cluster, it), |_| Objection::Weaker)
            }
            (Self::Tstss, _) => {
                let lateness = |it: &Candidate| {
                    let home = task.origin().unwrap_or(it.machine);
                    let trip = cluster.network.time(it.machine, home, 0.0);
                    it.booking.ready + it.booking.length + trip - it.booking.due
                };
                let qualifies = |it: &Candidate| it.fits() && lateness(it) <= 0.0;
                if !candidates.iter().any(qualifies) {
                    return field.best(|it| it.finish, Objection::Later);
                }
                field.prefer(qualifies, |it| match it.fits() {
                    true => Objection::Late(lateness(it)),
                    false => Objection::Reserved,
                });
                field.best(|it| it.free_cpu.hypot(it.free_memory), |_| Objection::LooserFit)
            }
        }
    }
}

/// Whether a server or a cloud is so far from the task's origin that urgent work has little use for it.
fn is_remote(cluster: &Cluster, task: &Task) -> impl Fn(&Candidate) -> bool {
    let origin = task.origin();
    let distance = move |machine: usize| {
        let origin = origin.filter(|_| cluster.machines[machine].tier != Tier::Node)?;
        Some(cluster.network.time(origin, machine, YARDSTICK_BYTES))
    };
    let nearest = (0..cluster.machines.len()).filter_map(distance).fold(f64::INFINITY, f64::min);
    move |it| distance(it.machine).is_some_and(|time| time > nearest * REMOTE.0 + REMOTE.1)
}

/// Its free pods times their speed.
fn free_power(cluster: &Cluster, candidate: &Candidate) -> f64 {
    let machine = &cluster.machines[candidate.machine];
    (candidate.free_cpu * machine.pods as f64 + 1.0) * machine.speed
}

impl Candidate {
    /// Whether a pod and enough memory are not reserved at all.
    pub fn fits(&self) -> bool {
        self.free_cpu >= 0.0 && self.free_memory >= 0.0
    }
}

impl<'a> Field<'a> {
    pub fn new(candidates: &[Candidate], objections: &'a mut Vec<(usize, Objection)>) -> Self {
        Self { left: candidates.to_vec(), objections }
    }

    /// Drops those that are not `wanted`, unless none is.
    pub fn prefer(
        &mut self,
        wanted: impl Fn(&Candidate) -> bool,
        objection: impl Fn(&Candidate) -> Objection,
    ) {
        if self.left.iter().any(&wanted) {
            let dropped = self.left.extract_if(.., |it| !wanted(it));
            self.objections.extend(dropped.map(|it| (it.machine, objection(&it))));
        }
    }

    /// The first of those with the least `cost`. The objection to each other is made of its excess.
    pub fn best(
        self,
        cost: impl Fn(&Candidate) -> f64,
        objection: impl Fn(f64) -> Objection,
    ) -> Candidate {
        let better = |a: Candidate, b: &Candidate| if cost(b) < cost(&a) { *b } else { a };
        let best = self.left.iter().fold(self.left[0], better);
        let others = self.left.iter().filter(|it| it.machine != best.machine);
        self.objections.extend(others.map(|it| (it.machine, objection(cost(it) - cost(&best)))));
        best
    }

    fn least(&self, cost: impl Fn(&Candidate) -> f64) -> f64 {
        self.left.iter().map(cost).fold(f64::INFINITY, f64::min)
    }
}
