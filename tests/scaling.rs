//! Pods, queues and cancellation under load, with subtasks that sleep or wait for the test.

use std::{
    assert_matches,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use jadeflow::{
    Client, Error, Graph, Host, Load, PodConfig, Sensor, Service, Slo, Topology, Value,
    flow::{self, Batch, Operator, Output, Placement, Schema},
    minutes, seconds, sum,
};
use tokio::{sync::Semaphore, time::sleep};

use crate::support::Site;

const NAP: Duration = Duration::from_millis(50);

/// Passes rows on once its closure has returned.
struct Delay(Schema, Arc<dyn Fn() + Send + Sync>);

impl Operator for Delay {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), flow::Error> {
        self.1();
        output.emit(batch)
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}

/// The two nodes with so many `pods` each, and a graph that sums their power after a `delay`.
async fn start(
    pods: usize,
    delay: impl Fn() + Send + Sync + 'static,
) -> (Site, Host, Client, Graph) {
    let site = Site::with_two_nodes("");
    site.edit("topology.toml", "cluster = 'north'", &format!("cluster = 'north'\npods = {pods}"));
    let delay = Arc::new(delay);
    let registry = jadeflow::registry()
        .operator_from("delay", move |_, build| Some(Delay(build.input.clone(), delay.clone())));
    let graph = Graph::new().with(registry.clone());
    let power = graph.source(<Sensor>::named("power"));
    _ = power.step("delay", ()).key_by([]).aggregate([sum("value")]);

    let topology = Topology::load(site.path("topology.toml")).unwrap();
    let host = Host::builder(topology.clone()).registry(registry).start().await.unwrap();
    site.whole_answer("power");
    let client = Client::connect(&topology).await.unwrap();
    (site, host, client, graph)
}

/// A delay that counts its `runs`, and lasts until the `gate` is closed.
fn wait_at(gate: Arc<Semaphore>, runs: Arc<AtomicUsize>) -> impl Fn() + Send + Sync {
    move || {
        runs.fetch_add(1, Ordering::SeqCst);
        while !gate.is_closed() {
            std::thread::sleep(NAP);
        }
    }
}

fn quick_graph() -> Graph {
    let graph = Graph::new();
    _ = graph.source(<Sensor>::named("power")).key_by([]).aggregate([sum("value")]);
    graph
}

/// The limit only keeps a broken build from hanging.
async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(NAP).await;
        }
    };
    tokio::time::timeout(minutes(3), wait).await.expect("it never happened");
}

#[tokio::test]
async fn pods_grow_when_the_load_triples_and_shrink_afterwards() {
    let (_site, _host, client, graph) = start(16, || std::thread::sleep(NAP)).await;
    let kind = PodConfig { service_time: Some(NAP.into()), ..PodConfig::default() };
    let service = Service::new("total", &graph, 24.0).slo(Slo::p99(seconds(2))).timeout(minutes(3));
    client.deploy(service.pod(kind)).await.unwrap();
    let pods = async || client.status().await.unwrap().pods("total");
    // On each node, the promised rate keeps 1.2 pods busy, and three times that 3.6.
    eventually(async || pods().await == 2 * 2).await;

    let checked_call = |_| async {
        let answer = client.call("total").await?;
        assert!(answer.table.rows().eq([[Value::Number(36.0)]]), "{answer:?}");
        Ok(answer)
    };
    eventually(async || {
        let report =
            Load { rate: 72.0, length: seconds(3), seed: 1 }.run(checked_call).await.unwrap();
        assert_eq!((report.partial, report.refused, report.failed), (0, 0, 0));
        pods().await >= 2 * 4
    })
    .await;
    eventually(async || pods().await == 2 * 2).await;
}

#[tokio::test]
async fn a_dropped_job_never_runs_on_the_nodes() {
    let (gate, runs) = (Arc::new(Semaphore::new(0)), Arc::new(AtomicUsize::new(0)));
    let (_site, _host, client, graph) = start(1, wait_at(gate.clone(), runs.clone())).await;
    let job = || client.job(&graph).timeout(minutes(3)).into_future();
    let blocker = tokio::spawn(job());
    eventually(async || runs.load(Ordering::SeqCst) == 2).await;

    tokio::time::timeout(seconds(1), job()).await.expect_err("the only pod is busy");
    // Each look at the status goes the way that the withdrawal has to, one tier further each time.
    for _ in 0..20 {
        client.status().await.unwrap();
    }
    gate.close();
    assert!(blocker.await.unwrap().unwrap().is_complete() && job().await.unwrap().is_complete());
    assert_eq!(runs.load(Ordering::SeqCst), 2 * 2);
}

#[tokio::test]
async fn a_queue_that_outlasts_the_timeout_refuses_more_and_then_recovers() {
    let (_site, _host, client, graph) = start(1, || std::thread::sleep(4 * NAP)).await;
    let job = |timeout| client.job(&graph).timeout(timeout).into_future();
    job(minutes(3)).await.unwrap();
    eventually(async || {
        let burst = Vec::from_iter((0..60).map(|_| tokio::spawn(job(seconds(2)))));
        let mut refused = 0;
        for job in burst {
            refused += usize::from(matches!(job.await.unwrap(), Err(Error::Overloaded)));
        }
        refused > 0
    })
    .await;
    assert!(job(minutes(3)).await.unwrap().is_complete());
}

#[tokio::test]
async fn a_service_answers_while_other_work_holds_every_pod() {
    let (gate, runs) = (Arc::new(Semaphore::new(0)), Arc::new(AtomicUsize::new(0)));
    let (_site, _host, client, blocked) = start(1, wait_at(gate.clone(), runs.clone())).await;
    client
        .deploy(Service::new("total", &quick_graph(), 0.1).slo(Slo::p99(minutes(1))))
        .await
        .unwrap();
    let blocker = tokio::spawn(client.job(&blocked).timeout(minutes(3)).into_future());
    eventually(async || runs.load(Ordering::SeqCst) == 2).await;

    let answer = client.call("total").await;
    let was_blocked = !blocker.is_finished();
    gate.close();
    assert!(was_blocked && answer.unwrap().is_complete());
}

#[tokio::test]
async fn a_replacement_is_judged_by_its_own_subtasks() {
    let (_site, _host, client, slow) = start(1, || std::thread::sleep(8 * NAP)).await;
    let service = |graph| Service::new("total", graph, 2.5).slo(Slo::p99(minutes(1)));
    let quick = quick_graph();
    client.deploy(service(&quick)).await.unwrap();
    for _ in 0..100 {
        client.call("total").await.unwrap();
    }
    assert_matches!(client.deploy(service(&slow)).await, Err(Error::Declined(_)));
    assert!(client.call("total").await.unwrap().is_complete());
}
