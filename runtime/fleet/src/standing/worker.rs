//! Runs one part of a graph. It blocks, on the disk and on users' code.
//!
//! Its state, its places in its inputs, and its output commit together. Only then is output released
//! and input acknowledged, so a crash anywhere neither loses nor repeats anything.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use jadeflow_flow::{
    Error, codec,
    standing::{Item, Link, Part, Post, SavedPart},
};
use serde::{Deserialize, Serialize};

use super::{
    Blueprint, Definition, Fault, GraphStatus,
    intake::{Intake, SavedIntake},
    outbox::{Cursor, Outbox, Parcel},
    outlets::{Outlets, SavedOutlets, Tally},
    reviser::{Bench, Reviser, SavedReviser},
};

/// With no output waiting, a crash costs only doing this much again.
const CHECKPOINT_GAP: Duration = Duration::from_secs(10);
/// While it catches up, it works at least this long for each commit.
const WORK_PER_COMMIT: Duration = Duration::from_millis(200);
/// For how long after a panic it looks for the row that caused it.
const WARINESS: Duration = Duration::from_mins(1);
/// With no archive, state piles up while a sender is away, and each commit writes all of it.
const PILE_BYTES_PER_SECOND: f64 = 100e3;

/// An inlet's number, and one of those that send on it.
pub(super) type Sender = (usize, String);

pub(super) struct Worker {
    blueprint: Blueprint,
    part: Part,
    intake: Intake,
    /// Stands between the links and the part, where a graph revises its windows.
    reviser: Option<Reviser>,
    outlets: Outlets,
    books: Books,
    /// How long it waits for a sender that cannot be reached.
    pub patience: Duration,
    opened: Instant,
    /// On a full disk it only hands over what it has, which makes room.
    is_cramped: bool,
    unsaved_since: Option<Instant>,
    /// Until then it takes nothing from a sender that is ahead of another.
    resting_until: Instant,
}

#[derive(Default, Serialize, Deserialize)]
struct Books {
    /// Those of the graph's definition, as it last ran.
    lineage: u64,
    revision: u64,
    via: String,
    /// Whether its node has left that cluster. No cluster has then had any of its links' output.
    is_astray: bool,
    /// By the stream and the sender.
    taken: BTreeMap<(String, String), Cursor>,
    /// What the tier below knew the graph by when that was taken.
    revision_below: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Saved(Books, Option<SavedPart>, SavedIntake, SavedReviser, SavedOutlets);

/// What has happened around a part since its last step.
#[derive(Default)]
pub(super) struct Events {
    /// Who is to send on each inlet.
    pub senders: Vec<BTreeSet<String>>,
    /// Those of them that are no longer waited for.
    pub away: BTreeSet<String>,
    /// A step takes those that it has room for.
    pub parcels: BTreeMap<Sender, Parcel>,
    pub acknowledged: BTreeMap<Link, Cursor>,
}

impl Worker {
    /// Goes on from the last commit, if there is one that fits.
    pub fn open(blueprint: Blueprint) -> Result<Self, Fault> {
        let Blueprint { site, graph, post, record, .. } = &blueprint;
        if let Some(saved) = site.store.load::<Saved>(record).map_err(Error::from)? {
            let Books { lineage, revision, ref via, is_astray: was_astray, .. } = saved.0;
            let is_current = revision == graph.revision;
            let has_moved = blueprint.is_astray() || *via != graph.via;
            if is_current || lineage == graph.lineage && *post == Post::Node {
                let mut worker = Self::resume(blueprint.clone(), saved)?;
                if was_astray || is_current && !has_moved || worker.meet_new_cluster(has_moved)? {
                    return Ok(worker);
                }
            }
            site.store.remove(record).map_err(Error::from)?;
        }
        Self::resume(blueprint, Saved::default())
    }

    fn resume(
        blueprint: Blueprint,
        Saved(books, part, intake, reviser, outlets): Saved,
    ) -> Result<Self, Fault> {
        let Blueprint { site, graph, post, revision_below, .. } = &blueprint;
        let built = blueprint.build(part).map_err(|error| Fault::public(error.to_string()));
        let ((mut part, timings), mut taken) = (built?, books.taken);
        let mut outlets = Outlets::open(&blueprint, &part, outlets)?;
        let mut reviser = (graph.revises && *post != Post::Node)
            .then(|| Reviser::open(&blueprint, &part, reviser, &mut outlets.changes));
        if books.revision_below != *revision_below {
            for archive in reviser.iter_mut().flat_map(|reviser| &mut reviser.archives) {
                taken.keys().for_each(|(_, sender)| archive.distrust(sender));
            }
            taken.clear();
        }
        let Definition { lineage, revision, via, .. } = graph.clone();
        let (is_astray, revision_below) = (blueprint.is_astray(), *revision_below);
        Ok(Self {
            patience: timings.iter().map(|(_, patience)| *patience).min().unwrap_or_default(),
            intake: Intake::open(&blueprint, &mut part, &timings, intake)?,
            books: Books { lineage, revision, via, is_astray, taken, revision_below },
            is_cramped: !site.store.has_room(),
            blueprint,
            part,
            reviser,
            outlets,
            opened: Instant::now(),
            unsaved_since: None,
            resting_until: Instant::now(),
        })
    }

