//! Topologies in temporary folders, and assertions on their problems.

use std::{fs, path::PathBuf};

use jadeflow_flow::Registry;
use jadeflow_topology::{Problem, STARTER, Topology};
use tempfile::{TempDir, tempdir};

/// The file lasts as long as the folder.
pub fn saved(contents: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let file = folder.path().join("topology.toml");
    fs::write(&file, contents).unwrap();
    (folder, file)
}

pub fn problems(contents: impl AsRef<[u8]>) -> Vec<Problem> {
    Topology::check(&saved(contents).1, &registry()).unwrap_err().0
}

/// The starter with the first `old` replaced, and the line on which that stood.
pub fn starter_with(old: &str, new: &str) -> (String, usize) {
    let (before, after) = STARTER.split_once(old).unwrap();
    (format!("{before}{new}{after}"), before.matches('\n').count() + 1)
}

/// The starter with the school reading a file, and the line of that source.
pub fn starter_reading(path: &str) -> (String, usize) {
    starter_with(
        r#"type = "simulator", seed = 1, meters = 5, interval = "15m", history = "14d""#,
        &format!(r#"type = "file", path = "{path}", time = "time", value = "power""#),
    )
}

/// Exactly these problems, each given as its line and a part of its message.
#[track_caller]
pub fn assert_problems(found: &[Problem], wanted: &[(usize, &str)]) {
    let matches = |(found, (line, part)): (&Problem, &(usize, &str))| {
        found.line == Some(*line) && found.message.contains(part)
    };
    assert!(
        found.len() == wanted.len() && found.iter().zip(wanted).all(matches),
        "wanted {wanted:#?}, found {found:#?}"
    );
}

pub fn registry() -> Registry {
    jadeflow_connectors::register(Registry::empty())
}
