//! Closes a graph's windows on a cluster or the Master, and revises those that have changed.
//!
//! A cluster merges its nodes' panes and passes them up. The Master runs its steps over the panes in
//! question twice, as they were and as they are, and gives its sinks the rows that differ.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use jadeflow_flow::{
    Batch, Error, Piece, Timestamp,
    standing::{Edition, Item, Part, Post, Reach},
};
use jadeflow_store::Changes;
use serde::{Deserialize, Serialize};

use super::{
    Blueprint,
    archive::{Archive, Marks, Panes, SavedArchive, pieces},
    outlets::Outlets,
};

/// The one sender that a part has when the archives stand before it.
const ARCHIVE: &str = "";

pub(super) struct Reviser {
    /// By inlet.
    pub archives: Vec<Archive>,
    /// How many revisions there have been.
    revisions: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SavedReviser(BTreeMap<String, SavedArchive>, u64);

/// What a [`Reviser`] works on.
pub(super) struct Bench<'a> {
    pub blueprint: &'a Blueprint,
    pub part: &'a mut Part,
    pub outlets: &'a mut Outlets,
}

impl Reviser {
    pub fn open(
        blueprint: &Blueprint,
        part: &Part,
        saved: SavedReviser,
        changes: &mut Changes,
    ) -> Self {
        let SavedReviser(mut saved, revisions) = saved;
        let open =
            |stream| Archive::open(blueprint, stream, saved.remove(stream).unwrap_or_default());
        let archives = part.inlets().iter().map(|link| &*link.stream).map(open).collect();
        for (stream, left_over) in saved {
            Archive::open(blueprint, &stream, left_over).discard(changes);
        }
        Self { archives, revisions }
    }

    pub fn save(&mut self, part: &Part, changes: &mut Changes) -> SavedReviser {
        let streams = part.inlets().iter().map(|link| link.stream.clone());
        let archives = self.archives.iter_mut().map(|archive| archive.save(changes));
        SavedReviser(streams.zip(archives).collect(), self.revisions)
    }

    /// Closes some of an inlet's windows. Returns whether there were any.
    pub fn close(
        &mut self,
        inlet: usize,
        away: &BTreeSet<String>,
        Bench { blueprint, part, outlets }: Bench<'_>,
    ) -> Result<bool, Error> {
        let Some((panes, marks)) = self.archives[inlet].next_closing(away)? else {
            return Ok(false);
        };
        let span = std::mem::replace(&mut self.archives[inlet].marks, marks).closed..marks.closed;
        if blueprint.post == Post::Cluster {
            pass_up(
                blueprint,
                outlets,
                (inlet, marks),
                (!panes.is_empty()).then_some((span, panes)),
            )?;
        } else {
            play(part, inlet, pieces(panes), marks.closed)?;
            let partial_from = self.partial_from(&reach(part)?);
            for (outlet, rows) in windowed_rows(part)? {
                let edition = Edition { revision: 1, partial_from: partial_from[outlet] };
                let labelled = |rows| Item::Rows(edition.label(part.sink_schema(outlet), rows));
                rows.iter().try_for_each(|rows| outlets.push(outlet, &labelled(rows)))?;
            }
        }
        let (reach, emitted) = (reach(part)?, part.emitted_until());
        let needed = |time| reach.before(reach.before(time).min(emitted));
        self.archives[inlet].audit(needed, &mut outlets.changes).map(|()| true)
    }

    /// Revises some of an inlet's closed windows. Returns whether any called for it.
    pub fn revise(&mut self, inlet: usize, mut bench: Bench<'_>) -> Result<bool, Error> {
        let Some((span, amended, marks)) = self.archives[inlet].next_revision()? else {
            return Ok(false);
        };
        if bench.blueprint.post == Post::Cluster {
            let (mut panes, _) = self.archives[inlet].panes(span.clone())?;
            panes.extend(amended.clone());
            let state = (!amended.is_empty()).then_some((span.clone(), panes));
            pass_up(bench.blueprint, bench.outlets, (inlet, marks), state)?;
            self.archives[inlet].marks = marks;
        } else {
            self.republish((inlet, marks), (span.clone(), &amended), &mut bench)?;
        }
        self.archives[inlet].revise(span, amended, &mut bench.outlets.changes);
        Ok(true)
    }

