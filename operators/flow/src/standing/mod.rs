//! A graph that keeps running, spread over a fleet.
//!
//! Each [`Post`] runs a [`Part`] of it. Parts pass [`Item`]s along links, which must keep their order
//! and deliver each once. A graph is spread in one of two ways:
//!
//! - over the tiers, as a job is: aggregates travel up as their windows close;
//! - by [`Pins`], where rows travel from one named place to another.

mod editions;
mod layout;
mod link;
mod reach;
mod suspects;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use editions::Edition;
use layout::Layout;
pub use layout::{Pins, Post};
pub use link::{Item, Link, Outlet};
pub use reach::Reach;

use crate::{
    Area, Batch, Deliver, Error, Length, Plan, Registry, Schema, Selection, Snapshot, Sorter,
    StateLimit, Timestamp, Zone,
    dataflow::{Duty, Guard},
    job::Sourced,
    reading::Meaning,
};

/// One post's share of a standing graph.
pub struct Part {
    built: Sourced,
    /// The selections that are read here.
    selections: Vec<usize>,
    inlets: Vec<Link>,
    outlets: Vec<Outlet>,
    /// The stream of each inlet.
    entrances: Vec<usize>,
    layout: Layout,
    post: Post,
    progress: Progress,
    /// What has come of the calls so far, by outlet.
    output: Vec<(usize, Item)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    /// For each inlet, the senders that it waits for, and their watermarks.
    senders: BTreeMap<Link, BTreeMap<String, Timestamp>>,
    /// The watermark that was last sent on each link.
    sent: BTreeMap<Link, Timestamp>,
    late: u64,
}

/// A part's state. It knows all by name, so it also fits a plan from which sinks have been taken.
#[derive(Serialize, Deserialize)]
pub struct SavedPart(Snapshot, BTreeMap<String, Timestamp>, Progress);

impl Progress {
    fn sent(&self, link: &Link) -> Timestamp {
        self.sent.get(link).copied().unwrap_or(Timestamp::MIN)
    }
}

impl SavedPart {
    /// How much of it is the operators' own.
    pub fn state_bytes(&self) -> usize {
        self.0.state_bytes()
    }
}

impl Part {
    /// Builds the share of `post`. The plan's sources are [`Selection`]s, or have their rows among
    /// its tables. It begins from `saved`, or else with no state.
    pub fn new(
        plan: &Plan,
        registry: &Registry,
        post: &Post,
        saved: Option<SavedPart>,
    ) -> Result<Self, Error> {
        let mut plan = plan.clone();
        let pins = Pins::take(&mut plan)?;
        let built = Sourced::build(&plan, registry, StateLimit::DEFAULT)?;
        let layout = Layout::find(&plan, &pins, &built)?;
        let mut part = Self::confine(built, layout, post);
        match saved {
            Some(saved) => part.restore(saved)?,
            None => part.run(|built, sinks| built.feed_tables(sinks))?,
        }
        Ok(part)
    }

    /// The readings that the whole graph is about. Other methods know each by its place here.
    pub fn selections(&self) -> &[Selection] {
        &self.built.selections
    }

    /// What leaves this post of a selection. Its own sinks do not count.
    pub fn exposure(&self, selection: usize) -> crate::Exposure {
        let Sourced { dataflow, sensors, .. } = &self.built;
        let exits = self.outlets.iter().zip(&dataflow.sinks);
        let exits = exits.filter_map(|(outlet, stream)| outlet.link().map(|_| *stream));
        dataflow.exposure(sensors[selection], &Vec::from_iter(exits))
    }

    /// The selections that are read at this post.
    pub fn own_selections(&self) -> &[usize] {
        &self.selections
    }

    /// The id of a selection's source.
    pub fn source_id(&self, selection: usize) -> &str {
        let dataflow = &self.built.dataflow;
        &dataflow.streams[dataflow.sources[self.built.sensors[selection]]].name
    }

    /// The links that lead here.
    pub fn inlets(&self) -> &[Link] {
        &self.inlets
    }

    /// Where its output goes.
    pub fn outlets(&self) -> &[Outlet] {
        &self.outlets
    }

    /// Whether what comes in by an inlet may lead to output for an outlet.
    pub fn may_feed(&self, inlet: usize, outlet: usize) -> bool {
        self.entrances[inlet] <= self.built.dataflow.sinks[outlet]
    }

    /// Tells its steps what a selection's values are, before it takes any.
    pub fn begin(&mut self, selection: usize, area: &Area, meaning: Meaning) -> Result<(), Error> {
        self.built.begin(selection, (area, &Zone::UTC), meaning, Timestamp::MAX)
    }

