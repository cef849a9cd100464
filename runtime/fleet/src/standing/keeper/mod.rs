//! The actor that keeps one tier's standing graphs.

mod changes;
mod records;

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use jadeflow_actors::{Accepted, Actor, ActorRef, Context, Handler, Reply, System};
use jadeflow_flow::{Error, Plan, Registry, Selection, standing::Post};
use jadeflow_store::Store;
use jadeflow_topology::LimitsConfig;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use self::changes::{declare, follow, mend, submit};
use super::{
    Assign, Blueprint, Declared, Definition, Fault, GraphStatus, ListGraphs, Pull, Shelf, Submit,
    Version, board::Board, build_part, roll_call::RollCall, runner::Runner, worker::Worker,
};
use crate::{
    Role,
    access::{is_admin, is_client},
    clock::HostClock,
    drain::Drain,
    offer::Offers,
    registration::HEARTBEAT,
    roster::is_host,
};

/// The most graphs that one Keeper runs.
const MAX_GRAPHS: usize = 256;

/// The role beside which a Keeper stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is that role, by its name")]
pub enum Seat {
    Master,
    Cluster(String),
    Node(String),
}

/// What a Keeper's parts run with.
#[derive(Clone)]
pub(crate) struct Site {
    pub seat: Seat,
    /// A node's, as its topology has it.
    pub cluster: Option<Seat>,
    pub host: String,
    pub store: Store,
    pub clock: HostClock,
    pub drain: Drain,
    pub registry: Arc<Registry>,
    pub declared: Arc<[Declared]>,
    /// The folder for the files of other graphs.
    pub outputs: Arc<Path>,
    pub limits: LimitsConfig,
    pub shelf: Arc<Shelf>,
    /// Changes with each commit of readings.
    pub commits: watch::Receiver<()>,
}

/// The roster of the tier below, by name.
pub(crate) type Members = BTreeMap<String, Member>;

#[derive(Clone, PartialEq)]
pub(crate) struct Member {
    pub seat: Seat,
    pub host: String,
    pub offers: Offers,
}

/// Keeps its graphs on the disk, so they go on after a restart whether or not its parent is there.
pub struct Keeper {
    pub(super) site: Site,
    parent_host: Option<String>,
    pub(super) members: watch::Receiver<Members>,
    /// By id: a graph's name, the seat to which it was submitted, and the strand.
    pub(super) graphs: BTreeMap<String, Kept>,
    pub(super) roll_call: RollCall,
    /// The topology's graphs that are this Keeper's to run, each with why it does not run yet.
    wanted: BTreeMap<String, (Plan, Option<String>)>,
    /// Parts that were opened before the node's pollers began, so that its log is kept for them.
    opened: Vec<(Runner, Result<Worker, Fault>)>,
    /// Changes take turns, so that the last is the one on the disk.
    turn: Arc<Mutex<()>>,
}

pub(super) struct Kept {
    pub held: Held,
    pub selections: Vec<Selection>,
    /// Absent if this seat has no part.
    board: Option<Arc<Board>>,
}

/// A graph, as it is saved.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Held {
    pub graph: Definition,
    origin: Origin,
    /// Drawn here, so that if this disk is lost, the tier below begins from history too.
    pub revision_below: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Origin {
    Parent,
    Client,
    Topology,
}

impl Seat {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Cluster(_) => "cluster",
            Self::Node(_) => "node",
        }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Master => "fleet",
            Self::Cluster(name) | Self::Node(name) => name,
        }
    }
}

impl fmt::Display for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

impl Member {
    pub(super) fn has_any(&self, selections: &[Selection]) -> bool {
        self.offers.iter().any(|offer| selections.iter().any(|selection| offer.is_in(selection)))
    }

    pub(super) fn keeper(&self, system: &System) -> ActorRef<Keeper> {
        Keeper::at(system, &self.host, &self.seat.to_string())
    }
}

impl Keeper {
    /// It blocks on the disk.
    pub(crate) fn open(
        site: Site,
        parent_host: Option<String>,
        members: watch::Receiver<Members>,
        wanted: impl Iterator<Item = (String, Plan)>,
    ) -> Result<Self, Error> {
        let wanted: BTreeMap<_, _> = wanted.map(|(name, plan)| (name, (plan, None))).collect();
        let (graphs, roll_call, opened, turn) = Default::default();
        let mut keeper =
            Self { site, parent_host, members, graphs, roll_call, wanted, opened, turn };
        for (id, held) in records::load(&keeper.site)? {
            if held.origin == Origin::Topology && !keeper.wanted.contains_key(&held.graph.name) {
                records::save(&keeper.site, &[(id, None)])?;
            } else if let Some(runner) = keeper.keep(id, held.selections(&keeper.site), held) {
                let worker = Worker::open(runner.blueprint.clone());
                keeper.opened.push((runner, worker));
            }
        }
        Ok(keeper)
    }

    /// The strands of the graphs that were submitted here, by id.
    fn own(&self) -> impl Iterator<Item = (&String, &Kept)> {
        self.graphs.iter().filter(|(_, kept)| kept.held.origin != Origin::Parent)
    }

