//! Runs one part of a graph. It blocks, on the disk and on users' code.
//!
//! Its state, its places in its inputs, and its output commit together. Only then is output released
//! and input acknowledged, so a crash anywhere neither loses nor repeats anything.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use jadeflow_flow::{
    Appender, Error, Position, codec,
    standing::{Item, Link, Outlet, Part, Post, SavedPart},
};
use serde::{Deserialize, Serialize};

use super::{
    Definition, GraphStatus, Site, build_part,
    queue::{Cursor, Parcel, Queue},
    sinks,
    tap::{self, SavedTap, Tap},
};

/// With no output waiting, a crash costs only doing this much again.
const CHECKPOINT_GAP: Duration = Duration::from_secs(10);
/// While it catches up, it works at least this long for each commit.
const WORK_PER_COMMIT: Duration = Duration::from_millis(200);

/// While one sender is away, the others' state piles up, and each commit writes all of it.
const PILE_BYTES_PER_SECOND: f64 = 100e3;

/// An inlet's number, and one of those that send on it.
pub(super) type Sender = (usize, String);

pub(super) struct Worker {
    part: Part,
    taps: Vec<Tap>,
    /// The selections that this node lacks, and how far it got with those that it once had.
    absent: Vec<usize>,
    dormant: BTreeMap<usize, SavedTap>,
    /// By outlet.
    appenders: Vec<Option<Box<dyn Appender>>>,
    books: Books,
    site: Site,
    record: String,
    unsaved_since: Option<Instant>,
    /// Until then it takes nothing from a sender that is ahead of another.
    resting_until: Instant,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Books {
    revision: u64,
    taken: BTreeMap<Sender, Cursor>,
    /// By outlet.
    queues: Vec<Queue>,
    positions: Vec<Option<Position>>,
    corrections: u64,
    written: u64,
}

type Saved = (Books, BTreeMap<usize, SavedTap>, SavedPart);

/// What has happened around a part since its last step.
#[derive(Default)]
pub(super) struct Events {
    /// Who is to send on each inlet.
    pub senders: Vec<BTreeSet<String>>,
    /// A step takes those that it has room for.
    pub parcels: BTreeMap<Sender, Parcel>,
    pub acknowledged: BTreeMap<Link, Cursor>,
}

/// Why a part cannot run.
pub(super) struct Fault {
    pub details: String,
    /// Whether the details say nothing of this host, so that other tiers may be told.
    pub is_public: bool,
}

impl Worker {
    pub fn record(site: &Site, id: &str) -> String {
        format!("graph-state/1/{}/{id}", site.seat)
    }

    /// Goes on from the last commit of this revision, if there is one.
    pub fn open(site: &Site, id: &str, graph: &Definition, post: &Post) -> Result<Self, Fault> {
        let record = Self::record(site, id);
        let saved = site.store.load::<Saved>(&record).map_err(Error::from)?;
        let (mut books, mut saved_taps, saved_part) = match saved {
            Some((books, taps, part)) if books.revision == graph.revision => {
                (books, taps, Some(part))
            }
            _ => (Books { revision: graph.revision, ..Books::default() }, BTreeMap::new(), None),
        };
        let public = |details: String| Fault { details, is_public: true };
        let built = build_part(&graph.plan, &site.registry, post, saved_part);
        let (mut part, mut timings) = built.map_err(|error| public(error.to_string()))?;
        let silence = part.go_live(graph.submitted);
        timings.iter_mut().for_each(|timing| timing.noticed_silence = silence);

        let (mut taps, mut absent) = (Vec::new(), Vec::new());
        for selection in part.own_selections().to_vec() {
            let unit = graph.units.get(selection).and_then(Option::as_deref);
            let saved = saved_taps.get(&selection).cloned();
            match Tap::open(&site.shelf, (&mut part, selection), unit, timings[selection], saved)
                .map_err(public)?
            {
                Some(tap) => taps.push(tap),
                None if *post == Post::Node => absent.push(selection),
                None => {
                    let sensor = &part.selections()[selection].sensor;
                    return Err(public(format!("a node no longer shares sensor {sensor:?}")));
                }
            }
        }
        saved_taps.retain(|selection, _| absent.contains(selection));
        books.queues.resize_with(part.outlets().len(), Queue::new);
        books.positions.resize(part.outlets().len(), None);
        let open_sink = |(outlet, position): (&Outlet, &mut Option<Position>)| {
            let Outlet::Sink(sink, schema) = outlet else { return Ok(None) };
            let (node, folders) = (
                (*post == Post::Node).then(|| site.seat.name()),
                (&site.declared[..], &*site.outputs),
            );
            let sink =
                sinks::configure((&graph.name, &graph.plan, *sink), folders, node, &site.registry)?;
            let mut appender = sink.open_appender(schema, position.as_ref())?;
            *position = Some(appender.append(&[])?);
            Ok(Some(appender))
        };
        let appenders = part.outlets().iter().zip(&mut books.positions).map(open_sink);
        let appenders = appenders.collect::<Result<_, Error>>()?;
        Ok(Self {
            part,
            taps,
            absent,
            dormant: saved_taps,
            appenders,
            books,
            site: site.clone(),
            record,
            unsaved_since: None,
            resting_until: Instant::now(),
        })
    }

