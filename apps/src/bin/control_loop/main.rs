//! An example: a thermostat that must act within 10 ms, on a node that heavy work keeps busy.
//!
//! It runs the loop alone, beside that work as batch, and beside the same work as time-sensitive, and
//! prints its misses. The one argument is how many seconds each of the three is to last.

use std::{error::Error, fs, net::UdpSocket, time::Duration};

use jadeflow::{
    Client, Graph, Host, Input, Reading, Sensor, SensorState, Sliding, Task, Topology, flow, hours,
    millis, minutes, quantile, seconds,
};
use tokio::{sync::watch, task::JoinSet, time::sleep};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The sink that closes the loop. It holds the share of full power.
#[derive(Clone, Default)]
struct Heater(watch::Sender<f64>);

impl flow::OpenSink for Heater {
    fn open_appender(
        &self,
        _: &flow::Schema,
        _: Option<&flow::Position>,
    ) -> Result<Box<dyn flow::Appender>, flow::Error> {
        Ok(Box::new(self.clone()))
    }
}

impl flow::Appender for Heater {
    fn append(&mut self, batches: &[flow::Batch]) -> Result<flow::Position, flow::Error> {
        let heats = batches.iter().flat_map(|batch| batch.columns()[0].values());
        heats.filter_map(|heat| heat.number()).for_each(|heat| _ = self.0.send_replace(heat));
        Ok(flow::Position::default())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let span = seconds(std::env::args().nth(1).map_or(Ok(10), |text| text.parse())?);
    let folder = tempfile::tempdir()?;
    let address = UdpSocket::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let text = include_str!("topology.toml").replace("HUB_ADDRESS", &address);
    fs::write(folder.path().join("thermostat.toml"), include_str!("thermostat.toml"))?;
    let topology = Topology::parse(&text, folder.path().join("topology.toml"))?;

    let (heater, water) = (Heater::default(), watch::Sender::new(55.0));
    let sink = heater.clone();
    let registry = jadeflow::registry().sink("heater", move |_, _| Some(Box::new(sink.clone())));
    let host = Host::builder(topology.clone()).registry(registry).start().await?;
    let boiler = tokio::spawn(boil(host.input("temperature")?, heater, water.clone()));
    let client = Client::connect(&topology).await?;
    while !is_ready(&client).await? {
        sleep(millis(200)).await;
    }

    let graph = Graph::new();
    let daily = graph.source(<Sensor>::named("power")).window(Sliding::of(hours(24), hours(1)));
    _ = daily.aggregate([quantile("value", 0.95)]);
    println!(
        "{:<22}{:>7}{:>8}{:>9}{:>12}{:>8}",
        "beside", "runs", "misses", "missed", "heavy_runs", "water"
    );
    for (name, heavy) in [
        ("nothing", None),
        ("batch work", Some(Task::batch("peaks", &graph))),
        ("time-sensitive work", Some(Task::time_sensitive("peaks", &graph, minutes(10)))),
    ] {
        let before = count(&client).await?;
        let heavy_runs = keep_busy(&client, heavy, span).await?;
        let after = count(&client).await?;
        let (runs, misses) = (after.0 - before.0, after.1 - before.1);
        let (missed, water) = (100.0 * misses as f64 / runs as f64, *water.borrow());
        println!("{name:<22}{runs:>7}{misses:>8}{missed:>8.2}%{heavy_runs:>12}{water:>6.1}°C");
    }
    boiler.abort();
    host.shutdown().await;
    Ok(())
}

/// The water warms with the heater, and cools towards the room.
async fn boil(thermometer: Input, heater: Heater, water: watch::Sender<f64>) -> Option<()> {
    loop {
        sleep(millis(20)).await;
        water.send_modify(|degrees| {
            *degrees += 0.08 * *heater.0.borrow() - 0.001 * (*degrees - 20.0)
        });
        let reading = Reading::now("", *water.borrow());
        thermometer.send(reading).await.ok()?;
    }
}

/// Keeps twice as many runs of a task under way as there are cores. Returns how many have ended.
async fn keep_busy(client: &Client, task: Option<Task>, span: Duration) -> Outcome<u64> {
    let (mut under_way, mut ended) = (JoinSet::new(), 0);
    let (wanted, mut time_up) =
        (2 * std::thread::available_parallelism()?.get(), Box::pin(sleep(span)));
    loop {
        while let Some(task) = task.clone().filter(|_| under_way.len() < wanted) {
            let client = client.clone();
            under_way.spawn(async move { client.run_task(&task).await });
        }
        tokio::select! {
            () = &mut time_up => return Ok(ended),
            Some(run) = under_way.join_next() => ended += run?.map(|_| 1)?,
        }
    }
}

/// Whether the meters' history is stored, and the thermostat runs.
async fn is_ready(client: &Client) -> Outcome<bool> {
    let status = client.status().await?;
    let mut sensors = status.nodes().flat_map(|node| &node.sensors);
    Ok(sensors.all(|it| it.state == SensorState::Ready)
        && status.tasks().any(|(_, it)| it.runs > it.misses))
}

/// The thermostat's runs so far, and its misses.
async fn count(client: &Client) -> Outcome<(u64, u64)> {
    let status = client.status().await?;
    let (_, thermostat) = status.tasks().next().ok_or("the cluster does not answer")?;
    Ok((thermostat.runs, thermostat.misses))
}
