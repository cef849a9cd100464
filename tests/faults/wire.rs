//! Stands between a host and all that dial it, so that their links can be cut.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::{net::UdpSocket, runtime::Runtime, time::timeout};

/// It forwards until it is dropped.
pub struct Wire {
    cut_until: Arc<Mutex<Instant>>,
    _runtime: Runtime,
}

impl Wire {
    pub fn new(address: &str, host: &str) -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let cut_until = Arc::new(Mutex::new(Instant::now()));
        let front = Arc::new(runtime.block_on(UdpSocket::bind(address)).unwrap());
        runtime.spawn(forward(front, host.parse().unwrap(), cut_until.clone()));
        Self { cut_until, _runtime: runtime }
    }

    /// Drops every packet for so long. A new cut replaces the last.
    pub fn cut(&self, length: Duration) {
        *self.cut_until.lock().unwrap() = Instant::now() + length;
    }
}

/// Each dialler gets a socket of its own towards the host, as behind a router.
async fn forward(front: Arc<UdpSocket>, host: SocketAddr, cut_until: Arc<Mutex<Instant>>) {
    let is_up = move || Instant::now() >= *cut_until.lock().unwrap();
    let (mut backs, mut packet) = (HashMap::<_, Arc<UdpSocket>>::new(), vec![0; 65_536]);
    while let Ok((length, dialler)) = front.recv_from(&mut packet).await {
        backs.retain(|_, back| Arc::strong_count(back) > 1);
        let back = match backs.entry(dialler) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let back = Arc::new(UdpSocket::bind("127.0.0.1:0").await.unwrap());
                tokio::spawn(answer(back.clone(), (front.clone(), dialler), is_up.clone()));
                new.insert(back)
            }
        };
        if is_up() {
            _ = back.send_to(&packet[..length], host).await;
        }
    }
}

async fn answer(
    back: Arc<UdpSocket>,
    (front, dialler): (Arc<UdpSocket>, SocketAddr),
    is_up: impl Fn() -> bool,
) {
    let (mut packet, silence) = (vec![0; 65_536], Duration::from_secs(30));
    while let Ok(Ok(length)) = timeout(silence, back.recv(&mut packet)).await {
        if is_up() {
            _ = front.send_to(&packet[..length], dialler).await;
        }
    }
}
