//! When statistics travel. Replays and live actors both drive this code.
//!
//! | Module | Decides |
//! |---|---|
//! | `uplink` | When a learner uploads |
//! | `server` | What a push holds, from the `ledger` of uploads |
//! | `timing` | When to push and to whom, by way of `adaptive`, `rounds` and `fittest` |

mod adaptive;
mod fittest;
mod ledger;
mod messages;
mod policy;
mod rounds;
mod server;
mod timing;
mod uplink;

pub use fittest::{Outlook, Straggler};
pub use messages::{Push, Stamp, Upload};
pub use policy::{Policy, Reason, Syncing};
pub use server::{LearnerId, Server};
pub(crate) use uplink::Uplink;