    /// Lets a node keep its state under a cluster that has none of its panes. If it `has_moved`, those
    /// count already, by way of its old cluster. If not, it must be able to send them again.
    fn meet_new_cluster(&mut self, has_moved: bool) -> Result<bool, Error> {
        self.outlets.begin_links_afresh();
        if !has_moved {
            return Ok(self.intake.send_history_again(&self.part));
        }
        self.intake.disown_history(&self.part);
        for (number, outlet) in self.part.outlets().iter().enumerate() {
            let reached = outlet.link().map(|link| Item::Watermark(self.part.sent(link)));
            reached.iter().try_for_each(|reached| self.outlets.push(number, reached))?;
        }
        Ok(true)
    }

    /// Takes the place of one that has failed.
    pub fn succeed(&mut self, failed: &Self) {
        self.part.heed(&failed.part);
    }

    pub fn inlets(&self) -> &[Link] {
        self.part.inlets()
    }

    /// How far a sender's items are durable here.
    pub fn taken(&self, sender: &Sender) -> Option<Cursor> {
        self.books.taken.get(&self.name_of(sender)).copied()
    }

    /// The output that others may pull.
    pub fn released(&self) -> BTreeMap<Link, Outbox> {
        if self.books.is_astray { BTreeMap::new() } else { self.outlets.links() }
    }

    pub fn status(&self) -> GraphStatus {
        let archives = || self.reviser.iter().flat_map(|reviser| &reviser.archives);
        let closed = archives().map(|archive| archive.marks.closed).min();
        let Tally { written, revised, rejected } = self.outlets.tally;
        let kind = self.blueprint.site.seat.kind();
        let failing = |id| format!("sink {id} cannot be written on a {kind}, whose log says why");
        let full = self.is_cramped.then(|| format!("a {kind}'s disk is full"));
        GraphStatus {
            parts: 1,
            watermark: closed.unwrap_or_else(|| self.part.watermark()),
            late: self.part.late()
                + self.intake.corrections
                + archives().map(|a| a.late).sum::<u64>(),
            written,
            revised,
            rejected,
            waiting_bytes: self.outlets.waiting_bytes(),
            trouble: full.or(self.outlets.failing_sink().map(failing)),
            ..GraphStatus::NOTHING
        }
    }

    /// Does what there is room for. Returns whether it could do more at once.
    pub fn step(&mut self, events: &mut Events) -> Result<bool, Fault> {
        let waiting = self.outlets.waiting_bytes();
        let is_reborn = self.outlets.acknowledge(&self.blueprint, &events.acknowledged)?;
        let has_freed = self.outlets.waiting_bytes() < waiting;
        self.is_cramped = self.is_cramped && !self.blueprint.site.store.has_room();
        if self.is_cramped {
            let has_moved = self.outlets.deliver(&self.blueprint)? || has_freed || is_reborn;
            return Ok(has_moved && self.commit().map(|()| true)?);
        } else if has_freed {
            self.unsaved_since.get_or_insert_with(Instant::now);
        }
        let has_taken = self.take_parcels(events)?;
        let mut has_more = self.read_sensors()?;
        let is_overdue = self.unsaved_since.is_some_and(|since| since.elapsed() >= CHECKPOINT_GAP);
        // Each panic sends it back to the last commit.
        let is_on_the_trail = has_more && self.part.is_wary();
        if is_reborn
            || has_taken
            || is_overdue
            || is_on_the_trail
            || !self.outlets.changes.is_empty()
        {
            self.commit()?;
        }
        has_more |= self.settle_windows(&events.away)?;
        if self.outlets.deliver(&self.blueprint)? {
            self.commit()?;
            has_more = true;
        }
        has_more |= self.outlets.has_errand();
        Ok(has_more || events.parcels.keys().any(|sender| self.can_take(sender)))
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.queue_output()?;
        let (part, outlets) = (self.part.save()?, self.outlets.save());
        let mut changes = std::mem::take(&mut self.outlets.changes);
        let reviser = self.reviser.as_mut().map(|reviser| reviser.save(&self.part, &mut changes));
        let rest = Duration::from_secs_f64(part.state_bytes() as f64 / PILE_BYTES_PER_SECOND);
        let saved =
            (&self.books, Some(part), self.intake.save(), reviser.unwrap_or_default(), outlets);
        changes.save(&self.blueprint.record, &saved)?;
        self.blueprint.site.store.apply(&changes)?;
        self.intake.release();
        (self.resting_until, self.unsaved_since) = (Instant::now() + rest, None);
        if self.opened.elapsed() > WARINESS {
            self.part.relax();
        }
        Ok(())
    }

