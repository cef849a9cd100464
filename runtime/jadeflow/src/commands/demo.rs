//! `jadeflow demo`: a whole fleet of simulated meters, in this process.

use std::{
    fmt::Write,
    fs, io,
    net::{Ipv4Addr, UdpSocket},
    path::Path,
    time::{Duration, Instant},
};

use anstream::eprintln;

use super::{
    output::{self, Format},
    query::summary,
    up::interruption,
};
use crate::{
    Client, Error, Host, ModelStatus, Registry, SensorState, Slo, Topology, avg, count, max,
};

const TOWNS: [&str; 3] = ["ashford", "brookvale", "cliffside"];
const DISTRICTS: [&str; 3] = ["centre", "harbour", "hills"];
const METERS_PER_NODE: usize = 10;
const MODEL: &str = "rising";
const JOBS: usize = 100;

pub(super) async fn demo(exit: bool, registry: Registry) -> Result<(), Error> {
    let interrupted = interruption()?;
    let failed = |cause: io::Error| Error::Failed(format!("cannot set up the demo: {cause}"));
    let folder = tempfile::Builder::new().prefix("jadeflow-demo-").tempdir().map_err(failed)?;
    let file = folder.path().join("topology.toml");
    topology_text().and_then(|text| fs::write(&file, text)).map_err(failed)?;
    let topology = Topology::load(&file)?;

    let (nodes, meters) = (topology.nodes.len(), topology.nodes.len() * METERS_PER_NODE);
    say(&format!(
        "A fleet of {meters} SIMULATED meters with two weeks of made-up readings:\n\
         a Master, {} clusters and {nodes} edge nodes, talking over QUIC on this machine.\n",
        TOWNS.len()
    ))?;
    let host = Host::builder(topology.clone()).registry(registry).start().await?;
    let client = Client::connect(&topology).await?;
    let outcome = tokio::select! {
        outcome = show(&client, &file, exit) => outcome,
        () = interrupted => Ok(()),
    };
    client.close().await;
    host.shutdown().await;
    outcome
}

async fn show(client: &Client, file: &Path, exit: bool) -> Result<(), Error> {
    let model = caught_up_model(client).await?;
    show_job(client).await?;
    let percent = |share: Option<f64>| share.unwrap_or_default() * 100.0;
    say(&format!(
        "Model: will a meter's next reading be higher?\n\n\
         accuracy        {:.1}%  over {} predictions, each made before its answer was known\n\
         naive baseline  {:.1}%  by repeating the meter's last answer\n\
         {} learners sent {} uploads and got {} pushes. No reading left its node.",
        percent(model.scores.accuracy()),
        model.scores.rows,
        percent(model.scores.naive_accuracy()),
        model.learners,
        model.uploads,
        model.pushes,
    ))?;
    if !exit {
        let file = file.display();
        eprintln!("\nThe fleet keeps serving until Ctrl-C. From another terminal, try:");
        eprintln!(
            "  jadeflow query power --by area --every 1d -t {file}\n  jadeflow status -t {file}"
        );
        std::future::pending::<()>().await;
    }
    Ok(())
}

async fn show_job(client: &Client) -> Result<(), Error> {
    let query = client
        .query("power")
        .last(Duration::from_secs(24 * 3600))
        .by_area_depth(1)
        .aggregate([count(), avg("value"), max("value")])
        .slo(Slo::p99(Duration::from_millis(50)));
    let answer = query.clone().await?;
    let mut latencies = Vec::new();
    for _ in 0..JOBS {
        latencies.push(query.clone().await?.latency);
    }
    latencies.sort();
    say("Job: each town's power over the last 24 hours\n")?;
    output::table(&answer.table, Format::Table)?;
    let (median, tail) = (latencies[JOBS / 2], latencies[JOBS * 99 / 100 - 1]);
    say(&format!(
        "{}\nOver {JOBS} more jobs: median {median:.1?}, p99 {tail:.1?}.\n",
        summary(&answer)
    ))
}

/// Waits until every sensor has loaded its history and every learner has worked through it.
async fn caught_up_model(client: &Client) -> Result<ModelStatus, Error> {
    let (started, mut rows_before) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_secs(120) {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let mut status = client.status().await?;
        let ready =
            status.nodes().flat_map(|node| &node.sensors).filter(|s| s.state == SensorState::Ready);
        let ready = ready.count();
        let Some(Ok(model)) = status.models.remove(MODEL) else { continue };
        let is_whole = [ready, model.synced_learners] == [client.topology.nodes.len(); 2];
        if is_whole && model.scores.rows == rows_before {
            return Ok(model);
        }
        rows_before = model.scores.rows;
    }
    Err(Error::Failed("the fleet was not ready after two minutes".to_owned()))
}

fn say(text: &str) -> Result<(), Error> {
    output::print(|out| writeln!(out, "{text}"))
}

fn topology_text() -> io::Result<String> {
    // The sockets stay open until all ports are chosen, so that no two are the same.
    let mut sockets = Vec::new();
    let mut free_address = || {
        sockets.push(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?);
        sockets[sockets.len() - 1].local_addr()
    };
    let mut text =
        format!(include_str!("demo/fleet.toml.in"), address = free_address()?, model = MODEL);
    let mut seed = 0;
    for town in TOWNS {
        _ = write!(
            text,
            include_str!("demo/cluster.toml.in"),
            town = town,
            address = free_address()?
        );
        for district in DISTRICTS {
            seed += 1;
            let meters = METERS_PER_NODE;
            _ = write!(
                text,
                include_str!("demo/node.toml.in"),
                town = town,
                district = district,
                seed = seed,
                meters = meters
            );
        }
    }
    Ok(text)
}
