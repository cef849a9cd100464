//! Graph files.

use std::path::Path;

use jadeflow_flow::{Mistakes, Plan, Registry, Run, Settings, Step};

use crate::{Problems, document::Document};

const SECTIONS: [&str; 3] = ["sources", "steps", "sinks"];

/// A graph file, read into a plan.
#[derive(Debug)]
pub struct GraphFile {
    document: Document,
    plan: Plan,
    mistakes: Mistakes,
}

impl GraphFile {
    /// Reads a graph file. Its steps are checked by [`Self::prepare`].
    pub fn load(file: impl AsRef<Path>) -> Result<Self, Problems> {
        let document = Document::load(file.as_ref())?;
        let mut mistakes = document.unset.clone();
        let plan = Settings::read(&document.root, &[""; 0], &mut mistakes, |settings| {
            for section in ["sources", "sinks"] {
                if settings.names(section).is_empty() {
                    settings.refuse_table(format!("a graph needs a [{section}.NAME] table"));
                }
            }
            let [sources, steps, sinks] = SECTIONS.map(|section| {
                settings
                    .tables(section, |id, settings| read_step(id, section != "sources", settings))
            });
            Some(Plan { sources, steps, sinks })
        });
        Ok(Self { document, plan: plan.unwrap_or_default(), mistakes })
    }

    /// Whether the file is meant as a graph, and not as a topology.
    pub fn looks_like_one(&self) -> bool {
        SECTIONS.iter().any(|section| self.document.root.get(section).is_some())
    }

    /// Checks the whole graph against its input files, and readies it to run.
    pub fn prepare<'a>(&'a self, registry: &'a Registry) -> Result<Run<'a>, Problems> {
        let mut mistakes = self.mistakes.clone();
        let run = Run::prepare(&self.plan, registry, self.document.folder());
        // A step with no type has been reported already.
        let is_news = |path: &[String]| {
            !self.mistakes.0.iter().any(|m| path.starts_with(&m.path) && !m.path.is_empty())
        };
        let run = run
            .map_err(|found| mistakes.0.extend(found.0.into_iter().filter(|m| is_news(&m.path))));
        mistakes.or_ok(run.ok()).map_err(|mistakes| self.place(mistakes))
    }

    /// Gives mistakes in this graph's plan their lines.
    pub fn place(&self, mistakes: Mistakes) -> Problems {
        self.document.place(mistakes.0)
    }
}

fn read_step(id: &str, has_input: bool, settings: &mut Settings<'_>) -> Option<Step> {
    let operator: String = settings.required("type").unwrap_or_default();
    let inputs = if has_input { settings.list("input").unwrap_or_default() } else { Vec::new() };
    Some(Step { inputs, ..Step::new(id, operator, &settings.rest()) })
}
