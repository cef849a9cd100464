//! A graph as data.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Mistakes, Settings, Table};

/// What follows a source's or a step's id, after a dot, in the name of its side stream.
pub(crate) const REJECTED: &str = "rejected";
pub(crate) const LATE: &str = "late";

const ANSWER: &str = "answer";

/// A graph, as graph files and queries describe it and as it travels. It names code and holds none.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Where rows come from.
    pub sources: Vec<Step>,
    /// What is done to them, in any order.
    pub steps: Vec<Step>,
    /// Where they go.
    pub sinks: Vec<Step>,
    /// In a job, the rows of each source that is not a sensor, by its id.
    pub tables: BTreeMap<String, Table>,
}

/// One source, operator or sink of a plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Its name in the plan. Its state is kept under this name, so it survives edits to the others.
    pub id: String,
    /// Its name in the [`Registry`](crate::Registry).
    pub operator: String,
    /// The operator's version, if the plan insists on one.
    pub version: Option<u32>,
    /// The streams that feed it: ids of steps, or side streams such as `meters.rejected`.
    pub inputs: Vec<String>,
    /// Its settings, as a JSON object.
    pub parameters: String,
}

impl Plan {
    /// The sinks that are `wanted`, with all that feeds them and nothing else.
    pub fn leading_to(&self, wanted: impl Fn(&Step) -> bool) -> Self {
        let sinks = Vec::from_iter(self.sinks.iter().filter(|sink| wanted(sink)).cloned());
        let (mut needed, mut unseen) = (BTreeSet::new(), Vec::from_iter(&sinks));
        while let Some(step) = unseen.pop() {
            for id in step.feeders().filter(|id| needed.insert((*id).to_owned())) {
                unseen.extend(self.steps.iter().find(|step| step.id == id));
            }
        }
        let mut plan = Self { sinks, ..self.clone() };
        plan.sources.retain(|source| needed.contains(&source.id));
        plan.steps.retain(|step| needed.contains(&step.id));
        plan.tables.retain(|id, _| needed.contains(id));
        plan
    }
}

impl Step {
    /// A step with no input yet.
    pub fn new(id: impl Into<String>, operator: impl Into<String>, parameters: &Value) -> Self {
        let (id, operator, parameters) = (id.into(), operator.into(), parameters.to_string());
        Self { id, operator, version: None, inputs: Vec::new(), parameters }
    }

    /// Stands in a plan for one table of the answer, which has the rows of `stream`.
    pub fn answer(stream: &str) -> Self {
        Self::new(ANSWER, ANSWER, &Map::new().into()).after(stream)
    }

    /// Whether it is such a stand-in.
    pub fn is_answer(&self) -> bool {
        self.operator == ANSWER
    }

    /// Stands for a source whose rows are among its plan's tables.
    pub fn table(id: &str) -> Self {
        Self::new(id, "table", &Map::new().into())
    }

    /// Feeds this step from the one called `input`.
    pub fn after(mut self, input: impl Into<String>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Whether it has a setting.
    pub(crate) fn has(&self, key: &str) -> bool {
        serde_json::from_str::<Value>(&self.parameters).is_ok_and(|all| all.get(key).is_some())
    }

    /// A setting that is text.
    pub fn text(&self, key: &str) -> Option<String> {
        Some(serde_json::from_str::<Value>(&self.parameters).ok()?[key].as_str()?.to_owned())
    }

    /// Adds or replaces a setting.
    pub fn set(&mut self, key: &str, value: Value) {
        let mut settings: Map<_, _> = serde_json::from_str(&self.parameters).unwrap_or_default();
        settings.insert(key.to_owned(), value);
        self.parameters = Value::from(settings).to_string();
    }

    /// Takes some settings out of it, as a step that has only those.
    pub fn take(&mut self, keys: &[&str]) -> Self {
        let mut taken = Map::new();
        if let Ok(Value::Object(mut settings)) = serde_json::from_str(&self.parameters) {
            taken.extend(keys.iter().filter_map(|key| settings.shift_remove_entry(*key)));
            self.parameters = Value::from(settings).to_string();
        }
        Self::new(&self.id, &self.operator, &taken.into())
    }

    /// The ids of the steps that feed it.
    pub fn feeders(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().filter_map(|input| input.split('.').next())
    }

    /// Reads the parameters. Mistakes are placed under `section` and this step's id.
    pub fn read<T>(
        &self,
        section: &str,
        mistakes: &mut Mistakes,
        read: impl FnOnce(&mut Settings<'_>) -> Option<T>,
    ) -> Option<T> {
        let path = [section, &self.id];
        let table = serde_json::from_str(&self.parameters);
        let table = table.map_err(|cause| mistakes.add(&path, cause)).ok()?;
        let before = mistakes.0.len();
        let result = Settings::read(&table, &path, mistakes, read);
        if result.is_none() && mistakes.0.len() == before {
            mistakes.add(&path, format!("{:?} refused its settings", self.operator));
        }
        result.filter(|_| mistakes.0.len() == before)
    }
}
