//! What the queue, its feedback, the scaler and the statistics decide.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use jadeflow_schedule::{
    Basis, Budget, Capacity, Census, Demand, Latencies, Order, PodOption, Queue, Responses, Scaler,
    Slo, Urgency, allocate, counter_offer,
    sim::{Policy, Scenario, Traffic},
};
use serde::de::DeserializeOwned;
use serde_json::json;

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

#[test]
fn tight_and_wide_jobs_go_first() {
    let work = [("loose", subtask(400, 1)), ("tight", subtask(200, 1)), ("wide", subtask(200, 50))];
    assert_eq!(served(Order::Deadline, &work, Duration::ZERO), ["wide", "tight", "loose"]);
    assert_eq!(served(Order::Fifo, &work, Duration::ZERO), ["loose", "tight", "wide"]);
}

#[test]
fn doomed_work_makes_way_but_does_not_starve() {
    let work = [("doomed", subtask(100, 1)), ("near", subtask(200, 1)), ("far", subtask(900, 1))];
    assert_eq!(served(Order::Deadline, &work, 95 * MS), ["near", "doomed", "far"]);
    assert_eq!(served(Order::Deadline, &work, 60 * SECOND), ["doomed", "near", "far"]);
}

#[test]
fn a_type_that_misses_more_than_others_moves_ahead() {
    let (task, mut urgency) = (subtask(200, 1), Urgency::default());
    for round in 0..2000 {
        urgency.record(&task, 10, round % 4 == 0);
        urgency.record(&task, 20, false);
    }
    let boosted = |fanout| urgency.boost(task, fanout).split(fanout, Duration::ZERO);
    let work = [("fine", boosted(20)), ("missing", boosted(10))];
    assert_eq!(served(Order::Deadline, &work, Duration::ZERO), ["missing", "fine"]);
}

#[test]
fn deadlines_meet_slos_at_a_load_where_fifo_does_not() {
    let scenario = |policy| Scenario {
        policy,
        nodes: 16,
        fanouts: vec![1, 4, 16],
        load: 0.68,
        duration: 10_000.0,
        ..Scenario::queueing()
    };
    assert!(scenario(Policy::Deadline).run(1..2).unwrap().is_met());
    assert!(!scenario(Policy::Fifo).run(1..2).unwrap().is_met());
}

#[test]
fn pods_follow_a_load_that_triples_and_falls_back() {
    for service_time in [Duration::from_micros(500), 20 * MS, SECOND] {
        let budget = Budget::new(Slo::p99(service_time * 50), Duration::MAX);
        let (mut scaler, mut now, mut running) = (Scaler::new(), Duration::ZERO, 1);
        let mut pods_at = |load: f64| {
            for _ in 0..25 {
                for _ in 0..(load / service_time.as_secs_f64()).round() as u32 {
                    scaler.arrived(&budget);
                    scaler.served(service_time);
                }
                now += SECOND;
                running = scaler.tick(now, 0, Census { running, starting: 0 });
            }
            running
        };
        assert_eq!([2.0, 6.0, 2.0, 0.0].map(&mut pods_at), [3, 7, 3, 1]);
    }
}

#[test]
fn a_tight_slo_gets_the_spare_pods_that_it_needs() {
    let outcome = |service_times: u32| {
        let scenario = Scenario {
            nodes: 2,
            fanouts: vec![2],
            slos: vec![Slo::p99(200 * MS * service_times)],
            traffic: Traffic::Steady,
            duration: 1500.0,
            warm_up: 0.1,
            ..Scenario::scaling()
        };
        scenario.run(1..2).unwrap()
    };
    let (tight, loose) = (outcome(6), outcome(60));
    assert!(tight.is_met() && loose.is_met());
    assert!(tight.pods() > loose.pods() + 0.5);
}

#[test]
fn no_pod_stops_while_one_is_starting() {
    let mut scaler = Scaler::new();
    scaler.arrived(&subtask(200, 1));
    scaler.served(MS);
    assert_eq!(scaler.tick(SECOND, 0, Census { running: 4, starting: 1 }), 5);
    assert_eq!(scaler.tick(2 * SECOND, 0, Census { running: 5, starting: 0 }), 1);
}

