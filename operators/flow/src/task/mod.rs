//! A plan split into fragments, which may run on different nodes and pass whole tables.

mod grouping;
mod hints;

pub use hints::Hints;

use self::grouping::{Grouping, Item};
use crate::{
    Error, Mistakes, Plan, Registry, Selection, StateLimit, Step, job::Sourced, reading::Meaning,
    standing::Pins,
};

/// A task's plan, in pieces.
#[derive(Debug, Clone)]
pub struct Split {
    /// Each comes after those that feed it.
    pub fragments: Vec<Fragment>,
    /// Where each table of the task's answer comes from.
    pub answers: Vec<Origin>,
}

/// The steps of one subtask.
#[derive(Debug, Clone)]
pub struct Fragment {
    /// The ids of its sensors, steps and sinks.
    ids: Vec<String>,
    /// It lacks its tables. Each of its sinks that [is an answer](Step::is_answer) is a result for others.
    pub plan: Plan,
    /// Each table that it needs, by its id.
    pub inputs: Vec<(String, Origin)>,
    /// Each sensor source, by its id, in the plan's order.
    pub selections: Vec<(String, Selection)>,
    /// The only node on which it may run, and why.
    pub bound: Option<(String, String)>,
    /// What its steps are said to take together. The size of its results stands in `outputs`.
    pub hints: Hints,
    /// By sink, how large its rows are said to be.
    pub outputs: Vec<Option<u64>>,
}

/// Where a table comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The one that has this place among the whole plan's tables.
    Table(usize),
    /// A fragment, and one of its sinks.
    Result(usize, usize),
}

/// The node that has a sensor, and what its owner lets out.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "most are the sensor's settings of those names")]
pub struct Holder {
    pub node: String,
    pub shares_rows: bool,
    pub shares_keys: bool,
    /// What its values are, if that is known.
    pub meaning: Option<Meaning>,
}

/// Finds a selection's node, given the one that its source names.
pub type Locate<'a> = dyn Fn(&Selection, Option<&String>) -> Result<Holder, String> + 'a;

impl Split {
    /// Makes each step a fragment, but for those that have to stay together.
    pub fn new(whole: &Plan, registry: &Registry, locate: &Locate<'_>) -> Result<Self, Error> {
        let (mut plan, mut mistakes) = (whole.clone(), Mistakes::default());
        let (pins, hints) = (Pins::take(&mut plan)?, Hints::take(&mut plan, &mut mistakes));
        let build =
            |plan, mistakes| Sourced::build_any(plan, registry, StateLimit::DEFAULT, mistakes);
        build(&plan, mistakes)?;
        let plan = plan.leading_to(|_| true);
        let built = build(&plan, Mistakes::default())?;
        let groups = Grouping::new((&plan, &built), (&pins, &hints), locate)?.into_groups()?;

        let mut split = Self { fragments: Vec::new(), answers: Vec::new() };
        for (items, bound) in groups {
            let (mut own, mut selections, mut total) =
                (Plan::default(), Vec::new(), Hints::default());
            let ids = Vec::from_iter(items.iter().map(|(_, step)| step.id.clone()));
            for (item, step) in items {
                match item {
                    Item::Sensor(at) => {
                        selections.push((step.id.clone(), built.selections[at].clone()));
                        own.sources.push(step.clone());
                    }
                    Item::Step => own.steps.push(step.clone()),
                    // As it was given, for its node compares it with its own copy.
                    Item::Sink => {
                        own.sinks.extend(whole.sinks.iter().find(|it| it.id == step.id).cloned())
                    }
                }
                total = total.and(hints.get(&step.id).copied().unwrap_or_default());
            }
            let mut inputs: Vec<(String, Origin)> = Vec::new();
            for id in own.steps.iter().chain(&own.sinks).flat_map(Step::feeders) {
                if !own.makes(id) && inputs.iter().all(|(known, _)| known != id) {
                    inputs.push((id.to_owned(), split.origin_of(id, &plan)));
                }
            }
            own.sources.extend(inputs.iter().map(|(id, _)| Step::table(id)));
            let outputs = Vec::new();
            split.fragments.push(Fragment {
                ids,
                plan: own,
                inputs,
                selections,
                bound,
                hints: total,
                outputs,
            });
        }
        let answers = plan.sinks.iter().filter(|sink| sink.is_answer());
        split.answers = answers.map(|sink| split.origin_of(&sink.inputs[0], &plan)).collect();
        for Fragment { plan, outputs, .. } in &mut split.fragments {
            *outputs = plan.sinks.iter().map(|sink| hints.get(&sink.inputs[0])?.output).collect();
        }
        Ok(split)
    }

    /// Has the fragment that makes a stream give it out.
    fn origin_of(&mut self, stream: &str, whole: &Plan) -> Origin {
        let id = stream.split_once('.').map_or(stream, |(id, _)| id);
        let maker =
            self.fragments.iter_mut().enumerate().find(|(_, it)| {
                it.plan.makes(id) && it.inputs.iter().all(|(input, _)| input != id)
            });
        let Some((number, Fragment { plan: Plan { sinks, .. }, .. })) = maker else {
            return Origin::Table(whole.tables.keys().take_while(|table| *table != id).count());
        };
        let exit = Step::answer(stream);
        if !sinks.contains(&exit) {
            sinks.push(exit.clone());
        }
        Origin::Result(number, sinks.iter().take_while(|sink| **sink != exit).count())
    }
}

impl Fragment {
    /// Its ids, joined by `+`.
    pub fn name(&self) -> String {
        self.ids.join("+")
    }
}

impl Plan {
    fn makes(&self, id: &str) -> bool {
        self.sources.iter().chain(&self.steps).any(|step| step.id == id)
    }
}
