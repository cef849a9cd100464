//! The panes of one window that a tier has had from each sender below it, kept on the disk.
//!
//! With them it can close windows in spite of a sender that is away, and work them out again once a
//! backlog or a correction comes. A sender's pane replaces the one that it sent before.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::{Duration, Instant},
};

use jadeflow_flow::{Error, Piece, Timestamp, standing::Item};
use jadeflow_store::{Changes, Entry, Store};
use serde::{Deserialize, Serialize};

use super::Blueprint;
use crate::Trouble;

/// The most that is kept of whole panes, and again of those that still wait for a sender.
const CAPACITY_BYTES: u64 = 256 << 20;
/// About how much is worked on at once.
const SLICE_BYTES: usize = 4 << 20;
/// Sizes are added up again after so much has been written or, while it is full, after so long.
const AUDIT_GAP: (usize, Duration) = (16 << 20, Duration::from_secs(5));

/// Panes by their start and their sender. An empty one says that the sender no longer has it.
pub(super) type Panes = BTreeMap<(Timestamp, String), Vec<u8>>;

/// How far windows have come.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Marks {
    /// Panes before this have been passed on.
    pub closed: Timestamp,
    /// Those before this have every sender's share.
    pub whole: Timestamp,
    /// Those before this can change no more.
    frozen: Timestamp,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SavedArchive {
    marks: Marks,
    senders: BTreeMap<String, Marks>,
    late: u64,
}

pub(super) struct Archive {
    pub marks: Marks,
    senders: BTreeMap<String, Marks>,
    /// The panes that came too late even for a revision.
    pub late: u64,
    title: String,
    trouble: Trouble,
    store: Store,
    /// The store's lists: of the panes in force, and of new ones for closed times.
    current: String,
    amended: String,
    unsaved: Panes,
    is_full: bool,
    written_bytes: usize,
    audited: Instant,
}

impl Default for Marks {
    fn default() -> Self {
        Self { closed: Timestamp::MIN, whole: Timestamp::MIN, frozen: Timestamp::MIN }
    }
}

impl Archive {
    pub fn open(blueprint: &Blueprint, stream: &str, saved: SavedArchive) -> Self {
        let SavedArchive { marks, senders, late } = saved;
        Self {
            marks,
            senders,
            late,
            title: format!("step {stream} of graph {}", blueprint.graph.name),
            trouble: Trouble::default(),
            store: blueprint.site.store.clone(),
            current: blueprint.list(&format!("panes/{stream}")),
            amended: blueprint.list(&format!("amended/{stream}")),
            unsaved: Panes::new(),
            is_full: false,
            written_bytes: AUDIT_GAP.0,
            audited: Instant::now(),
        }
    }

    pub fn discard(&self, changes: &mut Changes) {
        [&self.current, &self.amended]
            .iter()
            .for_each(|list| changes.clear(list, i64::MIN..i64::MAX));
    }

    /// Panes that it has taken can be read once `changes` are applied.
    pub fn save(&mut self, changes: &mut Changes) -> SavedArchive {
        for ((start, tag), value) in std::mem::take(&mut self.unsaved) {
            let list = if start < self.marks.closed { &self.amended } else { &self.current };
            self.written_bytes += value.len();
            changes.put(list, Entry { number: start.0, tag, value });
        }
        SavedArchive { marks: self.marks, senders: self.senders.clone(), late: self.late }
    }

    /// Names all that send to it.
    pub fn expect(&mut self, senders: &BTreeSet<String>) {
        self.senders.retain(|sender, _| senders.contains(sender));
        senders.iter().for_each(|sender| _ = self.senders.entry(sender.clone()).or_default());
    }

    /// When it is full, it takes only from those that the others wait for.
    pub fn has_room_for(&self, sender: &str) -> bool {
        let whole = |marks: &Marks| marks.whole;
        !self.is_full
            || self.senders.get(sender).map(whole) <= self.senders.values().map(whole).min()
    }

    /// Says that a sender has lost its state. It may have lost readings too, so what it sends anew
    /// must not replace what was whole.
    pub fn distrust(&mut self, sender: &str) {
        self.senders.get_mut(sender).into_iter().for_each(|marks| marks.frozen = marks.whole);
    }

    pub fn take(&mut self, sender: &str, item: Item) -> Result<(), Error> {
        let Some(marks) = self.senders.get_mut(sender) else { return Ok(()) };
        let (closed, whole) = match item {
            Item::Watermark(watermark) => (watermark, watermark),
            Item::Closing { closed, whole } => (closed, whole.min(closed)),
            Item::State(span, pieces) => {
                let Marks { closed, frozen, .. } = *marks;
                let span = span.start.max(frozen).max(self.marks.frozen)..span.end;
                self.erase(sender, span.start..span.end.min(closed))?;
                for (start, piece) in pieces {
                    if span.contains(&start) {
                        self.unsaved.insert((start, sender.into()), piece.into_vec());
                        continue;
                    }
                    self.late += 1;
                    let (title, bound) = (&self.title, span.start);
                    self.trouble.report(format!(
                        "{title} takes no more from {sender} for times before {bound}"
                    ));
                }
                return Ok(());
            }
            Item::Rows(_) => return Err(Error::Input("an item is of another graph".to_owned())),
        };
        (marks.closed, marks.whole) = (marks.closed.max(closed), marks.whole.max(whole));
        Ok(())
    }

