//! Decides which of a task's steps stay together, and which are bound to a node.

use std::collections::BTreeMap;

use super::{Hints, Holder, Locate};
use crate::{Error, Mistakes, Plan, Step, job::Sourced, standing::Pins};

/// What runs somewhere. Tables and answers do not.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Item {
    /// With the number of its selection.
    Sensor(usize),
    Step,
    Sink,
}

/// A fragment's items, and the node that it is bound to with the reason.
type Group<'a> = (Vec<(Item, &'a Step)>, Option<(String, String)>);

pub(super) struct Grouping<'a> {
    /// Each comes after those that feed it.
    members: Vec<Member<'a>>,
}

struct Member<'a> {
    item: Item,
    step: &'a Step,
    /// The members that feed it.
    feeders: Vec<usize>,
    bound: Option<(String, String)>,
    /// The first member of its group.
    leader: usize,
    /// Why it cannot leave its feeder, if so.
    tie: Option<String>,
}

impl<'a> Grouping<'a> {
    pub fn new(
        (plan, built): (&'a Plan, &Sourced),
        (pins, hints): (&Pins, &BTreeMap<String, Hints>),
        locate: &Locate<'_>,
    ) -> Result<Self, Error> {
        let (mut grouping, mut mistakes) = (Self { members: Vec::new() }, Mistakes::default());
        let mut holders = Vec::new();
        for (at, (selection, source)) in built.selections.iter().zip(&built.sensors).enumerate() {
            let step = &plan.sources[*source];
            match locate(selection, pins.name("sources", &step.id)) {
                Ok(holder) => {
                    holder.meaning.iter().try_for_each(|it| built.dataflow.accepts(*source, it))?;
                    let why = format!("it reads sensor {:?}", selection.sensor);
                    grouping.add(Item::Sensor(at), step, Some((holder.node.clone(), why)));
                    holders.push(holder);
                }
                Err(cause) => mistakes.add(&["sources", &step.id], cause),
            }
        }
        let streams = Streams::new(built, &mistakes.or_ok(Some(&holders))?[..]);
        let pinned = |section, step: &Step| {
            pins.name(section, &step.id)
                .map(|node| (node.clone(), "its `run_on` says so".to_owned()))
        };
        for stage in &built.dataflow.stages {
            let Some(step) = plan.steps.iter().find(|step| step.id == stage.id) else { continue };
            let member = grouping.add(Item::Step, step, pinned("steps", step));
            // Readings are worth moving only for a step that is said to be costly, or is told to move.
            let stays = grouping.members[member].feeders.len() == 1
                && grouping.members[member].bound.is_none()
                && !hints.contains_key(&step.id);
            for (name, stream) in step.inputs.iter().zip(&stage.inputs) {
                let tie = streams.secret(*stream).or_else(|| streams.bond(name, stage.output));
                if tie.is_some() || stays && streams.is_raw(*stream) {
                    grouping.tie(member, name, tie);
                }
            }
        }
        let mut mistakes = Mistakes::default();
        let home =
            holders.first().map(|it| (it.node.clone(), "it writes beside the first sensor".into()));
        for (sink, stream) in plan.sinks.iter().zip(&built.dataflow.sinks) {
            let (name, secret) = (&sink.inputs[0], streams.secret(*stream));
            let place = pinned("sinks", sink).or(home.clone().filter(|_| secret.is_none()));
            match (sink.is_answer(), secret) {
                (true, None) => {}
                (true, Some(why)) => {
                    let id = sink.feeders().next().unwrap_or_default();
                    let is_source = plan.sources.iter().any(|source| source.id == id);
                    let advice = format!(
                        "its rows cannot leave their node, since {why}; aggregate them, \
                        or write them there with a sink that has `run_on`"
                    );
                    mistakes.add(&[if is_source { "sources" } else { "steps" }, id], advice);
                }
                (false, None) if place.is_none() => {
                    mistakes.add(
                        &["sinks", &sink.id],
                        "name the node that is to write it, with `run_on`",
                    );
                }
                (false, secret) => {
                    let member = grouping.add(Item::Sink, sink, place);
                    if let Some(why) = secret.or_else(|| Streams::side(name)) {
                        grouping.tie(member, name, Some(why));
                    }
                }
            }
        }
        Ok(mistakes.or_ok(Some(grouping))?)
    }

    /// The groups, each after those that feed it. Groups that would feed each other become one.
    pub fn into_groups(mut self) -> Result<Vec<Group<'a>>, Error> {
        let (all, feeds) = (0..self.members.len(), self.feeds());
        for (a, b) in all.clone().flat_map(|a| (0..a).map(move |b| (a, b))) {
            if feeds[a][b] && feeds[b][a] {
                self.unite(a, b);
            }
        }
        let mut leaders = Vec::from_iter(all.filter(|at| self.members[*at].leader == *at));
        leaders.sort_by_key(|leader| feeds.iter().filter(|fed| fed[*leader]).count());
        let group = |leader: usize| {
            let members = self.members.iter().filter(|member| member.leader == leader);
            let mut bounds = members.clone().filter_map(|it| Some((it, it.bound.as_ref()?)));
            let bound = bounds.next().map(|(_, bound)| bound.clone());
            if let Some((node, _)) = &bound
                && let Some((other, _)) = bounds.find(|(_, bound)| bound.0 != *node)
            {
                let why = members.clone().find_map(|it| it.tie.as_deref()).unwrap_or_default();
                let path = [other.item.section(), &other.step.id];
                return Err(Error::at(
                    &path,
                    format!("this would have to run on node {node}, since {why}"),
                ));
            }
            Ok((members.map(|member| (member.item, member.step)).collect(), bound))
        };
        leaders.into_iter().map(group).collect()
    }

