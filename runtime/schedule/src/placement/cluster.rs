//! A cluster's machines and what is reserved on them, and the placing of one task after another.

use serde::{Deserialize, Serialize};

use super::{
    Candidate, Choose, Class, Network, Objection, Route, Rule, Subtask, Task,
    timetable::{Booking, Timetable},
};

/// What a machine is there for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Its sensors.
    #[default]
    Node,
    /// Computing, on the site.
    Server,
    /// Computing, elsewhere.
    Cloud,
}

/// A place where subtasks can run, as it last reported.
#[derive(Debug, Clone, Copy, Default)]
pub struct Machine {
    /// What it is there for.
    pub tier: Tier,
    /// How many subtasks it runs at once.
    pub pods: usize,
    /// Whether it has as many again for batch work.
    pub has_batch_pods: bool,
    /// How fast one pod works, with the processor time that others leave it.
    pub speed: f64,
    /// The memory that subtasks may use.
    pub memory: f64,
    /// What speaks against any subtask that is not bound to it.
    pub reluctance: Option<Objection>,
}

/// All that the scheduler knows.
#[derive(Debug, Clone, Default)]
pub struct Cluster {
    /// By number.
    pub machines: Vec<Machine>,
    /// The links between them.
    pub network: Network,
    /// For each machine, its usual pods and those for batch work.
    timetables: Vec<[Timetable; 2]>,
    bookings_made: u64,
}

/// Where and when each subtask is to run. Each is reserved until it is [released](Cluster::release).
#[derive(Debug, Clone)]
pub struct Placement {
    /// By subtask.
    pub subtasks: Vec<Placed>,
}

/// One subtask's place.
#[derive(Debug, Clone, Default)]
pub struct Placed {
    /// Where it runs.
    pub machine: usize,
    /// When it is expected to start.
    pub start: f64,
    /// When it is expected to end.
    pub finish: f64,
    /// Its sub-deadline.
    pub due: f64,
    /// The way of each input.
    pub routes: Vec<Route>,
    /// Every other machine, with what spoke against it.
    pub passed_over: Vec<(usize, Objection)>,
    /// Whether it has been seen to end.
    pub is_done: bool,
    /// The timetable, and the id there.
    booking: Option<(usize, u64)>,
}

/// A subtask that no machine can run.
#[derive(Debug, Clone)]
pub struct Unplaceable {
    /// Its number.
    pub subtask: usize,
    /// What spoke against each machine.
    pub objections: Vec<(usize, Objection)>,
}

impl Placement {
    /// When the whole task is expected to end.
    pub fn finish(&self) -> f64 {
        self.subtasks.iter().map(|placed| placed.finish).fold(f64::MIN, f64::max)
    }
}

impl Cluster {
    /// Chooses a machine and routes for each subtask that is not settled, and reserves its pod and memory.
    pub fn place(&mut self, now: f64, task: &Task, rule: Rule) -> Result<Placement, Unplaceable> {
        self.place_by(now, task, &rule)
    }

    /// Notes that a subtask has ended: frees what it had reserved, and expects its followers sooner or later.
    pub fn finish(&mut self, now: f64, task: &Task, placement: &mut Placement, number: usize) {
        self.release(now, &placement.subtasks[number]);
        (placement.subtasks[number].finish, placement.subtasks[number].is_done) = (now, true);
        let follows = |(it, _): &(&Subtask, _)| it.inputs.iter().any(|input| input.from == number);
        for (subtask, placed) in task.subtasks.iter().zip(&placement.subtasks).filter(follows) {
            let Some((timetable, id)) = placed.booking else { continue };
            let makers = subtask.inputs.iter().map(|input| &placement.subtasks[input.from]);
            let arrivals = makers.clone().zip(&placed.routes).map(|(it, way)| it.finish + way.time);
            let (ready, is_blocked) =
                (arrivals.fold(now, f64::max), makers.clone().any(|it| !it.is_done));
            self.timetables[placed.machine][timetable].expect(id, ready, is_blocked);
        }
    }

    /// Frees what a subtask had reserved.
    pub fn release(&mut self, now: f64, placed: &Placed) {
        if let Some((timetable, id)) = placed.booking {
            let timetable = &mut self.timetables[placed.machine][timetable];
            timetable.catch_up(self.machines[placed.machine].pods, now);
            timetable.release(id, now);
        }
    }

