//! Where a part's output goes: an outbox for each link and each sink.
//!
//! A sink that fails holds up nothing else until its outbox is full.

use std::collections::BTreeMap;

use jadeflow_flow::{
    Error, Reject, Schema, Step,
    standing::{Edition, Item, Link, Outlet, Part},
};
use jadeflow_store::Changes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Blueprint,
    delivery::{Delivery, Progress},
    outbox::{Cursor, Outbox},
};

/// By the number of the part's outlet. One more takes the rows that are set aside.
pub(super) struct Outlets {
    exits: Vec<Exit>,
    pub tally: Tally,
    /// Everything that is to be committed with the part's state.
    pub changes: Changes,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub written: u64,
    pub revised: u64,
    pub rejected: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SavedOutlets(BTreeMap<String, (Outbox, Progress)>, Tally);

struct Exit {
    name: String,
    outbox: Outbox,
    link: Option<Link>,
    sink: Option<Delivery>,
}

impl Outlets {
    pub fn open(
        blueprint: &Blueprint,
        part: &Part,
        SavedOutlets(mut saved, tally): SavedOutlets,
    ) -> Result<Self, Error> {
        let mut exit = |name: String, link, sink: Option<(Step, Schema)>| {
            let (outbox, progress) = saved.remove(&name).unzip();
            let sink = sink
                .map(|(step, schema)| Delivery::new(step, schema, progress.unwrap_or_default()));
            Exit { outbox: Outbox::open(blueprint.list(&name), outbox), name, link, sink }
        };
        let (graph, mut exits) = (&blueprint.graph, Vec::new());
        for (number, outlet) in part.outlets().iter().enumerate() {
            exits.push(match outlet {
                Outlet::Link(link) => {
                    exit(format!("link/{}/{}", link.stream, link.to), Some(link.clone()), None)
                }
                Outlet::Sink(sink, schema) => {
                    let (step, mut schema) = (graph.plan.sinks[*sink].clone(), (**schema).clone());
                    if graph.revises && part.windowed_sinks().any(|sink| sink.0 == number) {
                        schema = Edition::schema(&schema).map_err(Error::Input)?;
                    }
                    exit(format!("sink/{}", step.id), None, Some((step, schema)))
                }
            });
        }
        let path = format!("rejected/{}-{}.csv", blueprint.site.seat.name(), graph.strand);
        let rejects = Step::new("rejected", "file", &json!({ "path": path }));
        exits.push(exit("rejected".to_owned(), None, Some((rejects, Reject::schema()))));
        let mut changes = Changes::default();
        saved.values_mut().for_each(|(left_over, _)| left_over.discard(&mut changes));
        Ok(Self { exits, tally, changes })
    }

    /// Also deletes what has been taken.
    pub fn save(&mut self) -> SavedOutlets {
        let save = |exit: &Exit| {
            exit.outbox.tidy(&mut self.changes);
            let progress = exit.sink.as_ref().map(|sink| sink.progress.clone()).unwrap_or_default();
            (exit.name.clone(), (exit.outbox.clone(), progress))
        };
        SavedOutlets(self.exits.iter().map(save).collect(), self.tally)
    }

    /// Drops what waits on links, since those who were to take it are gone.
    pub fn begin_links_afresh(&mut self) {
        let links = self.exits.iter_mut().filter(|exit| exit.link.is_some());
        links.for_each(|exit| exit.outbox.discard(&mut self.changes));
    }

    pub fn push(&mut self, outlet: usize, item: &Item) -> Result<(), Error> {
        self.exits[outlet].outbox.push(item, &mut self.changes)
    }

    pub fn set_aside(&mut self, rows: &[Reject]) -> Result<(), Error> {
        let Some(Reject { place, reason, .. }) = rows.first() else { return Ok(()) };
        if self.tally.rejected == 0 {
            tracing::warn!("a graph sets rows aside, the first at {place}: {reason}");
        }
        self.tally.rejected += rows.len() as u64;
        self.push(self.exits.len() - 1, &Item::Rows(Reject::batch(rows)))
    }

    /// The numbers of the outlets that can take no more.
    pub fn full(&self) -> impl Iterator<Item = usize> {
        let own = self.exits[..self.exits.len() - 1].iter().enumerate();
        own.filter_map(|(number, exit)| (!exit.outbox.has_room()).then_some(number))
    }

    pub fn waiting_bytes(&self) -> u64 {
        self.exits.iter().map(|exit| exit.outbox.bytes).sum()
    }

    /// The output that others may pull, once it is committed.
    pub fn links(&self) -> BTreeMap<Link, Outbox> {
        self.exits.iter().filter_map(|it| Some((it.link.clone()?, it.outbox.clone()))).collect()
    }

    /// The id of a sink that takes nothing.
    pub fn failing_sink(&self) -> Option<&str> {
        let mut sinks = self.exits.iter().flat_map(|exit| &exit.sink);
        Some(&sinks.find(|sink| sink.is_failing())?.step.id)
    }

    /// Whether a sink is being written on another thread.
    pub fn has_errand(&self) -> bool {
        self.exits.iter().flat_map(|exit| &exit.sink).any(Delivery::is_away)
    }

    /// Returns whether a link has begun a new incarnation.
    pub fn acknowledge(
        &mut self,
        blueprint: &Blueprint,
        acknowledged: &BTreeMap<Link, Cursor>,
    ) -> Result<bool, Error> {
        let mut is_reborn = false;
        for Exit { outbox, link, .. } in &mut self.exits {
            if let Some(taken) = link.as_ref().and_then(|link| acknowledged.get(link)) {
                is_reborn |= outbox.acknowledge(*taken, &blueprint.site.store)?;
            }
        }
        Ok(is_reborn)
    }

    /// Gives each sink some of what is committed for it. Returns whether any has moved on, which
    /// must be committed before the next call.
    pub fn deliver(&mut self, blueprint: &Blueprint) -> Result<bool, Error> {
        let (mut has_moved, mut refused, own) = (false, Vec::new(), self.exits.len() - 1);
        for (number, Exit { outbox, sink, .. }) in self.exits.iter_mut().enumerate() {
            let Some(sink) = sink else { continue };
            // The file of rejects is made only once there are some.
            if number == own && outbox.is_empty() {
                continue;
            }
            if let Some(delivered) = sink.advance(outbox, blueprint)? {
                self.tally.written += if number == own { 0 } else { delivered.written as u64 };
                refused.extend(delivered.refused);
                has_moved = true;
            }
        }
        self.set_aside(&refused).map(|()| has_moved)
    }
}
