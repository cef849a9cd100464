//! Splits a task into subtasks, and estimates each from its hints and its past runs.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use jadeflow_flow::{
    Error, Plan, Registry, Selection, Step,
    reading::Meaning,
    standing::Pins,
    task::{Fragment, Holder, Locate, Origin, Split},
    unknown,
};
use jadeflow_schedule::placement::{Cost, Input, Objection, Profile, Subtask, Task};
use tokio::time::Instant;

use super::{
    Scheduler, TaskDefinition, Watch,
    atlas::{Atlas, HUB},
    porter::{Report, bytes_of},
    task_folder,
    trigger::{self, Interest},
};
use crate::{Offer, Refusal, off_thread, offer, standing::sinks};

/// What a subtask with no hints is first taken to cost.
const USUAL_WORK: f64 = 1e-4;
const USUAL_BYTES: f64 = 1e3;
/// Older runs say too little, and a slow one must not have its task refused for ever.
const MEMORY: Duration = Duration::from_mins(10);
const MAX_PROFILES: usize = 1 << 14;

/// A task that is checked against its cluster.
///
/// The scheduler sees one subtask that holds its tables, then its fragments, then one that takes its answer.
pub(super) struct Admitted {
    pub task: TaskDefinition,
    pub split: Split,
    /// By fragment.
    pub parts: Vec<Part>,
    table_bytes: Vec<f64>,
}

pub(super) struct Part {
    pub bound: Option<usize>,
    /// The fragment's, each with its unit.
    pub selections: Arc<[Selection]>,
    /// The operators and aggregates that it names.
    code: Vec<(String, u32)>,
    /// The same for every fragment that does the same work.
    fingerprint: u64,
}

/// By fingerprint, each with the time of its last run.
#[derive(Default)]
pub(super) struct Profiles(HashMap<u64, (Profile, Instant)>);

/// Checks what can be checked of a task with no fleet, as though one node shared all its sensors.
pub fn check_task(task: &TaskDefinition, registry: &Registry) -> Result<Split, Error> {
    let anywhere = |_: &Selection, _: Option<&String>| {
        Ok(Holder { node: String::new(), shares_rows: true, shares_keys: true, meaning: None })
    };
    let mut plan = task.plan.clone();
    for step in
        plan.steps.iter_mut().chain(&mut plan.sinks).filter(|it| it.text(Pins::KEY).is_some())
    {
        step.set(Pins::KEY, "".into());
    }
    split(&TaskDefinition { plan, ..task.clone() }, registry, &anywhere)
}

fn split(task: &TaskDefinition, registry: &Registry, locate: &Locate<'_>) -> Result<Split, Error> {
    let TaskDefinition { name, plan, terms } = task;
    if !jadeflow_actors::is_valid_host_name(name) {
        return Err(Error::Input(
            "a task's name is 1 to 63 ASCII letters, digits, '_' or '-'".to_owned(),
        ));
    } else if let Some((key, fault)) = terms.faults().next() {
        return Err(Error::at(&["task", key], fault));
    }
    let split = Split::new(plan, registry, locate)?;
    let sensors = split.fragments.iter().flat_map(|it| &it.selections).map(|(id, _)| id);
    if let Some(source) = terms.on.as_ref().filter(|on| sensors.clone().all(|id| id != *on)) {
        return Err(Error::at(&["task", "on"], unknown("sensor source", source, sensors)));
    } else if let Some(Err(cause)) = terms.when.as_ref().map(|text| trigger::condition(text, true))
    {
        return Err(Error::at(&["task", "when"], cause));
    }
    Ok(split)
}

impl Scheduler {
    /// Checks a task, and sees to it that its nodes and links are known.
    pub(super) async fn admit(
        self: &Arc<Self>,
        mut task: TaskDefinition,
    ) -> Result<Admitted, Refusal> {
        if !self.note_use() {
            self.survey().await;
        }
        self.site.registry.pin(&mut task.plan);
        let mut outcome = self.check(task.clone()).await;
        // A node may have started since the last survey.
        if outcome.is_err() {
            self.survey().await;
            outcome = self.check(task).await;
        }
        let admitted = outcome?;
        self.atlas.lock().want_links(&admitted.own_machines());
        self.probe_new_links().await;
        Ok(admitted)
    }

