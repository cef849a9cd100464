//! Jadeflow's side of the actor benchmarks: one process sends, another receives. `actors.py` drives
//! both.

mod workload;

use jadeflow_actors::{
    Accepted, Actor, ActorRef, Authority, Context, Handler, Identity, Message, Peer, Reply, System,
    SystemConfig,
};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};
use tokio::sync::oneshot;
use workload::{Outcome, PAYLOAD, Target};

const USAGE: &str = "usage: certs DIR | receive DIR ACTORS | send DIR ACTORS ADDRESS WORKLOAD...";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["certs", dir] => issue_certificates(dir),
        ["receive", dir, actors] => receive(dir, actors.parse()?).await,
        ["send", dir, actors, address, ..] => {
            send(dir, actors.parse()?, address, arguments[4..].to_vec()).await
        }
        _ => Err(USAGE.into()),
    }
}

fn issue_certificates(dir: &str) -> Outcome {
    let authority = Authority::open_or_create(dir, dir)?;
    for host in ["receiver", "sender"] {
        authority.issue(&Peer::host(host))?;
    }
    Ok(())
}

/// Prints its address, then serves until its standard input closes.
async fn receive(dir: &str, actors: usize) -> Outcome {
    let config = SystemConfig::new(Identity::load(dir, &Peer::host("receiver"))?);
    let system =
        System::start(SystemConfig { bind: Some("127.0.0.1:0".parse()?), ..config }).await?;
    for index in 0..actors {
        system.spawn(&counter_name(index), Counter(0))?;
    }
    println!("{}", system.local_address().ok_or("not listening")?);
    std::io::read_to_string(std::io::stdin())?;
    system.shutdown().await;
    Ok(())
}

async fn send(dir: &str, actors: usize, address: &str, workload: Vec<String>) -> Outcome {
    let config = SystemConfig::new(Identity::load(dir, &Peer::host("sender"))?);
    let peers = vec![("receiver".into(), address.into())];
    let system = System::start(SystemConfig { peers, ..config }).await?;
    let counters = (0..actors).map(|index| system.actor("receiver", &counter_name(index)));
    let (done, outcome) = oneshot::channel();
    system.spawn("sender", Sender(Some((counters.collect(), workload, done))))?;
    let outcome = outcome.await?;
    system.shutdown().await;
    outcome
}

fn counter_name(index: usize) -> String {
    format!("counter-{index}")
}

/// Runs a workload against the counters when it starts.
struct Sender(Option<Job>);

type Job = (Vec<ActorRef<Counter>>, Vec<String>, oneshot::Sender<Outcome>);

impl Actor for Sender {
    fn messages(_: &mut Accepted<Self>) {}

    fn started(&mut self, context: &mut Context<Self>) {
        let Some((counters, workload, done)) = self.0.take() else { return };
        context.spawn(async move { drop(done.send(workload::run(&counters, &workload).await)) });
    }
}

impl Target for ActorRef<Counter> {
    async fn count(&self) -> Outcome {
        Ok(self.tell(Count(PAYLOAD.into())).await?)
    }

    async fn take_count(&self) -> Outcome<usize> {
        Ok(self.ask(TakeCount).await?)
    }

    async fn echo(&self) -> Outcome<[u8; 64]> {
        Ok(self.ask(Echo(PAYLOAD.into())).await?.into_array())
    }

    async fn measure(&self, chunk: Vec<u8>) -> Outcome<usize> {
        Ok(self.ask(Measure(chunk.into())).await?)
    }
}

struct Counter(usize);

impl Actor for Counter {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Count>().add::<TakeCount>().add::<Echo>().add::<Measure>();
    }
}

#[derive(Serialize, Deserialize)]
struct Count(ByteArray<64>);

impl Message for Count {
    const NAME: &'static str = "bench.count/1";
    type Reply = ();
}

impl Handler<Count> for Counter {
    fn handle(&mut self, payload: Count, _: Reply<Count>, _: &mut Context<Self>) {
        std::hint::black_box(payload);
        self.0 += 1;
    }
}

#[derive(Serialize, Deserialize)]
struct TakeCount;

impl Message for TakeCount {
    const NAME: &'static str = "bench.take-count/1";
    type Reply = usize;
}

impl Handler<TakeCount> for Counter {
    fn handle(&mut self, _: TakeCount, reply: Reply<TakeCount>, _: &mut Context<Self>) {
        reply.send(std::mem::take(&mut self.0));
    }
}

#[derive(Serialize, Deserialize)]
struct Echo(ByteArray<64>);

impl Message for Echo {
    const NAME: &'static str = "bench.echo/1";
    type Reply = ByteArray<64>;
}

impl Handler<Echo> for Counter {
    fn handle(&mut self, Echo(payload): Echo, reply: Reply<Echo>, _: &mut Context<Self>) {
        reply.send(payload);
    }
}

#[derive(Serialize, Deserialize)]
struct Measure(ByteBuf);

impl Message for Measure {
    const NAME: &'static str = "bench.measure/1";
    const BULK: bool = true;
    type Reply = usize;
}

impl Handler<Measure> for Counter {
    fn handle(&mut self, Measure(chunk): Measure, reply: Reply<Measure>, _: &mut Context<Self>) {
        reply.send(chunk.len());
    }
}