    /// Says when the graph was submitted. Readings before that are its history. Returns the shortest
    /// silence that a step has to notice.
    pub fn go_live(&mut self, since: Timestamp) -> Option<Length> {
        self.built.dataflow.go_live(since)
    }

    /// Takes selected readings from a node in `area`.
    pub fn push(&mut self, selection: usize, readings: &Batch, area: &Area) -> Result<(), Error> {
        self.run(|built, sinks| built.push(selection, readings, area, sinks))
    }

    /// Says that a selection's readings before `watermark` have all been pushed.
    pub fn advance(&mut self, selection: usize, watermark: Timestamp) -> Result<(), Error> {
        self.run(|built, sinks| built.dataflow.advance(built.sensors[selection], watermark, sinks))
    }

    /// Names all that send on an inlet. Its watermark is the lowest of theirs.
    pub fn expect(&mut self, inlet: usize, senders: &BTreeSet<String>) -> Result<(), Error> {
        let known = self.senders_mut(inlet);
        if known.keys().eq(senders) {
            return Ok(());
        }
        known.retain(|sender, _| senders.contains(sender));
        senders.iter().for_each(|sender| _ = known.entry(sender.clone()).or_insert(Timestamp::MIN));
        self.advance_inlet(inlet)
    }

    /// Whether an inlet waits for another sender than this one.
    pub fn is_ahead(&self, inlet: usize, sender: &str) -> bool {
        let senders = self.progress.senders.get(&self.inlets[inlet]);
        senders.is_some_and(|senders| senders.get(sender) > senders.values().min())
    }

    /// Takes the next item from an expected sender. State behind that sender's own watermark is
    /// late, so one that starts again from its history counts nothing twice.
    pub fn receive(&mut self, inlet: usize, sender: &str, item: Item) -> Result<(), Error> {
        let Some(&reached) = self.senders_mut(inlet).get(sender) else { return Ok(()) };
        let (stream, dataflow) = (self.entrances[inlet], &mut self.built.dataflow);
        let fits = matches!(&item, Item::Rows(rows) if rows.fits(&dataflow.streams[stream].schema));
        match (item, dataflow.merging_stage(stream)) {
            (Item::Watermark(watermark), _) => {
                self.senders_mut(inlet).insert(sender.to_owned(), watermark.max(reached));
                self.advance_inlet(inlet)
            }
            (Item::State(_, pieces), Some(stage)) => pieces.iter().try_for_each(|(_, piece)| {
                self.progress.late +=
                    stage.operator.take_over(piece, stage.watermark.max(reached))?;
                Ok(())
            }),
            (Item::Rows(batch), None) if fits => {
                self.run(|built, sinks| built.dataflow.push_stream(stream, batch, sinks))
            }
            _ => Err(Error::Input("an item is of another graph".to_owned())),
        }
    }

    /// Everything that it has made since the last call, with the number of its outlet.
    pub fn take_output(&mut self) -> Result<Vec<(usize, Item)>, Error> {
        for (number, outlet) in self.outlets.iter().enumerate() {
            let Outlet::Link(link) = outlet else { continue };
            let (sent, dataflow) = (self.progress.sent(link), &mut self.built.dataflow);
            let mut watermark = dataflow.reached(dataflow.sinks[number]);
            if watermark <= sent {
                continue;
            }
            if let Some(stage) = dataflow.merging_stage(dataflow.sinks[number]) {
                let Some((until, pieces)) = stage.operator.hand_over(watermark)? else { continue };
                watermark = until;
                let states = (!pieces.is_empty()).then(|| Item::states(sent..until, pieces));
                self.output.extend(states.into_iter().flatten().map(|state| (number, state)));
            }
            self.output.push((number, Item::Watermark(watermark)));
            self.progress.sent.insert(link.clone(), watermark);
        }
        Ok(std::mem::take(&mut self.output))
    }

    /// The watermark that it last sent on a link.
    pub fn sent(&self, link: &Link) -> Timestamp {
        self.progress.sent(link)
    }

    /// The event time that all of its input has reached.
    pub fn watermark(&self) -> Timestamp {
        let dataflow = &self.built.dataflow;
        let read = self.selections.iter().map(|selection| self.watermark_of(*selection));
        let received = self.entrances.iter().map(|stream| dataflow.reached(*stream));
        read.chain(received).min().unwrap_or(Timestamp::MAX)
    }

    /// The watermark that a selection was last given.
    pub fn watermark_of(&self, selection: usize) -> Timestamp {
        self.built.dataflow.watermarks[self.built.dataflow.sources[self.built.sensors[selection]]]
    }

