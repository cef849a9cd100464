//! Five learners share one stream, and sync over slow links that sometimes jam. A tick is a row.

use std::f64::consts::TAU;

use jadeflow_flow::codec;
use jadeflow_learn::{Learner, Server, Upload};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::teach;

const MEDIAN_TRANSIT_TICKS: [f64; 5] = [1.0, 2.0, 3.0, 6.0, 12.0];

/// Features and a label.
pub type Example = (Vec<f64>, bool);

#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    NoSync,
    Adaptive,
}

pub struct Outcome {
    pub accuracy: f64,
    /// Encoded uploads and pushes.
    pub bytes: usize,
}

struct Node {
    learner: Learner,
    last_label: Option<bool>,
    link: Link,
    in_flight: Option<Flight>,
}

struct Link {
    median_ticks: f64,
    is_jammed: bool,
}

struct Flight {
    upload: Upload,
    sent: i64,
    ticks: i64,
}

pub fn run(examples: &[Example], policy: Policy, seed: u64) -> Outcome {
    let feature_count = examples[0].0.len();
    // Apart, so that both policies deal the same rows to the same learners.
    let (mut dealer, mut network) = (Pcg64::seed_from_u64(seed), Pcg64::seed_from_u64(!seed));
    let mut server = Server::new(feature_count);
    let mut nodes = MEDIAN_TRANSIT_TICKS.map(|median_ticks| Node {
        learner: Learner::new(feature_count),
        last_label: None,
        link: Link { median_ticks, is_jammed: false },
        in_flight: None,
    });
    let (mut correct, mut bytes) = (0, 0);
    for (tick, (features, label)) in (0..).zip(examples) {
        let node = &mut nodes[dealer.random_range(0..MEDIAN_TRANSIT_TICKS.len())];
        let previous = node.last_label.replace(*label);
        correct += u32::from(teach(&mut node.learner, tick, features, previous, *label));
        if policy == Policy::NoSync {
            continue;
        }
        let mut is_broadcast_due = false;
        for (id, node) in nodes.iter_mut().enumerate() {
            node.link.pass_tick(&mut network);
            if let Some(flight) = node.in_flight.take_if(|f| f.sent + f.ticks == tick) {
                is_broadcast_due |=
                    server.receive(tick as f64, id, flight.upload, flight.ticks as f64).unwrap();
            }
            if node.in_flight.is_none()
                && let Some(upload) = node.learner.poll_upload()
            {
                bytes += codec::encode(&upload).unwrap().len();
                let ticks = node.link.transit_ticks(&mut network);
                node.in_flight = Some(Flight { upload, sent: tick, ticks });
            }
        }
        if is_broadcast_due {
            for (id, push) in server.broadcast(tick as f64) {
                bytes += codec::encode(&push).unwrap().len();
                nodes[id].learner.receive(push).unwrap();
            }
        }
    }
    Outcome { accuracy: f64::from(correct) / examples.len() as f64, bytes }
}

impl Link {
    fn pass_tick(&mut self, random: &mut Pcg64) {
        let mean_ticks_until_change = if self.is_jammed { 200 } else { 2000 };
        self.is_jammed ^= random.random_ratio(1, mean_ticks_until_change);
    }

    /// Log-normal, with a Pareto tail on one upload in twenty.
    fn transit_ticks(&self, random: &mut Pcg64) -> i64 {
        let mut uniform = || 1.0 - random.random::<f64>();
        let normal = (-2.0 * uniform().ln()).sqrt() * (TAU * uniform()).cos();
        let tail = if uniform() < 0.05 { 5.0 * uniform().powf(-1.0 / 1.5) } else { 1.0 };
        let jam = if self.is_jammed { 10.0 } else { 1.0 };
        (self.median_ticks * (0.5 * normal).exp() * tail * jam).ceil().min(2000.0) as i64
    }
}