    pub fn inlets(&self) -> &[Link] {
        self.part.inlets()
    }

    /// How far a sender's items are durable here.
    pub fn taken(&self, sender: &Sender) -> Option<Cursor> {
        self.books.taken.get(sender).copied()
    }

    /// The output that others may pull.
    pub fn released(&self) -> BTreeMap<Link, Queue> {
        self.links().map(|(link, queue)| (link.clone(), queue.clone())).collect()
    }

    pub fn status(&self) -> GraphStatus {
        let (late, written) = (self.part.late() + self.books.corrections, self.books.written);
        GraphStatus {
            parts: 1,
            watermark: self.part.watermark(),
            late,
            written,
            ..GraphStatus::NOTHING
        }
    }

    /// Does what there is room for. Returns whether it could do more at once.
    pub fn step(&mut self, events: &mut Events) -> Result<bool, Error> {
        let mut must_commit = self.acknowledge(&events.acknowledged);
        for (inlet, senders) in events.senders.iter().enumerate() {
            self.part.expect(inlet, senders)?;
        }
        must_commit |= self.take_parcels(&mut events.parcels)?;
        let (started, mut has_more) = (Instant::now(), false);
        // A link that is full holds back only what comes before it, so links cannot wait in a circle.
        while self.has_room_from(0) {
            has_more = self.feed()?;
            must_commit |= self.queue_output()?;
            if !has_more || started.elapsed() >= WORK_PER_COMMIT {
                break;
            }
        }
        must_commit |= self.queue_output()?;
        if must_commit || self.unsaved_since.is_some_and(|since| since.elapsed() >= CHECKPOINT_GAP)
        {
            self.commit()?;
        }
        if self.write_sinks()? {
            // Otherwise a restart would take those rows back, and write them again.
            self.commit()?;
        }
        let can_take = events.parcels.keys().any(|sender| self.can_take(sender));
        Ok(can_take || has_more && self.has_room_from(0))
    }

    fn can_take(&self, (inlet, name): &Sender) -> bool {
        self.has_room_from(self.inlets()[*inlet].stream)
            && (Instant::now() >= self.resting_until || !self.part.is_ahead(*inlet, name))
    }

    fn links(&self) -> impl Iterator<Item = (&Link, &Queue)> {
        let outlets = self.part.outlets().iter().zip(&self.books.queues);
        outlets.filter_map(|(outlet, queue)| Some((outlet.link()?, queue)))
    }

    /// Whether there is room for whatever may come of the stream with this number.
    fn has_room_from(&self, stream: usize) -> bool {
        self.links().all(|(link, queue)| link.stream < stream || queue.has_room())
    }

