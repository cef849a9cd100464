//! A client that speaks the wire format by hand.

use std::{net::SocketAddr, path::Path, sync::Arc};

use jadeflow_actors::Peer;
use quinn::{Connection, RecvStream, SendStream, crypto::rustls::QuicClientConfig};
use rustls::{
    DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};

use super::Fleet;

pub struct RawPeer {
    pub connection: Connection,
    pub requests: SendStream,
    replies: RecvStream,
    /// Dropping a stream would end it.
    _other_lanes: Vec<(SendStream, RecvStream)>,
}

impl RawPeer {
    /// Connects to the host `hub` as the fleet's client.
    pub async fn connect(fleet: &Fleet, hub: SocketAddr) -> Self {
        // Version 2, and two bytes: incarnation 0, and no capabilities.
        let mut peer = Self::greet(fleet, hub, b"\x02\0\0\0\x02\0\0\0\0\0").await;
        for _ in ["bulk", "relay"] {
            let mut stream = peer.connection.open_bi().await.unwrap();
            stream.0.write_all(&[0]).await.unwrap();
            peer._other_lanes.push(stream);
        }
        peer
    }

    /// Opens only the first stream, and starts it with `greeting`.
    pub async fn greet(fleet: &Fleet, hub: SocketAddr, greeting: &[u8]) -> Self {
        fleet.identity(&Peer::Client);
        let connection = Self::dial(fleet.dir(), hub).await;
        let (mut requests, replies) = connection.open_bi().await.unwrap();
        requests.write_all(greeting).await.unwrap();
        Self { connection, requests, replies, _other_lanes: Vec::new() }
    }

    /// Trusts any listener, and shows the client certificate in `own`.
    pub async fn dial(own: &Path, hub: SocketAddr) -> Connection {
        let chain = CertificateDer::pem_file_iter(own.join("client.pem")).unwrap().flatten();
        let key = PrivateKeyDer::from_pem_file(own.join("client.key")).unwrap();
        #[allow(deprecated, reason = "it is the provider that hosts use")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Credulous))
            .with_client_auth_cert(chain.collect(), key)
            .unwrap();
        tls.alpn_protocols = vec![b"jadeflow".into()];
        let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));

        let endpoint = quinn::Endpoint::client(super::ANY_PORT.parse().unwrap()).unwrap();
        endpoint.connect_with(config, hub, "687562.host.jadeflow").unwrap().await.unwrap()
    }

    /// Sends one frame with this body, and returns the body of the next that is no credit.
    pub async fn exchange(&mut self, body: &[u8]) -> Vec<u8> {
        self.requests.write_all(&(body.len() as u32).to_le_bytes()).await.unwrap();
        self.requests.write_all(body).await.unwrap();
        loop {
            let mut length = [0; 4];
            self.replies.read_exact(&mut length).await.unwrap();
            let mut reply = vec![0; u32::from_le_bytes(length) as usize];
            self.replies.read_exact(&mut reply).await.unwrap();
            if reply[0] != 5 {
                return reply;
            }
        }
    }
}

#[derive(Debug)]
struct Credulous;

type Verdict<T = HandshakeSignatureValid> = Result<T, rustls::Error>;

impl ServerCertVerifier for Credulous {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Verdict {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Verdict {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}
