//! Graphs that keep running on a fleet: checking them, and submitting them.

use std::collections::BTreeMap;

use jadeflow_actors::ActorRef;
use jadeflow_fleet::{Keeper, ListGraphs, Refusal, Role, Seat, Submit, build_part};
use jadeflow_flow::{
    Mistakes, Plan, Step, Timestamp,
    standing::{Pins, Post},
    unknown,
};

use crate::{
    Client, Error, Graph, GraphStatus, Submitted, Topology, client::ask, graph::Draft, job,
    off_thread,
};

impl Client {
    /// Has the fleet keep `graph` running, in place of any of that name. It outlasts restarts.
    ///
    /// Each sink whose steps are all unchanged goes on with their state. The others begin from the
    /// stored history.
    pub async fn submit(&self, name: &str, graph: &Graph) -> Result<Submitted, Error> {
        if self.topology.graphs.contains_key(name) {
            return Err(Error::Invalid(format!(
                "graph {name} is in the topology; change it there"
            )));
        }
        let (draft, topology) = (graph.draft(), self.topology.clone());
        let check = move || Ok((prepare(&draft)?, seat_of(&draft, &topology)?, draft));
        let (plan, seat, draft) = off_thread(check).await?;
        let submit = Submit { name: name.to_owned(), plan: Some(plan) };
        let submitted = match self.keeper(&seat)?.ask(submit).await? {
            Err(Refusal::Plan(mistakes)) => draft.judge(Err(mistakes))?,
            outcome => outcome?,
        };
        // It may have been pinned elsewhere before.
        let elsewhere = self.seats_with(name).await.into_iter().filter(|other| *other != seat);
        self.remove_from(elsewhere, name).await.map(|()| submitted)
    }

    /// Ends a graph that was submitted. What it has written stays.
    pub async fn remove_graph(&self, name: &str) -> Result<(), Error> {
        let seats = self.seats_with(name).await;
        if seats.is_empty() {
            let status = self.status().await?;
            let is_unheard = self.graphs().await.len() <= self.topology.clusters.len();
            let doubt = if is_unheard { "; but not every cluster has answered" } else { "" };
            return Err(Error::Invalid(unknown("graph", name, status.graphs.keys()) + doubt));
        }
        self.remove_from(seats.into_iter(), name).await
    }

    /// The graphs of each seat that answers.
    pub(crate) async fn graphs(&self) -> Vec<(Seat, BTreeMap<String, GraphStatus>)> {
        let seats = self.topology.clusters.keys().cloned().map(Seat::Cluster).chain([Seat::Master]);
        let list =
            async |seat| Some((ask(&self.keeper(&seat).ok()?, ListGraphs).await.ok()?, seat));
        let lists = futures_util::future::join_all(seats.map(list)).await;
        lists.into_iter().flatten().map(|(graphs, seat)| (seat, graphs)).collect()
    }

    async fn seats_with(&self, name: &str) -> Vec<Seat> {
        let having =
            self.graphs().await.into_iter().filter(|(_, graphs)| graphs.contains_key(name));
        having.map(|(seat, _)| seat).collect()
    }

    async fn remove_from(
        &self,
        seats: impl Iterator<Item = Seat>,
        name: &str,
    ) -> Result<(), Error> {
        for seat in seats {
            self.keeper(&seat)?.ask(Submit { name: name.to_owned(), plan: None }).await??;
        }
        Ok(())
    }

    fn keeper(&self, seat: &Seat) -> Result<ActorRef<Keeper>, Error> {
        let host = match seat {
            Seat::Cluster(name) => self.jadelet(name)?.host().to_owned(),
            _ => self.master.host().to_owned(),
        };
        Ok(Keeper::at(&self.system, &host, &seat.to_string()))
    }
}

/// The Keeper that a graph is for: its cluster's if it is pinned, and else the Master's.
pub(crate) fn seat_of(draft: &Draft, topology: &Topology) -> Result<Seat, Error> {
    let pins = draft.explain(Pins::take(&mut draft.plan.clone()))?;
    let Some((name, path)) = pins.names().next() else { return Ok(Seat::Master) };
    let own = topology.clusters.get_key_value(name).map(|(cluster, _)| cluster);
    let cluster = topology.nodes.get(name).map(|node| &node.cluster).or(own).ok_or_else(|| {
        let known = topology.nodes.keys().chain(topology.clusters.keys());
        jadeflow_flow::Error::at(&path, unknown("node or cluster", name, known))
    });
    Ok(Seat::Cluster(draft.explain(cluster)?.clone()))
}

/// Checks all that can be checked without a fleet, and gives the plan to send.
pub(crate) fn prepare(draft: &Draft) -> Result<Plan, Error> {
    let (registry, mut mistakes) = (draft.registry(), Mistakes::default());
    let (mut plan, _) = job::with_tables(draft, &Default::default(), &mut mistakes);
    draft.judge(mistakes.or_ok(Some(())))?;
    registry.pin(&mut plan);
    let (part, _) = draft.explain(build_part(&plan, &registry, &Post::Master, None))?;
    let ends = part.selections().iter().any(|selection| selection.times.end < Timestamp::MAX);
    let is_on_table = |step: &Step| step.feeders().all(|id| plan.tables.contains_key(id));
    let is_endless = |step: &&Step| step.operator == "aggregate" && !ends && !is_on_table(step);
    if let Some(step) = plan.steps.iter().find(is_endless) {
        let advice =
            "this gives its rows when the stream ends; use a `window`, or give the sensor a `to`";
        return draft.explain(Err(jadeflow_flow::Error::at(&["steps", &step.id], advice)));
    }
    Ok(plan)
}