    /// Lists a graph, and returns the runner of this seat's part.
    fn keep(&mut self, id: String, selections: Vec<Selection>, held: Held) -> Option<Runner> {
        let (seat, graph) = (&self.site.seat, &held.graph);
        let post = match seat {
            _ if !graph.seats.is_empty() => {
                let own = graph.seats.iter().find(|(_, (pinned, _))| pinned == seat);
                own.map(|(name, _)| Post::Pinned(name.clone()))
            }
            Seat::Master => Some(Post::Master),
            Seat::Cluster(_) => Some(Post::Cluster),
            Seat::Node(_) => Some(Post::Node),
        };
        let runner = post.map(|post| Runner {
            blueprint: Blueprint {
                site: self.site.clone(),
                graph: graph.clone(),
                post,
                record: records::state(&self.site, &id),
                revision_below: held.revision_below,
            },
            id: id.clone(),
            selections: selections.clone(),
            members: self.members.clone(),
            board: Board::new(),
        });
        let board = runner.as_ref().map(|runner| runner.board.clone());
        self.graphs.insert(id, Kept { held, selections, board });
        runner
    }

    /// This seat's part of a graph, together with all parts below.
    fn status(&self, id: &str, kept: &Kept) -> GraphStatus {
        let own =
            kept.board.as_ref().map_or(GraphStatus::NOTHING, |board| board.status.lock().clone());
        own.and(self.roll_call.status(id, kept, &self.members.borrow()))
    }
}

impl Held {
    pub fn version_below(&self) -> Version {
        (self.revision_below, self.graph.edition)
    }

    /// A plan that cannot be built here is handed to no one. Its part says why.
    fn selections(&self, site: &Site) -> Vec<Selection> {
        let built = build_part(&self.graph.plan, &site.registry, &Post::Cluster, None);
        built.map(|(part, _)| part.selections().to_vec()).unwrap_or_default()
    }
}

impl Role for Keeper {
    const KIND: &'static str = "graphs";
}

impl Actor for Keeper {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Submit>().add::<ListGraphs>().add::<Assign>().add::<Pull>();
    }

    fn started(&mut self, context: &mut Context<Self>) {
        for (runner, worker) in self.opened.drain(..) {
            context.spawn(runner.run(context.system().clone(), Some(worker)));
        }
        for (name, (plan, _)) in self.wanted.clone() {
            context.spawn_inside(async |keeper| declare(keeper, name, plan).await);
        }
        if !matches!(self.site.seat, Seat::Node(_)) {
            context.every(HEARTBEAT / 2, RollCall::call);
            context.spawn_inside(mend);
        }
    }
}

impl Handler<Submit> for Keeper {
    fn handle(&mut self, message: Submit, reply: Reply<Submit>, context: &mut Context<Self>) {
        let Some(reply) =
            reply.only_if(|it| is_admin(it) && !matches!(self.site.seat, Seat::Node(_)))
        else {
            return;
        };
        context
            .spawn_inside(async |keeper| reply.send(submit(keeper, message, Origin::Client).await));
    }
}

impl Handler<ListGraphs> for Keeper {
    fn handle(&mut self, _: ListGraphs, reply: Reply<ListGraphs>, _: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_client) else { return };
        let mut graphs = BTreeMap::new();
        for (id, kept) in self.own() {
            let all = graphs.entry(kept.held.graph.name.clone()).or_insert(GraphStatus::NOTHING);
            *all = all.clone().and(self.status(id, kept));
        }
        let waiting = self.wanted.iter().filter_map(|(name, (_, obstacle))| {
            Some((name.clone(), GraphStatus::failed(obstacle.clone()?)))
        });
        reply.send(graphs.into_iter().chain(waiting).collect());
    }
}

impl Handler<Assign> for Keeper {
    fn handle(&mut self, assign: Assign, reply: Reply<Assign>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_from(self.parent_host.as_deref().unwrap_or_default()) else {
            return;
        };
        context.spawn_inside(async |keeper| {
            follow(keeper, assign).await;
            reply.send(keeper.with(|keeper, _| {
                let given =
                    keeper.graphs.iter().filter(|(_, kept)| kept.held.origin == Origin::Parent);
                let answer = |(id, kept): (&String, &Kept)| {
                    let Definition { revision, edition, .. } = kept.held.graph;
                    (id.clone(), ((revision, edition), keeper.status(id, kept)))
                };
                given.map(answer).collect()
            }));
        });
    }
}

impl Handler<Pull> for Keeper {
    fn handle(&mut self, pull: Pull, reply: Reply<Pull>, context: &mut Context<Self>) {
        let kept =
            self.graphs.get(&pull.graph).filter(|kept| kept.held.graph.revision == pull.revision);
        let receiver = match &pull.link.to {
            Post::Pinned(name) => kept.and_then(|kept| Some(&kept.held.graph.seats.get(name)?.1)),
            _ => self.parent_host.as_ref(),
        };
        let is_entitled = receiver.is_some_and(|host| is_host(reply.sender(), host));
        match kept.and_then(|kept| kept.board.clone()).filter(|_| is_entitled) {
            Some(board) => {
                let store = self.site.store.clone();
                context.spawn(reply.send_when(async move { board.serve(pull, store).await }))
            }
            None => reply.send(None),
        }
    }
}
