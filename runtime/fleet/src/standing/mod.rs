//! Graphs that keep running on a fleet.
//!
//! Beside the Master, each Jadelet and each node stands a [`Keeper`]. The one to which a graph is
//! submitted hands it down the tiers, and each runs its own part.
//!
//! | Module | Does |
//! |---|---|
//! | `keeper`, `roll_call` | Keep the list of graphs, and bring the tier below in line with it |
//! | `admission`, `strands` | Check a submitted graph against the fleet, and against what it replaces |
//! | `runner`, `board` | Pull a part's input over its links, and let others pull its output |
//! | `worker`, `blueprint` | Run the part, and commit its state together with its output |
//! | `intake`, `tap` | Feed it a node's readings |
//! | `amender`, `archive`, `reviser` | Revise closed windows: on a node, and on the tiers above |
//! | `outlets`, `outbox`, `delivery`, `sinks`, `quota` | Keep output until it is taken, and say where sinks may write |

mod admission;
mod amender;
mod archive;
mod blueprint;
mod board;
mod delivery;
mod intake;
mod keeper;
mod outbox;
mod outlets;
mod quota;
mod reviser;
mod roll_call;
mod runner;
pub(crate) mod sinks;
mod spans;
mod strands;
mod tap;
#[cfg(test)]
mod tests;
mod worker;

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_actors::Message;
use jadeflow_flow::{Plan, Timestamp, standing::Link};
use serde::{Deserialize, Serialize};

pub use blueprint::build_part;
use blueprint::{Blueprint, Fault};
pub use keeper::{Keeper, Seat};
pub(crate) use keeper::{Member, Members, Site};
use outbox::{Cursor, Parcel};
pub use sinks::Declared;
pub use strands::Submitted;
pub(crate) use tap::{Readable, Shelf};

use crate::Refusal;

/// Has a Keeper run a graph, in place of any of its name. What is unchanged goes on undisturbed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Submit {
    /// The graph's name.
    pub name: String,
    /// The graph, or none to remove it.
    pub plan: Option<Plan>,
}

impl Message for Submit {
    const NAME: &'static str = "graph.submit/1";
    type Reply = Result<Submitted, Refusal>;
}

/// Asks a Keeper for the graphs that were submitted to it.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListGraphs;

impl Message for ListGraphs {
    const NAME: &'static str = "status.graphs/1";
    type Reply = BTreeMap<String, GraphStatus>;
}

/// How some parts of a graph are doing. It names no node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GraphStatus {
    /// The parts that are running.
    pub parts: u32,
    /// The nodes and clusters that should run one, but have not said that they do.
    pub silent: u32,
    /// The event time that all running parts have reached. It is [`Timestamp::MAX`] once they are done.
    pub watermark: Timestamp,
    /// The rows, windows and corrections that came behind the watermark.
    pub late: u64,
    /// The rows that sinks have taken.
    pub written: u64,
    /// Those among them that revise a window that had closed.
    pub revised: u64,
    /// The rows that made a step panic, or that a sink refused, and were set aside.
    pub rejected: u64,
    /// The output that waits on disks for a host or a sink.
    pub waiting_bytes: u64,
    /// Why a part has failed. It is tried again.
    pub trouble: Option<String>,
    /// Whether a part can go on only if all begin again from history.
    is_spoilt: bool,
}

impl GraphStatus {
    const NOTHING: Self = Self {
        parts: 0,
        silent: 0,
        watermark: Timestamp::MAX,
        late: 0,
        written: 0,
        revised: 0,
        rejected: 0,
        waiting_bytes: 0,
        trouble: None,
        is_spoilt: false,
    };
    const SILENT: Self = Self { silent: 1, watermark: Timestamp::MIN, ..Self::NOTHING };

    fn failed(trouble: String) -> Self {
        Self { trouble: Some(trouble), watermark: Timestamp::MIN, ..Self::NOTHING }
    }

    fn and(self, other: Self) -> Self {
        Self {
            parts: self.parts.saturating_add(other.parts),
            silent: self.silent.saturating_add(other.silent),
            watermark: self.watermark.min(other.watermark),
            late: self.late.saturating_add(other.late),
            written: self.written.saturating_add(other.written),
            revised: self.revised.saturating_add(other.revised),
            rejected: self.rejected.saturating_add(other.rejected),
            waiting_bytes: self.waiting_bytes.saturating_add(other.waiting_bytes),
            trouble: self.trouble.or(other.trouble),
            is_spoilt: self.is_spoilt || other.is_spoilt,
        }
    }
}

/// One strand of a graph, as one tier gives it to the next.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Definition {
    name: String,
    /// Tells it from the graph's other strands.
    strand: u32,
    /// Drawn where it was submitted. A part of a new lineage begins from history.
    lineage: u64,
    /// Drawn by the tier that hands it down. Parts of different revisions never meet.
    revision: u64,
    /// The name of that tier.
    via: String,
    /// Raised by each change that its parts' state outlasts.
    edition: u32,
    /// Whether its windows are kept in archives, and may be revised.
    revises: bool,
    /// Readings before this are history, and raise no alert.
    submitted: Timestamp,
    plan: Arc<Plan>,
    /// The unit to which each source's values are converted.
    units: BTreeMap<String, Option<String>>,
    /// In a pinned graph, the Keeper of each name, and its host.
    seats: BTreeMap<String, (Seat, String)>,
}

/// A revision and an edition.
type Version = (u64, u32);

/// Tells a Keeper all the graphs that the tier above wants of it, by their ids.
#[derive(Serialize, Deserialize)]
struct Assign {
    versions: BTreeMap<String, Version>,
    /// Those that it was not known to have.
    definitions: BTreeMap<String, Definition>,
}

impl Message for Assign {
    const NAME: &'static str = "graph.assign/1";
    /// Those that it has, each with its version.
    type Reply = BTreeMap<String, (Version, GraphStatus)>;
}

/// Asks for a link's next items, once there are some. Those up to `taken` are durable at the asker,
/// so this also acknowledges them.
#[derive(Serialize, Deserialize)]
struct Pull {
    graph: String,
    revision: u64,
    link: Link,
    taken: Option<Cursor>,
    /// If not, it is answered at once, which shows that the sender is back.
    waits: bool,
}

impl Message for Pull {
    const NAME: &'static str = "graph.pull/1";
    const BULK: bool = true;
    /// None if that part is not running here, or has nothing and expects nothing.
    type Reply = Option<Parcel>;
}
