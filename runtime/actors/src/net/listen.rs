//! Accepts the connections that peers dial.

use std::{cell::RefCell, rc::Rc};

use tokio::time::Instant;

use super::{
    Network, Path,
    endpoint::plain,
    session,
    throttle::{Throttle, Verdict},
};

pub(super) async fn accept_all(network: Rc<Network>, path: Path) {
    let throttle = Rc::new(RefCell::new(Throttle::new(network.limits)));
    while let Some(incoming) = network.port(path).quic.accept().await {
        let address = plain(incoming.remote_address());
        let proven = incoming.remote_address_validated().then_some(address.ip());
        let verdict = throttle.borrow_mut().judge(proven, Instant::now());
        match verdict {
            Verdict::Accept => {}
            Verdict::Challenge => {
                _ = incoming.retry();
                continue;
            }
            Verdict::Refuse => {
                incoming.refuse();
                network.note_refusal(address, "there are too many handshakes");
                continue;
            }
        }
        let (task_network, throttle) = (network.clone(), throttle.clone());
        network.run_until_closing(async move {
            let outcome =
                async { session::establish(&task_network, path, incoming.accept()?).await }.await;
            throttle.borrow_mut().finish(proven);
            match outcome {
                Ok(_) => {}
                Err(reason) if reason.is_refusal() => {
                    task_network.note_refusal(address, &reason.to_string())
                }
                Err(reason) => tracing::debug!("a connection from {address} failed: {reason}"),
            }
        });
    }
}
