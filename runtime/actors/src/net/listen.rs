//! Accepts the connections that peers dial.

use std::rc::Rc;

use super::{Network, endpoint::plain, handshake::HandshakeError, session};
use crate::faults::ThrottledWarning;

pub(super) async fn accept_all(network: Rc<Network>) {
    let refusals = Rc::new(ThrottledWarning::default());
    while let Some(incoming) = network.endpoint.quic.accept().await {
        let (network_for_task, refusals) = (network.clone(), refusals.clone());
        network.run_until_closing(async move {
            let address = plain(incoming.remote_address());
            let handshake =
                async { session::establish(&network_for_task, incoming.accept()?).await };
            match handshake.await {
                Ok(_) => {}
                Err(HandshakeError::Certificate(reason)) => {
                    refusals.warn(format_args!("a connection from {address} failed: {reason}"));
                }
                Err(reason) => tracing::debug!("a connection from {address} failed: {reason}"),
            }
        });
    }
}
