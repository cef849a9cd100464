//! Brings the tier below in line with a Keeper's graphs, and hears how they are doing there.

use std::collections::{BTreeMap, BTreeSet};

use jadeflow_actors::Context;
use tokio::time::timeout;

use super::{Assign, Definition, GraphStatus, Keeper, Member, Members, Version, keeper::Kept};
use crate::registration::PATIENCE;

#[derive(Default)]
pub(super) struct RollCall {
    /// What each member last said that it runs. One that did not answer is absent.
    answers: BTreeMap<String, BTreeMap<String, (Version, GraphStatus)>>,
    asking: BTreeSet<String>,
}

impl RollCall {
    /// Asks each member that has graphs, should have some, or might.
    pub fn call(keeper: &mut Keeper, context: &mut Context<Keeper>) {
        let (members, Self { answers, asking }) = (keeper.members.borrow(), &mut keeper.roll_call);
        answers.retain(|name, _| members.contains_key(name));
        for (name, member) in members.iter() {
            let wanted = keeper.graphs.iter().filter(|(_, kept)| is_wanted_of(member, kept));
            let known = answers.get(name);
            let is_idle = known.is_some_and(BTreeMap::is_empty) && wanted.clone().next().is_none();
            if is_idle || !asking.insert(name.clone()) {
                continue;
            }
            // Plans may be large, so they go only to a member that has said that it lacks them.
            let is_lacking = |(id, kept): &(&String, &Kept)| {
                known.is_some_and(|known| {
                    known.get(*id).is_none_or(|had| had.0 != kept.held.version_below())
                })
            };
            let handed_down = |(id, Kept { held, .. }): (&String, &Kept)| {
                let (revision, via) = (held.revision_below, keeper.site.seat.to_string());
                (id.clone(), Definition { revision, via, ..held.graph.clone() })
            };
            let assign = Assign {
                versions: wanted
                    .clone()
                    .map(|(id, kept)| (id.clone(), kept.held.version_below()))
                    .collect(),
                definitions: wanted.filter(is_lacking).map(handed_down).collect(),
            };
            let (name, member) = (name.clone(), member.keeper(context.system()));
            let answer = async move { timeout(12 * PATIENCE, member.ask(assign)).await.ok()?.ok() };
            context.then(answer, move |keeper, answer, _| {
                let Self { answers, asking } = &mut keeper.roll_call;
                asking.remove(&name);
                answers.remove(&name);
                answers.extend(answer.map(|answer| (name, answer)));
            });
        }
    }

    /// How a graph is doing in the tier below.
    pub fn status(&self, id: &str, kept: &Kept, members: &Members) -> GraphStatus {
        let status = |(name, _): (&String, _)| {
            let answer = self.answers.get(name).and_then(|answer| answer.get(id));
            let current = answer.filter(|(version, _)| *version == kept.held.version_below());
            current.map_or(GraphStatus::SILENT, |(_, status)| status.clone())
        };
        let wanted = members.iter().filter(|(_, member)| is_wanted_of(member, kept));
        wanted.map(status).fold(GraphStatus::NOTHING, GraphStatus::and)
    }
}

fn is_wanted_of(member: &Member, Kept { held, selections, .. }: &Kept) -> bool {
    match held.graph.seats.is_empty() {
        true => member.has_any(selections),
        false => held.graph.seats.values().any(|(seat, _)| *seat == member.seat),
    }
}
