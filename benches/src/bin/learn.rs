//! Jadeflow's side of the learn benchmarks, and linfa's: `learn MODE ELEC2_CSV`.
//!
//! `plain`, `default`, `synced` and `linfa` print the rows predicted and learned in a second.
//! `live` prints the status of a model that five processes learned in real time.

use std::{
    fmt::Write,
    fs,
    hint::black_box,
    net::SocketAddr,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use jadeflow::{
    Client, Host, Reading, Timestamp, Topology, issue_certificates,
    learn::{Design, GaussianNb, Label, Learner, Model, ModelType, Network, Policy},
};
use jadeflow_benches::fleet::Outcome;
use linfa::{
    DatasetView, ParamGuard,
    traits::{Fit, FitWith, Predict},
};
use ndarray::{Array1, Array2, Axis};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tokio::{net::UdpSocket, sync::mpsc};

const COLUMNS: [&str; 7] =
    ["period", "nswprice", "nswdemand", "vicprice", "vicdemand", "transfer", "class"];
const FEATURES: usize = 6;
/// The time between two rows of a live run.
const TICK: Duration = Duration::from_millis(10);
/// linfa-bayes panics on a class of one row, so it is given this many to start from.
const WARM_ROWS: usize = 48;

type Row = [f64; COLUMNS.len()];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [mode, file, rest @ ..] = &Vec::from_iter(arguments.iter().map(String::as_str))[..] else {
        return Err("usage: learn MODE ELEC2_CSV".into());
    };
    let cells = fs::read_to_string(file)?;
    let cells = cells.lines().skip(1).flat_map(|line| line.split(',')).map(str::parse);
    let cells: Vec<f64> = cells.collect::<Result<_, _>>()?;
    let rows = cells.as_chunks().0;
    match (*mode, rest) {
        ("plain", []) => time(rows, plain),
        ("default", []) => time(rows, |rows| default(rows, false)),
        ("synced", []) => time(rows, |rows| default(rows, true)),
        ("linfa", []) => time(rows, linfa),
        ("live", []) => live(file, rows).await,
        ("node", [topology, node, start]) => {
            feed(rows, topology, node.parse()?, start.parse()?).await
        }
        _ => Err("unknown mode".into()),
    }
}

/// Repeats a pass over the rows for a second.
fn time(rows: &[Row], pass: impl Fn(&[Row]) -> Outcome) -> Outcome {
    let (started, mut done) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_secs(1) {
        pass(rows)?;
        done += rows.len();
    }
    println!("{}", done as f64 / started.elapsed().as_secs_f64());
    Ok(())
}

fn plain(rows: &[Row]) -> Outcome {
    let mut model = GaussianNb::new(FEATURES);
    for [features @ .., class] in rows {
        black_box(Model::predict(&model, features)?.label());
        model.learn(features, &Label::Number(*class))?;
    }
    Ok(())
}

/// A learner that is synced holds a peer's statistics, and so has more to weigh.
fn default(rows: &[Row], is_synced: bool) -> Outcome {
    let (design, sync) =
        (Design::new(ModelType::of::<GaussianNb>(), FEATURES)?, Policy::Adaptive.into());
    let (mut learner, mut previous) = (Learner::new(&design, sync), None);
    for (tick, [features @ .., class]) in (0..).zip(rows) {
        if is_synced && tick % 500 == 100 {
            let (mut server, mut peer) =
                (jadeflow::learn::Server::new(&design, sync), learner.clone());
            peer.reincarnate(0);
            let upload = peer.poll_upload().ok_or("a new learner uploads")?;
            (0..2).try_for_each(|id| server.receive(0.0, id, &upload, 0.0))?;
            learner.receive(&server.poll(0.0)[0].1)?;
        }
        let row = learner.predict(tick, features, previous.as_ref())?;
        black_box(row.prediction().label());
        learner.learn(tick, &row, previous.insert(Label::Number(*class)))?;
    }
    Ok(())
}

fn linfa(rows: &[Row]) -> Outcome {
    let records = Array2::from_shape_fn((rows.len(), FEATURES), |(row, column)| rows[row][column]);
    let targets = Array1::from_iter(rows.iter().map(|row| row[FEATURES] as usize));
    let part = |from: usize, to: usize| {
        let rows = (from..to).into();
        DatasetView::new(records.slice_axis(Axis(0), rows), targets.slice_axis(Axis(0), rows))
    };
    let settings = linfa_bayes::GaussianNb::params().check()?;
    let mut model = settings.fit(&part(0, WARM_ROWS))?;
    for row in WARM_ROWS..rows.len() {
        let row = part(row, row + 1);
        black_box(model.predict(row.records()));
        model = settings.fit_with(Some(model), &row)?;
    }
    Ok(())
}