    /// How long a task would take if nothing else were reserved.
    pub fn best_time(&self, task: &Task) -> Result<f64, Unplaceable> {
        let mut idle = Self { timetables: Vec::new(), ..self.clone() };
        Ok(idle.place(0.0, task, Rule::EarliestFinish)?.finish())
    }

    /// How many subtasks a machine has reserved.
    pub fn reserved(&self, machine: usize) -> usize {
        self.bookings(machine).count()
    }

    /// Visits subtasks by decreasing longest remaining path, so each comes after those that feed it.
    pub(crate) fn place_by(
        &mut self,
        now: f64,
        task: &Task,
        rule: &dyn Choose,
    ) -> Result<Placement, Unplaceable> {
        self.timetables.resize_with(self.machines.len(), Default::default);
        for (timetables, machine) in self.timetables.iter_mut().zip(&self.machines) {
            timetables.iter_mut().for_each(|timetable| timetable.catch_up(machine.pods, now));
        }
        let own = Vec::from_iter(task.subtasks.iter().filter_map(|subtask| subtask.bound));
        let (tails, prospects) = (task.tails(), self.prospects(task, &own));
        let path = |number: usize| task.subtasks[number].work + tails[number];
        let mut order = Vec::from_iter(0..tails.len());
        order.sort_by(|a, b| path(*b).total_cmp(&path(*a)));
        let critical_path = order.first().map_or(0.0, |first| path(*first)).max(f64::MIN_POSITIVE);

        let mut placed = vec![Placed::default(); order.len()];
        for number in order {
            let subtask = &task.subtasks[number];
            if let Some(settled) = &subtask.settled {
                placed[number] = Placed { finish: settled.finish.max(now), ..settled.clone() };
                continue;
            }
            let share = (1.0 - tails[number] / critical_path).max(f64::MIN_POSITIVE);
            let due = task.arrival + task.deadline * share;
            let (mut candidates, mut objections) = (Vec::new(), Vec::new());
            for (machine, prospect) in prospects[number].iter().enumerate() {
                let place =
                    (machine, *prospect, rule.spared_pods(task.class, &self.machines[machine]));
                let admitted = self.admits(subtask, machine, &own);
                match admitted
                    .and_then(|()| self.consider((now, due), (task, subtask), place, &placed))
                {
                    Ok(candidate) => candidates.push(candidate),
                    Err(objection) => objections.push((machine, objection)),
                }
            }
            if candidates.is_empty() {
                let new = placed.iter().zip(&task.subtasks).filter(|(_, it)| it.settled.is_none());
                new.for_each(|(placed, _)| self.release(now, placed));
                return Err(Unplaceable { subtask: number, objections });
            }
            let chosen = rule.choose(self, (now, task), &candidates, &mut objections);
            let route = |input: &super::Input| {
                self.network.route(placed[input.from].machine, chosen.machine, input.bytes)
            };
            let routes = subtask.inputs.iter().filter_map(route).collect();
            let Candidate { machine, start, finish, .. } = chosen;
            let is_blocked = subtask.inputs.iter().any(|input| !placed[input.from].is_done);
            let booking = Booking { is_blocked, ..chosen.booking };
            placed[number] = Placed {
                machine,
                start,
                finish,
                due,
                routes,
                passed_over: objections,
                is_done: subtask.work == 0.0 && subtask.inputs.is_empty(),
                booking: (subtask.work > 0.0).then(|| self.book(task.class, machine, booking)),
            };
        }
        Ok(Placement { subtasks: placed })
    }