    /// The columns of what goes to an outlet.
    pub fn sink_schema(&self, outlet: usize) -> &Schema {
        self.built.dataflow.sink_schema(outlet)
    }

    /// How many rows, or windows' worth of them from a tier below, came too late to be used.
    pub fn late(&self) -> u64 {
        self.built.dataflow.late() + self.progress.late
    }

    /// Its state. Take its output first.
    pub fn save(&self) -> Result<SavedPart, Error> {
        let dataflow = &self.built.dataflow;
        let names = dataflow.streams.iter().map(|stream| stream.name.clone());
        let watermarks = names.zip(dataflow.watermarks.iter().copied()).collect();
        Ok(SavedPart(dataflow.snapshot()?, watermarks, self.progress.clone()))
    }

    fn confine(mut built: Sourced, layout: Layout, post: &Post) -> Self {
        let dataflow = &mut built.dataflow;
        let mut links = BTreeSet::new();
        let mut link = |stream: usize, from: Option<&Post>, to: &Post| {
            let from = from.filter(|from| *from != to).cloned();
            let name = dataflow.streams[stream].name.clone();
            links.extend(from.map(|from| (stream, Link { stream: name, from, to: to.clone() })));
        };
        for (index, stage) in dataflow.stages.iter_mut().enumerate() {
            stage.guard = Some(Guard::default());
            let home = layout.streams[stage.output].as_ref();
            if layout.merged.contains(&index) {
                link(stage.output, Some(&Post::Node), &Post::Cluster);
                link(stage.output, Some(&Post::Cluster), &Post::Master);
                stage.duty =
                    if *post == Post::Node { Duty::Here } else { Duty::Merging(Timestamp::MIN) };
                stage.is_gathering = *post != Post::Master;
                if *post == Post::Node && stage.operator.hands_over_all() {
                    let times = stage.inputs.iter().map(|at| dataflow.streams[*at].schema.time);
                    stage.sorters = times.flatten().map(Sorter::new).collect();
                }
            } else if let Some(home) = home {
                stage.inputs.iter().for_each(|at| link(*at, layout.streams[*at].as_ref(), home));
                stage.duty = if home == post { Duty::Here } else { Duty::Elsewhere };
            }
        }
        let (mut outlets, mut exits) = (Vec::new(), Vec::new());
        for (number, (stream, home)) in dataflow.sinks.iter().zip(&layout.sinks).enumerate() {
            link(*stream, layout.streams[*stream].as_ref(), home);
            if home == post {
                outlets.push(Outlet::Sink(number, dataflow.sink_schema(number).clone().into()));
                exits.push(*stream);
            }
        }
        for (stream, link) in links.iter().filter(|(_, link)| link.from == *post) {
            outlets.push(Outlet::Link(link.clone()));
            exits.push(*stream);
        }
        dataflow.confine(exits);

        let (entrances, inlets) = links.into_iter().filter(|(_, link)| link.to == *post).unzip();
        let is_here = |at: &usize| {
            layout.streams[dataflow.sources[built.sensors[*at]]].as_ref() == Some(post)
        };
        let selections = (0..built.sensors.len()).filter(is_here).collect();
        let (post, progress, output) = (post.clone(), Progress::default(), Vec::new());
        Self { built, selections, inlets, outlets, entrances, layout, post, progress, output }
    }

    fn restore(
        &mut self,
        SavedPart(snapshot, watermarks, progress): SavedPart,
    ) -> Result<(), Error> {
        let dataflow = &mut self.built.dataflow;
        dataflow.restore(&snapshot)?;
        let saved = dataflow.streams.iter().map(|stream| watermarks.get(&stream.name).copied());
        let foreign = || Error::Input("the saved state is of another graph".to_owned());
        dataflow.watermarks = saved.collect::<Option<_>>().ok_or_else(foreign)?;
        self.progress = progress;
        self.built.tables.clear();
        Ok(())
    }

    fn senders_mut(&mut self, inlet: usize) -> &mut BTreeMap<String, Timestamp> {
        self.progress.senders.entry(self.inlets[inlet].clone()).or_default()
    }

    fn advance_inlet(&mut self, inlet: usize) -> Result<(), Error> {
        let lowest = self.senders_mut(inlet).values().min().copied().unwrap_or(Timestamp::MIN);
        let stream = self.entrances[inlet];
        self.run(|built, sinks| built.dataflow.advance_stream(stream, lowest, sinks))
    }

    fn run(
        &mut self,
        work: impl FnOnce(&mut Sourced, &mut Deliver) -> Result<(), Error>,
    ) -> Result<(), Error> {
        work(&mut self.built, &mut |outlet, batch| {
            self.output.push((outlet, Item::Rows(batch)));
            Ok(())
        })
    }
}
