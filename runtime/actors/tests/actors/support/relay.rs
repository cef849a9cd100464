//! A UDP relay between one dialler and one listener, which stands in for a bad network.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::net::UdpSocket;

pub struct Relay {
    pub address: SocketAddr,
    listener: Arc<Mutex<Option<SocketAddr>>>,
}

impl Relay {
    /// It runs until the test's runtime ends.
    pub async fn start(listener: SocketAddr, one_way_delay: Duration) -> Self {
        let socket = Arc::new(UdpSocket::bind(super::ANY_PORT).await.unwrap());
        let address = socket.local_addr().unwrap();
        let listener = Arc::new(Mutex::new(Some(listener)));
        tokio::spawn(forward(socket, listener.clone(), one_way_delay));
        Self { address, listener }
    }

    /// To the dialler this looks as if the listener had been killed, and perhaps started again.
    pub fn switch_to(&self, listener: Option<SocketAddr>) {
        *self.listener.lock() = listener;
    }
}

async fn forward(
    socket: Arc<UdpSocket>,
    listener: Arc<Mutex<Option<SocketAddr>>>,
    delay: Duration,
) {
    let mut buffer = vec![0; 65536];
    let mut first_sender = None;
    while let Ok((length, from)) = socket.recv_from(&mut buffer).await {
        let dialler = *first_sender.get_or_insert(from);
        let to = match *listener.lock() {
            Some(listener) if from == dialler => listener,
            Some(listener) if from == listener => dialler,
            _ => continue,
        };
        let (socket, packet) = (socket.clone(), buffer[..length].to_vec());
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            socket.send_to(&packet, to).await
        });
    }
}
