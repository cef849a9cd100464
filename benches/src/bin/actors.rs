//! Jadeflow's side of `actors.tell`: one process tells, another counts. `actors.py` drives both.

use std::{error::Error, time::Instant};

use futures_util::future::try_join_all;
use jadeflow_actors::{
    Accepted, Actor, ActorRef, Authority, Context, Handler, Identity, Message, Peer, Reply,
    SendError, System, SystemConfig,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

const USAGE: &str =
    "usage: actors certs DIR | receive DIR ACTORS | send DIR ACTORS ADDRESS MESSAGES";

type Outcome = Result<(), Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["certs", dir] => issue_certificates(dir),
        ["receive", dir, actors] => receive(dir, actors.parse()?).await,
        ["send", dir, actors, address, messages] => {
            send(dir, actors.parse()?, address, messages.parse()?).await
        }
        _ => Err(USAGE.into()),
    }
}

fn issue_certificates(dir: &str) -> Outcome {
    let authority = Authority::open_or_create(dir)?;
    for host in ["receiver", "sender"] {
        authority.issue(&Peer::host(host))?;
    }
    Ok(())
}

/// Prints its address, then counts messages until its standard input closes.
async fn receive(dir: &str, actors: usize) -> Outcome {
    let identity = Identity::load(dir, &Peer::host("receiver"))?;
    let bind = Some("127.0.0.1:0".parse()?);
    let system = System::start(SystemConfig { identity, bind, peers: vec![] }).await?;
    for index in 0..actors {
        system.spawn(&counter_name(index), Counter(0))?;
    }
    println!("{}", system.local_address().ok_or("not listening")?);
    std::io::read_to_string(std::io::stdin())?;
    system.shutdown().await;
    Ok(())
}

/// Prints how many messages the receiver counted, and the seconds until it confirmed them.
async fn send(dir: &str, actors: usize, address: &str, messages: usize) -> Outcome {
    let identity = Identity::load(dir, &Peer::host("sender"))?;
    let peers = vec![("receiver".into(), address.into())];
    let system = System::start(SystemConfig { identity, bind: None, peers }).await?;
    let counters = (0..actors).map(|index| system.actor("receiver", &counter_name(index)));
    let flooder = system.spawn("flooder", Flooder(counters.collect()))?;

    let warm_up = messages / 10;
    flooder.ask(Flood(warm_up)).await??;
    let start = Instant::now();
    let counted = flooder.ask(Flood(messages)).await??;
    println!("{counted} {}", start.elapsed().as_secs_f64());
    system.shutdown().await;
    Ok(())
}

fn counter_name(index: usize) -> String {
    format!("counter-{index}")
}

#[derive(Serialize, Deserialize)]
struct Payload(ByteArray<64>);

impl Message for Payload {
    const NAME: &'static str = "bench.payload/1";
    type Reply = ();
}

/// Returns the count and sets it to zero.
#[derive(Serialize, Deserialize)]
struct TakeCount;

impl Message for TakeCount {
    const NAME: &'static str = "bench.take-count/1";
    type Reply = usize;
}

struct Counter(usize);

impl Actor for Counter {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Payload>().add::<TakeCount>();
    }
}

impl Handler<Payload> for Counter {
    fn handle(&mut self, payload: Payload, _: Reply<Payload>, _: &mut Context<Self>) {
        std::hint::black_box(payload);
        self.0 += 1;
    }
}

impl Handler<TakeCount> for Counter {
    fn handle(&mut self, _: TakeCount, reply: Reply<TakeCount>, _: &mut Context<Self>) {
        reply.send(std::mem::take(&mut self.0));
    }
}

/// Tells this many messages to the counters in turn, and returns the sum of their counts.
#[derive(Serialize, Deserialize)]
struct Flood(usize);

impl Message for Flood {
    const NAME: &'static str = "bench.flood/1";
    type Reply = Result<usize, String>;
}

struct Flooder(Vec<ActorRef<Counter>>);

impl Actor for Flooder {
    fn messages(_: &mut Accepted<Self>) {}
}

impl Handler<Flood> for Flooder {
    fn handle(&mut self, Flood(messages): Flood, reply: Reply<Flood>, context: &mut Context<Self>) {
        let counters = self.0.clone();
        context.spawn(async move {
            reply.send(flood(&counters, messages).await.map_err(|error| error.to_string()));
        });
    }
}

async fn flood(counters: &[ActorRef<Counter>], messages: usize) -> Result<usize, SendError> {
    for counter in counters.iter().cycle().take(messages) {
        counter.tell(Payload([7; 64].into())).await?;
    }
    let counts = try_join_all(counters.iter().map(|counter| counter.ask(TakeCount))).await?;
    Ok(counts.into_iter().sum())
}
