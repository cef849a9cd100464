//! The UDP socket, and the TLS and QUIC settings that go with it.

use std::{
    error::Error,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use quinn::{
    AsyncUdpSocket, ClientConfig, Endpoint, EndpointConfig, MtuDiscoveryConfig, Runtime,
    ServerConfig, TokioRuntime, TransportConfig, VarInt,
    congestion::CubicConfig,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};
use quinn_proto::HashedConnectionIdGenerator;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use ring::hmac;
use rustls::{client::Resumption, version::TLS13};
use socket2::{Domain, Protocol, Type};

use super::VirtualSocket;
use crate::{
    Gate, Identity, StartError,
    certificates::{Verifier, crypto_provider},
};

/// It holds no version, because TLS could not say which two differ. The greeting does.
const PROTOCOL: &[u8] = b"jadeflow";

/// A dead peer is noticed within the sum of these two, which must stay under five seconds.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
const IDLE_TIMEOUT_MILLISECONDS: u32 = 3500;

/// Sets how soon a lost first packet is sent again: thrice within a dial's patience.
const INITIAL_ROUND_TRIP: Duration = Duration::from_millis(100);

pub(super) const STREAM_WINDOW_BYTES: u32 = 2 << 20;

/// Packets start small and grow to this only where probes get through, as with jumbo frames or on
/// loopback. quinn hands the kernel ten at once, and together they must fit in 64 KiB.
const MAX_PACKET_BYTES: u16 = 6500;

/// With the usual default, loopback loses packets under load. The kernel may grant less.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// The first packets of so many connections may wait to be accepted or refused.
const MAX_UNJUDGED: usize = 4096;

/// What an endpoint sends and receives on.
pub(crate) struct Socket(Arc<dyn AsyncUdpSocket>);

impl Socket {
    /// Takes any port if `address` is `None`. Must be called inside the runtime that will drive it.
    pub(crate) fn bind(address: Option<SocketAddr>) -> Result<Self, StartError> {
        let socket = match address {
            Some(address) => bind(address).map_err(|cause| StartError::Bind { address, cause })?,
            None => bind((Ipv6Addr::UNSPECIFIED, 0).into())
                .or_else(|_| bind((Ipv4Addr::UNSPECIFIED, 0).into()))
                .map_err(StartError::Resources)?,
        };
        TokioRuntime.wrap_udp_socket(socket).map(Self).map_err(StartError::Resources)
    }

    pub(crate) fn address(&self) -> Option<SocketAddr> {
        self.0.local_addr().ok()
    }
}

impl From<VirtualSocket> for Socket {
    fn from(socket: VirtualSocket) -> Self {
        Self(socket.for_quic())
    }
}

pub(super) fn open(
    (identity, gate): (&Identity, &Gate),
    Socket(socket): Socket,
    listens: bool,
    seed: u64,
) -> Result<Endpoint, StartError> {
    let (client, server) = configure(Verifier::new(identity, gate))
        .map_err(|problem| StartError::Tls(problem.to_string()))?;
    let (mut config, server) = (restart_proof_config(identity), listens.then_some(server));
    config.max_udp_payload_size(MAX_PACKET_BYTES).expect("QUIC allows packets of this size");
    config.rng_seed(Some(StdRng::seed_from_u64(seed).random()));
    let mut quic =
        Endpoint::new_with_abstract_socket(config, server, socket, Arc::new(TokioRuntime))
            .map_err(StartError::Resources)?;
    quic.set_default_client_config(client);
    Ok(quic)
}

/// An IPv6 socket reports an IPv4 peer as `[::ffff:a.b.c.d]`. This undoes that, for logs.
pub(super) fn plain(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket =
        socket2::Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Some systems refuse a large buffer instead of capping it; theirs still works.
    let _ = socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES);
    let _ = socket.set_send_buffer_size(SOCKET_BUFFER_BYTES);
    socket.bind(&address.into())?;
    Ok(socket.into())
}

/// Derives its keys from the host's own, so that after a restart the host recognises packets of
/// its old connections and resets them at once.
fn restart_proof_config(identity: &Identity) -> EndpointConfig {
    let secret = hmac::Key::new(hmac::HMAC_SHA256, identity.key().secret_der());
    let reset_key = hmac::sign(&secret, b"stateless reset");
    let id_key = hmac::sign(&secret, b"connection ids");
    let id_key = u64::from_le_bytes(std::array::from_fn(|index| id_key.as_ref()[index]));
    let mut config =
        EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, reset_key.as_ref())));
    config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)));
    config
}

fn configure(verifier: Arc<Verifier>) -> Result<(ClientConfig, ServerConfig), Box<dyn Error>> {
    let mut client = rustls::ClientConfig::builder_with_provider(crypto_provider())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(verifier.clone())
        .with_client_cert_resolver(verifier.clone());
    client.alpn_protocols = vec![PROTOCOL.into()];
    // The name of the host that we dial would travel in clear.
    client.enable_sni = false;
    client.resumption = Resumption::disabled();

    let mut server = rustls::ServerConfig::builder_with_provider(crypto_provider())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(verifier.clone())
        .with_cert_resolver(verifier);
    server.alpn_protocols = vec![PROTOCOL.into()];
    server.send_tls13_tickets = 0;

    let mut client = ClientConfig::new(Arc::new(QuicClientConfig::try_from(client)?));
    let mut server = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(server)?));
    let transport = Arc::new(transport());
    client.transport_config(transport.clone());
    server.transport_config(transport);
    server.max_incoming(MAX_UNJUDGED).incoming_buffer_size_total(STREAM_WINDOW_BYTES.into());
    Ok((client, server))
}

fn transport() -> TransportConfig {
    let mut discovery = MtuDiscoveryConfig::default();
    discovery.upper_bound(MAX_PACKET_BYTES);
    // With the default window, one probe for a larger packet would hold up all other traffic.
    let mut congestion = CubicConfig::default();
    congestion.initial_window(4 * u64::from(MAX_PACKET_BYTES));
    let mut transport = TransportConfig::default();
    transport
        .congestion_controller_factory(Arc::new(congestion))
        .mtu_discovery_config(Some(discovery))
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MILLISECONDS).into()))
        .initial_rtt(INITIAL_ROUND_TRIP)
        .max_concurrent_bidi_streams(3u32.into())
        .max_concurrent_uni_streams(0u32.into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window(STREAM_WINDOW_BYTES.into())
        // Above the sum of the six streams' windows, so that no stream can starve another.
        .receive_window((8 * STREAM_WINDOW_BYTES).into())
        .send_window((8 * STREAM_WINDOW_BYTES).into());
    transport
}
