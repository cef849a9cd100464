//! Adds, replaces and removes a Keeper's graphs: for a client, the topology or the tier above.

use jadeflow_actors::Inside;
use jadeflow_flow::{Error, Plan, codec, unknown};

use super::{Held, Keeper, MAX_GRAPHS, Origin, save};
use crate::{
    Refusal, Trouble, off_thread,
    registration::HEARTBEAT,
    standing::{Assign, Definition, Submit, admission, roll_call::RollCall},
};

/// Stops a graph, and starts another in its place or none. The caller holds the turn.
async fn replace(
    keeper: &Inside<Keeper>,
    id: String,
    graph: Option<(Definition, Origin)>,
) -> Result<(), Error> {
    let held = graph.map(|(graph, origin)| {
        let revision_below = if origin == Origin::Parent { rand::random() } else { graph.revision };
        Held { graph, origin, revision_below }
    });
    let (site, old, count) = keeper.with(|keeper, _| {
        let old = keeper.graphs.get(&id).map(|old| old.board.clone());
        (keeper.site.clone(), old, keeper.graphs.len())
    });
    if old.is_none() && count >= MAX_GRAPHS {
        return Err(Error::Limit(format!(
            "a {} runs at most {MAX_GRAPHS} graphs",
            site.seat.kind()
        )));
    }
    if let Some(board) = old.flatten() {
        board.stopping.cancel();
        board.stopped.cancelled().await;
    }
    let (saved_id, old) =
        (id.clone(), keeper.with(|keeper, _| keeper.graphs.get(&id).map(|old| old.held.clone())));
    // If the disk refuses the change, the old graph goes on.
    let (outcome, kept) = off_thread(move || {
        let outcome = save(&site, &saved_id, held.as_ref());
        let held = if outcome.is_ok() { held } else { old };
        Ok((outcome, held.map(|held| (held.selections(&site), held))))
    })
    .await?;
    keeper.with(|keeper, context| {
        keeper.graphs.remove(&id);
        if let Some(runner) = kept.and_then(|(selections, held)| keeper.keep(id, selections, held))
        {
            context.spawn(runner.run(context.system().clone(), None));
        }
        RollCall::call(keeper, context);
    });
    outcome
}

pub(super) async fn submit(
    keeper: &Inside<Keeper>,
    Submit { name, plan }: Submit,
    origin: Origin,
) -> Result<(), Refusal> {
    let _turn = keeper.with(|keeper, _| keeper.turn.clone()).lock_owned().await;
    let (site, members, id, old) = keeper.with(|keeper, _| {
        let id = keeper.id_of(&name);
        if origin == Origin::Client && keeper.wanted.contains_key(&name) {
            return Err(Refusal::Invalid(format!(
                "graph {name} is in the topology; change it there"
            )));
        } else if plan.is_none() && !keeper.graphs.contains_key(&id) {
            let own = keeper.graphs.values().filter(|kept| kept.held.origin != Origin::Parent);
            return Err(Refusal::Invalid(unknown(
                "graph",
                &name,
                own.map(|kept| &kept.held.graph.name),
            )));
        }
        let old = keeper.graphs.get(&id).map(|old| old.held.clone());
        Ok((keeper.site.clone(), keeper.members.borrow().clone(), id, old))
    })?;
    let admit =
        move || Ok(plan.map(|plan| admission::admit(&site, &members, &name, plan)).transpose());
    let graph = off_thread(admit).await??;
    let essence = |graph: &Definition| codec::encode(&(&graph.plan, &graph.seats)).ok();
    let is_same = old
        .zip(graph.as_ref())
        .is_some_and(|(old, new)| old.origin == origin && essence(&old.graph) == essence(new));
    if !is_same {
        replace(keeper, id, graph.map(|graph| (graph, origin))).await?;
    }
    Ok(())
}

/// Submits a graph of the topology, again and again until the fleet has what it reads.
pub(super) async fn declare(keeper: &Inside<Keeper>, name: String, plan: Plan) {
    let mut trouble = Trouble::default();
    loop {
        let outcome = submit(
            keeper,
            Submit { name: name.clone(), plan: Some(plan.clone()) },
            Origin::Topology,
        )
        .await;
        let obstacle = outcome.err().map(|refusal| refusal.to_string());
        keeper.with(|keeper, _| {
            _ = keeper.wanted.entry(name.clone()).and_modify(|w| w.1 = obstacle.clone())
        });
        let Some(obstacle) = obstacle else { return };
        trouble.report(format!("graph {name} cannot start yet: {obstacle}"));
        tokio::time::sleep(HEARTBEAT).await;
    }
}

pub(super) async fn follow(keeper: &Inside<Keeper>, Assign { revisions, definitions }: Assign) {
    let _turn = keeper.with(|keeper, _| keeper.turn.clone()).lock_owned().await;
    let changes = keeper.with(|keeper, _| {
        let given = keeper.graphs.iter().filter(|(_, kept)| kept.held.origin == Origin::Parent);
        let ended =
            given.filter(|(id, _)| !revisions.contains_key(*id)).map(|(id, _)| (id.clone(), None));
        let is_news = |(id, graph): &(String, Definition)| {
            // The name becomes that of a folder.
            jadeflow_actors::is_valid_host_name(&graph.name)
                && keeper
                    .graphs
                    .get(id)
                    .is_none_or(|kept| kept.held.graph.revision != graph.revision)
        };
        let begun = definitions
            .into_iter()
            .filter(is_news)
            .map(|(id, graph)| (id, Some((graph, Origin::Parent))));
        Vec::from_iter(ended.chain(begun))
    });
    for (id, graph) in changes {
        if let Err(error) = replace(keeper, id.clone(), graph).await {
            tracing::warn!("cannot change graph {id}: {error}");
        }
    }
}
