//! Seeded random cases, checked against slow and plain methods.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use jadeflow_schedule::{
    Budget, Capacity, Demand, Latencies, Order, PodOption, Queue, Slo, allocate, counter_offer,
    forktail,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

#[test]
fn a_budget_predicts_the_latency_that_it_came_from() {
    for mut random in cases(200) {
        let (latency, fanout) = (spread(&mut random, 1e-6, 1e6), random.random_range(1..100_000));
        let probability = 1.0 - spread(&mut random, 1e-6, 0.1);
        let shape = forktail::shape(spread(&mut random, 0.002, 10.0)).unwrap();
        let task = forktail::budget(latency, probability, fanout, shape).unwrap();
        let whole = forktail::predict(task, fanout, probability).unwrap();
        let parts = [(task, fanout / 3), (task, fanout - fanout / 3)];
        let in_parts = forktail::predict_heterogeneous(&parts, probability).unwrap();
        assert!((whole / latency - 1.0).abs() < 1e-8 && (in_parts / latency - 1.0).abs() < 1e-8);
    }
}

#[test]
fn quantiles_are_within_a_percent_of_the_sorted_samples() {
    for mut random in cases(50) {
        let count = random.random_range(1..2000);
        let sample = |_| Duration::from_secs_f64(spread(&mut random, 1e-6, 1e4));
        let mut samples = Vec::from_iter((0..count).map(sample));
        let mut latencies = Latencies::default();
        samples.iter().for_each(|sample| latencies.record(*sample));
        samples.sort();
        let is_close = |a: Option<Duration>, b| (a.unwrap().div_duration_f64(b) - 1.0).abs() < 0.01;
        for share in [0.0, random.random(), random.random(), 1.0] {
            let rank = ((share * f64::from(count)).ceil() as usize).max(1);
            assert!(is_close(latencies.quantile(share), samples[rank - 1]));
        }
        assert!(is_close(latencies.mean(), samples.iter().sum::<Duration>() / count));
    }
}

#[test]
fn no_allocation_is_cheaper() {
    let mut allocated = 0;
    for mut random in cases(300) {
        let (demand, nodes) = (demand(&mut random), capacities(&mut random));
        let is_enough = |node: &Capacity, pod: &PodOption, pods| {
            let in_time = 1.0 - late(demand.rate, pod.service_time, pods, demand.latency);
            demand.rate * pod.service_time <= node.spare_load
                && in_time.powi(demand.nodes as i32) >= demand.probability
        };
        let least_cost = |node: &Capacity| {
            let ways = node.options.iter().flat_map(|pod| (1..=node.pods).map(move |n| (pod, n)));
            let ways = ways.filter(|(pod, pods)| is_enough(node, pod, *pods));
            ways.map(|(pod, pods)| pod.cost as usize * pods).min()
        };
        let mut costs = Vec::from_iter(nodes.iter().filter_map(least_cost));
        costs.sort();
        let least = costs.get(..demand.nodes).map(|costs| costs.iter().sum::<usize>());
        let allocations = allocate(&demand, &nodes);
        let pod = |node: usize, option: usize| nodes[node].options[option];
        let cost = allocations.as_ref().map(|allocations| {
            allocations.iter().map(|a| pod(a.node, a.option).cost as usize * a.pods).sum()
        });
        assert_eq!(cost, least, "{demand:?} {nodes:?}");
        for a in allocations.into_iter().flatten() {
            let late = late(demand.rate, pod(a.node, a.option).service_time, a.pods, a.latency);
            assert!(((1.0 - late).powi(demand.nodes as i32) - demand.probability).abs() < 1e-9);
            allocated += 1;
        }
    }
    assert!(allocated > 100);
}

#[test]
fn each_offer_can_be_met_and_none_nearer_can() {
    let mut offers = [0; 4];
    for mut random in cases(300) {
        let (demand, capacities) = (demand(&mut random), capacities(&mut random));
        let fits = |rate, latency, nodes| {
            allocate(&Demand { rate, latency, nodes, ..demand }, &capacities).is_some()
        };
        let Demand { rate, latency, nodes, .. } = demand;
        if fits(rate, latency, nodes) {
            continue;
        }
        let offer = counter_offer(&demand, &capacities);
        let verdicts = [
            offer.rate.map(|r| fits(r, latency, nodes) && !fits(r * 1.001, latency, nodes)),
            offer.latency.map(|l| fits(rate, l, nodes) && !fits(rate, l * 0.999, nodes)),
            offer.nodes.map(|n| fits(rate, latency, n) && !fits(rate, latency, n + 1)),
            offer.both.map(|(r, l)| fits(r, l, nodes) && !fits(r * 1.001, l * 0.999, nodes)),
        ];
        assert!(!verdicts.contains(&Some(false)), "{demand:?} {capacities:?} {offer:?}");
        assert!(verdicts.contains(&Some(true)) || nodes > capacities.len());
        offers.iter_mut().zip(verdicts).for_each(|(n, v)| *n += usize::from(v.is_some()));
    }
    assert!(!offers.contains(&0), "{offers:?}");
}