    fn republish(
        &mut self,
        (inlet, marks): (usize, Marks),
        (mut span, amended): (Range<Timestamp>, &Panes),
        Bench { blueprint, part, outlets }: &mut Bench<'_>,
    ) -> Result<(), Error> {
        let reach = reach(part)?;
        let was_partial_from = self.partial_from(&reach);
        self.archives[inlet].marks = marks;
        self.revisions += 1;
        let partial_from = self.partial_from(&reach);
        // A sink's rows from other inlets, which may be further on, were partial because of this one.
        let mended = was_partial_from.iter().zip(&partial_from).filter(|(was, is)| was < is);
        let furthest = self.archives.iter().map(|archive| archive.marks.closed).max();
        span.end = span.end.max(mended.map(|(_, is)| *is).max().min(furthest).unwrap_or(span.end));
        let mut read = reach.around(&reach.around(&span));
        // A window that is still open may hold the old panes. The new working then takes its place.
        let is_successor = part.emitted_until() < read.end;
        if is_successor {
            read = read.start.min(reach.before(part.emitted_until()))..Timestamp::MAX;
        }
        let mut replay = |amended: &Panes| {
            let mut fresh = blueprint.build(None)?.0;
            fresh.heed(part);
            let outcome = self.replay(&mut fresh, &read, (inlet, amended));
            part.heed(&fresh);
            fresh.take_rejects();
            outcome.and_then(|()| Ok((windowed_rows(&mut fresh)?, fresh)))
        };
        let ((old, _), (new, successor)) = (replay(&Panes::new())?, replay(amended)?);
        for ((outlet, rows), old_rows) in new.into_iter().zip(old.values()) {
            let earlier = Edition { revision: 0, partial_from: was_partial_from[outlet] };
            let edition =
                Edition { revision: 1 + self.revisions, partial_from: partial_from[outlet] };
            for rows in edition.changes(part.sink_schema(outlet), &rows, (earlier, old_rows)) {
                outlets.tally.revised += rows.len() as u64;
                outlets.push(outlet, &Item::Rows(rows))?;
            }
        }
        if is_successor {
            **part = successor;
        }
        Ok(())
    }

    /// Brings a fresh part as far as the live one, with only the panes in `read`.
    fn replay(
        &self,
        part: &mut Part,
        read: &Range<Timestamp>,
        (amended_inlet, amended): (usize, &Panes),
    ) -> Result<(), Error> {
        for (inlet, archive) in self.archives.iter().enumerate() {
            let (mut start, end) = (read.start, read.end.min(archive.marks.closed));
            while start < end {
                let (mut panes, until) = archive.panes(start..end)?;
                let is_due = |((time, _), _): &(&(_, _), _)| (start..until).contains(time);
                let newer = amended.iter().filter(is_due).filter(|_| inlet == amended_inlet);
                panes.extend(newer.map(|(id, pane)| (id.clone(), pane.clone())));
                play(part, inlet, pieces(panes), until)?;
                start = until;
            }
            play(part, inlet, Vec::new(), archive.marks.closed)?;
        }
        Ok(())
    }

    /// For each outlet, the time from which its rows may lack a site.
    fn partial_from(&self, reach: &Reach<'_>) -> Vec<Timestamp> {
        let gap = |Marks { closed, whole, .. }| if whole < closed { whole } else { Timestamp::MAX };
        reach.at_outlets(self.archives.iter().map(|archive| gap(archive.marks)))
    }
}

fn reach(part: &Part) -> Result<Reach<'_>, Error> {
    part.reach().map_err(Error::Input)
}

fn play(part: &mut Part, inlet: usize, pieces: Vec<Piece>, until: Timestamp) -> Result<(), Error> {
    part.expect(inlet, &BTreeSet::from([ARCHIVE.to_owned()]))?;
    part.receive(inlet, ARCHIVE, Item::State(Timestamp::MIN..until, pieces))?;
    part.receive(inlet, ARCHIVE, Item::Watermark(until))
}

/// Takes what has come of the panes, for each sink that they feed.
fn windowed_rows(part: &mut Part) -> Result<BTreeMap<usize, Vec<Batch>>, Error> {
    let mut sinks = BTreeMap::from_iter(part.windowed_sinks().map(|(outlet, _)| (outlet, vec![])));
    for (outlet, item) in part.take_output()? {
        if let (Some(sink), Item::Rows(rows)) = (sinks.get_mut(&outlet), item) {
            sink.push(rows);
        }
    }
    Ok(sinks)
}

/// A cluster has an outlet for each inlet, in the same order.
fn pass_up(
    blueprint: &Blueprint,
    outlets: &mut Outlets,
    (inlet, Marks { closed, whole, .. }): (usize, Marks),
    state: Option<(Range<Timestamp>, Panes)>,
) -> Result<(), Error> {
    if let Some((span, panes)) = state {
        let (mut part, mut merged) = (blueprint.build(None)?.0, Vec::new());
        play(&mut part, inlet, pieces(panes), Timestamp::MAX)?;
        for (_, item) in part.take_output()? {
            if let Item::State(_, pieces) = item {
                merged.extend(pieces);
            }
        }
        Item::states(span, merged).iter().try_for_each(|state| outlets.push(inlet, state))?;
    }
    outlets.push(inlet, &Item::Closing { closed, whole })
}
