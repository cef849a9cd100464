//! How a node joins its cluster, and a cluster the Master.

use std::time::Duration;

use jadeflow_actors::{ActorRef, Handler, Message};
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::timeout};

use crate::{Refusal, Trouble, offer::Offers};

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a silent peer is given before it is taken to be down.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(300);

/// Says that a member is alive. Its host is the one in the sender's certificate.
#[derive(Serialize, Deserialize)]
pub(crate) struct Register {
    pub name: String,
    /// Left out while the parent is known to have them.
    pub offers: Option<Offers>,
}

impl Message for Register {
    const NAME: &'static str = "roster.register/1";
    /// Whether the parent has the member's offers.
    type Reply = Result<bool, Refusal>;
}

/// Takes a stopped member off a roster, so that answers are whole without it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Retire {
    /// The node, if sent to a Jadelet, or the cluster, if sent to the Master.
    pub name: String,
}

impl Message for Retire {
    const NAME: &'static str = "roster.retire/1";
    type Reply = Result<(), Refusal>;
}

/// Keeps the `kind` of member called `name` registered with `parent`, for as long as it is polled.
pub(crate) async fn stay_registered<Parent: Handler<Register>>(
    parent: ActorRef<Parent>,
    kind: &str,
    name: String,
    mut offers: watch::Receiver<Offers>,
) {
    let mut trouble = Trouble::default();
    let mut parent_has_offers = false;
    loop {
        let news = (!parent_has_offers).then(|| offers.borrow_and_update().clone());
        let outcome = match timeout(
            PATIENCE,
            parent.ask(Register { name: name.clone(), offers: news }),
        )
        .await
        {
            Ok(Ok(reply)) => reply.map_err(|refusal| refusal.to_string()),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("host {} does not answer", parent.host())),
        };
        parent_has_offers = matches!(outcome, Ok(true));
        let pause = match outcome {
            Ok(false) => continue,
            Ok(true) => {
                if trouble.clear() {
                    tracing::info!("{kind} {name} has registered with host {}", parent.host());
                }
                HEARTBEAT
            }
            Err(cause) => {
                trouble.report(format!("{kind} {name} cannot register, and keeps trying: {cause}"));
                RETRY
            }
        };
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            Ok(()) = offers.changed() => parent_has_offers = false,
        }
    }
}
