//! Location-transparent actix actors over QUIC.
//!
//! This crate must never depend on another Jadeflow crate: it knows nothing of sensors, plans or
//! roles. It installs nothing global, so several [`System`]s can live in one process.
//!
//! ```
//! use jadeflow_actors::{
//!     Accepted, Actor, Authority, Context, Handler, Identity, Message, Peer, Reply, System,
//!     SystemConfig,
//! };
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Add(u64);
//!
//! impl Message for Add {
//!     const NAME: &'static str = "example.add/1";
//!     type Reply = u64;
//! }
//!
//! struct Total(u64);
//!
//! impl Actor for Total {
//!     fn messages(accepted: &mut Accepted<Self>) {
//!         accepted.add::<Add>();
//!     }
//! }
//!
//! impl Handler<Add> for Total {
//!     fn handle(&mut self, Add(amount): Add, reply: Reply<Add>, _: &mut Context<Self>) {
//!         self.0 += amount;
//!         reply.send(self.0);
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let dir = scratch.path();
//! let authority = Authority::open_or_create(dir, dir.join("secret"))?;
//! authority.issue(&Peer::host("hub"))?;
//! authority.issue(&Peer::Client)?;
//!
//! let hub = System::start(SystemConfig {
//!     bind: Some("127.0.0.1:0".parse()?),
//!     ..SystemConfig::new(Identity::load(dir, &Peer::host("hub"))?)
//! })
//! .await?;
//! hub.spawn("total", Total(0))?;
//!
//! let client = System::start(SystemConfig {
//!     peers: vec![("hub".into(), hub.local_address().expect("it listens").to_string())],
//!     ..SystemConfig::new(Identity::load(dir, &Peer::Client)?)
//! })
//! .await?;
//! let total = client.actor::<Total>("hub", "total");
//! total.tell(Add(2)).await?;
//! assert_eq!(total.ask(Add(3)).await?, 5);
//!
//! client.shutdown().await;
//! hub.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod actor;
mod actor_ref;
mod back_off;
mod capabilities;
mod certificates;
mod context;
mod error;
mod faults;
mod life;
mod mailbox;
mod net;
mod peer;
mod registrar;
mod reply;
mod stats;
mod system;
mod system_thread;
mod vitals;
mod waiting;
mod wire;

pub use actor::{Accepted, Actor, Handler, Message};
pub use actor_ref::ActorRef;
pub use capabilities::Capabilities;
pub use certificates::{
    Applicant, Authority, CertificateError, Credentials, Gate, Identity, Notice, Papers, Subject,
};
pub use context::{Context, Inside};
pub use error::{SendError, SpawnError, StartError};
pub use net::{Limits, VirtualSocket};
pub use peer::{HostName, Peer, is_valid_host_name};
pub use registrar::Death;
pub use reply::Reply;
pub use stats::Stats;
pub use system::{System, SystemConfig};
pub use vitals::Pause;
pub use wire::frame::MAX_FRAME_BYTES;
#[cfg(fuzzing)]
pub use wire::fuzzing;
