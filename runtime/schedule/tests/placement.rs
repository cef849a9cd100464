//! Placement, against brute force and on the plant of the benchmark.
#![allow(clippy::unwrap_used)]

use jadeflow_schedule::{
    Order,
    placement::{
        Class, Cluster, Cost, Input, Link, Machine, Objection, Profile, Rule, Subtask, Task, Tier,
    },
    sim::{Placer, Workload},
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const MACHINES: usize = 4;

fn cluster(random: &mut Pcg64Mcg) -> Cluster {
    let mut cluster = Cluster::default();
    for from in 0..MACHINES {
        let (pods, speed) = (random.random_range(1..4), random.random_range(0.5..4.0));
        let tier = [Tier::Node, Tier::Server][from % 2];
        cluster.machines.push(Machine { tier, pods, speed, memory: 1e9, ..Machine::default() });
        for to in 0..MACHINES {
            let (latency, bandwidth) =
                (random.random_range(0.0..0.02), random.random_range(1e5..1e7));
            cluster.network.set(from, to, Some(Link { latency, bandwidth }));
        }
    }
    cluster
}

/// It begins and ends on machine 0. Each subtask takes up to `most_inputs` of those just before it.
fn task(random: &mut Pcg64Mcg, class: Class, most_inputs: usize) -> Task {
    let subtask = |number: usize| {
        let makers = number.saturating_sub(random.random_range(1..=most_inputs))..number;
        let inputs =
            makers.map(|from| Input { from, bytes: random.random_range(0.0..2e5) }).collect();
        let (work, bound) =
            (random.random_range(0.001..0.1), number.is_multiple_of(5).then_some(0));
        Subtask { work, memory: 1e8, inputs, bound, ..Subtask::default() }
    };
    let deadline = if class == Class::Batch { f64::INFINITY } else { 0.3 };
    Task { class, arrival: 0.0, deadline, subtasks: (0..6).map(subtask).collect() }
}

#[test]
fn on_an_idle_cluster_a_chain_ends_as_soon_as_under_any_assignment() {
    for seed in 0..200 {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let (cluster, task) = (cluster(&mut random), task(&mut random, Class::Control, 1));
        let time = |assignment: usize| {
            let machine = |at: usize| {
                task.subtasks[at].bound.unwrap_or_else(|| assignment >> (2 * at - 2) & 3)
            };
            let step = |(at, subtask): (usize, &Subtask)| {
                let way = |it: &Input| {
                    cluster.network.route(machine(it.from), machine(at), it.bytes).unwrap().time
                };
                subtask.inputs.iter().map(way).sum::<f64>()
                    + subtask.work / cluster.machines[machine(at)].speed
            };
            task.subtasks.iter().enumerate().map(step).sum::<f64>()
        };
        let best = (0..MACHINES.pow(4)).map(time).fold(f64::INFINITY, f64::min);
        assert!((cluster.best_time(&task).unwrap() - best).abs() < 1e-9, "seed {seed}");
    }
}

#[test]
fn subtasks_follow_their_inputs_and_every_reservation_is_released() {
    for seed in 0..100 {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let (mut cluster, rule) =
            (cluster(&mut random), [Rule::EarliestFinish, Rule::Tstss][seed as usize % 2]);
        cluster.network.relays = vec![1];
        let classes = [Class::Batch, Class::TimeSensitive, Class::Control];
        let tasks = classes.map(|class| task(&mut random, class, 3));
        let mut placements = tasks.each_ref().map(|task| cluster.place(0.0, task, rule).unwrap());
        let reserved =
            |cluster: &Cluster| (0..MACHINES).map(|at| cluster.reserved(at)).sum::<usize>();
        assert_eq!(reserved(&cluster), 18);
        for (task, placement) in tasks.iter().zip(&mut placements) {
            for (subtask, placed) in task.subtasks.iter().zip(&placement.subtasks) {
                assert!(subtask.bound.is_none_or(|bound| bound == placed.machine));
                assert_eq!(
                    (placed.passed_over.len(), placed.routes.len()),
                    (MACHINES - 1, subtask.inputs.len())
                );
                for (input, route) in subtask.inputs.iter().zip(&placed.routes) {
                    let maker = &placement.subtasks[input.from];
                    assert!(
                        maker.finish + route.time <= placed.start && maker.due <= placed.due,
                        "seed {seed}"
                    );
                }
            }
            assert_eq!(placement.subtasks[5].due, task.deadline);
            (0..6).for_each(|subtask| cluster.finish(1.0, task, placement, subtask));
        }
        assert_eq!(reserved(&cluster), 0);
    }
}

#[test]
fn a_task_that_cannot_be_placed_says_why_and_reserves_nothing() {
    let mut random = Pcg64Mcg::seed_from_u64(1);
    let (mut cluster, mut task) = (cluster(&mut random), task(&mut random, Class::Control, 2));
    cluster.machines[1].reluctance = Some(Objection::Silent);
    task.subtasks[3].memory = 2e9;
    let refusal = cluster.place(0.0, &task, Rule::EarliestFinish).unwrap_err();
    assert_eq!(
        (refusal.subtask, &refusal.objections[..2]),
        (3, &[(0, Objection::Memory(1e9)), (1, Objection::Silent)][..])
    );
    assert!((0..MACHINES).all(|machine| cluster.reserved(machine) == 0));
}

#[test]
fn the_papers_rule_takes_the_tightest_machine_that_is_in_time() {
    let mut cluster = Cluster::default();
    for (pods, speed, memory) in [(8, 4.0, 16e9), (2, 1.0, 2e9), (1, 0.1, 1e9)] {
        cluster.machines.push(Machine { pods, speed, memory, ..Machine::default() });
    }
    let subtasks = vec![Subtask { work: 0.01, memory: 1e9, ..Subtask::default() }];
    let task = Task { class: Class::TimeSensitive, arrival: 0.0, deadline: 0.05, subtasks };
    let machines = [Rule::Tstss, Rule::EarliestFinish]
        .map(|rule| cluster.place(0.0, &task, rule).unwrap().subtasks[0].machine);
    assert_eq!(machines, [1, 0]);
}

#[test]
fn a_profile_starts_from_hints_and_shrugs_off_one_slow_run() {
    let cost = |work| Cost { work, memory: 10.0, outputs: vec![work * 100.0] };
    let (mut profile, hinted) = (Profile::default(), Cost { memory: 50.0, ..cost(9.0) });
    assert_eq!(profile.expected(&hinted), hinted);
    [2.0, 70.0, 1.0].into_iter().for_each(|work| profile.record(cost(work)));
    assert_eq!(profile.expected(&hinted), Cost { memory: 50.0, ..cost(2.0) });
    assert_eq!(profile.at_best(&hinted).work, 1.0);
}

#[test]
fn in_the_plant_under_one_control_task_in_a_hundred_is_late() {
    let missed = |rule| {
        let workload = Workload {
            placer: Placer::Own(rule),
            order: Order::Deadline,
            rate: 1600.0,
            tasks: 2000,
        };
        workload.run(1..2).unwrap()[&Class::Control].missed()
    };
    let (ours, papers) = (missed(Rule::EarliestFinish), missed(Rule::Tstss));
    assert!(ours < 0.01 && papers > 0.01, "{ours} and {papers}");
}