    /// For each subtask and machine, the least time that the rest of the task takes if the subtask
    /// ends there and no pod is busy (the optimistic cost of Arabnejad and Barbosa's PEFT).
    fn prospects(&self, task: &Task, own: &[usize]) -> Vec<Vec<f64>> {
        let all = 0..self.machines.len();
        let homes = |subtask: &Subtask| {
            Vec::from_iter(all.clone().filter(|at| self.admits(subtask, *at, own).is_ok()))
        };
        let homes = Vec::from_iter(task.subtasks.iter().map(homes));
        let mut prospects = vec![vec![0.0_f64; all.len()]; task.subtasks.len()];
        for (number, subtask) in task.subtasks.iter().enumerate().rev() {
            let rest = |at: usize| (at, self.run_time(subtask, at) + prospects[number][at]);
            let rests = Vec::from_iter(homes[number].iter().copied().map(rest));
            // A subtask with no home is refused in its own turn, which names the cause.
            for input in subtask.inputs.iter().filter(|_| !rests.is_empty()) {
                for &from in &homes[input.from] {
                    let ways = rests
                        .iter()
                        .map(|(to, rest)| rest + self.network.time(from, *to, input.bytes));
                    let prospect = &mut prospects[input.from][from];
                    *prospect = prospect.max(ways.fold(f64::INFINITY, f64::min));
                }
            }
        }
        prospects
    }

    /// The task's `own` machines are those to which any of its subtasks is bound.
    fn admits(&self, subtask: &Subtask, machine: usize, own: &[usize]) -> Result<(), Objection> {
        let Machine { reluctance, memory, .. } = &self.machines[machine];
        let barred = subtask.barred.iter().find(|(barred, _)| *barred == machine);
        let objection = match subtask.settled.as_ref().map(|it| it.machine).or(subtask.bound) {
            Some(only) if only != machine => Some(Objection::BoundElsewhere),
            Some(_) => None,
            None => reluctance.filter(|it| *it != Objection::NotLent || !own.contains(&machine)),
        };
        let lacks_memory = (subtask.memory > *memory).then_some(Objection::Memory(*memory));
        objection.or(barred.map(|(_, objection)| *objection)).or(lacks_memory).map_or(Ok(()), Err)
    }

    fn consider(
        &self,
        (now, due): (f64, f64),
        (task, subtask): (&Task, &Subtask),
        (machine, prospect, spared_pods): (usize, f64, usize),
        placed: &[Placed],
    ) -> Result<Candidate, Objection> {
        let arrivals = subtask.inputs.iter().map(|input| {
            let Placed { machine: from, finish, .. } = placed[input.from];
            finish + self.network.time(from, machine, input.bytes)
        });
        let ready = arrivals.fold(now, f64::max);
        if (ready + prospect).is_infinite() {
            return Err(Objection::NoRoute);
        }
        let (length, Machine { pods, memory, .. }) =
            (self.run_time(subtask, machine), self.machines[machine]);
        let timetable = &self.timetables[machine][self.timetable_of(task.class, machine)];
        let booking =
            Booking { id: 0, ready, is_blocked: false, length, due, memory: subtask.memory };
        let start = match length > 0.0 {
            true => timetable.start_of(&booking, (pods, spared_pods), now),
            false => ready,
        };
        let overlaps =
            |it: &&Booking| it.ready < start + length && it.ready.max(now) + it.length > start;
        let held = |bookings: &mut dyn Iterator<Item = &Booking>| {
            bookings.map(|booking| booking.memory).sum::<f64>() + subtask.memory
        };
        Ok(Candidate {
            machine,
            booking,
            start,
            finish: start + length,
            prospect,
            has_memory_then: held(&mut self.bookings(machine).filter(overlaps)) <= memory,
            free_cpu: 1.0 - (timetable.bookings().count() + 1) as f64 / pods as f64,
            free_memory: 1.0 - held(&mut self.bookings(machine)) / memory,
        })
    }

    fn book(&mut self, class: Class, machine: usize, booking: Booking) -> (usize, u64) {
        self.bookings_made += 1;
        let (id, timetable) = (self.bookings_made, self.timetable_of(class, machine));
        self.timetables[machine][timetable].book(Booking { id, ..booking });
        (timetable, id)
    }

    fn timetable_of(&self, class: Class, machine: usize) -> usize {
        usize::from(class == Class::Batch && self.machines[machine].has_batch_pods)
    }

    fn bookings(&self, machine: usize) -> impl Iterator<Item = &Booking> {
        self.timetables.get(machine).into_iter().flatten().flat_map(Timetable::bookings)
    }

    fn run_time(&self, subtask: &Subtask, machine: usize) -> f64 {
        if subtask.work > 0.0 { subtask.work / self.machines[machine].speed } else { 0.0 }
    }
}
