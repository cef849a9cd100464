use std::{fs, path::Path};

use jadeflow_connectors::{Findings, GraphFile, SensorFile, SensorSource, display, register};
use jadeflow_flow::{
    Batch, Error, Mistakes, OpenSource, Plan, Polled, Registry, Rejects, Settings, Source, Step,
    Zone,
};
use jadeflow_run::{Report, Run};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A folder that holds `in.csv`.
pub fn folder_with(content: impl AsRef<[u8]>) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("in.csv"), content).unwrap();
    folder
}

/// The settings of a source that reads `in.csv`, with `more`.
pub fn file_settings(mut more: Value) -> Value {
    more.as_object_mut().unwrap().entry("path").or_insert(json!("in.csv"));
    more
}

pub fn sensor(folder: &Path, settings: &Value) -> Result<SensorSource, Mistakes> {
    let mut mistakes = Mistakes::default();
    let read = |settings: &mut Settings<'_>| SensorSource::read(settings, folder, &Zone::UTC);
    let source = Settings::read(settings, &[""; 0], &mut mistakes, read);
    mistakes.or_ok(source)
}

pub fn open_file(folder: &Path, mut settings: Value) -> Result<Box<dyn Source>, Error> {
    settings["type"] = json!("file");
    sensor(folder, &file_settings(settings))?.open()
}

pub fn open_graph(folder: &Path, settings: Value) -> Result<Box<dyn Source>, Error> {
    open_with(GraphFile::read, folder, settings)
}

pub fn open_with(
    read: fn(&mut Settings<'_>, &Path) -> Option<GraphFile>,
    folder: &Path,
    settings: Value,
) -> Result<Box<dyn Source>, Error> {
    let mut mistakes = Mistakes::default();
    let read = |settings: &mut Settings<'_>| read(settings, folder);
    let source = Settings::read(&file_settings(settings), &[""; 0], &mut mistakes, read);
    mistakes.or_ok(source)?.open()
}

/// Each row, with its cells joined by spaces.
pub fn lines(batch: &Batch) -> Vec<String> {
    let line = |row| {
        let cells = batch.columns().iter().map(|c| display(c.get(row), &Zone::UTC).to_string());
        cells.collect::<Vec<_>>().join(" ").trim().to_owned()
    };
    (0..batch.len()).map(line).collect()
}

/// What a source yields until it ends or falls idle.
pub fn drain(source: &mut dyn Source) -> Result<(Vec<String>, Rejects), Error> {
    let (mut rows, mut rejects) = (Vec::new(), Rejects::default());
    while let Polled::Rows(batch) = source.poll(&mut rejects)? {
        rows.extend(lines(&batch));
    }
    Ok((rows, rejects))
}

/// What a sensor makes of a file.
pub fn read(content: impl AsRef<[u8]>, settings: Value) -> Result<(Vec<String>, Rejects), Error> {
    drain(open_file(folder_with(content).path(), settings)?.as_mut())
}

/// What a sensor decides about a file. The `source` table among it must give the same readings.
#[track_caller]
pub fn findings(content: impl AsRef<[u8]>, settings: Value) -> Findings {
    let (folder, mut mistakes) = (folder_with(content), Mistakes::default());
    let read = |settings: &mut Settings<'_>| SensorFile::read(settings, folder.path(), &Zone::UTC);
    let file = Settings::read(&file_settings(settings), &[""; 0], &mut mistakes, read);
    let (mut source, findings) = mistakes.or_ok(file).unwrap().open_whole().unwrap();
    let readings = drain(source.as_mut()).unwrap().0;
    let mut pasted = open_file(Path::new("elsewhere"), findings.source().into()).unwrap();
    assert_eq!(drain(pasted.as_mut()).unwrap().0, readings);
    findings
}

/// The readings of a file in which nothing is wrong.
#[track_caller]
pub fn readings(content: impl AsRef<[u8]>, settings: Value) -> Vec<String> {
    let (rows, rejects) = read(content, settings).unwrap();
    assert_eq!(rejects, Rejects::default());
    rows
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}

/// Runs `in.csv` through `steps`, each fed by the one before, into the file at `output`.
pub fn run(folder: &Path, source: Value, steps: &[Step], output: &str) -> Result<Report, Error> {
    let (mut plan, mut last) = (Plan::default(), "in");
    plan.sources.push(Step::new(last, "file", &file_settings(source)));
    for step in steps {
        plan.steps.push(step.clone().after(last));
        last = &step.id;
    }
    plan.sinks.push(Step::new("out", "file", &json!({ "path": output })).after(last));
    Run::prepare(&plan, &register(Registry::default()), folder)?.finish()
}

/// What a graph writes for a file.
pub fn through(content: impl AsRef<[u8]>, source: Value, steps: &[Step]) -> (String, Report) {
    let folder = folder_with(content);
    let report = run(folder.path(), source, steps, "out.csv").unwrap();
    (fs::read_to_string(folder.path().join("out.csv")).unwrap(), report)
}
