//! Where a part's output goes: an outbox for each link and each sink, and the way from there into sinks.
//!
//! A sink that fails holds up nothing else until its outbox is full.

use std::{collections::BTreeMap, time::Instant};

use jadeflow_flow::{
    Appender, Batch, Error, Position, Reject, Schema, Step, codec,
    standing::{Edition, Item, Link, Outlet, Part},
};
use jadeflow_store::Changes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Blueprint,
    outbox::{Cursor, Outbox},
    sinks,
};
use crate::{Trouble, registration::HEARTBEAT};

const DELIVERY_BYTES: usize = 4 << 20;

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
pub(super) struct SavedOutlets(BTreeMap<String, (Outbox, Option<Position>)>, Tally);

struct Exit {
    name: String,
    outbox: Outbox,
    link: Option<Link>,
    sink: Option<Delivery>,
}

struct Delivery {
    step: Step,
    schema: Schema,
    /// After a crash, the sink takes back what came after this, and is given it again.
    position: Option<Position>,
    appender: Option<Box<dyn Appender>>,
    failed_at: Option<Instant>,
    trouble: Trouble,
}

impl Outlets {
    pub fn open(
        blueprint: &Blueprint,
        part: &Part,
        SavedOutlets(mut saved, tally): SavedOutlets,
    ) -> Result<Self, Error> {
        let mut exit = |name: String, link, sink: Option<(Step, Schema)>| {
            let (outbox, position) = saved.remove(&name).unzip();
            let (position, appender, failed_at, trouble) =
                (position.flatten(), None, None, Trouble::default());
            let sink = sink.map(|(step, schema)| Delivery {
                step,
                schema,
                position,
                appender,
                failed_at,
                trouble,
            });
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
            let position = exit.sink.as_ref().and_then(|sink| sink.position.clone());
            (exit.name.clone(), (exit.outbox.clone(), position))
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
        Some(&sinks.find(|sink| sink.failed_at.is_some())?.step.id)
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
            let is_resting = sink.failed_at.is_some_and(|at| at.elapsed() < HEARTBEAT);
            if is_resting || outbox.is_empty() && (sink.appender.is_some() || number == own) {
                continue;
            }
            let refused_before = refused.len();
            match sink.take_from(outbox, blueprint, &mut refused) {
                Ok(rows) => {
                    self.tally.written += if number == own { 0 } else { rows };
                    (has_moved, sink.failed_at) = (true, None);
                    sink.trouble.clear();
                }
                Err(error) => {
                    let (graph, id) = (&blueprint.graph.name, &sink.step.id);
                    sink.trouble.report(format!("graph {graph} keeps rows for sink {id}: {error}"));
                    (sink.appender, sink.failed_at) = (None, Some(Instant::now()));
                    refused.truncate(refused_before);
                }
            }
        }
        self.set_aside(&refused).map(|()| has_moved)
    }
}

impl Delivery {
    /// Returns how many rows it took. A sink that has no position yet takes none, since it could not
    /// take them back.
    fn take_from(
        &mut self,
        outbox: &mut Outbox,
        blueprint: &Blueprint,
        refused: &mut Vec<Reject>,
    ) -> Result<u64, Error> {
        let (store, refused_before) = (&blueprint.site.store, refused.len());
        let Some(appender) = &mut self.appender else {
            let sink = sinks::configure(blueprint, &self.step)?;
            let mut appender = sink.open_appender(&self.schema, self.position.as_ref())?;
            (self.position, self.appender) = (Some(appender.append(&[])?), Some(appender));
            return Ok(0);
        };
        let (parcel, mut batches) = (outbox.parcel_after(None, DELIVERY_BYTES, store)?, Vec::new());
        for item in &parcel.items {
            if let Item::Rows(batch) = codec::decode(item)? {
                batches.push(batch);
            }
        }
        let position = offer(appender.as_mut(), &batches, &self.step.id, refused)?;
        outbox.acknowledge(parcel.end, store)?;
        self.position = position.or(self.position.take());
        Ok((batches.iter().map(Batch::len).sum::<usize>() - (refused.len() - refused_before))
            as u64)
    }
}

/// Appends all rows but those that the sink refuses for good, which it finds by halving.
fn offer(
    appender: &mut dyn Appender,
    batches: &[Batch],
    id: &str,
    refused: &mut Vec<Reject>,
) -> Result<Option<Position>, Error> {
    let reason = match appender.append(batches) {
        Err(Error::Input(reason)) if !batches.is_empty() => reason,
        other => return other.map(Some),
    };
    let halves = match batches {
        [row] if row.len() <= 1 => {
            let (place, text) = (format!("sink {id}"), row.describe(0));
            refused.push(Reject { place, reason, text });
            return Ok(None);
        }
        [rows] => {
            [0..rows.len() / 2, rows.len() / 2..rows.len()].map(|r| vec![rows.clone().slice(r)])
        }
        _ => <[_; 2]>::from(batches.split_at(batches.len() / 2)).map(<[_]>::to_vec),
    };
    let first = offer(appender, &halves[0], id, refused)?;
    Ok(offer(appender, &halves[1], id, refused)?.or(first))
}
