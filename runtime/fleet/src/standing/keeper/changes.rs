//! Adds, replaces and removes a Keeper's graphs: for a client, the topology or the tier above.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use jadeflow_actors::Inside;
use jadeflow_flow::{Error, Plan, unknown};

use super::{Held, Keeper, Kept, MAX_GRAPHS, Members, Origin, Site, save};
use crate::{
    Refusal, Trouble, off_thread,
    registration::HEARTBEAT,
    standing::{
        Assign, Definition, Submit, Submitted, admission::admit, roll_call::RollCall, strands::ids,
    },
};

/// What is to run under each id, in the order in which to see to it. A sink's file is let go before
/// another takes it.
type Replacements = Vec<(String, Option<Held>)>;

/// Stops a strand, and starts another in its place or none. The caller holds the turn.
async fn replace(keeper: &Inside<Keeper>, id: String, held: Option<Held>) -> Result<(), Error> {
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
) -> Result<Submitted, Refusal> {
    let _turn = keeper.with(|keeper, _| keeper.turn.clone()).lock_owned().await;
    let (site, members, old) = keeper.with(|keeper, _| {
        let strands = keeper.own().filter(|(_, kept)| kept.held.graph.name == name);
        let old = BTreeMap::from_iter(strands.map(|(id, kept)| (id.clone(), kept.held.clone())));
        if origin == Origin::Client && keeper.wanted.contains_key(&name) {
            return Err(Refusal::Invalid(format!(
                "graph {name} is in the topology; change it there"
            )));
        } else if plan.is_none() && old.is_empty() {
            let names = keeper.own().map(|(_, kept)| &kept.held.graph.name);
            return Err(Refusal::Invalid(unknown("graph", &name, names)));
        }
        Ok((keeper.site.clone(), keeper.members.borrow().clone(), old))
    })?;
    let (replacements, outcome) = match plan {
        Some(plan) => {
            off_thread(move || Ok(compare((&site, &members), (&name, plan, origin), old))).await??
        }
        None => (old.into_keys().map(|id| (id, None)).collect(), Submitted::default()),
    };
    for (id, held) in replacements {
        replace(keeper, id, held).await?;
    }
    Ok(outcome)
}

/// Works out how a graph's `old` strands give way to a new plan.
fn compare(
    (site, members): (&Site, &Members),
    (name, plan, origin): (&str, Plan, Origin),
    old: BTreeMap<String, Held>,
) -> Result<(Replacements, Submitted), Refusal> {
    let (whole, never_revised) = admit(site, members, name, plan)?;
    let (mut outcome, mut replacements) =
        (Submitted { never_revised, ..Submitted::default() }, vec![]);
    let (mut carried_sinks, mut strand) = (Vec::new(), 1);
    for (id, held) in old {
        strand = strand.max(held.graph.strand + 1);
        // Where a sink writes depends on who named the graph.
        let carried = held.graph.carried_into(&whole).filter(|_| held.origin == origin);
        outcome.kept.extend(carried.iter().flat_map(|graph| ids(&graph.plan)));
        carried_sinks.extend(carried.iter().flat_map(|graph| graph.plan.sinks.clone()));
        if carried.as_ref().is_none_or(|graph| graph.edition != held.graph.edition) {
            replacements.push((id, carried.map(|graph| Held { graph, ..held })));
        }
    }
    let rest = whole.plan.leading_to(|sink| !carried_sinks.contains(sink));
    if !rest.sinks.is_empty() {
        outcome.begun = ids(&rest).filter(|id| !outcome.kept.contains(id)).collect();
        let (graph, never_revised) = admit(site, members, name, rest)?;
        let (revision_below, graph) = (graph.revision, Definition { strand, ..graph });
        let id = format!("{name} of {} #{strand}", site.seat);
        replacements.push((id, Some(Held { graph, origin, revision_below })));
        outcome.never_revised = never_revised;
    }
    Ok((replacements, outcome))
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
        if let Ok(Submitted { begun, .. }) = &outcome
            && !begun.is_empty()
        {
            let begun = Vec::from_iter(begun.iter().cloned()).join(", ");
            tracing::info!("graph {name} begins these from the stored history: {begun}");
        }
        let obstacle = outcome.err().map(|refusal| refusal.to_string());
        keeper.with(|keeper, _| {
            _ = keeper.wanted.entry(name.clone()).and_modify(|w| w.1 = obstacle.clone())
        });
        let Some(obstacle) = obstacle else { return };
        trouble.report(format!("graph {name} cannot start yet: {obstacle}"));
        tokio::time::sleep(HEARTBEAT).await;
    }
}

pub(super) async fn follow(keeper: &Inside<Keeper>, Assign { versions, definitions }: Assign) {
    let _turn = keeper.with(|keeper, _| keeper.turn.clone()).lock_owned().await;
    let replacements = keeper.with(|keeper, _| {
        let given = keeper.graphs.iter().filter(|(_, kept)| kept.held.origin == Origin::Parent);
        let ended = given.filter(|(id, _)| !versions.contains_key(*id));
        let mut replacements = Replacements::from_iter(ended.map(|(id, _)| (id.clone(), None)));
        // The name becomes that of a folder.
        let is_named =
            |(_, graph): &(_, Definition)| jadeflow_actors::is_valid_host_name(&graph.name);
        for (id, graph) in definitions.into_iter().filter(is_named) {
            let old = keeper.graphs.get(&id).map(|kept| &kept.held);
            let old = old.filter(|old| old.graph.revision == graph.revision);
            if old.is_none_or(|old| old.graph.edition != graph.edition) {
                let revision_below = old.map_or_else(rand::random, |old| old.revision_below);
                replacements
                    .push((id, Some(Held { graph, origin: Origin::Parent, revision_below })));
            }
        }
        replacements.sort_by_key(|(id, _)| !keeper.graphs.contains_key(id));
        replacements
    });
    replace_all(keeper, replacements).await;
}

/// Has the tier below begin a graph again, whenever this seat's part finds that it has lost input.
pub(super) async fn mend_gaps(keeper: &Inside<Keeper>) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let _turn = keeper.with(|keeper, _| keeper.turn.clone()).lock_owned().await;
        let mend = |(id, Kept { held, board, .. }): (&String, &Kept)| {
            let mended =
                || (id.clone(), Some(Held { revision_below: rand::random(), ..held.clone() }));
            board.as_ref()?.has_gap.load(Ordering::Relaxed).then(mended)
        };
        let mended = keeper.with(|keeper, _| keeper.graphs.iter().filter_map(mend).collect());
        replace_all(keeper, mended).await;
    }
}

async fn replace_all(keeper: &Inside<Keeper>, replacements: Replacements) {
    for (id, held) in replacements {
        if let Err(error) = replace(keeper, id.clone(), held).await {
            tracing::warn!("cannot change graph {id}: {error}");
        }
    }
}