    /// Returns whether a link has begun a new incarnation.
    fn acknowledge(&mut self, acknowledged: &BTreeMap<Link, Cursor>) -> bool {
        let mut is_reborn = false;
        for (outlet, queue) in self.part.outlets().iter().zip(&mut self.books.queues) {
            if let Some(taken) = outlet.link().and_then(|link| acknowledged.get(link)) {
                is_reborn |= queue.acknowledge(*taken);
            }
        }
        is_reborn
    }

    /// Returns whether it took any.
    fn take_parcels(&mut self, parcels: &mut BTreeMap<Sender, Parcel>) -> Result<bool, Error> {
        let waiting = parcels.len();
        for sender in Vec::from_iter(parcels.keys().cloned()) {
            let Some(parcel) = self.can_take(&sender).then(|| parcels.remove(&sender)).flatten()
            else {
                continue;
            };
            let is_new = |taken: Cursor| taken.incarnation != parcel.start.incarnation;
            if self
                .taken(&sender)
                .map_or(parcel.start.sequence > 0, |taken| !is_new(taken) && taken != parcel.start)
            {
                let cause = "this host has lost rows that it had acknowledged; remove the graph and submit it again";
                return Err(Error::Input(cause.to_owned()));
            }
            for item in &parcel.items {
                self.part.receive(sender.0, &sender.1, codec::decode(item)?)?;
            }
            self.books.taken.insert(sender, parcel.end());
            self.queue_output()?;
        }
        Ok(parcels.len() < waiting)
    }

    /// Gives a turn to the tap that is furthest behind and has readings. Returns whether any had.
    fn feed(&mut self) -> Result<bool, Error> {
        self.absent.iter().try_for_each(|absent| tap::advance_absent(&mut self.part, *absent))?;
        self.taps.sort_by_key(Tap::latest);
        for tap in &mut self.taps {
            if let Some(corrections) = tap.feed(&mut self.part)? {
                self.books.corrections += corrections;
                self.unsaved_since.get_or_insert_with(Instant::now);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether there was any.
    fn queue_output(&mut self) -> Result<bool, Error> {
        let output = self.part.take_output()?;
        for (outlet, item) in &output {
            self.books.queues[*outlet].push(codec::encode(item)?);
        }
        Ok(!output.is_empty())
    }

    fn commit(&mut self) -> Result<(), Error> {
        let mut taps = self.dormant.clone();
        taps.extend(self.taps.iter().map(|tap| (tap.selection, tap.save())));
        let part = self.part.save()?;
        self.site.store.save(&self.record, &(&self.books, taps, &part))?;
        let rest = Duration::from_secs_f64(part.state_bytes() as f64 / PILE_BYTES_PER_SECOND);
        self.resting_until = Instant::now() + rest;
        self.taps.iter().for_each(Tap::release);
        self.unsaved_since = None;
        Ok(())
    }

    /// After a crash, a sink takes back what came after its saved position and is given it again.
    /// Returns whether it wrote anything.
    fn write_sinks(&mut self) -> Result<bool, Error> {
        let mut has_written = false;
        let Books { queues, positions, written, .. } = &mut self.books;
        for ((appender, queue), position) in self.appenders.iter_mut().zip(queues).zip(positions) {
            let Some(appender) = appender.as_mut().filter(|_| !queue.is_empty()) else { continue };
            let mut batches = Vec::new();
            while let Some(parcel) = queue.parcel_after(None) {
                for item in &parcel.items {
                    if let Item::Rows(batch) = codec::decode(item)? {
                        *written += batch.len() as u64;
                        batches.push(batch);
                    }
                }
                queue.acknowledge(parcel.end());
            }
            *position = Some(appender.append(&batches)?);
            has_written = true;
        }
        Ok(has_written)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self {
            details: error.to_string(),
            is_public: matches!(error, Error::Limit(_) | Error::Invalid(_)),
        }
    }
}