#[test]
fn predictions_pass_from_the_model_to_measurements_and_follow_a_shift() {
    let mut responses = Responses::default();
    assert_eq!(responses.predict(8, 0.99), None);
    let mut after = |count: u32, least: u32| {
        (0..count).for_each(|i| responses.record(8, (least + i % 200) * MS));
        responses.predict(8, 0.99).unwrap()
    };
    assert_eq!(after(200, 1000).basis, Basis::Model);
    let (slow, fast) = (after(60_000, 1000), after(50_000, 100));
    assert_eq!((slow.basis, fast.basis), (Basis::Measured, Basis::Measured));
    assert!(slow.latency.abs_diff(1198 * MS) < 12 * MS && fast.latency.abs_diff(298 * MS) < 3 * MS);
}

#[test]
fn old_samples_fade_and_rare_fanouts_are_forgotten() {
    let mut latencies = Latencies::default();
    (0..301_000).for_each(|i| latencies.record(if i < 1000 { SECOND } else { MS }));
    assert!(latencies.quantile(0.999) < Some(2 * MS) && latencies.count() == 301_000);

    let mut responses = Responses::default();
    (0..1000).flat_map(|fanout| [7, fanout]).for_each(|fanout| responses.record(fanout, MS));
    assert_eq!(responses.iter().count(), 64);
    assert!(responses.iter().any(|(fanout, times)| fanout == 7 && times.count() > 1000));
}

#[test]
fn absurd_budgets_and_histograms_do_no_harm() {
    let histograms: [Latencies; 3] = [
        Latencies::default(),
        parse(json!({ "buckets": [], "weight": u32::MAX, "mean": -1e308, "count": u64::MAX })),
        parse(json!({
            "buckets": [[u16::MAX, u32::MAX], [16_352, u32::MAX], [0, 0]],
            "weight": 1, "mean": 1e308, "count": 0,
        })),
    ];
    let times = [Duration::ZERO, Duration::MAX];
    let cases = times.into_iter().flat_map(|time| [0.0, -1.0, 1.0, 1e308].map(|n| (time, n)));
    for ((time, number), fanout) in cases.flat_map(|case| [(case, 0), (case, usize::MAX)]) {
        let budget: Budget = parse(json!({
            "objective": time, "latency": time, "timeout": time,
            "probability": number, "boost": number, "fanout": fanout,
        }));
        let (mut urgency, mut scaler) = (Urgency::default(), Scaler::new());
        urgency.record(&budget, fanout, true);
        for mut service in histograms.clone() {
            let mut queue = Queue::new(Order::Deadline, 2);
            for budget in [budget, urgency.boost(budget, fanout).split(fanout, time)] {
                queue.push(time, &budget, &service, ()).unwrap();
                service.record(time);
                scaler.arrived(&budget);
                scaler.served(time);
                assert!(
                    scaler.tick(time, fanout, Census { running: fanout, starting: fanout }) > 0
                );
            }
            assert_eq!(std::iter::from_fn(|| queue.pop(time, |_| true)).count(), 2);
        }
    }
}

#[test]
fn absurd_demands_do_no_harm() {
    let numbers = [f64::NAN, f64::INFINITY, -1.0, 0.0, 0.5, 1e300];
    for (a, b) in numbers.into_iter().flat_map(|a| numbers.map(|b| (a, b))) {
        let options = vec![PodOption { service_time: b, cost: a }];
        let nodes =
            [Capacity { options, pods: usize::MAX, spare_load: f64::INFINITY, other_load: 0.0 }];
        for (rate, latency, probability) in [(a, 1.0, 0.9), (1.0, a, 0.9), (1.0, 1.0, a)] {
            for count in [0, 1, usize::MAX] {
                let demand = Demand { rate, latency, probability, nodes: count };
                counter_offer(&demand, &nodes);
                assert!(allocate(&demand, &nodes).iter().flatten().all(|a| a.latency >= 0.0));
            }
        }
    }
}

fn subtask(slo_ms: u32, fanout: usize) -> Budget {
    Budget::new(Slo::p99(slo_ms * MS), Duration::MAX).split(fanout, Duration::ZERO)
}

/// The order in which work that arrives together, and takes 10 ms, is served at `now`.
fn served(order: Order, work: &[(&'static str, Budget)], now: Duration) -> Vec<&'static str> {
    let (mut queue, mut service) = (Queue::new(order, work.len()), Latencies::default());
    service.record(10 * MS);
    for (name, budget) in work {
        queue.push(Duration::ZERO, budget, &service, *name).unwrap();
    }
    std::iter::from_fn(|| queue.pop(now, |_| true)).collect()
}

fn parse<T: DeserializeOwned>(value: serde_json::Value) -> T {
    serde_json::from_value(value).unwrap()
}
