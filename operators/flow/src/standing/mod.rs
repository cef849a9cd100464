//! A graph that keeps running, spread over a fleet.
//!
//! Each [`Post`] runs a [`Part`] of it. Parts pass [`Item`]s along links, which must keep their order
//! and deliver each once. A graph is spread in one of two ways:
//!
//! - over the tiers, as a job is: aggregates travel up as their windows close;
//! - by [`Pins`], where rows travel from one named place to another.

mod exposure;
mod layout;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use exposure::Exposure;
use layout::Layout;
pub use layout::{Pins, Post};

use crate::{
    Area, Batch, Deliver, Error, Length, Plan, Registry, Schema, Selection, Snapshot, Sorter,
    StateLimit, Timestamp, Zone, dataflow::Duty, job::Sourced, reading::Meaning,
};

/// What travels on a link.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Item {
    /// Some rows.
    Rows(Batch),
    /// Some of an aggregate's state, to be merged into the next tier's.
    State(ByteBuf),
    /// All that this watermark completes has been sent.
    Watermark(Timestamp),
}

/// One stream's way between two posts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Link {
    /// The stream's number. Each is higher than those that it is made from.
    pub stream: usize,
    /// Where it comes from.
    pub from: Post,
    /// Where it goes.
    pub to: Post,
}

/// Where a part's output goes.
#[derive(Debug, Clone, PartialEq)]
pub enum Outlet {
    /// To the plan's sink with this number, as rows of these columns.
    Sink(usize, Box<Schema>),
    /// To another post.
    Link(Link),
}

impl Outlet {
    /// The link, if it is one.
    pub fn link(&self) -> Option<&Link> {
        if let Self::Link(link) = self { Some(link) } else { None }
    }
}

/// One post's share of a standing graph.
pub struct Part {
    built: Sourced,
    /// The selections that are read here.
    selections: Vec<usize>,
    inlets: Vec<Link>,
    outlets: Vec<Outlet>,
    progress: Progress,
    /// What has come of the calls so far, by outlet.
    output: Vec<(usize, Item)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    /// For each inlet, the senders that it waits for, and their watermarks.
    senders: Vec<BTreeMap<String, Timestamp>>,
    /// For each outlet, the watermark that it was last checked at.
    sent: Vec<Timestamp>,
    late: u64,
}

