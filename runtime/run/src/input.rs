//! One of a plan's sources, opened.

use std::path::{Path, PathBuf};

use jadeflow_flow::{
    Error, Job, Mistakes, OpenSource, Polled, Registry, Rejects, Selection, Source, Step, Table,
};

use crate::clock::Timing;

pub(crate) struct Input {
    pub id: String,
    pub origin: Box<dyn OpenSource>,
    pub source: Box<dyn Source>,
    pub timing: Timing,
}

impl Input {
    pub fn open(
        step: &Step,
        registry: &Registry,
        folder: &Path,
        mistakes: &mut Mistakes,
    ) -> Option<Self> {
        if step.operator == Selection::OPERATOR {
            let advice = "a sensor's readings stay on their nodes; run this graph as a job, with `query --graph`, or `replay` it";
            mistakes.add(&["sources", &step.id, "type"], advice);
            return None;
        }
        let (timing, origin) = registry.configure_source(step, folder, mistakes, Timing::read)?;
        let source = origin.open().map_err(|error| mistakes.absorb(&["sources", &step.id], error));
        Some(Self { id: step.id.clone(), source: source.ok()?, origin, timing })
    }

    pub fn is_live(&self) -> bool {
        !self.origin.is_replayable()
    }
}

/// All rows of a source, to go along with a job, and its file. A row that cannot be read is a mistake.
pub fn read_table(
    step: &Step,
    registry: &Registry,
    folder: &Path,
    mistakes: &mut Mistakes,
) -> Option<(Table, Option<PathBuf>)> {
    let read = |mut input: Input| {
        if input.is_live() {
            return Err(Error::Input("a job cannot wait for a live source".to_owned()));
        }
        let mut table = Table { schema: input.source.schema().clone(), batches: Vec::new() };
        let (mut rejects, mut rows) = (Rejects::default(), 0);
        loop {
            match (input.source.poll(&mut rejects)?, rejects.first.first()) {
                (_, Some(reject)) => {
                    return Err(Error::Input(format!("{}: {}", reject.place, reject.reason)));
                }
                (Polled::Rows(batch), _) => {
                    rows += batch.len();
                    table.batches.push(batch);
                    Job::LIMIT.check(rows, "rows that go along with a job")?;
                }
                (Polled::Idle(pause), _) => std::thread::sleep(pause),
                (Polled::End, _) => return Ok((table, input.origin.file().map(PathBuf::from))),
            }
        }
    };
    let table = read(Input::open(step, registry, folder, mistakes)?);
    table.map_err(|error| mistakes.absorb(&["sources", &step.id], error)).ok()
}