#[test]
fn a_queue_hands_out_each_piece_of_work_once_and_only_when_it_may_run() {
    for (mut random, order) in cases(40).zip([Order::Fifo, Order::Deadline].into_iter().cycle()) {
        let (mut queue, mut model) = (Queue::new(order, 30), Vec::new());
        let (mut service, mut now) = (Latencies::default(), Duration::ZERO);
        for work in 0..500 {
            let time = Duration::from_secs_f64(spread(&mut random, 0.001, 1.0));
            service.record(time);
            now += time;
            let blocked = random.random_range(0..4);
            let may_run = |work: &usize| work % 3 != blocked;
            match random.random_range(0..50) {
                0 => {
                    queue.retain(may_run);
                    model.retain(may_run);
                }
                1..30 => {
                    let job = Budget::new(Slo::p99(time * 10), Duration::MAX);
                    let subtask = job.split(random.random_range(1..200), time);
                    let was_taken = queue.push(now, &subtask, &service, work).is_ok();
                    assert_eq!(was_taken, model.len() < 30);
                    model.extend(was_taken.then_some(work));
                }
                _ => {
                    let taken = queue.pop(now, may_run);
                    let oldest = model.iter().copied().find(may_run);
                    assert_eq!(
                        taken.map(|w| may_run(&w) && model.contains(&w)),
                        oldest.map(|_| true)
                    );
                    assert!(order == Order::Deadline || taken == oldest);
                    model.retain(|work| Some(*work) != taken);
                }
            }
            assert_eq!((queue.len(), queue.iter().count()), (model.len(), model.len()));
        }
    }
}

/// The probability that an M/M/c response takes longer than `time`, by the textbook's sums.
fn late(rate: f64, service_time: f64, pods: usize, time: f64) -> f64 {
    let (load, time) = (rate * service_time, time / service_time);
    let spare = pods as f64 - load;
    if spare <= 0.0 {
        return 1.0;
    }
    let term = |n: usize| (1..=n).map(|k| load / k as f64).product::<f64>();
    let all_busy = term(pods) * pods as f64 / spare;
    let waits = all_busy / (all_busy + (0..pods).map(term).sum::<f64>());
    let after_waiting = (spare * (-time).exp() - (-spare * time).exp()) / (spare - 1.0);
    (1.0 - waits) * (-time).exp() + waits * after_waiting
}

#[test]
fn a_node_meets_a_demand_up_to_its_tolerance_of_other_load_and_no_further() {
    let mut checked = 0;
    for mut random in cases(200) {
        let demand = Demand { nodes: 1, ..demand(&mut random) };
        let mut node = capacities(&mut random).remove(0);
        node.options.truncate(1);
        let beside = |other_load| allocate(&demand, &[Capacity { other_load, ..node.clone() }]);
        let Some(tolerance) = beside(0.0).map(|chosen| chosen[0].tolerance) else { continue };
        assert!(beside(tolerance * 0.999).is_some() && beside(tolerance * 1.001).is_none());
        checked += 1;
    }
    assert!(checked > 20);
}

fn demand(random: &mut Pcg64Mcg) -> Demand {
    Demand {
        rate: spread(random, 1.0, 1000.0),
        latency: spread(random, 0.01, 1.0),
        probability: 1.0 - spread(random, 1e-4, 0.1),
        nodes: random.random_range(1..5),
    }
}

fn capacities(random: &mut Pcg64Mcg) -> Vec<Capacity> {
    let capacity = |random: &mut Pcg64Mcg| {
        let option = |_| PodOption {
            service_time: spread(random, 0.002, 0.05),
            cost: random.random_range(1..5).into(),
        };
        let options = (0..2).map(option).collect();
        Capacity {
            options,
            pods: random.random_range(1..9),
            spare_load: spread(random, 0.5, 20.0),
            other_load: 0.0,
        }
    };
    (0..random.random_range(3..8)).map(|_| capacity(random)).collect()
}

fn cases(count: u64) -> impl Iterator<Item = Pcg64Mcg> {
    (0..count).map(Pcg64Mcg::seed_from_u64)
}

/// A number whose logarithm is uniform.
fn spread(random: &mut Pcg64Mcg, low: f64, high: f64) -> f64 {
    random.random_range(low.ln()..high.ln()).exp()
}
