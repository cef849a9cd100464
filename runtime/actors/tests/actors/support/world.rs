//! Real systems on turmoil's simulated network and clock.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    rc::Rc,
    time::Duration,
};

use futures_util::FutureExt;
use jadeflow_actors::{Peer, System, SystemConfig, VirtualSocket};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    sync::{Notify, mpsc, oneshot},
    task::spawn_local,
    time::{Instant, sleep_until},
};
use turmoil::{Sim, net::UdpSocket};

use super::{Fleet, Probe};

const PORT: u16 = 7400;
const MTU_BYTES: usize = 1472;

/// Three seconds' worth at 2 Mbit/s, like the bloated buffer of a modem.
const QUEUE_PACKETS: usize = 512;

/// What each host's way out is like.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub one_way_milliseconds: [u64; 2],
    pub loss: f64,
    pub bits_per_second: f64,
}

/// The host `hub`, which listens and relays, and `west` and `east`, which only dial it.
pub struct World {
    pub sim: Sim<'static>,
    hosts: BTreeMap<&'static str, Rc<Host>>,
    _fleet: Fleet,
}

#[derive(Default)]
struct Host {
    tasks: RefCell<Option<mpsc::UnboundedSender<Task>>>,
    starts: Cell<u64>,
    moved: Notify,
}

type Task = Box<dyn FnOnce(System)>;

impl World {
    pub fn new(seed: u64, conditions: Conditions) -> Self {
        let [fastest, slowest] = conditions.one_way_milliseconds.map(Duration::from_millis);
        let mut sim = turmoil::Builder::new()
            .rng_seed(seed)
            .min_message_latency(fastest)
            .max_message_latency(slowest)
            .udp_capacity(QUEUE_PACKETS)
            .simulation_duration(Duration::from_mins(10))
            .build();
        let (fleet, mut hosts) = (Fleet::new(), BTreeMap::new());
        tracing::info!(target: "jadeflow_actors", "the seed is {seed}");
        let mut seeds = StdRng::seed_from_u64(seed);
        for name in ["hub", "west", "east"] {
            let (identity, seed) = (fleet.identity(&Peer::host(name)), seeds.random::<u64>());
            let host = Rc::new(Host::default());
            hosts.insert(name, host.clone());
            sim.host(name, move || {
                let seed = seed ^ host.starts.replace(host.starts.get() + 1);
                run_host(host.clone(), SystemConfig::new(identity.clone()), conditions, seed)
            });
        }
        Self { sim, hosts, _fleet: fleet }
    }

    /// Starts `task` on `host`. It makes progress whenever the world does.
    pub fn start<T: 'static>(
        &mut self,
        host: &str,
        task: impl AsyncFnOnce(System) -> T + 'static,
    ) -> oneshot::Receiver<T> {
        let (done, outcome) = oneshot::channel();
        while self.hosts[host].tasks.borrow().as_ref().is_none_or(|tasks| tasks.is_closed()) {
            self.sim.step().unwrap();
        }
        let task = |system| drop(spawn_local(task(system).map(|output| done.send(output))));
        let sent = self.hosts[host].tasks.borrow().as_ref().unwrap().send(Box::new(task));
        assert!(sent.is_ok());
        outcome
    }

    pub fn finish<T>(&mut self, mut outcome: oneshot::Receiver<T>) -> T {
        while outcome.is_empty() {
            self.sim.step().unwrap();
            assert!(self.sim.elapsed() < Duration::from_mins(5), "it never finished");
        }
        outcome.try_recv().unwrap()
    }

    pub fn run<T: 'static>(
        &mut self,
        host: &str,
        task: impl AsyncFnOnce(System) -> T + 'static,
    ) -> T {
        let outcome = self.start(host, task);
        self.finish(outcome)
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.sim.elapsed() + time;
        while self.sim.elapsed() < end {
            self.sim.step().unwrap();
        }
    }

    /// Moves `host` to another port without telling it, as a NAT may.
    pub fn change_address(&self, host: &str) {
        self.hosts[host].moved.notify_one();
    }
}

async fn run_host(
    host: Rc<Host>,
    mut config: SystemConfig,
    conditions: Conditions,
    seed: u64,
) -> turmoil::Result {
    let address = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), PORT);
    if *config.identity.peer() == Peer::host("hub") {
        config.bind = Some(address);
    } else {
        config.peers = vec![("hub".into(), format!("{}:{PORT}", turmoil::lookup("hub")))];
        config.relays = vec!["hub".into()];
    }
    let (departures, queued) = mpsc::channel(QUEUE_PACKETS);
    let (shaped, leaving) = mpsc::channel(QUEUE_PACKETS);
    let (arrived, arrivals) = mpsc::channel(QUEUE_PACKETS);
    spawn_local(shape(queued, shaped, conditions, seed));
    spawn_local(carry(host.clone(), leaving, arrived));
    let send = move |to, packet: &[u8]| drop(departures.try_send((to, packet.to_vec())));
    let system = System::start_on(config, VirtualSocket::new(address, send, arrivals), seed)?;
    system.spawn("probe", Probe::default())?;

    let (tasks, mut pending) = mpsc::unbounded_channel::<Task>();
    host.tasks.replace(Some(tasks));
    while let Some(task) = pending.recv().await {
        task(system.clone());
    }
    Ok(())
}

type Packet = (SocketAddr, Vec<u8>);

/// Adds what turmoil lacks: a rate, a packet size, and losses that are independent of each other.
async fn shape(
    mut queued: mpsc::Receiver<Packet>,
    shaped: mpsc::Sender<Packet>,
    conditions: Conditions,
    seed: u64,
) {
    let (mut random, mut free_at) = (StdRng::seed_from_u64(seed), Instant::now());
    while let Some(packet) = queued.recv().await {
        if packet.1.len() > MTU_BYTES {
            continue;
        }
        let on_the_wire = 8.0 * packet.1.len() as f64 / conditions.bits_per_second;
        // Timers are a millisecond coarse, which must not count as idle time.
        free_at = free_at.max(Instant::now() - Duration::from_millis(2));
        free_at += Duration::from_secs_f64(on_the_wire);
        sleep_until(free_at).await;
        if !random.random_bool(conditions.loss) {
            let _ = shaped.try_send(packet);
        }
    }
}

async fn carry(host: Rc<Host>, mut leaving: mpsc::Receiver<Packet>, arrived: mpsc::Sender<Packet>) {
    let mut buffer = [0; MTU_BYTES];
    for port in PORT..u16::MAX {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)).await.unwrap();
        loop {
            tokio::select! {
                biased;
                () = host.moved.notified() => break,
                Some((to, packet)) = leaving.recv() => drop(socket.send_to(&packet, to).await),
                Ok((length, from)) = socket.recv_from(&mut buffer) => {
                    let _ = arrived.try_send((from, buffer[..length].to_vec()));
                }
            }
        }
    }
}
