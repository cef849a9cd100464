//! The live schedule benchmarks. Each prints JSON, and any other arguments are a `jadeflow` command.
//!
//! - `fleet mixed ORDER LOAD SECONDS`: the share of misses of each type of job.
//! - `fleet triple`: a service's p99 and pods before, during and after three times its load.
//! - `fleet overhead`: the latency of a job over 1,000 nodes in this process.

use std::{cell::RefCell, collections::BTreeMap, process::ExitCode, time::Duration};

use jadeflow::{App, Host, Load, Service, Slo, Value, seconds};
use jadeflow_benches::fleet::{Fleet, Outcome, Place, SERVICE_TIME, Sleep, sleepy_graph};
use serde_json::json;

fn main() -> Outcome<ExitCode> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    let figures = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["mixed", order, load, length] => {
            runtime()?.block_on(mixed(order, load.parse()?, seconds(length.parse()?)))
        }
        ["triple"] => runtime()?.block_on(triple()),
        ["overhead"] => runtime()?.block_on(overhead()),
        _ => return Ok(App::new().operator::<Sleep>().main()),
    };
    println!("{}", figures?);
    Ok(ExitCode::SUCCESS)
}

/// Sixteen nodes on four hosts, as `ROW/COLUMN` in a square.
fn square(node_settings: &str) -> Outcome<Fleet> {
    let place = |n: usize| Place {
        host: Some(n / 4),
        cluster: 0,
        area: format!("all/{}/{}", n / 4, n % 4),
    };
    let mut fleet = Fleet::write(&Vec::from_iter((0..16).map(place)), node_settings)?;
    fleet.spawn()?;
    Ok(fleet)
}

/// Jobs on demand, with fan-outs of 1, 4 and 16 that bring equal shares of the work, in two equally likely classes.
async fn mixed(order: &str, load: f64, length: Duration) -> Outcome<serde_json::Value> {
    const CLASSES: [(&str, u32); 2] = [("tight", 15), ("lax", 30)];
    let fleet = square(&format!("pods = 1, queue = '{order}',"))?;
    let client = fleet.connect().await?;
    let graph = sleepy_graph();
    let tallies = RefCell::new(BTreeMap::<String, [f64; 2]>::new());
    let job = |number: u64| {
        let ((class, service_times), row, column) =
            (CLASSES[number as usize % 2], number >> 1 & 3, number >> 3 & 3);
        let (fanout, area) = match (number >> 5) % 21 {
            0 => (16, "all".to_owned()),
            1..=4 => (4, format!("all/{row}")),
            _ => (1, format!("all/{row}/{column}")),
        };
        let slo = Slo::p99(SERVICE_TIME * service_times);
        let (call, tallies) = (client.job(&graph).area(area).slo(slo), &tallies);
        async move {
            let outcome = call.await;
            let mut tallies = tallies.borrow_mut();
            let [jobs, misses] = tallies.entry(format!("{class} {fanout}")).or_default();
            *jobs += 1.0;
            *misses += f64::from(!outcome.as_ref().is_ok_and(|answer| answer.is_within_slo()));
            outcome
        }
    };
    let mean_fanout = 48.0 / 21.0;
    let rate = load * 16.0 / mean_fanout / SERVICE_TIME.as_secs_f64();
    Load { rate, length: length / 10, seed: 1 }.run(job).await?;
    tallies.borrow_mut().clear();
    Load { rate, length, seed: 2 }.run(job).await?;
    Ok(tallies.take().into_iter().map(|(kind, [jobs, misses])| (kind, misses / jobs)).collect())
}

/// Four nodes, whose promised rate keeps 1.5 pods busy on each.
async fn triple() -> Outcome<serde_json::Value> {
    let (fleet, rate, latency) = (square("pods = 16,")?, 150.0, SERVICE_TIME * 12);
    let client = fleet.connect().await?;
    let kind =
        jadeflow::PodConfig { service_time: Some(SERVICE_TIME.into()), ..Default::default() };
    let service = Service::new("total", &sleepy_graph(), rate).area("all/0").slo(Slo::p99(latency));
    client.deploy(service.pod(kind)).await?;
    let phases =
        [("before", 1.0, 15), ("surge", 3.0, 10), ("tripled", 3.0, 20), ("after", 1.0, 25)];
    let mut figures = json!({ "slo_ms": milliseconds(latency) });
    for ((phase, factor, length), seed) in phases.into_iter().zip(1..) {
        let load = Load { rate: factor * rate, length: seconds(length), seed };
        let report = load.run(|_| client.call("total")).await?;
        figures[phase] = json!({
            "p99_ms": report.latency(99.0).map(milliseconds),
            "misses": report.misses as f64 / report.sent as f64,
            "pods": client.status().await?.pods("total"),
        });
    }
    Ok(figures)
}

/// The default query, one at a time.
async fn overhead() -> Outcome<serde_json::Value> {
    const JOBS: usize = 1000;
    let place =
        |n: usize| Place { host: None, cluster: n / 100, area: format!("{}/{}", n / 100, n % 100) };
    let fleet = Fleet::write(&Vec::from_iter((0..1000).map(place)), "")?;
    let host = Host::builder(fleet.topology.clone()).start().await?;
    let (client, mut latencies) = (fleet.connect().await?, Vec::new());
    for _ in 0..JOBS {
        let answer = client.query("power").await?;
        if answer.table.rows().next().is_none_or(|row| row[0] != Value::Number(96_000.0)) {
            return Err(format!("a wrong answer: {answer:?}").into());
        }
        latencies.push(milliseconds(answer.latency));
    }
    host.shutdown().await;
    latencies.sort_by(f64::total_cmp);
    Ok(json!({ "p50_ms": latencies[JOBS / 2], "p99_ms": latencies[JOBS * 99 / 100] }))
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