/// The fleet as one host sees it, with the server at `address`.
fn topology(address: SocketAddr) -> Outcome<String> {
    let features = &COLUMNS[..FEATURES];
    let mut text = format!(
        "hosts.cloud.address = '{address}'\nmaster.host = 'cloud'\nclusters.all.host = 'cloud'\n\
         models.elec2 = {{ server = 'cloud', sensor = 'class', tick = '{TICK:?}', label = 'value', \
         with = {features:?}, features = {features:?} }}\n"
    );
    for node in 0..Network::default().medians.len() {
        writeln!(
            text,
            "[hosts.n{node}]\n[nodes.n{node}]\nhost = 'n{node}'\ncluster = 'all'\narea = 'nsw'"
        )?;
        COLUMNS
            .iter()
            .try_for_each(|column| writeln!(text, "sensors.{column}.source.type = 'input'"))?;
    }
    Ok(text)
}

async fn live(file: &str, rows: &[Row]) -> Outcome {
    let (folder, server) =
        (tempfile::tempdir()?, UdpSocket::bind("127.0.0.1:0").await?.local_addr()?);
    let fleet = Topology::parse(&topology(server)?, folder.path().join("cloud.toml"))?;
    issue_certificates(&fleet)?;
    let cloud = Host::builder(fleet.clone()).name("cloud").start().await?;
    let start = (Timestamp::now().0 / 1_000_000_000 + 5).to_string();
    let mut nodes: Vec<Child> = Vec::new();
    for (node, ticks) in Network::default().medians.into_iter().enumerate() {
        let own = folder.path().join(format!("n{node}.toml"));
        fs::write(&own, topology(slow_link(server, TICK.mul_f64(ticks)).await?)?)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["node", file]).arg(own).args([&node.to_string(), &start]);
        nodes.push(command.stdout(Stdio::null()).spawn()?);
    }
    while nodes.iter_mut().any(|node| matches!(node.try_wait(), Ok(None))) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let status = Client::connect(&fleet).await?.status().await?;
    let model = status.models.into_values().next().ok_or("it has no model")??;
    if model.scores.rows != rows.len() as u64 {
        return Err(format!("not every row was learned: {model:?}").into());
    }
    println!(
        "{}",
        serde_json::json!({ "accuracy": model.scores.accuracy(), "bytes": model.bytes })
    );
    cloud.shutdown().await;
    Ok(())
}

/// An address that leads to `server`, with `delay` on the way there and none on the way back.
async fn slow_link(server: SocketAddr, delay: Duration) -> Outcome<SocketAddr> {
    let socket = Arc::new(UdpSocket::bind("127.0.0.1:0").await?);
    let (address, far_end) = (socket.local_addr()?, socket.clone());
    let (line, mut packets) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
    tokio::spawn(async move {
        while let Some((due, packet)) = packets.recv().await {
            tokio::time::sleep_until(due.into()).await;
            _ = far_end.send_to(&packet, server).await;
        }
    });
    tokio::spawn(async move {
        let (mut buffer, mut node) = (vec![0; 65_536], address);
        while let Ok((length, from)) = socket.recv_from(&mut buffer).await {
            if from == server {
                _ = socket.send_to(&buffer[..length], node).await;
            } else {
                node = from;
                _ = line.send((Instant::now() + delay, buffer[..length].to_vec()));
            }
        }
    });
    Ok(address)
}

/// Runs one node, and sends it each of its rows when its time comes. They are dealt as in a replay
/// with the seed 0.
async fn feed(rows: &[Row], topology: &str, node: usize, start_seconds: i64) -> Outcome {
    let host = Host::builder(Topology::load(topology)?).name(format!("n{node}")).start().await?;
    let inputs = COLUMNS.iter().map(|column| host.input(column)).collect::<Result<Vec<_>, _>>()?;
    let (mut dealer, nodes) = (Pcg64::seed_from_u64(0), Network::default().medians.len());
    for (tick, row) in (0..).zip(rows).filter(|_| dealer.random_range(0..nodes) == node) {
        let time = Timestamp(start_seconds * 1_000_000_000) + TICK * tick;
        tokio::time::sleep(Duration::from_nanos((time.0 - Timestamp::now().0).max(0) as u64)).await;
        for (input, value) in inputs.iter().zip(row) {
            input.send(Reading::at("", time, *value)).await?;
        }
    }
    // Time for its last scores to reach the server.
    tokio::time::sleep(Duration::from_secs(5)).await;
    host.shutdown().await;
    Ok(())
}
