//! A socket whose packets travel by other means than the operating system's UDP.

use std::{
    fmt,
    io::{self, IoSliceMut},
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use parking_lot::Mutex;
use quinn::{
    AsyncUdpSocket, UdpPoller,
    udp::{RecvMeta, Transmit},
};
use tokio::sync::mpsc;

/// Stands in for a UDP socket, as in a simulated network. See [`System::start_on`].
///
/// [`System::start_on`]: crate::System::start_on
pub struct VirtualSocket {
    address: SocketAddr,
    send: Box<SendPacket>,
    arrivals: Mutex<mpsc::Receiver<(SocketAddr, Vec<u8>)>>,
}

type SendPacket = dyn Fn(SocketAddr, &[u8]) + Send + Sync;

impl VirtualSocket {
    /// `send` gets each packet with its destination, and may drop it but must not block.
    /// `arrivals` gives each packet with its source.
    pub fn new(
        address: SocketAddr,
        send: impl Fn(SocketAddr, &[u8]) + Send + Sync + 'static,
        arrivals: mpsc::Receiver<(SocketAddr, Vec<u8>)>,
    ) -> Self {
        Self { address, send: Box::new(send), arrivals: Mutex::new(arrivals) }
    }

    pub(super) fn for_quic(self) -> Arc<dyn AsyncUdpSocket> {
        Arc::new(Adapter(self))
    }
}

impl fmt::Debug for VirtualSocket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "VirtualSocket({})", self.address)
    }
}

/// Keeps quinn's traits out of the public API.
#[derive(Debug)]
struct Adapter(VirtualSocket);

impl AsyncUdpSocket for Adapter {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        (self.0.send)(transmit.destination, transmit.contents);
        Ok(())
    }

    fn poll_recv(
        &self,
        context: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        details: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let Some((addr, packet)) = ready!(self.0.arrivals.lock().poll_recv(context)) else {
            return Poll::Pending;
        };
        // As UDP does, it cuts short a packet that is too long.
        let len = packet.len().min(buffers[0].len());
        buffers[0][..len].copy_from_slice(&packet[..len]);
        details[0] = RecvMeta { addr, len, stride: len, ecn: None, dst_ip: None };
        Poll::Ready(Ok(1))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.0.address)
    }
}

#[derive(Debug)]
struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
