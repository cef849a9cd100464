//! Accepts the connections that peers dial.

use std::rc::Rc;

use super::{Network, Path, endpoint::plain, session};
use crate::faults::ThrottledWarning;

pub(super) async fn accept_all(network: Rc<Network>, path: Path) {
    let refusals = Rc::new(ThrottledWarning::default());
    while let Some(incoming) = network.port(path).quic.accept().await {
        let (network_for_task, refusals) = (network.clone(), refusals.clone());
        network.run_until_closing(async move {
            let address = plain(incoming.remote_address());
            let handshake =
                async { session::establish(&network_for_task, path, incoming.accept()?).await };
            match handshake.await {
                Ok(_) => {}
                Err(reason) if reason.is_refusal() => {
                    network_for_task.system.tally().update(|stats| stats.refused_connections += 1);
                    refusals.warn(format_args!("a connection from {address} failed: {reason}"));
                }
                Err(reason) => tracing::debug!("a connection from {address} failed: {reason}"),
            }
        });
    }
}
