//! Subtasks that are held in their pods, by a step that waits at a gate.

use std::{sync::Arc, time::Duration};

use jadeflow::{
    Client, Graph, Hints, Host, Registry, Sensor, Task, TaskRun, Topology, Value,
    flow::{self, Batch, Operator, Output, Schema},
    issue_certificates, minutes, sum,
};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
    task::JoinHandle,
};

use super::plant;

/// Says on which host it has rows, and keeps them until it is let through.
struct Gate {
    schema: Schema,
    host: &'static str,
    keeper: Keeper,
}

#[derive(Clone)]
struct Keeper {
    arrivals: mpsc::UnboundedSender<&'static str>,
    /// It is closed to let all through.
    barrier: Arc<Semaphore>,
    runtime: Handle,
}

impl Operator for Gate {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), flow::Error> {
        _ = self.keeper.arrivals.send(self.host);
        _ = self.keeper.runtime.block_on(self.keeper.barrier.acquire());
        output.emit(batch)
    }
}

impl Keeper {
    fn new() -> (Self, mpsc::UnboundedReceiver<&'static str>) {
        let (arrivals, arrived) = mpsc::unbounded_channel();
        (
            Self { arrivals, barrier: Arc::new(Semaphore::new(0)), runtime: Handle::current() },
            arrived,
        )
    }

    fn code(&self, host: &'static str) -> Registry {
        let keeper = self.clone();
        jadeflow::registry().operator_from("gate", move |_, build| {
            Some(Gate { schema: build.input.clone(), host, keeper: keeper.clone() })
        })
    }

    async fn start(&self, topology: &Topology, host: &'static str) -> Host {
        issue_certificates(topology).unwrap();
        Host::builder(topology.clone()).name(host).registry(self.code(host)).start().await.unwrap()
    }

    /// The school's total, by way of a gate that is said to take a minute.
    fn graph(&self) -> Graph {
        let graph = Graph::new().with(self.code("client"));
        let total = graph
            .source(<Sensor>::named("power"))
            .run_on("school")
            .key_by([])
            .aggregate([sum("value")]);
        _ = total
            .step("gate", ())
            .hints(Hints { time: Some(minutes(1)), ..Hints::default() })
            .named("gate");
        graph
    }
}

/// Runs a task once its gate would be on `node`.
async fn begin(
    client: &Client,
    task: Task,
    node: &str,
) -> JoinHandle<Result<TaskRun, jadeflow::Error>> {
    let is_there =
        async || client.explain_task(&task).await.is_ok_and(|it| it.subtasks[1].node == node);
    let wait = async {
        while !is_there().await {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(minutes(3), wait).await.unwrap();
    let client = client.clone();
    tokio::spawn(async move { client.run_task(&task).await })
}

fn total(run: &TaskRun) -> Option<f64> {
    run.tables[0].column("sum").unwrap().into_iter().next().and_then(Value::number)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subtask_whose_host_is_lost_is_placed_again() {
    let (site, (keeper, mut arrived)) = (plant(""), Keeper::new());
    let topology = Topology::load(site.path("topology.toml")).unwrap();
    let _hosts = (keeper.start(&topology, "north").await, keeper.start(&topology, "school").await);
    let rack = keeper.start(&topology, "rack").await;
    let client = Client::connect(&topology).await.unwrap();

    let run =
        begin(&client, Task::time_sensitive("total", &keeper.graph(), minutes(10)), "rack").await;
    let first = arrived.recv().await;
    drop(rack);
    // On a machine that is very busy, the server may have been silent just then.
    if first == Some("rack") {
        assert_eq!(arrived.recv().await, Some("school"));
    }
    keeper.barrier.close();
    let run = run.await.unwrap().unwrap();
    assert_eq!((total(&run), &*run.placement.subtasks[1].node), (Some(6.0), "school"));
    assert_eq!(
        run.setbacks.iter().any(|it| it.contains("gate on rack")),
        first == Some("rack"),
        "{run:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn batch_work_holds_up_no_other_and_nothing_holds_up_control_work() {
    let (site, (keeper, mut arrived)) = (plant(""), Keeper::new());
    site.edit("topology.toml", "[nodes.school]\n", "[nodes.school]\npods = 1\n");
    let topology = Topology::load(site.path("topology.toml")).unwrap();
    let _hosts = (keeper.start(&topology, "north").await, keeper.start(&topology, "school").await);
    let (client, graph) = (Client::connect(&topology).await.unwrap(), keeper.graph());

    // Each reaches its gate while those before it hold the node's one pod of their kind.
    let mut runs = Vec::new();
    for task in [
        Task::batch("total", &graph),
        Task::time_sensitive("total", &graph, minutes(10)),
        Task::control("total", &graph, minutes(10)),
    ] {
        runs.push(begin(&client, task, "school").await);
        assert_eq!(tokio::time::timeout(minutes(3), arrived.recv()).await, Ok(Some("school")));
    }
    keeper.barrier.close();
    for run in runs {
        assert_eq!(total(&run.await.unwrap().unwrap()), Some(6.0));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_lacks_a_step_is_passed_over_and_a_run_times_out_in_plain_words() {
    let (site, (keeper, _)) = (plant(""), Keeper::new());
    let topology = Topology::load(site.path("topology.toml")).unwrap();
    let _hosts = (keeper.start(&topology, "north").await, keeper.start(&topology, "school").await);
    let _rack = Host::builder(topology.clone()).name("rack").start().await.unwrap();
    let client = Client::connect(&topology).await.unwrap();

    let task = Task::batch("total", &keeper.graph()).timeout(Duration::from_millis(300));
    let outcome = begin(&client, task, "school").await.await.unwrap();
    keeper.barrier.close();
    crate::support::assert_mentions(
        &outcome.unwrap_err().to_string(),
        &["timed out after 300ms", "on school"],
    );
}
