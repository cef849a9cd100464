//! Adds, replaces and removes a Keeper's graphs: for a client, the topology or the tier above.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use futures_util::future::join_all;
use jadeflow_actors::Inside;
use jadeflow_flow::{Error, Plan, Step, unknown};

use super::{Held, Keeper, Kept, MAX_GRAPHS, Members, Origin, Site, records};
use crate::{
    Refusal, Trouble, off_thread,
    registration::HEARTBEAT,
    standing::{
        Assign, Definition, Submit, Submitted,
        admission::{admit, obstacle_to_revision},
        roll_call::RollCall,
        strands::ids,
    },
};

/// What is to run under each id.
type Replacements = Vec<(String, Option<Held>)>;

/// Stops strands, and starts others in their places or none, all or nothing. The caller holds the turn.
async fn replace(keeper: &Inside<Keeper>, replacements: Replacements) -> Result<(), Error> {
    if replacements.is_empty() {
        return Ok(());
    }
    let (site, count, boards, old) = keeper.with(|keeper, _| {
        let kept = replacements.iter().map(|(id, _)| (id, keeper.graphs.get(id)));
        let boards = Vec::from_iter(kept.clone().filter_map(|(_, kept)| kept?.board.clone()));
        let old = kept.map(|(id, kept)| (id.clone(), kept.map(|kept| kept.held.clone())));
        (keeper.site.clone(), keeper.graphs.len(), boards, Replacements::from_iter(old))
    });
    let present = |list: &Replacements| list.iter().filter(|(_, held)| held.is_some()).count();
    if count + present(&replacements) - present(&old) > MAX_GRAPHS {
        let kind = site.seat.kind();
        return Err(Error::Limit(format!("a {kind} runs at most {MAX_GRAPHS} graphs")));
    }
    boards.iter().for_each(|board| board.stopping.cancel());
    join_all(boards.iter().map(|board| board.stopped.cancelled())).await;
    // If the disk refuses the change, the old strands go on.
    let (outcome, starting) = off_thread(move || {
        let outcome = records::save(&site, &replacements);
        let starting = if outcome.is_ok() { replacements } else { old };
        let prepare =
            |(id, held): (_, Option<Held>)| (id, held.map(|it| (it.selections(&site), it)));
        Ok((outcome, Vec::from_iter(starting.into_iter().map(prepare))))
    })
    .await?;
    keeper.with(|keeper, context| {
        for (id, strand) in starting {
            keeper.graphs.remove(&id);
            if let Some(runner) =
                strand.and_then(|(selections, held)| keeper.keep(id, selections, held))
            {
                context.spawn(runner.run(context.system().clone(), None));
            }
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
    replace(keeper, replacements).await?;
    Ok(outcome)
}

/// Works out how a graph's `old` strands give way to a new plan.
fn compare(
    (site, members): (&Site, &Members),
    (name, plan, origin): (&str, Plan, Origin),
    old: BTreeMap<String, Held>,
) -> Result<(Replacements, Submitted), Refusal> {
    let whole = admit(site, members, name, plan)?;
    let (mut outcome, mut replacements) = (Submitted::default(), Vec::new());
    for sink in &whole.plan.sinks {
        let obstacle = obstacle_to_revision(site, &whole.plan.leading_to(|it| it == sink))?;
        outcome.never_revised.extend(obstacle.map(|obstacle| (sink.id.clone(), obstacle)));
    }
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
    for (is_revised, strand) in [true, false].into_iter().zip(strand..) {
        let belongs = |sink: &Step| is_revised != outcome.never_revised.contains_key(&sink.id);
        let rest = whole.plan.leading_to(|sink| belongs(sink) && !carried_sinks.contains(sink));
        if !rest.sinks.is_empty() {
            outcome.begun.extend(ids(&rest).filter(|id| !outcome.kept.contains(id)));
            let graph = Definition { strand, ..admit(site, members, name, rest)? };
            let (id, revision_below) =
                (format!("{name} of {} #{strand}", site.seat), graph.revision);
            replacements.push((id, Some(Held { graph, origin, revision_below })));
        }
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
        // Those that there is no room for stay silent, and hold up no other change.
        let mut room = MAX_GRAPHS.saturating_sub(keeper.graphs.len());
        replacements.retain(|(id, _)| {
            keeper.graphs.contains_key(id)
                || room.checked_sub(1).inspect(|less| room = *less).is_some()
        });
        replacements
    });
    replace_or_warn(keeper, replacements).await;
}

/// Has the tier below send a strand's input again if this seat's part has lost some, and begins a
/// strand that was submitted here again if a part's state is spoilt.
pub(super) async fn mend(keeper: &Inside<Keeper>) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let _turn = keeper.with(|keeper, _| keeper.turn.clone()).lock_owned().await;
        let mended = keeper.with(|keeper, _| {
            let mend = |(id, kept): (&String, &Kept)| {
                let (mut held, status) = (kept.held.clone(), keeper.status(id, kept));
                held.revision_below = rand::random();
                if held.origin != Origin::Parent && status.is_spoilt {
                    let (name, cause) = (&held.graph.name, status.trouble.unwrap_or_default());
                    tracing::warn!("graph {name} begins again from the stored history: {cause}");
                    (held.graph.lineage, held.graph.revision) =
                        (held.revision_below, held.revision_below);
                    held.graph.submitted = held.graph.submitted.min(keeper.site.clock.now());
                } else if !kept.board.as_ref()?.has_gap.load(Ordering::Relaxed) {
                    return None;
                }
                Some((id.clone(), Some(held)))
            };
            keeper.graphs.iter().filter_map(mend).collect()
        });
        replace_or_warn(keeper, mended).await;
    }
}

async fn replace_or_warn(keeper: &Inside<Keeper>, replacements: Replacements) {
    if let Err(error) = replace(keeper, replacements).await {
        tracing::warn!("cannot change a graph: {error}");
    }
}
