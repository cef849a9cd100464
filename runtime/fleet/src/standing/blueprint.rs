//! What a part is built from, and why it may fail to run.

use std::time::Duration;

use jadeflow_flow::{
    Error, Length, Mistakes, Plan, Registry, Selection,
    standing::{Part, Post, SavedPart},
};
use jadeflow_run::Timing;

use super::{Definition, Seat, Site};

/// For how long a sender that cannot be reached holds windows open, unless a source says.
const USUAL_PATIENCE: Length = Length::seconds(15 * 60);

/// How each sensor source keeps time, and how long it waits for a site that is away.
pub type Timings = Vec<(Timing, Duration)>;

#[derive(Clone)]
pub(super) struct Blueprint {
    pub site: Site,
    pub graph: Definition,
    pub post: Post,
    /// The name of its state in the store.
    pub record: String,
    /// What the tier below knows the graph by.
    pub revision_below: u64,
}

/// Why a part cannot run.
pub(super) enum Fault {
    /// The details, and whether they say nothing of this host, so that other tiers may be told.
    Failed(String, bool),
    /// A step has panicked. Another try comes closer to the row that caused it.
    Panic,
    /// This host has lost input that it had acknowledged, so the tier below must begin again.
    Gap,
    /// For this reason, the whole graph must begin again.
    Spoilt(&'static str),
}

/// Builds a plan's part for a post.
pub fn build_part(
    plan: &Plan,
    registry: &Registry,
    post: &Post,
    saved: Option<SavedPart>,
) -> Result<(Part, Timings), Error> {
    let (mut plan, mut mistakes) = (plan.clone(), Mistakes::default());
    let sensors = plan.sources.iter_mut().filter(|source| !plan.tables.contains_key(&source.id));
    let timings = sensors.map(|source| {
        source.take(&Selection::TIMING).read("sources", &mut mistakes, |settings| {
            let patience = settings.optional("patience").unwrap_or(USUAL_PATIENCE);
            Some((Timing::read(settings), patience.into()))
        })
    });
    let timings = timings.collect();
    let timings = mistakes.or_ok(timings)?;
    Ok((Part::new(&plan, registry, post, saved)?, timings))
}

impl Blueprint {
    pub fn build(&self, saved: Option<SavedPart>) -> Result<(Part, Timings), Error> {
        build_part(&self.graph.plan, &self.site.registry, &self.post, saved)
    }

    /// Whether its node has moved from the cluster that handed it down, and has yet to hear from the
    /// new one.
    pub fn is_astray(&self) -> bool {
        let (via, cluster) = (&self.graph.via, self.site.cluster.as_ref());
        self.post == Post::Node
            && !via.is_empty()
            && cluster.is_some_and(|it| it.to_string() != *via)
    }

    /// The name of one of its lists in the store. They are removed with its record.
    pub fn list(&self, name: &str) -> String {
        format!("{}/{name}", self.record)
    }
}

impl Fault {
    pub fn public(details: String) -> Self {
        Self::Failed(details, true)
    }

    pub fn details(&self) -> &str {
        match self {
            Self::Failed(details, _) => details,
            Self::Spoilt(cause) => cause,
            Self::Panic => "a step has panicked",
            Self::Gap => "its store is an old copy, so the tier below must send again",
        }
    }

    /// What other tiers are told.
    pub fn for_others(&self, seat: &Seat) -> String {
        match self {
            Self::Failed(_, false) => {
                format!("a {}'s part has failed; its log says why", seat.kind())
            }
            _ => self.details().to_owned(),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Panic(_) => Self::Panic,
            Error::Limit(_) | Error::Invalid(_) => Self::public(error.to_string()),
            _ => Self::Failed(error.to_string(), false),
        }
    }
}