    /// By two members, whether the first one's group is the second one's or feeds it, however indirectly.
    fn feeds(&self) -> Vec<Vec<bool>> {
        let feeds = |from: usize| {
            let is_fed =
                |to: &Member| to.leader == self.members[from].leader || to.feeders.contains(&from);
            Vec::from_iter(self.members.iter().map(is_fed))
        };
        let mut feeds = Vec::from_iter((0..self.members.len()).map(feeds));
        for through in 0..feeds.len() {
            let onward = feeds[through].clone();
            for fed in feeds.iter_mut().filter(|fed| fed[through]) {
                fed.iter_mut().zip(&onward).for_each(|(fed, onward)| *fed |= onward);
            }
        }
        feeds
    }

    fn add(&mut self, item: Item, step: &'a Step, bound: Option<(String, String)>) -> usize {
        let (feeders, leader) =
            (step.feeders().filter_map(|id| self.maker(id)).collect(), self.members.len());
        self.members.push(Member { item, step, feeders, bound, leader, tie: None });
        leader
    }

    fn maker(&self, stream: &str) -> Option<usize> {
        let id = stream.split('.').next()?;
        self.members.iter().position(|it| it.step.id == id && it.item != Item::Sink)
    }

    fn tie(&mut self, member: usize, stream: &str, why: Option<String>) {
        if let Some(maker) = self.maker(stream) {
            self.members[member].tie = self.members[member].tie.take().or(why);
            self.unite(member, maker);
        }
    }

    fn unite(&mut self, a: usize, b: usize) {
        let leaders = [a, b].map(|member| self.members[member].leader);
        let members = self.members.iter_mut().filter(|member| leaders.contains(&member.leader));
        members.for_each(|member| member.leader = leaders[0].min(leaders[1]));
    }
}

impl Item {
    fn section(self) -> &'static str {
        match self {
            Self::Sensor(_) => "sources",
            Self::Step => "steps",
            Self::Sink => "sinks",
        }
    }
}

/// What keeps a plan's streams from travelling.
struct Streams<'a> {
    built: &'a Sourced,
    holders: &'a [Holder],
    /// By stream: whether it is made by a step that asks its sensor for more than rows, or leads there.
    is_close: Vec<bool>,
}

impl<'a> Streams<'a> {
    fn new(built: &'a Sourced, holders: &'a [Holder]) -> Self {
        let mut is_close = vec![false; built.dataflow.streams.len()];
        let mut leads_there = is_close.clone();
        for stage in built.dataflow.stages.iter().rev() {
            let input = stage.inputs[0];
            is_close[stage.output] = built.dataflow.reads_sensor(input)
                && (stage.operator.margin().is_some() || leads_there[stage.output]);
            leads_there[input] |= is_close[stage.output];
        }
        Self { built, holders, is_close }
    }

    /// Why a stream may not leave its node.
    fn secret(&self, stream: usize) -> Option<String> {
        let sensors = self.built.selections.iter().zip(&self.built.sensors).zip(self.holders);
        sensors.into_iter().find_map(|((selection, source), holder)| {
            let exposure = self.built.dataflow.exposure(*source, &[stream]);
            let setting = exposure.missing_consent(holder.shares_rows, holder.shares_keys)?;
            Some(format!(
                "sensor {:?} on node {} lacks `{setting} = true`",
                selection.sensor, holder.node
            ))
        })
    }

    /// Why else the step that makes `output` cannot be parted from its `input`.
    fn bond(&self, input: &str, output: usize) -> Option<String> {
        let why = || "a step needs to know its sensor, and readings around the range".to_owned();
        self.is_close[output].then(why).or_else(|| Self::side(input))
    }

    fn side(input: &str) -> Option<String> {
        input.contains('.').then(|| format!("the side stream {input:?} does not travel"))
    }

    fn is_raw(&self, stream: usize) -> bool {
        self.built
            .sensors
            .iter()
            .any(|source| self.built.dataflow.exposure(*source, &[stream]).rows)
    }
}
