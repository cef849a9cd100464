//! ractor_cluster's side of the actor benchmarks, over mutual TLS. `actors.py` drives both ends.

#[path = "../../../messaging/src/workload.rs"]
mod workload;

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
    time::Duration,
};

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort, call, pg};
use ractor_cluster::{IncomingEncryptionMode, NodeServer, NodeServerMessage, RactorClusterMessage};
use tokio::runtime::Builder;
use tokio_rustls::rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use workload::{Outcome, PAYLOAD, Target};

const USAGE: &str =
    "usage: THREADS receive DIR ACTORS | THREADS send DIR ACTORS ADDRESS WORKLOAD...";
const GROUP: &str = "counters";

/// How Jadeflow's certificate for the host `receiver` names it.
const RECEIVER: &str = "7265636569766572.host.jadeflow";

fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let runtime = match arguments.first().ok_or(USAGE)?.parse()? {
        1 => Builder::new_current_thread().enable_all().build()?,
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
    };
    match arguments[1..].iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["receive", dir, actors] => runtime.block_on(receive(dir, actors.parse()?)),
        ["send", dir, actors, address, ..] => {
            runtime.block_on(send(dir, actors.parse()?, address, &arguments[5..]))
        }
        _ => Err(USAGE.into()),
    }
}

/// Prints its address, then serves until its standard input closes.
async fn receive(dir: &str, actors: usize) -> Outcome {
    let (roots, chain, key) = identity(dir, "receiver")?;
    let verifier = WebPkiClientVerifier::builder_with_provider(roots, default_provider().into());
    let tls = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier.build()?)
        .with_single_cert(chain, key)?;
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let encryption = IncomingEncryptionMode::Tls(Arc::new(tls).into());
    let _node = start_node("receiver", address.port(), Some(encryption)).await?;
    for _ in 0..actors {
        let (counter, _) = Actor::spawn(None, Counter, ()).await?;
        pg::join(GROUP.into(), vec![counter.get_cell()]);
    }
    println!("{address}");
    tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await??;
    Ok(())
}

async fn send(dir: &str, actors: usize, address: &str, workload: &[String]) -> Outcome {
    let (roots, chain, key) = identity(dir, "sender")?;
    let tls = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)?;
    let node = start_node("sender", 0, None).await?;
    ractor_cluster::client_connect_enc(&node, address, Arc::new(tls).into(), RECEIVER.try_into()?)
        .await?;
    while pg::get_members(&GROUP.into()).len() < actors {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let counters = pg::get_members(&GROUP.into()).into_iter().map(ActorRef::<Request>::from);
    workload::run(&Vec::from_iter(counters), workload).await
}

async fn start_node(
    name: &str,
    port: u16,
    encryption: Option<IncomingEncryptionMode>,
) -> Outcome<ActorRef<NodeServerMessage>> {
    let node =
        NodeServer::new(port, "cookie".into(), name.into(), "localhost".into(), encryption, None);
    Ok(Actor::spawn(None, node.with_listen_addr(Ipv4Addr::LOCALHOST.into()), ()).await?.0)
}

type Identity = (Arc<RootCertStore>, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

fn identity(dir: &str, host: &str) -> Outcome<Identity> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(format!("{dir}/ca.pem"))?)?;
    let certificate = CertificateDer::from_pem_file(format!("{dir}/hosts/{host}.pem"))?;
    let key = PrivateKeyDer::from_pem_file(format!("{dir}/hosts/{host}.key"))?;
    Ok((roots.into(), vec![certificate], key))
}

#[derive(RactorClusterMessage)]
enum Request {
    Count(Vec<u8>),
    #[rpc]
    TakeCount(RpcReplyPort<u64>),
    #[rpc]
    Echo(Vec<u8>, RpcReplyPort<Vec<u8>>),
    #[rpc]
    Measure(Vec<u8>, RpcReplyPort<u64>),
}

impl Target for ActorRef<Request> {
    async fn count(&self) -> Outcome {
        // A cast never waits, so on one thread nothing would leave until the last was queued.
        tokio::task::consume_budget().await;
        Ok(self.cast(Request::Count(PAYLOAD.into())).map_err(|error| error.to_string())?)
    }

    async fn take_count(&self) -> Outcome<usize> {
        Ok(call!(self, Request::TakeCount).map_err(|error| error.to_string())? as usize)
    }

    async fn echo(&self) -> Outcome<[u8; 64]> {
        let echoed =
            call!(self, Request::Echo, PAYLOAD.into()).map_err(|error| error.to_string())?;
        Ok(echoed[..].try_into()?)
    }

    async fn measure(&self, chunk: Vec<u8>) -> Outcome<usize> {
        Ok(call!(self, Request::Measure, chunk).map_err(|error| error.to_string())? as usize)
    }
}

struct Counter;

impl Actor for Counter {
    type Msg = Request;
    type State = u64;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Request>, (): ()) -> Result<u64, ActorProcessingErr> {
        Ok(0)
    }

    async fn handle(
        &self,
        _: ActorRef<Request>,
        request: Request,
        count: &mut u64,
    ) -> Result<(), ActorProcessingErr> {
        match request {
            Request::Count(payload) => {
                std::hint::black_box(payload);
                *count += 1;
            }
            Request::TakeCount(reply) => reply.send(std::mem::take(count))?,
            Request::Echo(payload, reply) => reply.send(payload)?,
            Request::Measure(chunk, reply) => reply.send(chunk.len() as u64)?,
        }
        Ok(())
    }
}
