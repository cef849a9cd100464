//! Graph files.

use std::path::Path;

use jadeflow_flow::{Mistake, Mistakes, Plan, Settings, Step};

use serde_json::{Value, json};

use crate::{Problems, TaskTerms, document::Document};

const SECTIONS: [&str; 3] = ["sources", "steps", "sinks"];

/// A graph file, read into a plan.
#[derive(Debug)]
pub struct GraphFile {
    document: Document,
    plan: Plan,
    terms: Option<TaskTerms>,
    mistakes: Mistakes,
}

impl GraphFile {
    /// Reads a graph file. Whoever builds its plan passes the outcome to [`Self::judge`].
    pub fn load(file: impl AsRef<Path>) -> Result<Self, Problems> {
        Document::load(file.as_ref()).map(Self::read)
    }

    pub(crate) fn read(document: Document) -> Self {
        let mut mistakes = document.unset.clone();
        let mut terms = None;
        let plan = Settings::read(&document.root, &[""; 0], &mut mistakes, |settings| {
            let [sources, steps, sinks] = SECTIONS.map(|section| {
                settings
                    .tables(section, |id, settings| read_step(id, section != "sources", settings))
            });
            terms = settings.table("task", TaskTerms::read);
            Some(Plan { sources, steps, sinks, ..Plan::default() })
        });
        Self { document, plan: plan.unwrap_or_default(), terms, mistakes }
    }

    /// Its text, with variables as they were written.
    pub fn text(&self) -> String {
        toml::to_string_pretty(&self.document.written).unwrap_or_default()
    }

    /// The same of only some sinks: all that the host which writes them needs.
    pub fn text_of_sinks(&self, ids: &[String]) -> String {
        let sinks = ids.iter().map(|id| (id.clone(), self.document.written["sinks"][id].clone()));
        toml::to_string_pretty(&json!({ "sinks": Value::from_iter(sinks) })).unwrap_or_default()
    }

    /// Whether the file is meant as a graph, and not as a topology.
    pub fn looks_like_one(&self) -> bool {
        SECTIONS.iter().any(|section| self.document.root.get(section).is_some())
    }

    /// Whether it has a `[task]` table.
    pub fn is_task(&self) -> bool {
        self.document.root.get("task").is_some()
    }

    /// What that table says, if it could be read.
    pub fn terms(&self) -> Option<&TaskTerms> {
        self.terms.as_ref()
    }

    /// The plan, as far as it could be read.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Stops minding that its sinks name variables which are not set. Returns those mistakes, for the
    /// hosts that run the sinks.
    pub fn excuse_sinks(&mut self) -> Mistakes {
        let is_excused = |mistake: &mut Mistake| {
            self.document.unset.0.contains(mistake)
                && matches!(&mistake.path[..], [section, _, key, ..]
                    if section == "sinks" && !["type", "input", "run_on", "path"].contains(&&**key))
        };
        Mistakes(self.mistakes.0.extract_if(.., is_excused).collect())
    }

    /// The folder at which its relative paths start.
    pub fn folder(&self) -> &Path {
        self.document.folder()
    }

    /// Adds the mistakes met in reading the file to those of a check of its plan, and gives all
    /// their lines.
    pub fn judge<T>(&self, checked: Result<T, Mistakes>) -> Result<T, Problems> {
        let mut mistakes = self.mistakes.clone();
        // A step with no type has been reported already.
        let is_news = |path: &[String]| {
            !self.mistakes.0.iter().any(|m| path.starts_with(&m.path) && !m.path.is_empty())
        };
        let checked = checked
            .map_err(|found| mistakes.0.extend(found.0.into_iter().filter(|m| is_news(&m.path))));
        mistakes.or_ok(checked.ok()).map_err(|mistakes| self.document.place(mistakes.0))
    }
}

fn read_step(id: &str, has_input: bool, settings: &mut Settings<'_>) -> Option<Step> {
    let operator: String = settings.required("type").unwrap_or_default();
    let inputs = if has_input { settings.list("input").unwrap_or_default() } else { Vec::new() };
    Some(Step { inputs, ..Step::new(id, operator, &settings.rest()) })
}