    async fn check(self: &Arc<Self>, task: TaskDefinition) -> Result<Admitted, Error> {
        let scheduler = self.clone();
        off_thread(move || {
            let (site, atlas) = (&scheduler.site, &scheduler.atlas);
            let locate = |selection: &Selection, pin: Option<&String>| {
                holder(&atlas.lock(), selection, pin).map(|(holder, _)| holder)
            };
            for (node, path) in Pins::take(&mut task.plan.clone())?.names() {
                find(&atlas.lock(), node).map_err(|cause| Error::at(&path, cause))?;
            }
            let split = split(&task, &site.registry, &locate)?;
            let written = task.plan.sinks.iter().filter(|sink| !sink.is_answer()).cloned();
            sinks::check(site, &task_folder(&task.name), written.collect())?;
            let mut parts = Vec::new();
            for fragment in &split.fragments {
                parts.push(Part::new(&task, (fragment, &parts), &site.registry, &atlas.lock())?);
            }
            let table_bytes = task.plan.tables.values().map(|it| bytes_of(it) as f64).collect();
            Ok(Admitted { task, split, parts, table_bytes })
        })
        .await
    }
}

/// The node that a source reads, and its sensor.
fn holder(
    atlas: &Atlas,
    selection: &Selection,
    pin: Option<&String>,
) -> Result<(Holder, Offer), String> {
    let named = pin.map(|pin| find(atlas, pin)).transpose()?;
    let nodes = atlas.members().filter(|(machine, _)| named.is_none_or(|named| named == *machine));
    let offers = Vec::from_iter(nodes.clone().flat_map(|(_, spot)| &spot.offers));
    let offer = offer::select(selection, false, &offers).map(|selected| selected[0].clone());
    let having = nodes.filter(|(_, spot)| spot.offers.iter().any(|it| it.is_in(selection)));
    let having = Vec::from_iter(having.map(|(_, spot)| spot));
    let [spot] = having[..] else {
        let names = Vec::from_iter(having.iter().take(8).map(|spot| spot.name.as_str())).join(", ");
        let several =
            format!("several nodes have this sensor; name one with `run_on`, such as {names}");
        return Err(offer.err().filter(|_| having.is_empty()).unwrap_or(several));
    };
    // A node that has never answered is refused later, as a failure and no mistake.
    let shares_rows =
        spot.description.as_ref().is_none_or(|it| it.shares_rows.contains(&selection.sensor));
    let offer = offer?;
    let unit = selection.unit.clone().or(offer.unit.clone());
    let meaning = Some(Meaning { unit, ..offer.meaning_in(selection) });
    Ok((
        Holder { node: spot.name.clone(), shares_rows, shares_keys: !offer.private_keys, meaning },
        offer,
    ))
}

fn find(atlas: &Atlas, node: &str) -> Result<usize, String> {
    let known = atlas.members().map(|(_, spot)| &spot.name);
    atlas
        .find(node)
        .ok_or_else(|| format!("in {}, {}", atlas.spots[HUB].name, unknown("node", node, known)))
}

impl Part {
    fn new(
        task: &TaskDefinition,
        (fragment, earlier): (&Fragment, &[Self]),
        registry: &Registry,
        atlas: &Atlas,
    ) -> Result<Self, Error> {
        let (Plan { sources, steps, sinks, .. }, node) =
            (&fragment.plan, fragment.bound.as_ref().map(|it| &it.0));
        let in_fragment = |cause| Error::Input(format!("{}: {cause}", fragment.name()));
        let bound = node.map(|node| find(atlas, node)).transpose().map_err(in_fragment)?;
        if let Some(silent) = bound.map(|it| &atlas.spots[it]).filter(|it| it.description.is_none())
        {
            return Err(Error::Failed(format!("node {} does not answer", silent.name)));
        }
        let settle = |(_, selection): &(String, Selection)| {
            let (_, offer) = holder(atlas, selection, node).map_err(in_fragment)?;
            Ok(Selection { unit: selection.unit.clone().or(offer.unit), ..selection.clone() })
        };
        let selections = fragment.selections.iter().map(settle).collect::<Result<_, Error>>()?;
        let names = |step: &Step, code: &str| match code.split_once(' ') {
            Some(("operator", name)) => step.operator == name,
            Some((_, name)) => step.parameters.to_lowercase().contains(&format!("{name}(")),
            None => false,
        };
        let code = registry.versions().filter(|(code, _)| steps.iter().any(|it| names(it, code)));

        let mut hasher = DefaultHasher::new();
        (
            task.terms.class,
            task.terms.last.or(task.terms.every).map(|it| it.nanos()),
            node,
            fragment.hints.time,
        )
            .hash(&mut hasher);
        for Step { operator, inputs, parameters, .. } in sources.iter().chain(steps).chain(sinks) {
            (operator, inputs, parameters).hash(&mut hasher);
        }
        for (_, origin) in &fragment.inputs {
            match origin {
                Origin::Table(at) => {
                    task.plan.tables.values().nth(*at).map(bytes_of).hash(&mut hasher)
                }
                Origin::Result(maker, _) => earlier[*maker].fingerprint.hash(&mut hasher),
            }
        }
        Ok(Self { bound, selections, code: code.collect(), fingerprint: hasher.finish() })
    }
}

impl Admitted {
    pub fn own_machines(&self) -> Vec<usize> {
        self.parts.iter().filter_map(|part| part.bound).collect()
    }

