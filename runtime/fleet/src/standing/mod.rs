//! Graphs that keep running on a fleet.
//!
//! Beside the Master, each Jadelet and each node stands a [`Keeper`]. The one to which a graph is
//! submitted hands it down the tiers, and each runs its own part.
//!
//! | Module | Does |
//! |---|---|
//! | `keeper`, `roll_call` | Keep the list of graphs, and bring the tier below in line with it |
//! | `admission` | Checks a submitted graph against the fleet |
//! | `runner` | Pulls a part's input over its links, and lets others pull its output |
//! | `worker` | Runs the part, and commits its state together with its output |
//! | `tap`, `queue`, `sinks` | A node's readings, numbered output, and where sinks may write |

mod admission;
mod keeper;
mod queue;
mod roll_call;
mod runner;
mod sinks;
mod tap;
mod worker;

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_actors::Message;
use jadeflow_flow::{
    Error, Mistakes, Plan, Registry, Timestamp,
    standing::{Link, Part, Post, SavedPart},
};
use jadeflow_run::Timing;
use serde::{Deserialize, Serialize};

pub use keeper::{Keeper, Seat};
pub(crate) use keeper::{Member, Members, Site};
use queue::{Cursor, Parcel};
pub use sinks::Declared;
pub(crate) use tap::{Readable, Shelf};

use crate::Refusal;

/// Has a Keeper run a graph, in place of any of its name. An equal one goes on undisturbed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Submit {
    /// The graph's name.
    pub name: String,
    /// The graph, or none to remove it.
    pub plan: Option<Plan>,
}

impl Message for Submit {
    const NAME: &'static str = "graph.submit/1";
    type Reply = Result<(), Refusal>;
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
    /// The rows, windows and corrections that came too late to be used.
    pub late: u64,
    /// The rows that sinks have taken.
    pub written: u64,
    /// Why a part has failed. It is tried again.
    pub trouble: Option<String>,
}

impl GraphStatus {
    const NOTHING: Self =
        Self { parts: 0, silent: 0, watermark: Timestamp::MAX, late: 0, written: 0, trouble: None };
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
            trouble: self.trouble.or(other.trouble),
        }
    }
}

/// A graph, as one tier gives it to the next.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Definition {
    name: String,
    /// Parts of different revisions never meet, and one of a new revision begins from history.
    revision: u64,
    /// Readings before this are history, and raise no alert.
    submitted: Timestamp,
    plan: Arc<Plan>,
    /// The unit to which each selection's values are converted.
    units: Vec<Option<String>>,
    /// In a pinned graph, the Keeper of each name, and its host.
    seats: BTreeMap<String, (Seat, String)>,
}

/// Builds a plan's part for a post. Returns how each source keeps time too.
pub fn build_part(
    plan: &Plan,
    registry: &Registry,
    post: &Post,
    saved: Option<SavedPart>,
) -> Result<(Part, Vec<Timing>), Error> {
    let (mut plan, mut mistakes) = (plan.clone(), Mistakes::default());
    let sensors = plan.sources.iter_mut().filter(|source| !plan.tables.contains_key(&source.id));
    let timings = sensors.map(|source| {
        let timing = source.take(&["lateness", "idle"]);
        timing.read("sources", &mut mistakes, |settings| Some(Timing::read(settings)))
    });
    let timings = timings.collect();
    let timings = mistakes.or_ok(timings)?;
    Ok((Part::new(&plan, registry, post, saved)?, timings))
}

/// Tells a Keeper all the graphs that the tier above wants of it, by their ids.
#[derive(Serialize, Deserialize)]
struct Assign {
    revisions: BTreeMap<String, u64>,
    /// Those that it was not known to have.
    definitions: BTreeMap<String, Definition>,
}

impl Message for Assign {
    const NAME: &'static str = "graph.assign/1";
    /// Those that it has, each with its revision.
    type Reply = BTreeMap<String, (u64, GraphStatus)>;
}

/// Asks for a link's next items, once there are some. Those up to `taken` are durable at the asker,
/// so this also acknowledges them.
#[derive(Serialize, Deserialize)]
struct Pull {
    graph: String,
    revision: u64,
    link: Link,
    taken: Option<Cursor>,
}

impl Message for Pull {
    const NAME: &'static str = "graph.pull/1";
    const BULK: bool = true;
    /// None if that part is not running here.
    type Reply = Option<Parcel>;
}
