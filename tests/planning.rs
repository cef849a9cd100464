//! `plan` and `sim`.

use serde_json::Value;

use crate::support::{Site, assert_mentions};

const SMALL: &str = "--nodes 8 --fanout 1,8 --duration 2000s";

#[test]
fn a_budget_and_a_prediction_undo_each_other() {
    let budget = json("plan budget --latency 30 --percentile 99 --fanout 100 --cv2 0.082");
    assert_close(&budget["mean"], 10.216_780_823_951_23);
    assert_close(&budget["variance"], 8.559_374_053_181_912);
    let moments = format!("--mean {} --variance {}", budget["mean"], budget["variance"]);
    assert_close(
        &json(&format!("plan predict {moments} --fanout 100 --percentile 99"))["latency"],
        30.0,
    );
}

#[test]
fn a_service_gets_the_cheapest_pods_that_meet_its_slo() {
    let plan =
        |slo| json(&format!("plan service --rate 80 --slo {slo} --pod 10ms:3,20ms --nodes 20"));
    let (loose, tight) = (plan("p99=1s"), plan("p99=100ms"));
    assert_eq!((&loose["service_time_ms"], &loose["cost"]), (&20.0.into(), &40.0.into()));
    assert_eq!((&tight["service_time_ms"], &tight["pods_per_node"]), (&10.0.into(), &2.into()));
}

#[test]
fn an_impossible_slo_gets_offers_that_can_be_taken_up() {
    let plan = "plan service --pod 10ms --max-pods 1";
    let refusal =
        Site::empty().run(&format!("{plan} --rate 20 --slo p99=90ms --nodes 50 --format json"));
    refusal.assert_refused(1, &["p99=90ms cannot be met"]);
    let offers = refusal.json()["offers"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(offers.iter().map(|o| &o["change"])), ["rate", "latency", "nodes"]);
    for offer in offers {
        let (rate, latency, nodes) = (&offer["rate"], &offer["latency_ms"], &offer["nodes"]);
        json(&format!("{plan} --rate {rate} --slo p99={latency}ms --nodes {nodes}"));
    }
}

#[test]
fn nonsense_gets_a_plain_error() {
    let site = Site::empty();
    for (command, complaint) in [
        ("plan predict --mean 1 --variance 1 --fanout 10 --percentile 100", "percentile"),
        ("plan predict --mean -1 --variance 1 --fanout 10 --percentile 99", "mean"),
        ("plan predict --mean 1 --variance 1e-9 --fanout 10 --percentile 99", "model covers"),
        ("plan budget --latency 30 --percentile 0 --fanout 10 --cv2 1", "percentile"),
        ("plan budget --latency NaN --percentile 99 --fanout 10 --cv2 1", "latency"),
        ("plan budget --latency 30 --percentile 99 --fanout 0 --cv2 1", "fan-out"),
        ("plan service --rate 100 --slo p99=1s --pod 10ms --max-pods 1", "unstable"),
        ("sim paper --load 1", "unstable"),
        ("sim paper --jobs 999999999999", "jobs"),
        ("sim q --load 0.5,1.2", "unstable"),
        ("sim q --load NaN", "load"),
        ("sim q --nodes 10", "fan-out"),
        ("sim h --duration 2000h", "subtasks"),
        ("sim s --scaler hpa:0.5:0:10", "period"),
        ("sim predict --sigma 40", "sigma"),
    ] {
        site.run(command).assert_refused(2, &[complaint]);
    }
}

#[test]
fn a_seed_fixes_the_result_and_every_policy_gets_the_same_jobs() {
    let rows = |seed| json(&format!("sim q {SMALL} --policy fifo,deadline --seed {seed}"));
    let first = rows(1);
    assert!(first == rows(1) && first != rows(2));
    assert_eq!(first[0]["jobs"], first[1]["jobs"]);
    assert!(first[0]["missed_percent"].as_f64() > first[1]["missed_percent"].as_f64());
}

#[test]
fn the_highest_load_is_one_that_meets_every_slo() {
    let rows = json(&format!("sim q {SMALL} --highest --load 0.95,0.1,0.2 --by-type"));
    let rows = rows.as_array().unwrap();
    assert!(rows.len() == 4 && rows.iter().all(|row| row["load"] == 0.2 && row["met"] == true));
}

#[test]
fn every_simulation_prints_csv() {
    for (simulation, column) in [
        ("paper --clusters 2 --nodes 3 --jobs 100", "job_p99"),
        ("h --nodes 2 --fanout 2 --duration 100s --policy priority,edf,tailguard", "met"),
        ("s --duration 30s --scaler hpa:0.7:2:10", "pods"),
        ("predict --fanout 1 --jobs 1000", "basis"),
    ] {
        let csv = Site::empty().run(&format!("sim {simulation} --format csv")).succeeded().stdout;
        assert!(csv.contains(column) && csv.lines().count() > 1, "{csv}");
    }
}

#[test]
fn the_chart_names_each_policy() {
    let site = Site::empty();
    let command = format!("sim q {SMALL} --policy fifo,deadline --load 0.3,0.9 --svg");
    site.run(&format!("{command} chart.svg")).succeeded();
    assert_mentions(&site.read("chart.svg"), &["<svg", "p99.9", "fifo", "deadline", "</svg>"]);
    site.run(&format!("{command} absent/chart.svg")).assert_refused(1, &["cannot write"]);
}

#[track_caller]
fn json(command: &str) -> Value {
    Site::empty().run(&format!("{command} --format json")).succeeded().json()
}

#[track_caller]
fn assert_close(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 1e-7, "{found} is not {expected}");
}