    /// The next panes to close, and the marks once they are. Those who are `away` are not waited for.
    pub fn next_closing(&self, away: &BTreeSet<String>) -> Result<Option<(Panes, Marks)>, Error> {
        let present = self.senders.iter().filter(|(sender, _)| !away.contains(*sender));
        let furthest = self.senders.values().map(|marks| marks.closed).max();
        let goal = present.map(|(_, marks)| marks.closed).min().or(furthest);
        let Some(goal) = goal.filter(|goal| *goal > self.marks.closed) else { return Ok(None) };
        let (panes, closed) = self.panes(self.marks.closed..goal)?;
        // Closed panes become whole only by a revision.
        let has_gap = self.marks.whole < self.marks.closed;
        let whole = if has_gap { self.marks.whole } else { self.heard_from_all().min(closed) };
        Ok(Some((panes, Marks { closed, whole: whole.max(self.marks.whole), ..self.marks })))
    }

    /// The first closed span that has new panes or has become whole, those panes, and the marks once
    /// it is revised.
    pub fn next_revision(&self) -> Result<Option<(Range<Timestamp>, Panes, Marks)>, Error> {
        let Marks { closed, whole, .. } = self.marks;
        let gap = Some(whole..self.heard_from_all().min(closed)).filter(|gap| !gap.is_empty());
        let (mut amended, limit) = self.slice(&self.amended, Timestamp::MIN..closed)?;
        let changed = amended.keys().next().zip(amended.keys().next_back());
        let changed = changed.map(|(first, last)| first.0..last.0.shifted(1));
        let both =
            |a: Range<Timestamp>, b: Range<Timestamp>| a.start.min(b.start)..a.end.max(b.end);
        let Some(span) = changed.into_iter().chain(gap.clone()).reduce(both) else {
            return Ok(None);
        };
        let (_, end) = self.panes(span.start..span.end.min(limit))?;
        amended.retain(|(start, _), _| *start < end);
        let whole = gap.map_or(whole, |gap| gap.end.min(end).max(whole));
        Ok(Some((span.start..end, amended, Marks { whole, ..self.marks })))
    }

    /// Puts in force what [`Self::next_revision`] gave.
    pub fn revise(&mut self, span: Range<Timestamp>, amended: Panes, changes: &mut Changes) {
        changes.clear(&self.amended, span.start.0..span.end.0);
        for ((start, tag), value) in amended {
            changes.put(&self.current, Entry { number: start.0, tag, value });
        }
    }

    /// The first panes in force in a span, and the time until which they are all of them.
    pub fn panes(&self, span: Range<Timestamp>) -> Result<(Panes, Timestamp), Error> {
        self.slice(&self.current, span)
    }

    /// Keeps it within its size. To revise from some time on takes the panes from `needed` of it on.
    pub fn audit(
        &mut self,
        needed: impl Fn(Timestamp) -> Timestamp,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        if self.written_bytes < AUDIT_GAP.0
            && !(self.is_full && self.audited.elapsed() > AUDIT_GAP.1)
        {
            return Ok(());
        }
        (self.written_bytes, self.audited) = (0, Instant::now());
        let Marks { whole, mut frozen, .. } = self.marks;
        let size =
            |span: Range<Timestamp>| self.store.size_of(&self.current, span.start.0..span.end.0);
        self.is_full = size(whole..Timestamp::MAX)? > CAPACITY_BYTES;
        let mut excess = size(frozen..whole)?.saturating_sub(CAPACITY_BYTES);
        while excess > 0 && frozen < whole {
            frozen = self.panes(frozen..whole)?.1;
            excess = excess.saturating_sub(SLICE_BYTES as u64);
        }
        if std::mem::replace(&mut self.marks.frozen, frozen) < frozen {
            changes.clear(&self.amended, i64::MIN..frozen.0);
            changes.clear(&self.current, i64::MIN..needed(frozen).0);
        }
        Ok(())
    }

    fn heard_from_all(&self) -> Timestamp {
        self.senders.values().map(|marks| marks.whole).min().unwrap_or(Timestamp::MIN)
    }

    fn erase(&mut self, sender: &str, span: Range<Timestamp>) -> Result<(), Error> {
        if span.is_empty() {
            return Ok(());
        }
        let unsaved =
            self.unsaved.range_mut((span.start, String::new())..(span.end, String::new()));
        unsaved.filter(|((_, tag), _)| tag == sender).for_each(|(_, pane)| pane.clear());
        for list in [&self.current, &self.amended] {
            let starts = self.store.numbers_of(list, span.start.0..span.end.0, sender)?.into_iter();
            self.unsaved
                .extend(starts.map(|start| ((Timestamp(start), sender.into()), Vec::new())));
        }
        Ok(())
    }

    fn slice(&self, list: &str, span: Range<Timestamp>) -> Result<(Panes, Timestamp), Error> {
        let entries = self.store.entries(list, span.start.0..span.end.0, SLICE_BYTES)?;
        let is_cut = entries.iter().map(|entry| entry.value.len()).sum::<usize>() >= SLICE_BYTES;
        let end = entries.last().filter(|_| is_cut).map_or(span.end, |e| Timestamp(e.number + 1));
        let pane = |Entry { number, tag, value }| ((Timestamp(number), tag), value);
        Ok((entries.into_iter().map(pane).collect(), end))
    }
}

/// Panes as a part takes them. Their order is fixed, so that floats round alike every time.
pub(super) fn pieces(panes: Panes) -> Vec<Piece> {
    let present = panes.into_iter().filter(|(_, pane)| !pane.is_empty());
    present.map(|((start, _), pane)| (start, pane.into())).collect()
}