    fn name_of(&self, (inlet, sender): &Sender) -> (String, String) {
        (self.inlets()[*inlet].stream.clone(), sender.clone())
    }

    /// An outlet that is full holds back only what comes before it, so links cannot wait in a circle.
    fn has_room_after(&self, inlet: usize) -> bool {
        self.outlets.full().all(|outlet| !self.part.may_feed(inlet, outlet))
    }

    fn can_take(&self, (inlet, name): &Sender) -> bool {
        self.has_room_after(*inlet)
            && match &self.reviser {
                Some(reviser) => reviser.archives[*inlet].has_room_for(name),
                None => Instant::now() >= self.resting_until || !self.part.is_ahead(*inlet, name),
            }
    }

    /// Returns whether it took any.
    fn take_parcels(
        &mut self,
        Events { senders, parcels, .. }: &mut Events,
    ) -> Result<bool, Fault> {
        for (inlet, senders) in senders.iter().enumerate() {
            match &mut self.reviser {
                Some(reviser) => reviser.archives[inlet].expect(senders),
                None => self.part.expect(inlet, senders)?,
            }
        }
        let waiting = parcels.len();
        for sender in Vec::from_iter(parcels.keys().cloned()) {
            if let Some(parcel) = self.can_take(&sender).then(|| parcels.remove(&sender)).flatten()
            {
                self.take(&sender, parcel)?;
            }
        }
        Ok(parcels.len() < waiting)
    }

    fn take(&mut self, sender @ (inlet, name): &Sender, parcel: Parcel) -> Result<(), Fault> {
        let taken = self.taken(sender);
        let is_reborn = taken.is_some_and(|taken| taken.incarnation != parcel.start.incarnation);
        let has_gap =
            !is_reborn && taken.map_or(parcel.start.sequence > 0, |it| it != parcel.start);
        if parcel.items.is_empty() && !has_gap {
            return Ok(());
        } else if (has_gap || is_reborn) && matches!(self.blueprint.post, Post::Pinned(_)) {
            return Err(Fault::Spoilt("a host has lost its store, or has an old copy"));
        } else if has_gap {
            return Err(Fault::Gap);
        }
        let mut archive = self.reviser.as_mut().map(|reviser| &mut reviser.archives[*inlet]);
        archive.iter_mut().filter(|_| is_reborn).for_each(|archive| archive.distrust(name));
        for item in &parcel.items {
            match &mut archive {
                Some(archive) => archive.take(name, codec::decode(item)?)?,
                None => self.part.receive(*inlet, name, codec::decode(item)?)?,
            }
        }
        self.books.taken.insert(self.name_of(sender), parcel.end);
        Ok(self.queue_output()?)
    }

    /// Returns whether it could do more at once.
    fn read_sensors(&mut self) -> Result<bool, Error> {
        let (started, mut has_more) = (Instant::now(), true);
        let stint = if self.part.is_wary() { Duration::ZERO } else { WORK_PER_COMMIT };
        while has_more {
            if self.outlets.full().next().is_some() {
                return Ok(false);
            }
            has_more = self.intake.feed(&mut self.part, self.blueprint.site.clock.now())?;
            if has_more {
                self.unsaved_since.get_or_insert(started);
            }
            self.queue_output()?;
            if started.elapsed() >= stint {
                break;
            }
        }
        Ok(self.intake.amend(&self.blueprint, &self.part, &mut self.outlets)? || has_more)
    }

    /// Archives are read from the disk, so each change is committed before the next. Returns whether
    /// there was any.
    fn settle_windows(&mut self, away: &BTreeSet<String>) -> Result<bool, Error> {
        let mut has_changed = false;
        for (inlet, revises) in (0..self.inlets().len()).flat_map(|at| [(at, true), (at, false)]) {
            let has_room = self.has_room_after(inlet);
            let Some(reviser) = self.reviser.as_mut().filter(|_| has_room) else { continue };
            let (blueprint, part, outlets) = (&self.blueprint, &mut self.part, &mut self.outlets);
            let bench = Bench { blueprint, part, outlets };
            let has_worked = match revises {
                true => reviser.revise(inlet, bench)?,
                false => reviser.close(inlet, away, bench)?,
            };
            if has_worked {
                self.commit()?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    fn queue_output(&mut self) -> Result<(), Error> {
        self.outlets.set_aside(&self.part.take_rejects())?;
        for (outlet, item) in self.part.take_output()? {
            if !(matches!(item, Item::Watermark(_)) && self.intake.is_resending(outlet)) {
                self.outlets.push(outlet, &item)?;
            }
        }
        Ok(())
    }
}
