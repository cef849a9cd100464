//! A client that speaks the wire format by hand.

use std::{net::SocketAddr, path::Path, sync::Arc};

use jadeflow_actors::Peer;
use quinn::{Connection, RecvStream, SendStream, crypto::rustls::QuicClientConfig};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use super::Fleet;

pub struct RawPeer {
    pub connection: Connection,
    pub requests: SendStream,
    replies: RecvStream,
}

impl RawPeer {
    /// Connects to the host `hub` as the fleet's client, and sends the greeting.
    pub async fn connect(fleet: &Fleet, hub: SocketAddr) -> Self {
        fleet.identity(&Peer::Client);
        let connection = Self::dial(fleet.dir(), fleet.dir(), hub).await;
        let (mut requests, replies) = connection.open_bi().await.unwrap();
        requests.write_all(&[0; 8]).await.unwrap();
        Self { connection, requests, replies }
    }

    /// Trusts the authority in `trusted`, and shows the client certificate in `own`.
    pub async fn dial(trusted: &Path, own: &Path, hub: SocketAddr) -> Connection {
        let certificate = CertificateDer::from_pem_file(own.join("client.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(own.join("client.key")).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(trusted.join("ca.pem")).unwrap()).unwrap();
        #[allow(deprecated, reason = "it is the provider that hosts use")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate], key)
            .unwrap();
        tls.alpn_protocols = vec![b"jadeflow/1".into()];
        let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));

        let endpoint = quinn::Endpoint::client(super::ANY_PORT.parse().unwrap()).unwrap();
        endpoint.connect_with(config, hub, "687562.host.jadeflow").unwrap().await.unwrap()
    }

    /// Sends one frame with this body, and returns the body of the next that comes back.
    pub async fn exchange(&mut self, body: &[u8]) -> Vec<u8> {
        self.requests.write_all(&(body.len() as u32).to_le_bytes()).await.unwrap();
        self.requests.write_all(body).await.unwrap();
        let mut length = [0; 4];
        self.replies.read_exact(&mut length).await.unwrap();
        let mut reply = vec![0; u32::from_le_bytes(length) as usize];
        self.replies.read_exact(&mut reply).await.unwrap();
        reply
    }
}
