//! Fleets for the schedule benchmarks. Their subtasks sleep, since two cores cannot stand in for many.

use std::{
    error::Error,
    fmt::Write,
    fs,
    net::UdpSocket,
    process::{Child, Command},
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use jadeflow::{
    Client, Graph, Sensor, Topology,
    flow::{self, Batch, Build, BuildOperator, Operator, Output, Placement, Schema, Settings},
    issue_certificates, sum,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tempfile::TempDir;

/// What can go wrong in a benchmark.
pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The mean time of a subtask that sleeps.
pub const SERVICE_TIME: Duration = Duration::from_millis(10);

/// A step that sleeps for an exponential time. Each host draws its own seeded series.
pub struct Sleep(Schema);

impl BuildOperator for Sleep {
    const NAME: &'static str = "sleep";

    fn build(_: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        Some(Self(build.input.clone()))
    }
}

impl Operator for Sleep {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), flow::Error> {
        static DRAWS: AtomicU64 = AtomicU64::new(0);
        let host = std::env::args().flat_map(String::into_bytes).last().unwrap_or_default();
        let seed = u64::from(host) << 56 | DRAWS.fetch_add(1, Ordering::Relaxed);
        let share: f64 = Pcg64::seed_from_u64(seed).random();
        std::thread::sleep(SERVICE_TIME.mul_f64(-(-share).ln_1p()));
        output.emit(batch)
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}

/// Sums the sensor `power`, after one sleep on each node.
pub fn sleepy_graph() -> Graph {
    let graph = Graph::new().operator::<Sleep>();
    let power = graph.source(<Sensor>::named("power"));
    _ = power.step(Sleep::NAME, ()).key_by([]).aggregate([sum("value")]);
    graph
}

/// A topology in a folder of its own, and the processes that run it. They end with it.
pub struct Fleet {
    /// Each node has the sensor `power`, with a day of quarter-hourly readings.
    pub topology: Topology,
    processes: Vec<Child>,
    _folder: TempDir,
}

/// Where a node is.
pub struct Place {
    /// Its host, or none for the Master's.
    pub host: Option<usize>,
    /// Its cluster.
    pub cluster: usize,
    /// Its area.
    pub area: String,
}

impl Fleet {
    /// Writes a topology with a node in each place. Clusters run on the host `hub`, if any node has a
    /// host of its own, and else beside the Master.
    pub fn write(places: &[Place], node_settings: &str) -> Outcome<Self> {
        let folder = TempDir::new()?;
        let rows = (0..96).map(|quarter| format!("{},1\n", 1_704_067_200 + quarter * 900));
        fs::write(folder.path().join("power.csv"), format!("ts,kw\n{}", String::from_iter(rows)))?;
        let mut tables = std::collections::BTreeSet::new();
        let mut text = "master.host = 'cloud'\n".to_owned();
        for (number, Place { host, cluster, area }) in places.iter().enumerate() {
            let parent = if host.is_some() { "hub" } else { "cloud" };
            let host = host.map_or(parent.to_owned(), |host| format!("edge{host}"));
            for name in
                ["cloud", parent, &host].into_iter().filter(|name| tables.insert(name.to_string()))
            {
                let address = UdpSocket::bind("127.0.0.1:0")?.local_addr()?;
                writeln!(text, "hosts.{name}.address = '{address}'")?;
            }
            if tables.insert(cluster.to_string()) {
                writeln!(text, "clusters.c{cluster}.host = '{parent}'")?;
            }
            writeln!(
                text,
                "nodes.n{number} = {{ host = '{host}', cluster = 'c{cluster}', area = '{area}', {node_settings} \
                 sensors.power.source = {{ type = 'file', path = 'power.csv' }} }}"
            )?;
        }
        let file = folder.path().join("topology.toml");
        fs::write(&file, text)?;
        Ok(Self { topology: Topology::load(file)?, processes: Vec::new(), _folder: folder })
    }

    /// Runs each host as a process of this binary, which must be a `jadeflow::App`.
    pub fn spawn(&mut self) -> Outcome {
        issue_certificates(&self.topology)?;
        for host in self.topology.hosts.keys() {
            let mut command = Command::new(std::env::current_exe()?);
            command.arg("up").arg("-t").arg(self.topology.file()).args(["--host", host]);
            self.processes.push(command.env("JADEFLOW_LOG", "error").spawn()?);
        }
        Ok(())
    }

    /// A client, once every node answers.
    pub async fn connect(&self) -> Outcome<Client> {
        let client = Client::connect(&self.topology).await?;
        for _ in 0..600 {
            if client.query("power").await.is_ok_and(|answer| answer.is_complete()) {
                return Ok(client);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err("the fleet did not come up".into())
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for process in &mut self.processes {
            _ = process.kill().and_then(|()| process.wait());
        }
    }
}