/// A part's state.
#[derive(Serialize, Deserialize)]
pub struct SavedPart(Snapshot, Vec<Timestamp>, Progress);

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
        let mut part = Self::confine(built, &layout, post);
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

    /// The selections that are read at this post.
    pub fn own_selections(&self) -> &[usize] {
        &self.selections
    }

    /// The links that lead here.
    pub fn inlets(&self) -> &[Link] {
        &self.inlets
    }

    /// Where its output goes.
    pub fn outlets(&self) -> &[Outlet] {
        &self.outlets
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
        let known = &mut self.progress.senders[inlet];
        if known.keys().eq(senders) {
            return Ok(());
        }
        known.retain(|sender, _| senders.contains(sender));
        senders.iter().for_each(|sender| _ = known.entry(sender.clone()).or_insert(Timestamp::MIN));
        self.advance_inlet(inlet)
    }

    /// Whether an inlet waits for another sender than this one.
    pub fn is_ahead(&self, inlet: usize, sender: &str) -> bool {
        let senders = &self.progress.senders[inlet];
        senders.get(sender) > senders.values().min()
    }

    /// Takes the next item from an expected sender. State behind that sender's own watermark is
    /// late, so one that starts again from its history counts nothing twice.
    pub fn receive(&mut self, inlet: usize, sender: &str, item: Item) -> Result<(), Error> {
        let (stream, dataflow) = (self.inlets[inlet].stream, &mut self.built.dataflow);
        let Some(reached) = self.progress.senders[inlet].get_mut(sender) else { return Ok(()) };
        let fits = matches!(&item, Item::Rows(rows) if rows.fits(&dataflow.streams[stream].schema));
        match (item, dataflow.merging_stage(stream)) {
            (Item::Watermark(watermark), _) => {
                *reached = watermark.max(*reached);
                self.advance_inlet(inlet)
            }
            (Item::State(state), Some(stage)) => {
                self.progress.late +=
                    stage.operator.take_over(&state, stage.watermark.max(*reached))?;
                Ok(())
            }
            (Item::Rows(batch), None) if fits => {
                self.run(|built, sinks| built.dataflow.push_stream(stream, batch, sinks))
            }
            _ => Err(Error::Input("an item is of another graph".to_owned())),
        }
    }

    /// Everything that it has made since the last call, with the number of its outlet.
    pub fn take_output(&mut self) -> Result<Vec<(usize, Item)>, Error> {
        for (number, outlet) in self.outlets.iter().enumerate() {
            let Outlet::Link(Link { stream, .. }) = outlet else { continue };
            let (dataflow, sent) = (&mut self.built.dataflow, &mut self.progress.sent[number]);
            let watermark = dataflow.reached(*stream);
            if std::mem::replace(sent, watermark) >= watermark {
                continue;
            }
            if let Some(stage) = dataflow.merging_stage(*stream) {
                let Some(state) = stage.operator.hand_over(watermark)? else { continue };
                self.output.push((number, Item::State(state.into())));
            }
            self.output.push((number, Item::Watermark(watermark)));
        }
        Ok(std::mem::take(&mut self.output))
    }

    /// The event time that all of its input has reached.
    pub fn watermark(&self) -> Timestamp {
        let dataflow = &self.built.dataflow;
        let read = self.selections.iter().map(|at| dataflow.sources[self.built.sensors[*at]]);
        let streams = read.chain(self.inlets.iter().map(|link| link.stream));
        streams.map(|stream| dataflow.reached(stream)).min().unwrap_or(Timestamp::MAX)
    }

    /// How many rows, or windows' worth of them from a tier below, came too late to be used.
    pub fn late(&self) -> u64 {
        self.built.dataflow.late() + self.progress.late
    }

    /// Its state. Take its output first.
    pub fn save(&self) -> Result<SavedPart, Error> {
        let dataflow = &self.built.dataflow;
        Ok(SavedPart(dataflow.snapshot()?, dataflow.watermarks.clone(), self.progress.clone()))
    }

    fn confine(mut built: Sourced, layout: &Layout, post: &Post) -> Self {
        let dataflow = &mut built.dataflow;
        let mut links = BTreeSet::new();
        let mut link = |stream: usize, from: Option<&Post>, to: &Post| {
            let from = from.filter(|from| *from != to).cloned();
            links.extend(from.map(|from| Link { stream, from, to: to.clone() }));
        };
        for (index, stage) in dataflow.stages.iter_mut().enumerate() {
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
        for link in links.iter().filter(|link| link.from == *post) {
            outlets.push(Outlet::Link(link.clone()));
            exits.push(link.stream);
        }
        dataflow.confine(exits);

        let inlets: Vec<_> = links.into_iter().filter(|link| link.to == *post).collect();
        let is_here = |at: &usize| {
            layout.streams[dataflow.sources[built.sensors[*at]]].as_ref() == Some(post)
        };
        let selections = (0..built.sensors.len()).filter(is_here).collect();
        let (senders, sent) =
            (vec![BTreeMap::new(); inlets.len()], vec![Timestamp::MIN; outlets.len()]);
        let progress = Progress { senders, sent, late: 0 };
        Self { built, selections, inlets, outlets, progress, output: Vec::new() }
    }

    fn restore(
        &mut self,
        SavedPart(snapshot, watermarks, progress): SavedPart,
    ) -> Result<(), Error> {
        let dataflow = &mut self.built.dataflow;
        let lengths = [watermarks.len(), progress.senders.len(), progress.sent.len()];
        if lengths != [dataflow.watermarks.len(), self.inlets.len(), self.outlets.len()] {
            return Err(Error::Input("the saved state is of another graph".to_owned()));
        }
        dataflow.restore(&snapshot)?;
        (dataflow.watermarks, self.progress) = (watermarks, progress);
        self.built.tables.clear();
        Ok(())
    }

    fn advance_inlet(&mut self, inlet: usize) -> Result<(), Error> {
        let lowest = self.progress.senders[inlet].values().min().copied().unwrap_or(Timestamp::MIN);
        let stream = self.inlets[inlet].stream;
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
