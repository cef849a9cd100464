//! Decides where each step of a standing graph runs.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Mistakes, Plan, Selection,
    job::{Cut, Side, Sourced},
};

/// A place in a fleet that runs a part of a graph.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Post {
    /// Each node that has the graph's sensors.
    Node,
    /// Each cluster of those nodes.
    Cluster,
    /// The top tier.
    Master,
    /// The one node or cluster of this name.
    Pinned(String),
}

/// Where a graph's sources, steps and sinks are told to run, by their section and id.
#[derive(Debug, Default)]
pub struct Pins(BTreeMap<(&'static str, String), String>);

pub(super) struct Layout {
    /// Where each stream's rows arise. Those of tables arise everywhere.
    pub streams: Vec<Option<Post>>,
    pub sinks: Vec<Post>,
    /// The stages whose state travels up the tiers.
    pub merged: Vec<usize>,
}

impl Pins {
    /// The setting that pins a step.
    pub const KEY: &str = "run_on";

    /// Takes the setting `run_on` out of each step of `plan`.
    pub fn take(plan: &mut Plan) -> Result<Self, Error> {
        let (mut pins, mut mistakes) = (BTreeMap::new(), Mistakes::default());
        let Plan { sources, steps, sinks, .. } = plan;
        for (section, steps) in [("sources", sources), ("steps", steps), ("sinks", sinks)] {
            for step in steps {
                let pin = step.take(&[Self::KEY]);
                let pin = pin.read(section, &mut mistakes, |s| Some(s.optional(Self::KEY)));
                pins.extend(pin.flatten().map(|name| ((section, step.id.clone()), name)));
            }
        }
        Ok(mistakes.or_ok(Some(Self(pins)))?)
    }

    /// Each name, with the path of the setting that gives it.
    pub fn names(&self) -> impl Iterator<Item = (&String, [&str; 3])> {
        self.0.iter().map(|((section, id), name)| (name, [section, id.as_str(), Self::KEY]))
    }

    pub(crate) fn name(&self, section: &'static str, id: &str) -> Option<&String> {
        self.0.get(&(section, id.to_owned()))
    }

    fn post(&self, section: &'static str, id: &str) -> Option<Post> {
        self.name(section, id).cloned().map(Post::Pinned)
    }
}

impl Layout {
    pub fn find(plan: &Plan, pins: &Pins, built: &Sourced) -> Result<Self, Error> {
        if pins.0.is_empty() { Self::tiered(plan, built) } else { Self::pinned(plan, pins, built) }
    }

    fn tiered(plan: &Plan, Sourced { dataflow, .. }: &Sourced) -> Result<Self, Error> {
        let cut = Cut::find(plan, dataflow)?;
        let post = |side: &Side| match side {
            Side::Series | Side::Mixed => Some(Post::Node),
            Side::Top => Some(Post::Master),
            Side::Everywhere => None,
        };
        let streams: Vec<_> = cut.sides.iter().map(post).collect();
        let sinks = dataflow.sinks.iter().map(|at| streams[*at].clone().unwrap_or(Post::Master));
        Ok(Self { sinks: sinks.collect(), streams, merged: cut.stages })
    }

    /// What is not pinned runs beside its first input that is no table.
    fn pinned(plan: &Plan, pins: &Pins, built: &Sourced) -> Result<Self, Error> {
        let (dataflow, mut mistakes) = (&built.dataflow, Mistakes::default());
        let mut streams = vec![None; dataflow.streams.len()];
        for (source, stream) in plan.sources.iter().zip(&dataflow.sources) {
            let post =
                pins.post("sources", &source.id).filter(|_| source.operator == Selection::OPERATOR);
            if post.is_none() && source.operator == Selection::OPERATOR {
                mistakes.add(
                    &["sources", &source.id],
                    "in a pinned graph, name its node with `run_on`",
                );
            }
            streams[*stream..=stream + 1].fill(post);
        }
        let first = mistakes.or_ok(streams.iter().flatten().next().cloned())?;
        for stage in &dataflow.stages {
            let beside = || stage.inputs.iter().find_map(|input| streams[*input].clone());
            let post = pins.post("steps", &stage.id).or_else(beside);
            for stream in stage.late_streams.iter().chain([&stage.output]) {
                streams[*stream] = post.clone();
            }
        }
        let sinks = plan.sinks.iter().zip(&dataflow.sinks).map(|(sink, stream)| {
            pins.post("sinks", &sink.id).or(streams[*stream].clone()).unwrap_or(first.clone())
        });
        Ok(Self { sinks: sinks.collect(), streams, merged: Vec::new() })
    }
}

impl fmt::Display for Post {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Node => "the nodes",
            Self::Cluster => "the clusters",
            Self::Master => "the Master",
            Self::Pinned(name) => name,
        })
    }
}
