//! A plant of four cells and a cloud, and the tasks that arise in it.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use crate::placement::{Class, Cluster, Input, Link, Machine, Subtask, Task, Tier};

const CELLS: usize = 4;
/// A cell has two switches, and then a server.
const CELL: usize = 3;
const CLOUD: usize = CELLS * CELL;

const MS: f64 = 1e-3;
const KB: f64 = 1e3;
const GB: f64 = 1e9;

pub(super) fn cell(machine: usize) -> usize {
    machine / CELL
}

pub(super) fn cluster() -> Cluster {
    let mut cluster = Cluster::default();
    for from in 0..=CLOUD {
        let (tier, pods, speed, gigabytes) = match from {
            CLOUD => (Tier::Cloud, 64, 4.0, 256.0),
            _ if from % CELL == CELL - 1 => (Tier::Server, 4, 2.0, 16.0),
            _ => (Tier::Node, 2, 1.0, 2.0),
        };
        let memory = gigabytes * GB;
        cluster.machines.push(Machine { tier, pods, speed, memory, ..Machine::default() });
        for to in 0..=CLOUD {
            let (milliseconds, kilobytes_a_millisecond) = match (from, to) {
                (CLOUD, _) | (_, CLOUD) => (20.0, 12.5),
                _ if cell(from) == cell(to) => (0.2, 125.0),
                _ => (1.0, 25.0),
            };
            let (latency, bandwidth) = (milliseconds * MS, kilobytes_a_millisecond * KB / MS);
            cluster.network.set(from, to, Some(Link { latency, bandwidth }));
        }
    }
    cluster
}

/// A task that takes its input from a random switch, and returns a kilobyte to it.
pub(super) fn task(arrival: f64, random: &mut Pcg64Mcg) -> Task {
    let (class, work, memory, input, deadline) = match random.random_range(0..100) {
        0..60 => (Class::Control, 0.8 * MS, 0.05 * GB, KB, 5.0 * MS),
        60..95 => (Class::TimeSensitive, 10.0 * MS, 0.4 * GB, 200.0 * KB, 50.0 * MS),
        _ => (Class::Batch, 100.0 * MS, 1.5 * GB, 1000.0 * KB, f64::INFINITY),
    };
    let switch = random.random_range(0..CELLS) * CELL + random.random_range(0..CELL - 1);
    let branches = if class == Class::Control { 0 } else { random.random_range(2..=4) };
    let inputs =
        |from: std::ops::Range<usize>, bytes| from.map(|from| Input { from, bytes }).collect();
    let at_switch = |inputs| Subtask { inputs, bound: Some(switch), ..Subtask::default() };
    let mut step = |inputs| {
        let [work, memory] = [work, memory].map(|mean| mean * random.random_range(0.5..1.5));
        Subtask { work, memory, inputs, ..Subtask::default() }
    };
    let mut subtasks = vec![at_switch(Vec::new()), step(inputs(0..1, input))];
    subtasks.extend((0..branches).map(|_| step(inputs(1..2, input / 4.0))));
    let last = subtasks.len();
    subtasks.push(step(inputs(last - branches.max(1)..last, input / 4.0)));
    subtasks.push(at_switch(inputs(last..last + 1, KB)));
    Task { class, arrival, deadline, subtasks }
}