    /// The tables that a subtask takes: the number of each one's maker, and its place among that one's.
    pub fn origins(&self, subtask: usize) -> impl Iterator<Item = (usize, usize)> {
        let origins = match subtask.checked_sub(1).map(|at| self.split.fragments.get(at)) {
            None => Vec::new(),
            Some(Some(fragment)) => fragment.inputs.iter().map(|(_, origin)| *origin).collect(),
            Some(None) => self.split.answers.clone(),
        };
        origins.into_iter().map(|origin| match origin {
            Origin::Table(at) => (0, at),
            Origin::Result(fragment, sink) => (fragment + 1, sink),
        })
    }

    /// What to ask of each sensor's node, so that readings are fresh and the task hears its `signal`.
    pub fn watches(&self, signal: u64) -> impl Iterator<Item = (usize, Watch)> {
        self.split.fragments.iter().zip(&self.parts).flat_map(move |(fragment, part)| {
            fragment.selections.iter().zip(&*part.selections).filter_map(
                move |((id, _), selection)| {
                    let terms = &self.task.terms;
                    let interest = match terms.periods() {
                        Some((every, lateness)) => Interest::Late(every, lateness),
                        None if terms.on.as_ref() == Some(id) => {
                            Interest::Events(terms.when.clone())
                        }
                        None => Interest::None,
                    };
                    Some((part.bound?, Watch { selection: selection.clone(), signal, interest }))
                },
            )
        })
    }

    /// The task as the scheduler is to see it, with each subtask's cost as `summary` makes it of its runs.
    pub fn estimate(
        &self,
        (atlas, profiles): (&Atlas, &Profiles),
        arrival: f64,
        summary: fn(&Profile, &Cost) -> Cost,
    ) -> Task {
        let at_hub = |inputs| Subtask { inputs, bound: Some(HUB), ..Subtask::default() };
        let (mut subtasks, mut outputs) =
            (vec![at_hub(Vec::new())], vec![self.table_bytes.clone()]);
        let inputs_of = |subtask, outputs: &[Vec<f64>]| {
            let input = |(from, sink): (usize, usize)| Input { from, bytes: outputs[from][sink] };
            Vec::from_iter(self.origins(subtask).map(input))
        };
        for (fragment, part) in self.split.fragments.iter().zip(&self.parts) {
            let inputs = inputs_of(subtasks.len(), &outputs);
            let taken = inputs.iter().map(|input| input.bytes).sum::<f64>().max(USUAL_BYTES);
            let hinted = Cost {
                work: fragment.hints.time.map_or(USUAL_WORK, |time| time.as_secs_f64()),
                memory: fragment.hints.memory.unwrap_or_default() as f64,
                outputs: fragment
                    .outputs
                    .iter()
                    .map(|it| it.map_or(taken, |it| it as f64))
                    .collect(),
            };
            let cost = summary(profiles.of(part).unwrap_or(&Profile::default()), &hinted);
            let lacking = atlas.members().filter(|(_, spot)| {
                let code = spot.description.as_ref().map(|it| &it.code);
                code.is_some_and(|code| {
                    part.code.iter().any(|(name, it)| code.get(name) != Some(it))
                })
            });
            subtasks.push(Subtask {
                // Only a subtask with some work is given a pod.
                work: cost.work.max(1e-6),
                memory: cost.memory,
                inputs,
                bound: part.bound,
                barred: lacking.map(|(machine, _)| (machine, Objection::LacksCode)).collect(),
                settled: None,
            });
            outputs.push(cost.outputs);
        }
        subtasks.push(at_hub(inputs_of(subtasks.len(), &outputs)));
        let terms = &self.task.terms;
        let deadline = terms.deadline().map_or(f64::INFINITY, |time| time.as_secs_f64());
        Task { class: terms.class, arrival, deadline, subtasks }
    }
}

impl Profiles {
    pub fn of(&self, part: &Part) -> Option<&Profile> {
        let recent = self.0.get(&part.fingerprint).filter(|(_, last)| last.elapsed() < MEMORY);
        recent.map(|(profile, _)| profile)
    }

    /// Learns from a run on a machine of this `speed`. Its rows, in and out, stand for its memory.
    pub fn record(&mut self, part: &Part, report: &Report, speed: f64) {
        if self.0.len() >= MAX_PROFILES {
            self.0.clear();
        }
        let outputs = Vec::from_iter(report.output_bytes.iter().map(|bytes| *bytes as f64));
        let memory = report.input_bytes as f64 + outputs.iter().sum::<f64>();
        let mut profile = self.0.remove(&part.fingerprint).unzip().0.unwrap_or_default();
        profile.record(Cost { work: report.time.as_secs_f64() * speed, memory, outputs });
        self.0.insert(part.fingerprint, (profile, Instant::now()));
    }
}
