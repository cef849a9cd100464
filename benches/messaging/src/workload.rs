//! What a sender does and reports. ractor's side compiles this same file.

use std::{
    cell::Cell,
    error::Error,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;

pub type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

pub const PAYLOAD: [u8; 64] = [7; 64];

const CHUNK_BYTES: usize = 1 << 20;
const CHUNKS_IN_FLIGHT: usize = 4;

/// Between the asks that are timed beside a transfer, so that they sample the whole of it.
const PAUSE: Duration = Duration::from_millis(1);

/// An actor in the other process.
pub trait Target {
    /// Tells it a payload, which it counts.
    async fn count(&self) -> Outcome;

    /// Returns its count and sets that to zero.
    async fn take_count(&self) -> Outcome<usize>;

    /// Asks it to send a payload back.
    async fn echo(&self) -> Outcome<[u8; 64]>;

    /// Asks it for the length of a chunk.
    async fn measure(&self, chunk: Vec<u8>) -> Outcome<usize>;
}

/// Runs `tell COUNT`, `ask COUNT IN_FLIGHT` or `loaded COUNT`, first a tenth of it to warm up, and
/// prints the figures as JSON.
pub async fn run(targets: &[impl Target], arguments: &[String]) -> Outcome {
    let [name, count, rest @ ..] = arguments else { return Err("name a workload".into()) };
    let count: usize = count.parse()?;
    let once = async |count| match (name.as_str(), rest) {
        ("tell", []) => tell(targets, count).await,
        ("ask", [in_flight]) => ask(&targets[0], count, in_flight.parse()?).await,
        ("loaded", []) => ask_beside_transfer(&targets[0], &targets[1], count).await,
        _ => Err("no such workload".into()),
    };
    once(count / 10).await?;
    println!("{{{}}}", once(count).await?);
    Ok(())
}

async fn tell(targets: &[impl Target], messages: usize) -> Outcome<String> {
    let start = Instant::now();
    for target in targets.iter().cycle().take(messages) {
        target.count().await?;
    }
    let counted: usize = try_join_all(targets.iter().map(Target::take_count)).await?.iter().sum();
    if counted != messages {
        return Err(format!("it counted {counted} of {messages} messages").into());
    }
    Ok(rate(messages, start))
}

async fn ask(target: &impl Target, asks: usize, in_flight: usize) -> Outcome<String> {
    let start = Instant::now();
    let askers = (0..in_flight).map(|_| time_asks(target, asks / in_flight, None));
    let latencies = try_join_all(askers).await?.concat();
    Ok(format!("{}, {}", rate(latencies.len(), start), percentiles(latencies)))
}

/// Its rate is the transfer's, in bytes.
async fn ask_beside_transfer(
    target: &impl Target,
    sink: &impl Target,
    asks: usize,
) -> Outcome<String> {
    let (start, bytes, is_done) = (Instant::now(), Cell::new(0), Cell::new(false));
    let transfer = async |_| {
        while !is_done.get() {
            let length = sink.measure(vec![7; CHUNK_BYTES]).await?;
            bytes.set(bytes.get() + length);
        }
        Outcome::Ok(())
    };
    let timed = async {
        let latencies = time_asks(target, asks, Some(PAUSE)).await;
        is_done.set(true);
        latencies
    };
    let (latencies, _) =
        tokio::try_join!(timed, try_join_all((0..CHUNKS_IN_FLIGHT).map(transfer)))?;
    Ok(format!("{}, {}", rate(bytes.get(), start), percentiles(latencies)))
}

async fn time_asks(
    target: &impl Target,
    asks: usize,
    pause: Option<Duration>,
) -> Outcome<Vec<Duration>> {
    let mut latencies = Vec::with_capacity(asks);
    for _ in 0..asks {
        let start = Instant::now();
        if target.echo().await? != PAYLOAD {
            return Err("an echo differs".into());
        }
        latencies.push(start.elapsed());
        if let Some(pause) = pause {
            tokio::time::sleep(pause).await;
        }
    }
    Ok(latencies)
}

fn rate(count: usize, start: Instant) -> String {
    format!(r#""per_second": {}"#, count as f64 / start.elapsed().as_secs_f64())
}

fn percentiles(mut latencies: Vec<Duration>) -> String {
    latencies.sort_unstable();
    let [p50, p99] = [50, 99].map(|rank| latencies[latencies.len() * rank / 100].as_secs_f64());
    format!(r#""p50": {p50}, "p99": {p99}"#)
}
