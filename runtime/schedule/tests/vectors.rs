//! The reference cases in `slo.json`. `benches/run schedule` runs its full-size simulations.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use jadeflow_schedule::{
    Budget, Capacity, Demand, PodOption, Slo, allocate, counter_offer,
    forktail::{self, Error, Moments, TaskTime},
    sim::{Experiment, ServiceTime},
};
use serde_json::{Value, json};

#[test]
fn budgets() {
    check("budget", |given| {
        let budget = budget(given, number(given, "alpha")).unwrap();
        json!({ "E": budget.mean, "V": budget.variance })
    });
    check("budget_from_cv2", |given| {
        let shape = forktail::shape(number(given, "cv2")).unwrap();
        let budget = budget(given, shape).unwrap();
        json!({ "E": budget.mean, "V": budget.variance, "alpha": shape })
    });
    check(
        "budget_invalid",
        |given| json!({ "error": budget(given, number(given, "alpha")).err().map(|_| "invalid") }),
    );
}

#[test]
fn predictions() {
    check("predict", |given| {
        let TaskTime { shape, scale } = TaskTime::fit(moments(given)).unwrap();
        json!({ "alpha": shape, "beta": scale, "x": predict(given) })
    });
    check("predict_heterogeneous", |given| {
        let tasks = Vec::from_iter(list(given, "tasks").map(|t| (moments(t), count(t, "count"))));
        json!({ "x": forktail::predict_heterogeneous(&tasks, number(given, "p")).unwrap() })
    });
}

#[test]
fn moments_of_the_slowest_queue() {
    check("max_moments", |given| match max_moments(given, number(given, "service_time")) {
        Err(Error::Unstable(_)) => json!({ "error": "unstable" }),
        moments => json!(moments.unwrap()),
    });
}

#[test]
fn the_papers_box_test() {
    let budget = |given: &Value| Moments { mean: number(given, "E"), variance: number(given, "V") };
    check("choose_box", |given| {
        let options = options(given);
        let is_feasible = |&index: &usize| {
            let task = max_moments(given, options[index].service_time);
            task.is_ok_and(|task| task.is_within(&budget(given)))
        };
        let feasible = Vec::from_iter((0..options.len()).filter(is_feasible));
        let chosen = feasible.iter().min_by(|a, b| options[**a].cost.total_cmp(&options[**b].cost));
        json!({ "feasible": feasible, "chosen": chosen })
    });
    check("box_is_unsafe", |given| {
        json!({
            "inside_box": moments(given).is_within(&budget(given)),
            "predicted": predict(given),
            "meets_slo": predict(given) <= number(given, "x"),
        })
    });
}

#[test]
fn pod_choices_and_counter_offers() {
    check("choose_quantile", |given| {
        let (demand, options) = (demand(given), options(given));
        let choose = |options: &[PodOption]| allocate(&demand, &like_nodes(given, options));
        let feasible = (0..options.len()).filter(|&i| choose(&options[i..=i]).is_some());
        let chosen = choose(&options).map(|allocations| allocations[0].option);
        json!({ "feasible": Vec::from_iter(feasible), "chosen": chosen })
    });
    check("counter_offer", |given| {
        let offer = counter_offer(&demand(given), &like_nodes(given, &options(given)));
        json!({ "max_lambda": offer.rate, "min_x": offer.latency, "max_n": offer.nodes })
    });
}

#[test]
fn queue_slack() {
    check("queue_slack", |given| {
        let subtask = task(given).split(count(given, "n"), Duration::ZERO);
        let service = &given["service"];
        let service =
            ServiceTime { mean: number(service, "mean"), sigma: service["sigma"].as_f64() };
        let quantile = service.quantile(subtask.probability());
        json!({ "service_quantile": quantile, "slack": subtask.latency().as_secs_f64() - quantile })
    });
}

#[test]
fn a_small_simulation() {
    /// A tenth of the jobs, and so √10 times the tolerance.
    const JOBS: usize = 10_000;
    let is_chosen = |case: &Value| case["input"]["N"] == 10 && case["input"]["load"] == 0.45;
    let case = cases("simulation").into_iter().find(is_chosen).unwrap();
    let found = Experiment { clusters: 10, nodes: 32, load: 0.45, jobs: JOBS }.run(1).unwrap();
    for (name, found) in [
        ("task_mean", found.task.mean),
        ("task_variance", found.task.variance),
        ("job_mean", found.job_mean),
        ("job_p99", found.job_p99),
    ] {
        let tolerance = number(&case["abs_tol"], name) * 10_f64.sqrt();
        assert!((found - number(&case["expected"], name)).abs() <= tolerance, "{name}: {found}");
    }
}

/// Checks that `compute` turns each input of a section into what is expected.
fn check(section: &str, compute: impl Fn(&Value) -> Value) {
    for case in cases(section) {
        let found = compute(&case["input"]);
        for (name, expected) in case["expected"].as_object().unwrap() {
            let agrees = match (found[name].as_f64(), expected.as_f64()) {
                (Some(a), Some(b)) => (a - b).abs() <= number(&case, "rel_tol") * b.abs(),
                _ => found[name] == *expected,
            };
            assert!(agrees, "{section}: found {found} for {case}");
        }
    }
}

fn cases(section: &str) -> Vec<Value> {
    let mut sections: Value = serde_json::from_str(include_str!("slo.json")).unwrap();
    serde_json::from_value(sections[section].take()).unwrap()
}

fn number(given: &Value, name: &str) -> f64 {
    given[name].as_f64().unwrap()
}

fn count(given: &Value, name: &str) -> usize {
    number(given, name) as usize
}

fn list<'a>(given: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> {
    given[name].as_array().unwrap().iter()
}

fn moments(given: &Value) -> Moments {
    Moments { mean: number(given, "mean"), variance: number(given, "variance") }
}

fn predict(given: &Value) -> f64 {
    forktail::predict(moments(given), count(given, "N"), number(given, "p")).unwrap()
}

fn budget(given: &Value, shape: f64) -> Result<Moments, Error> {
    forktail::budget(number(given, "x"), number(given, "p"), count(given, "N"), shape)
}

fn max_moments(given: &Value, service_time: f64) -> Result<Moments, Error> {
    forktail::max_moments(service_time, number(given, "lambda"), count(given, "n"))
}

/// One cluster's share of the job.
fn task(given: &Value) -> Budget {
    let slo = Slo::new(number(given, "p") * 100.0, Duration::from_secs_f64(number(given, "x")));
    Budget::new(slo.unwrap(), Duration::MAX).split(count(given, "N"), Duration::ZERO)
}

fn demand(given: &Value) -> Demand {
    Demand {
        rate: number(given, "lambda"),
        latency: number(given, "x"),
        probability: task(given).probability(),
        nodes: count(given, "n"),
    }
}

fn options(given: &Value) -> Vec<PodOption> {
    let option = |c| PodOption { service_time: number(c, "service_time"), cost: number(c, "cost") };
    list(given, "configs").map(option).collect()
}

fn like_nodes(given: &Value, options: &[PodOption]) -> Vec<Capacity> {
    let node =
        Capacity { options: options.to_vec(), pods: 1, spare_load: f64::INFINITY, other_load: 0.0 };
    vec![node; count(given, "n")]
}
